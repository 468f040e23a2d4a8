#include "data/data_file.h"

#include <cstring>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/options/data_options.h"
#include "base/options/option_spelling.h"
#include "base/stop_signal.h"
#include "base/tensor/mapped_tensors.h"
#include "data/array/array_samples.h"
#include "data/array/npz_file.h"
#include "data/image/image_file.h"
#include "data/sound/sound_frames.h"
#include "data/tensor_file.h"

namespace lamina {
namespace {

class OneImage final : public SampleSource {
 public:
  OneImage(std::shared_ptr<const WatchedFile> file, const PortInfo& input,
           const ImageOptions& options)
      : file_(std::move(file)),
        name_(input.name),
        input_(input, options),
        image_(file_->contents().text()) {}

  int64_t size() const override { return 1; }
  std::vector<std::string> names() const override { return {name_}; }

  Sample Read(int64_t /*index*/) override {
    Tensor image;
    WhileUnchanged([this] { file_->RequireUnchanged(); }, [&] { image = input_.FromFile(image_); });
    return {{name_, image}};
  }

 private:
  std::shared_ptr<const WatchedFile> file_;
  std::string name_;
  ImageInput input_;
  EncodedImage image_;
};

// What `open` gives for the one choice for which it does not throw. Null if there are several.
std::unique_ptr<SampleSource> OnlyOneThatSuits(const auto& choices, const auto& open) {
  std::unique_ptr<SampleSource> found;
  std::optional<Error> first_error;
  for (const auto& choice : choices) {
    try {
      if (std::exchange(found, open(choice)) != nullptr) return nullptr;
    } catch (const Error& error) {
      if (!first_error) first_error = error;
    }
  }
  if (found == nullptr && first_error) throw Error(*first_error);
  return found;
}

[[noreturn]] void ThrowNoSuchArray(const std::map<std::string, StoredBytes>& arrays,
                                   std::string_view input) {
  constexpr size_t kMostNamed = 8;
  std::vector<std::string> names;
  for (const auto& entry : arrays) {
    if (names.size() < kMostNamed) names.push_back(entry.first);
  }
  ThrowInvalid("it has no array called '{}', only '{}'{}", input, Join(names, "', '"),
               arrays.size() > kMostNamed ? " and more" : "");
}

}  // namespace

ReaderOptions::ReaderOptions(const DataOptions& options)
    : image(options), sample_rate(options.sample_rate), control(options.control) {
  CheckOptions(options);
}

DataFile::DataFile(std::string path) : path_(std::move(path)), file_(OpenTensorFile(path_)) {}

bool DataFile::is_data() const {
  return LooksLikeImage(contents()) || LooksLikeWav(contents()) || LooksLikeNpy(contents()) ||
         (LooksLikeZip(contents()) && path_.ends_with(".npz")) || path_.ends_with(".pb");
}

Tensor DataFile::ArrayFor(const PortInfo& input) const {
  if (!LooksLikeZip(contents())) return ParseTensorFile(file_, path_);
  const std::map<std::string, StoredBytes> arrays = OpenNpz(path_, file_);
  const auto found = arrays.size() == 1 ? arrays.begin() : arrays.find(input.name);
  if (found == arrays.end()) ThrowNoSuchArray(arrays, input.name);
  return StoredArray(found->second).Whole();
}

Tensor DataFile::ReadInput(const PortInfo& input, const ReaderOptions& options) const {
  if (!LooksLikeImage(contents()) && !LooksLikeWav(contents())) return ArrayFor(input);
  const std::unique_ptr<SampleSource> samples = SamplesFor(input, options);
  if (samples->size() > 1 && options.control.note) {
    options.control.note(
        fmt::format("{} is longer than input '{}', which gets the first of its {} frames; {} runs "
                    "them all",
                    path_, input.name, samples->size(), SpellOption("input_sequence")));
  }
  return samples->Read(0).at(input.name);
}

Tensor DataFile::ReadSequence(const PortInfo& input, const ReaderOptions& options) const {
  if (!LooksLikeImage(contents()) && !LooksLikeWav(contents())) return ArrayFor(input);
  return StackSamples(*SamplesFor(input, options), input.name);
}

std::unique_ptr<SampleSource> DataFile::SamplesFor(const PortInfo& input,
                                                   const ReaderOptions& options) const {
  if (LooksLikeImage(contents())) return std::make_unique<OneImage>(file_, input, options.image);
  if (LooksLikeWav(contents())) {
    return std::make_unique<SoundFrames>(WavFile(file_), input, options.sample_rate);
  }
  StoredArray array = LooksLikeNpy(contents())
                          ? StoredArray(BytesInFile(file_, 0, std::ssize(contents())))
                          : StoredArray(ParseTensorFile(file_, path_));
  return std::make_unique<ArraySamples>(std::move(array), input, options.image);
}

std::unique_ptr<SampleSource> DataFile::SamplesInArchive(std::span<const PortInfo> inputs,
                                                         const ReaderOptions& options) const {
  const std::map<std::string, StoredBytes> arrays = OpenNpz(path_, file_);
  const auto open = [&](const auto& entry, const PortInfo& input) -> std::unique_ptr<SampleSource> {
    try {
      return std::make_unique<ArraySamples>(StoredArray(entry.second), input, options.image);
    } catch (const Error& error) {
      RethrowWithContext(error, fmt::format("'{}'", entry.first));
    }
  };
  std::vector<LabelledSource> named;
  for (const PortInfo& input : inputs) {
    const auto entry = arrays.find(input.name);
    if (entry == arrays.end()) continue;
    named.push_back({fmt::format("'{}'", input.name), open(*entry, input)});
  }
  if (!named.empty()) return SideBySide(std::move(named));
  // Data sets often call their arrays x and y, or images and labels.
  std::unique_ptr<SampleSource> only;
  if (inputs.size() == 1) {
    only = OnlyOneThatSuits(arrays, [&](const auto& entry) { return open(entry, inputs[0]); });
  }
  if (only == nullptr) ThrowNoSuchArray(arrays, inputs[0].name);
  return only;
}

std::unique_ptr<SampleSource> DataFile::OpenSamples(std::span<const PortInfo> inputs,
                                                    const ReaderOptions& options) const {
  if (LooksLikeZip(contents())) return SamplesInArchive(inputs, options);
  if (inputs.size() > 1) {  // Damage must not be reported as a mismatch with the first input.
    if (LooksLikeImage(contents())) CheckImageFile(contents());
    if (LooksLikeWav(contents())) const WavFile header(file_);
  }
  std::unique_ptr<SampleSource> only =
      OnlyOneThatSuits(inputs, [&](const PortInfo& input) { return SamplesFor(input, options); });
  if (only == nullptr) {
    ThrowInvalid("it suits several inputs; put the name of one before the path, as in {}=PATH",
                 inputs[0].name);
  }
  return only;
}

Tensor StackSamples(Samples& samples, const std::string& name) {
  const Tensor first = samples.Read(0).at(name);
  Shape shape{samples.size()};
  for (const int64_t dim : first.shape()) shape.push_back(dim);
  Tensor stack = Tensor::Uninitialized(first.dtype(), shape);
  const int64_t bytes = first.size_bytes();
  for (int64_t index = 0; index < samples.size() && bytes > 0; ++index) {
    PollStop();
    const Tensor sample = index == 0 ? first : samples.Read(index).at(name);
    if (sample.shape() != first.shape()) {
      ThrowInvalid("its samples have the shapes {} and {}; choose one, as in {}",
                   first.shape().ToString(), sample.shape().ToString(),
                   SpellShapes({{name, first.shape()}}));
    }
    std::memcpy(static_cast<std::byte*>(stack.data()) + index * bytes, sample.data(), bytes);
  }
  return stack;
}

}  // namespace lamina
