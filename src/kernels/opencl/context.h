#pragma once

#include <map>
#include <mutex>
#include <string>

#include "kernels/opencl/api.h"
#include "kernels/opencl/query.h"

namespace lamina::opencl {

// The process's OpenCL device, and the programs built for it. Any thread may use it.
class Context {
 public:
  // Takes the first GPU with images, or else any device with them. LAMINA_OPENCL_DEVICE narrows the
  // choice to names that contain it.
  static Context& Get();

  cl_device_id device() const { return device_; }
  cl_context handle() const { return handle_; }
  const GpuInfo& info() const { return info_; }

  // Builds a source once for the process, or takes its binary from the cache on disk.
  cl_program Build(const std::string& source);

 private:
  Context();

  Owned<cl_program> BuildFromSource(const std::string& source) const;
  Owned<cl_program> BuildFromBinary(std::string_view binary) const;

  cl_device_id device_;
  cl_context handle_ = nullptr;
  GpuInfo info_;
  std::string driver_identity_;
  std::mutex mutex_;
  std::map<std::string, Owned<cl_program>> programs_;
};

}  // namespace lamina::opencl
