#pragma once

#include <string>
#include <vector>

#include "kernels/opencl/queue.h"
#include "kernels/opencl/texels.h"
#include "kernels/variant.h"
#include "ops/activation.h"

namespace lamina::opencl {

// The text of each .cl file in this folder, which the build embeds.
extern const std::string_view kCommonSource;
extern const std::string_view kConvSource;
extern const std::string_view kMatMulSource;
extern const std::string_view kPoolSource;
extern const std::string_view kPixelsSource;

// One launch. Every kernel takes its input images and then output 0, each followed by its layout;
// then int4s; then float4s.
struct Launch {
  std::string source;  // Follows kCommonSource.
  std::string entry;
  std::vector<int>
      inputs;  // An omitted one is given input 0, which the kernel must not use for it.
  std::vector<cl_int4> ints;
  std::vector<cl_float4> floats;
  int64_t width = 0;  // In work-items.
  int64_t height = 0;
};

std::unique_ptr<Kernel> MakeLaunchKernel(std::vector<Launch> launches);

cl_int4 Int4(int64_t x, int64_t y = 0, int64_t z = 0, int64_t w = 0);
cl_int4 GridArgument(const Shape& shape);  // A `grid` of common.cl.
cl_float4 ActivationArgument(const Activation& activation);

// Whether every operand, shape inputs aside, is float32 with at most four axes and with channels
// that are known, and none is known to be empty.
bool OperandsFitTextures(const Operation& op);

}  // namespace lamina::opencl
