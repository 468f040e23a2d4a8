#include "platform/process/shared_library.h"

#include <dlfcn.h>
#include <sys/auxv.h>

#include "platform/io/files.h"

namespace lamina::platform {

bool CanLoadSharedLibraries() { return getauxval(AT_BASE) != 0; }

SharedLibrary::SharedLibrary(const char* path) : handle_(dlopen(path, RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) failure_ = dlerror();
}

void* SharedLibrary::Find(const char* name) const { return dlsym(handle_, name); }

std::optional<std::string> ProgramPath() { return RealPath("/proc/self/exe"); }

std::optional<std::string> OwnLibraryPath() {
  static constexpr char kInsideLamina = 0;
  Dl_info library{};
  // A relative path would depend on the working directory.
  if (dladdr(&kInsideLamina, &library) == 0 || library.dli_fname[0] != '/') return std::nullopt;
  return RealPath(library.dli_fname);
}

}  // namespace lamina::platform
