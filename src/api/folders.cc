#include "api/folders.h"

#include <filesystem>

#include "base/error.h"
#include "platform/io/files.h"

namespace lamina {

bool PathExists(const std::string& path) { return !platform::StatusOf(path).error; }

bool IsFolder(const std::string& path) { return platform::StatusOf(path).value.is_folder; }

void MakeFolders(const std::string& path) {
  if (path.empty()) ThrowInvalid("cannot make a folder with an empty name");
  std::filesystem::path folder;
  for (const std::filesystem::path& part : std::filesystem::path(path)) {
    std::error_code error;
    std::filesystem::create_directory(folder /= part, error);
    if (IsFolder(folder)) continue;
    if (PathExists(folder)) ThrowInvalid("{} is a file, not a folder", folder.string());
    ThrowInvalid("cannot make the folder {}: {}", folder.string(), error.message());
  }
}

std::string JoinPath(std::string_view folder, std::string_view name) {
  return fmt::format("{}{}{}", folder, folder.ends_with('/') ? "" : "/", name);
}

}  // namespace lamina
