#pragma once

#include <optional>

#include "lamina/decoder.h"
#include "session/module_impl.h"

namespace lamina {

class Decoder::Impl {
 public:
  explicit Impl(Module module);

  Module& module() { return module_; }
  const ProgramDef& def() const { return module_.program().impl().def(); }
  int64_t length() const { return cached_ + (is_next_taken_ ? 1 : 0); }
  void Reset();

  // Appends the request's tokens to the sequence, whatever its start says.
  Decoded Continue(DecodeRequest request);
  // Appends the likeliest token after those that were fed, and gives it. Nothing is to run for
  // that. Gives nothing if the last token has not been fed yet.
  std::optional<int64_t> TakeNextToken();

  // The options with both counts and the prompt.
  DecodeOptions Complete(const DecodeOptions& work) const;
  DecodingSamples Measure(const DecodingWork& work);

 private:
  Module module_;
  int64_t cached_ = 0;
  // The likeliest token after those in the cache. One that was generated belongs to the sequence,
  // but is fed only with the next call, which spares the last run of a generation.
  std::optional<int64_t> next_;
  bool is_next_taken_ = false;
};

DecodingTimes SummarizeDecoding(const DecodingWork& work, const DecodingSamples& samples);

}  // namespace lamina
