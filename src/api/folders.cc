#include "api/folders.h"

#include <sys/stat.h>

#include <cerrno>

#include "base/error.h"

namespace lamina {

bool IsFolder(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

void MakeFolders(const std::string& path) {
  size_t end = 0;
  do {
    end = path.find('/', end + 1);
    const std::string folder = path.substr(0, end);
    if (IsFolder(folder) || mkdir(folder.c_str(), 0777) == 0) continue;
    if (errno != EEXIST) ThrowInvalid("cannot make the folder {}: {}", folder, SystemErrorText());
    if (!IsFolder(folder)) ThrowInvalid("{} is a file, not a folder", folder);
  } while (end != std::string::npos);
}

std::string JoinPath(std::string_view folder, std::string_view name) {
  return fmt::format("{}{}{}", folder, folder.ends_with('/') ? "" : "/", name);
}

}  // namespace lamina
