#include "kernels/opencl/context.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "base/cache/disk_cache.h"
#include "base/error.h"
#include "base/options/option_spelling.h"

namespace lamina::opencl {
namespace {

// No relaxed maths: NaN and infinity must behave as they do on the CPU.
constexpr const char* kBuildOptions = "-cl-std=CL1.2 -cl-mad-enable -cl-denorms-are-zero -w";

template <typename T>
T DeviceNumber(cl_device_id device, cl_device_info what) {
  T value{};
  CheckStatus(Cl().GetDeviceInfo(device, what, sizeof(value), &value, nullptr), "query the device");
  return value;
}

// `query` is one of OpenCL's functions that give either a size or the text.
template <typename Query>
std::string QueryText(const Query& query) {
  size_t size = 0;
  CheckStatus(query(0, nullptr, &size), "read a description");
  std::string text(size, '\0');
  CheckStatus(query(size, text.data(), nullptr), "read a description");
  text.resize(std::min(text.find('\0'), size));
  return text;
}

std::string DeviceText(cl_device_id device, cl_device_info what) {
  return QueryText([&](size_t size, char* text, size_t* needed) {
    return Cl().GetDeviceInfo(device, what, size, text, needed);
  });
}

std::vector<cl_device_id> AllDevices() {
  constexpr cl_uint kMost = 16;
  std::vector<cl_platform_id> platforms(kMost);
  cl_uint count = 0;
  if (Cl().GetPlatformIDs(kMost, platforms.data(), &count) != CL_SUCCESS) return {};
  platforms.resize(std::min(count, kMost));
  std::vector<cl_device_id> all;
  for (cl_platform_id platform : platforms) {
    std::vector<cl_device_id> devices(kMost);
    if (Cl().GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, kMost, devices.data(), &count) ==
        CL_SUCCESS) {
      all.insert(all.end(), devices.begin(), devices.begin() + std::min(count, kMost));
    }
  }
  return all;
}

cl_device_id ChooseDevice() {
  std::vector<cl_device_id> devices = AllDevices();
  if (devices.empty()) {
    ThrowDevice("OpenCL is not available: it lists no device; install the GPU's driver, or use {}",
                SpellOption("device", "cpu"));
  }
  const char* wanted = std::getenv("LAMINA_OPENCL_DEVICE");
  std::vector<std::string> passed_over;
  std::erase_if(devices, [&](cl_device_id device) {
    const std::string name = DeviceText(device, CL_DEVICE_NAME);
    const bool has_images = DeviceNumber<cl_bool>(device, CL_DEVICE_IMAGE_SUPPORT) != 0;
    if (has_images && (wanted == nullptr || name.find(wanted) != std::string::npos)) return false;
    passed_over.push_back(name +
                          (has_images ? " does not match LAMINA_OPENCL_DEVICE" : " has no images"));
    return true;
  });
  if (devices.empty()) ThrowDevice("no OpenCL device will do: {}", Join(passed_over, "; "));
  const auto gpu = std::find_if(devices.begin(), devices.end(), [](cl_device_id device) {
    return (DeviceNumber<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
  });
  return gpu != devices.end() ? *gpu : devices.front();
}

// Empty if the driver gives none.
std::string BinaryOf(cl_program program) {
  size_t size = 0;
  Cl().GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof(size), &size, nullptr);
  std::string binary(size, '\0');
  char* bytes = binary.data();
  const cl_int status =
      Cl().GetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof(bytes), &bytes, nullptr);
  return status == CL_SUCCESS ? binary : "";
}

}  // namespace

Context& Context::Get() {
  // Never destroyed: drivers unload themselves at exit, in no order that can be relied on.
  static Context& context = *new Context();
  return context;
}

Context::Context() : device_(ChooseDevice()) {
  info_ = {DeviceText(device_, CL_DEVICE_NAME),
           static_cast<int64_t>(DeviceNumber<size_t>(device_, CL_DEVICE_IMAGE2D_MAX_WIDTH)),
           static_cast<int64_t>(DeviceNumber<size_t>(device_, CL_DEVICE_IMAGE2D_MAX_HEIGHT))};
  driver_identity_ = Join({info_.name, DeviceText(device_, CL_DEVICE_VERSION),
                           DeviceText(device_, CL_DRIVER_VERSION), kBuildOptions},
                          "\n");
  cl_int status = CL_SUCCESS;
  handle_ = Cl().CreateContext(nullptr, 1, &device_, nullptr, nullptr, &status);
  CheckStatus(status, "open the device");
}

cl_program Context::Build(const std::string& source) {
  const std::lock_guard lock(mutex_);
  Owned<cl_program>& program = programs_[source];
  if (program != nullptr) return program.get();
  // A phone takes seconds to build kernels, and milliseconds to load them.
  const CacheEntry cache("opencl", driver_identity_ + source);
  program = BuildFromBinary(cache.Load());
  if (program == nullptr) {
    program = BuildFromSource(source);
    if (cache.enabled()) cache.Store(BinaryOf(program.get()));
  }
  return program.get();
}

Owned<cl_program> Context::BuildFromSource(const std::string& source) const {
  const char* text = source.c_str();
  cl_int status = CL_SUCCESS;
  Owned<cl_program> program(Cl().CreateProgramWithSource(handle_, 1, &text, nullptr, &status));
  CheckStatus(status, "create a program");
  if (Cl().BuildProgram(program.get(), 1, &device_, kBuildOptions, nullptr, nullptr) !=
      CL_SUCCESS) {
    ThrowDevice("{} could not build a kernel: {}", info_.name,
                QueryText([&](size_t size, char* log, size_t* needed) {
                  return Cl().GetProgramBuildInfo(program.get(), device_, CL_PROGRAM_BUILD_LOG,
                                                  size, log, needed);
                }));
  }
  return program;
}

// Null if the driver will not have it.
Owned<cl_program> Context::BuildFromBinary(std::string_view binary) const {
  if (binary.empty()) return nullptr;
  const size_t size = binary.size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  cl_int status = CL_SUCCESS;
  Owned<cl_program> program(
      Cl().CreateProgramWithBinary(handle_, 1, &device_, &size, &bytes, nullptr, &status));
  if (status == CL_SUCCESS)
    status = Cl().BuildProgram(program.get(), 1, &device_, kBuildOptions, nullptr, nullptr);
  return status == CL_SUCCESS ? std::move(program) : nullptr;
}

GpuInfo DescribeOpenCl() { return Context::Get().info(); }

}  // namespace lamina::opencl
