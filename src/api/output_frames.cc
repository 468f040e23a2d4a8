#include "api/output_frames.h"

#include <algorithm>
#include <cmath>

#include "api/folders.h"
#include "base/error.h"
#include "platform/io/files.h"
#include "report/outputs_report.h"
#include "session/npy.h"
#include "session/tensor_conversion.h"

namespace lamina {
namespace {

// A preview shows fewer, and says whether there are more.
constexpr int64_t kPreviewedElements = 8;

// The figures of frames of one shape, as those of their stack.
RunReport::Output StackedFigures(const std::vector<RunReport::Output>& frames) {
  RunReport::Output stack = frames.front();
  const int64_t frame_elements = stack.shape.element_count();
  stack.shape = {std::ssize(frames)};
  for (const int64_t dim : frames.front().shape) stack.shape.push_back(dim);
  stack.argmax = -1;
  stack.nonfinite_count = 0;
  double sum = 0;
  int64_t start = 0;
  for (const RunReport::Output& frame : frames) {
    stack.nonfinite_count += frame.nonfinite_count;
    if (frame.argmax >= 0) {
      if (stack.argmax < 0 || frame.max > stack.max) stack.argmax = start + frame.argmax;
      stack.min = std::fmin(stack.min, frame.min);
      stack.max = std::fmax(stack.max, frame.max);
      sum += frame.mean * static_cast<double>(frame_elements - frame.nonfinite_count);
    }
    start += frame_elements;
  }
  if (stack.argmax >= 0) stack.mean = sum / static_cast<double>(start - stack.nonfinite_count);
  return stack;
}

}  // namespace

OutputFrames::OutputFrames(std::vector<std::string> names, std::string folder, bool is_sequence,
                           int64_t top_k)
    : folder_(std::move(folder)), is_sequence_(is_sequence), top_k_(top_k) {
  outputs_.reserve(names.size());
  for (std::string& name : names) outputs_.push_back({.name = std::move(name)});
  if (folder_.empty()) return;
  MakeFolders(folder_);
  if (!is_sequence) return;
  auto [scratch, error] = platform::CreateScratchFile(folder_);
  Require(error);
  scratch_ = std::move(scratch);
}

void OutputFrames::Add(int output, const TensorView& view) {
  const Tensor frame = Tensor::Borrow(view.dtype, view.shape, view.data);
  Series& series = outputs_[output];
  series.frames.push_back(SummarizeOutput({series.name, frame}));
  if (top_k_ > 0) AddLargest(ViewOf(frame), top_k_, series.top);
  const std::string_view bytes(static_cast<const char*>(frame.data()), frame.size_bytes());
  const size_t previewed_bytes = kPreviewedElements * ElementSize(frame.dtype());
  series.first_elements += bytes.substr(0, previewed_bytes - series.first_elements.size());
  if (!is_sequence_) series.only_frame = DenseCopy(view);
  if (!scratch_.is_open()) return;
  Require(platform::WriteAll(scratch_.get(), std::as_bytes(std::span(bytes))));
  series.offsets.push_back(scratch_bytes_);
  scratch_bytes_ += frame.size_bytes();
}

std::vector<RunReport::Output> OutputFrames::Finish() {
  std::vector<RunReport::Output> reported;
  FileSet files;
  for (int output = 0; output < std::ssize(outputs_); ++output) {
    const std::vector<RunReport::Output>& frames = outputs_[output].frames;
    if (frames.empty()) continue;
    const auto like_the_first = [&](const auto& frame) { return frame.shape == frames[0].shape; };
    if (std::all_of(frames.begin(), frames.end(), like_the_first)) {
      reported.push_back(FinishWhole(output, files));
      reported.back().top = outputs_[output].top;
      continue;
    }
    for (size_t frame = 0; frame < frames.size(); ++frame) {
      reported.push_back(FinishFrame(output, frame, files));
    }
    reported.back().top = outputs_[output].top;
  }
  files.Commit();
  return reported;
}

Tensor OutputFrames::ReadFrame(const Series& series, size_t frame) const {
  Tensor value = Tensor::Uninitialized(series.frames[frame].dtype, series.frames[frame].shape);
  const std::span<std::byte> bytes(static_cast<std::byte*>(value.data()), value.size_bytes());
  Require(platform::ReadAt(scratch_, series.offsets[frame], bytes));
  return value;
}

RunReport::Output OutputFrames::FinishWhole(int output, FileSet& files) const {
  const Series& series = outputs_[output];
  RunReport::Output whole = is_sequence_ ? StackedFigures(series.frames) : series.frames.front();
  const Shape previewed = {std::ssize(series.first_elements) / ElementSize(whole.dtype)};
  whole.preview =
      SummarizeOutput({"", Tensor::Copy(whole.dtype, previewed, series.first_elements.data())})
          .preview;
  if (folder_.empty()) return whole;
  whole.file = JoinPath(folder_, fmt::format("output_{}.npy", output));
  AtomicFile& file = files.Add(whole.file);
  if (is_sequence_) {
    WriteStackedNpy(file, whole.dtype, whole.shape,
                    [&](int64_t frame) { return ReadFrame(series, frame); });
  } else {
    WriteNpy(file, series.only_frame);
  }
  return whole;
}

RunReport::Output OutputFrames::FinishFrame(int output, size_t frame, FileSet& files) const {
  RunReport::Output figures = outputs_[output].frames[frame];
  if (folder_.empty()) return figures;
  figures.file = JoinPath(folder_, fmt::format("output_{}_frame_{:04}.npy", output, frame));
  WriteNpy(files.Add(figures.file), ReadFrame(outputs_[output], frame));
  return figures;
}

void OutputFrames::Require(std::error_code error) const {
  if (error) ThrowInvalid("cannot write in {}: {}", folder_, error.message());
}

}  // namespace lamina
