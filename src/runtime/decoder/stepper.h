#pragma once

#include <span>
#include <vector>

#include "runtime/executor.h"

namespace lamina {

// Feeds tokens to a program that was compiled as a decoder, in runs of at most its chunk size.
// After the first call it allocates nothing.
class DecoderStepper {
 public:
  // Is given the logits of one position after another.
  using LogitsSink = FunctionRef<void(std::span<const float> logits)>;

  // Throws unless the executor's program is a decoder. The executor must outlive this.
  // `inputs` is empty, or has a view for each of the program's inputs, which is used in place. The
  // tokens and the length are ignored there, and a state that is absent gets memory of its own.
  explicit DecoderStepper(Executor& executor, std::span<const TensorView> inputs = {});

  // For the inputs that are neither tokens nor state, such as an encoder's results.
  void SetInput(int index, const TensorView& value);

  int64_t context() const { return context_; }
  int64_t length() const { return length_; }  // The tokens that the cache holds.

  // Forgets all tokens.
  void Reset();
  // Steps back to the first `length` tokens or, for timing alone, ahead over rows of the cache that
  // mean nothing. State that is not a cache stays as it is.
  void Seek(int64_t length);

  // Appends the tokens, and gives the last one's logits, which are valid until the next call. If
  // the context has no room for all, or one is not in the vocabulary, it throws and changes
  // nothing. After any other error the length is as before too, or 0 if a state cannot step back.
  std::span<const float> Feed(std::span<const int64_t> tokens, Probe* probe,
                              const StopSignal& stop);
  // The same, passing on every position's logits. Unless the program was compiled to give them all,
  // that takes a run for each token.
  void FeedEach(std::span<const int64_t> tokens, LogitsSink sink, const StopSignal& stop);

 private:
  void CheckTokens(std::span<const int64_t> tokens) const;
  void RunInChunks(std::span<const int64_t> tokens, int64_t chunk, Probe* probe,
                   const StopSignal& stop, FunctionRef<void(int64_t count)> after_run);
  // Of the last run, counted from its end: 0 is the last position.
  std::span<const float> Logits(int64_t from_end);

  Executor& executor_;
  const DecoderDef& decoder_;
  int64_t context_;
  int64_t chunk_;
  int64_t length_ = 0;
  std::vector<TensorView> inputs_;
  std::vector<Tensor> owned_;  // The tokens of one run, and the states that were not given.
  std::vector<float> widened_;
};

// The position of the largest logit, and of equal ones the first. NaN counts as the least.
int64_t GreedyToken(std::span<const float> logits);

}  // namespace lamina
