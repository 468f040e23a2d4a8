#include "base/tensor/mapped_tensors.h"

#include <mutex>
#include <vector>

namespace lamina {
namespace {

struct MappedTensorFiles {
  std::mutex mutex;
  std::vector<std::weak_ptr<const WatchedFile>> files;
};

MappedTensorFiles& TheMappedTensorFiles() {
  static auto* const kFiles = new MappedTensorFiles;  // Other threads may outlast the exit.
  return *kFiles;
}

}  // namespace

std::shared_ptr<const WatchedFile> OpenTensorFile(const std::string& path) {
  auto file = std::make_shared<const WatchedFile>(path);
  if (!file->Maps(file->contents().bytes)) return file;
  auto& [mutex, files] = TheMappedTensorFiles();
  const std::lock_guard lock(mutex);
  std::erase_if(files, [](const auto& earlier) { return earlier.expired(); });
  files.push_back(file);
  return file;
}

std::shared_ptr<const WatchedFile> FileBehind(const Tensor& tensor) {
  auto& [mutex, files] = TheMappedTensorFiles();
  const std::lock_guard lock(mutex);
  for (const std::weak_ptr<const WatchedFile>& held : files) {
    std::shared_ptr<const WatchedFile> file = held.lock();
    if (file && file->Maps({static_cast<const std::byte*>(tensor.data()), size_t{0}})) return file;
  }
  return nullptr;
}

}  // namespace lamina
