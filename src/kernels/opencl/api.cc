#include "kernels/opencl/api.h"

#include <cstdlib>

#include "base/error.h"
#include "base/options/option_spelling.h"

namespace lamina::opencl {
namespace {

// Phones have no loader: Adreno, Mali and PowerVR drivers each sit in the vendor's folders.
constexpr const char* kDriverPaths[] = {
    "libOpenCL.so.1",
    "libOpenCL.so",
    "libmali.so",
    "libOpenCL-pixel.so",
#if defined(__ANDROID__)
    "/vendor/lib64/libOpenCL.so",
    "/system/vendor/lib64/libOpenCL.so",
    "/system/lib64/libOpenCL.so",
    "/vendor/lib64/egl/libGLES_mali.so",
    "/system/vendor/lib64/egl/libGLES_mali.so",
    "/vendor/lib64/libPVROCL.so",
#endif
};

platform::SharedLibrary OpenDriver() {
  if (!platform::CanLoadSharedLibraries()) {
    ThrowDevice("OpenCL is not available: this is a static build, which cannot load a driver");
  }
  if (const char* path = std::getenv("LAMINA_OPENCL_LIBRARY")) {
    platform::SharedLibrary library(path);
    if (library.is_loaded()) return library;
    ThrowDevice("OpenCL is not available: LAMINA_OPENCL_LIBRARY cannot be loaded: {}",
                library.failure());
  }
  for (const char* path : kDriverPaths) {
    platform::SharedLibrary library(path);
    if (library.is_loaded()) return library;
  }
  ThrowDevice(
      "OpenCL is not available: libOpenCL.so was not found; install the GPU's driver, or use {}",
      SpellOption("device", "cpu"));
}

// Some Pixel phones have a wrapper instead, which must be switched on and hands out the functions.
platform::SharedLibrary Enabled(platform::SharedLibrary library) {
  if (const auto enable = reinterpret_cast<void (*)()>(library.Find("enableOpenCL"))) enable();
  return library;
}

}  // namespace

void* Api::Find(const char* name) const {
  const auto look_up = reinterpret_cast<void* (*)(const char*)>(library_.Find("loadOpenCLPointer"));
  void* function = look_up != nullptr ? look_up(name) : library_.Find(name);
  if (function == nullptr) ThrowDevice("the OpenCL driver lacks {}; version 1.2 is needed", name);
  return function;
}

const Api& Cl() {
  static const Api kApi(Enabled(OpenDriver()));
  return kApi;
}

void CheckStatus(cl_int status, std::string_view action) {
  if (status == CL_SUCCESS) return;
  const bool out_of_memory = status == CL_MEM_OBJECT_ALLOCATION_FAILURE ||
                             status == CL_OUT_OF_RESOURCES || status == CL_OUT_OF_HOST_MEMORY;
  ThrowDevice("OpenCL could not {}: {}error {}", action, out_of_memory ? "out of memory, " : "",
              status);
}

}  // namespace lamina::opencl
