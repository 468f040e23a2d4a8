#pragma once

#include <optional>
#include <string>

namespace lamina::platform {

// A static program cannot.
bool CanLoadSharedLibraries();

// It stays loaded for good, since a driver's threads may outlive any owner.
class SharedLibrary {
 public:
  // A name without a slash is searched for.
  explicit SharedLibrary(const char* path);

  bool is_loaded() const { return handle_ != nullptr; }
  const std::string& failure() const { return failure_; }

  // Null if it has no such symbol.
  void* Find(const char* name) const;

 private:
  void* handle_;
  std::string failure_;
};

// The real paths of the running program, and of the shared library that holds Lamina, if one does.
std::optional<std::string> ProgramPath();
std::optional<std::string> OwnLibraryPath();

}  // namespace lamina::platform
