#pragma once

#include "base/watched_file.h"
#include "data/image/image_options.h"
#include "data/sample_source.h"

namespace lamina {

// DataOptions, checked.
struct ReaderOptions {
  explicit ReaderOptions(const DataOptions& options);

  ImageOptions image;
  int sample_rate;
  Control control;
};

// One file of data. Its contents decide what it is, except for an ONNX tensor, which has no mark.
class DataFile {
 public:
  explicit DataFile(std::string path);

  // Whether it is of a kind that holds data, be it damaged or not.
  bool is_data() const;

  // Errors from these do not name the file.
  Tensor ReadInput(const PortInfo& input, const ReaderOptions& options) const;
  Tensor ReadSequence(const PortInfo& input, const ReaderOptions& options) const;
  // For the inputs that an archive names, or else for the only one that the data suits.
  std::unique_ptr<SampleSource> OpenSamples(std::span<const PortInfo> inputs,
                                            const ReaderOptions& options) const;

 private:
  std::string_view contents() const { return file_->contents().text(); }
  std::unique_ptr<SampleSource> SamplesFor(const PortInfo& input,
                                           const ReaderOptions& options) const;
  std::unique_ptr<SampleSource> SamplesInArchive(std::span<const PortInfo> inputs,
                                                 const ReaderOptions& options) const;
  Tensor ArrayFor(const PortInfo& input) const;

  std::string path_;
  std::shared_ptr<const WatchedFile> file_;
};

// All the samples of one input, on a new first axis.
Tensor StackSamples(Samples& samples, const std::string& name);

}  // namespace lamina
