#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>

#include "platform/process/shared_library.h"

namespace lamina::opencl {

// The OpenCL functions that Lamina calls. They are looked up at run time, so that everything else
// works on a machine with no driver.
struct Api {
  explicit Api(platform::SharedLibrary library) : library_(std::move(library)) {}

 private:
  void* Find(const char* name) const;
  platform::SharedLibrary library_;

 public:
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a member's name.
#define LAMINA_CL(name) \
  decltype(&cl##name) name = reinterpret_cast<decltype(&cl##name)>(Find("cl" #name))
  LAMINA_CL(GetPlatformIDs);
  LAMINA_CL(GetDeviceIDs);
  LAMINA_CL(GetDeviceInfo);
  LAMINA_CL(CreateContext);
  LAMINA_CL(CreateCommandQueue);
  LAMINA_CL(ReleaseCommandQueue);
  LAMINA_CL(CreateImage);
  LAMINA_CL(GetImageInfo);
  LAMINA_CL(ReleaseMemObject);
  LAMINA_CL(CreateProgramWithSource);
  LAMINA_CL(CreateProgramWithBinary);
  LAMINA_CL(BuildProgram);
  LAMINA_CL(GetProgramInfo);
  LAMINA_CL(GetProgramBuildInfo);
  LAMINA_CL(ReleaseProgram);
  LAMINA_CL(CreateKernel);
  LAMINA_CL(GetKernelWorkGroupInfo);
  LAMINA_CL(SetKernelArg);
  LAMINA_CL(ReleaseKernel);
  LAMINA_CL(EnqueueNDRangeKernel);
  LAMINA_CL(EnqueueWriteImage);
  LAMINA_CL(EnqueueReadImage);
  LAMINA_CL(Flush);
  LAMINA_CL(Finish);
  LAMINA_CL(GetEventProfilingInfo);
  LAMINA_CL(ReleaseEvent);
#undef LAMINA_CL
  // NOLINTEND(bugprone-macro-parentheses)
};

// Loads the driver on first use, or throws a device error that says what is missing.
const Api& Cl();

// Throws a device error unless `status` is success. `action` follows "OpenCL could not".
void CheckStatus(cl_int status, std::string_view action);

struct Release {
  void operator()(cl_command_queue queue) const { Cl().ReleaseCommandQueue(queue); }
  void operator()(cl_mem memory) const { Cl().ReleaseMemObject(memory); }
  void operator()(cl_program program) const { Cl().ReleaseProgram(program); }
  void operator()(cl_kernel kernel) const { Cl().ReleaseKernel(kernel); }
  void operator()(cl_event event) const { Cl().ReleaseEvent(event); }
};

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

}  // namespace lamina::opencl
