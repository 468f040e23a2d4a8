#include "data/folder_samples.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "base/checked.h"
#include "base/stop_signal.h"
#include "data/limits.h"
#include "text/text.h"

namespace lamina {
namespace {

// Sorts as people count: frame9 before frame10.
std::string CountingKey(std::string_view name) {
  constexpr size_t kDigits = 20;
  std::string key;
  while (!name.empty()) {
    const size_t digits = std::min(name.find_first_not_of("0123456789"), name.size());
    if (digits > 0 && digits < kDigits) key.append(kDigits - digits, '0');
    key += name.substr(0, std::max<size_t>(digits, 1));
    name.remove_prefix(std::max<size_t>(digits, 1));
  }
  return key;
}

std::vector<std::string> FilesBelow(const std::string& folder) {
  namespace fs = std::filesystem;
  std::vector<std::pair<std::string, std::string>> files;  // The key first.
  std::error_code error;
  std::set<fs::path> entered = {fs::canonical(folder, error)};  // Links may lead back.
  int64_t entries = 0;
  for (fs::recursive_directory_iterator
           entry(folder, fs::directory_options::follow_directory_symlink, error),
       end;
       !error && entry != end; entry.increment(error)) {
    PollStop();
    if (++entries > limits::kMaxFolderEntries) {
      ThrowOverLimit("it has over {} files; give a part of them", limits::kMaxFolderEntries);
    }
    std::error_code broken_link;
    const std::string path = entry->path();
    const bool is_hidden = entry->path().filename().string().starts_with('.');
    if (entry->is_directory(broken_link)) {
      if (is_hidden || !entered.insert(fs::canonical(path, broken_link)).second) {
        entry.disable_recursion_pending();
      }
    } else if (!is_hidden && entry->is_regular_file(broken_link)) {
      files.emplace_back(CountingKey(path.substr(folder.size())), path);
    }
  }
  if (error) ThrowInvalid("it, or a folder in it, cannot be read: {}", error.message());
  std::sort(files.begin(), files.end());
  std::vector<std::string> paths;
  paths.reserve(files.size());
  for (auto& file : files) paths.push_back(std::move(file.second));
  return paths;
}

struct LeftOutFiles {
  void Add(std::string text) {
    if (count++ == 0) example = std::move(text);
  }

  int64_t count = 0;
  std::string example;
};

class FolderSamples final : public SampleSource {
 public:
  FolderSamples(const std::string& folder, std::vector<PortInfo> inputs, ReaderOptions options)
      : folder_(folder), inputs_(std::move(inputs)), options_(std::move(options)) {
    const Control control = std::exchange(options_.control, {});  // It may not outlive this.
    const std::vector<std::string> paths = FilesBelow(folder);
    LeftOutFiles strays;
    LeftOutFiles unusable;
    int64_t done = 0;
    for (const std::string& path : paths) {
      PollStop();
      if (control.progress) control.progress("Reading data", done++, std::ssize(paths));
      try {
        if (!Add(path)) strays.Add(NameInFolder(path));
      } catch (const Error& error) {
        unusable.Add(fmt::format("{}: {}", NameInFolder(path), error.what()));
      }
    }
    PollStop();
    if (files_.empty() && unusable.count > 0) {
      ThrowInvalid("none of its files can be used, such as {}", unusable.example);
    }
    if (files_.empty()) ThrowInvalid("it holds no PNG, JPEG, WAV, .npy, .npz or .pb file");
    if (strays.count > 0 && control.note) {
      control.note(fmt::format("left out {} in {} of no kind that is read, such as {}",
                               Plural(strays.count, "file"), folder, strays.example));
    }
    const auto& warn = control.warning ? control.warning : control.note;
    if (unusable.count > 0 && warn) {
      warn(fmt::format("left out {} in {} that cannot be used, such as {}",
                       Plural(unusable.count, "file"), folder, unusable.example));
    }
  }

  int64_t size() const override { return size_; }
  std::vector<std::string> names() const override { return names_; }

  int64_t file_of(int64_t index) const override {
    const auto after = std::partition_point(files_.begin(), files_.end(),
                                            [&](const File& file) { return file.first <= index; });
    return after - files_.begin() - 1;
  }

  Sample Read(int64_t index) override {
    const File& file = files_[file_of(index)];
    try {
      if (open_file_ != &file) {
        std::unique_ptr<SampleSource> opened = DataFile(file.path).OpenSamples(inputs_, options_);
        if (opened->size() != file.count || opened->names() != names_) {
          ThrowInvalid("it was changed while it was in use");
        }
        open_samples_ = std::move(opened);
        open_file_ = &file;
      }
      return open_samples_->Read(index - file.first);
    } catch (const Error& error) {
      RethrowWithContext(error, NameInFolder(file.path));
    }
  }

 private:
  struct File {
    std::string path;
    int64_t first = 0;
    int64_t count = 0;
  };

  bool Add(const std::string& path) {
    const DataFile file(path);
    if (!file.is_data()) return false;
    const std::unique_ptr<SampleSource> samples = file.OpenSamples(inputs_, options_);
    if (files_.empty()) names_ = samples->names();
    if (samples->names() != names_) {
      ThrowInvalid("it is for '{}', but the files before it are for '{}'",
                   Join(samples->names(), "', '"), Join(names_, "', '"));
    }
    const int64_t first = std::exchange(size_, CheckedAdd(size_, samples->size()));
    files_.push_back({path, first, samples->size()});
    return true;
  }

  std::string NameInFolder(const std::string& path) const {
    return path.substr(path.find_first_not_of('/', folder_.size()));
  }

  std::string folder_;
  std::vector<PortInfo> inputs_;
  ReaderOptions options_;
  std::vector<File> files_;
  std::vector<std::string> names_;
  int64_t size_ = 0;
  const File* open_file_ = nullptr;
  std::unique_ptr<SampleSource> open_samples_;
};

}  // namespace

std::unique_ptr<SampleSource> OpenFolderSamples(const std::string& folder,
                                                std::vector<PortInfo> inputs,
                                                const ReaderOptions& options) {
  return std::make_unique<FolderSamples>(folder, std::move(inputs), options);
}

}  // namespace lamina
