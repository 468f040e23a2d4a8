#pragma once

#include <string>
#include <string_view>

namespace lamina {

bool PathExists(const std::string& path);
bool IsFolder(const std::string& path);

// Makes a folder and those above it, unless they exist.
void MakeFolders(const std::string& path);

std::string JoinPath(std::string_view folder, std::string_view name);

}  // namespace lamina
