#pragma once

#include <cstdint>
#include <string>

namespace lamina::opencl {

struct GpuInfo {
  std::string name;
  int64_t image_width_limit = 0;
  int64_t image_height_limit = 0;
};

// The device that programs would run on. It loads the driver, which can take a second, and throws
// a device error that says why if there is none.
GpuInfo DescribeOpenCl();

}  // namespace lamina::opencl
