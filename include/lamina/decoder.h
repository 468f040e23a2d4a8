#pragma once

// Language and speech models that give one token after another. It needs only Lamina::runtime.

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "lamina/decoding.h"
#include "lamina/runtime.h"

namespace lamina {

// A decoder with its cache, which holds one sequence and stays on the machine that runs it. Use it
// from one thread at a time. A call that the context has no room for throws, and changes nothing.
class Decoder {
 public:
  class Impl;

  // A program that Build made without a context is compiled again, as BuildOptions::decoder asks.
  explicit Decoder(const Program& program, const ModuleOptions& options = {});
  // Takes over a module of a program that has a context, with any further inputs that it was given.
  explicit Decoder(Module module);
  Decoder(Decoder&& other) noexcept;
  Decoder& operator=(Decoder&& other) noexcept;
  ~Decoder();

  const Program& program() const;
  Control& control();
  int64_t length() const;  // The tokens so far, fed or generated.

  // For inputs besides the tokens, such as an encoder's results. It starts a new sequence.
  void SetInput(std::string_view name, const Tensor& value);
  void Reset();

  // Appends the tokens, and gives the last one's logits as float32 [vocabulary].
  Tensor Feed(std::span<const int64_t> tokens);
  // The same, giving [tokens, vocabulary]. It is faster with BuildOptions::all_logits.
  Tensor FeedAll(std::span<const int64_t> tokens);
  // Appends the prompt, and then `new_tokens` of the likeliest tokens, which it returns. It ends
  // early after one of `stop_tokens`. With an empty prompt it goes on from the tokens so far.
  std::vector<int64_t> Generate(std::span<const int64_t> prompt, int64_t new_tokens,
                                std::span<const int64_t> stop_tokens = {});

  // One run is a whole generation. Afterwards the decoder is reset.
  DecodingTimes Benchmark(const DecodeOptions& work = {},
                          const BenchOptions& options = {.number = 1});

  Impl& impl() { return *impl_; }

 private:
  std::unique_ptr<Impl> impl_;
};

}  // namespace lamina
