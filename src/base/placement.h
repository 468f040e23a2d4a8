#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace lamina {

// The values of these enumerations are stored in program files.

// How a tensor's stored axes relate to those of the ONNX tensor that it holds. Shapes inside
// Lamina are always the stored ones, so only dumps and reports need to look at this.
enum class Layout : uint8_t {
  kPlain = 0,
  kChannelsLast = 1,  // ONNX's axis 1 has moved to the end: NCHW is stored as NHWC.
};

enum class DeviceKind : uint8_t { kCpu = 0, kOpenCl = 1 };

// The machine that kernel choices are tuned for. Packings are the same for all, so a program for
// one target still runs on any other.
enum class Target : uint8_t { kGeneric = 0, kX86V3 = 1, kX86V4 = 2, kAarch64 = 3 };

enum class ExecutorKind : uint8_t { kGraph = 0, kVm = 1 };

// The names used on the command line and in reports.
std::string_view DeviceName(DeviceKind device);
std::string_view TargetName(Target target);
std::string_view ExecutorName(ExecutorKind executor);

Target NativeTarget();
// Takes the names above, "native", and TVM's spellings such as "llvm -mcpu=skylake-avx512".
Target ParseTarget(std::string_view text);

}  // namespace lamina
