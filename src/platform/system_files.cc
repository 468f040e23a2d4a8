#include "platform/system_files.h"

#include <dirent.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "platform/io/files.h"

namespace lamina::platform {
namespace {

std::string& SystemRoot() {
  static std::string root;
  return root;
}

}  // namespace

std::string ReadSystemFile(const std::string& path) {
  constexpr size_t kMostBytes = 16 << 20;
  const Result<Descriptor> file = OpenForReading(SystemRoot() + path);
  if (file.error) return "";
  const Result<std::string> contents = ReadToEnd(file.value, kMostBytes);
  return contents.error ? "" : contents.value;
}

int64_t ReadSystemNumber(const std::string& path, std::string_view label) {
  const std::string text = ReadSystemFile(path);
  const size_t at = text.find(label);
  if (at == std::string::npos) return 0;
  return std::strtoll(text.c_str() + at + label.size(), nullptr, 10);
}

std::vector<std::string> ListSystemFolder(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir((SystemRoot() + path).c_str()),
                                                   closedir);
  std::vector<std::string> names;
  if (folder == nullptr) return names;
  while (const dirent* entry = readdir(folder.get())) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  std::sort(names.begin(), names.end());
  return names;
}

FakeSystemRoot::FakeSystemRoot(const std::string& folder) { SystemRoot() = folder; }
FakeSystemRoot::~FakeSystemRoot() { SystemRoot().clear(); }

}  // namespace lamina::platform
