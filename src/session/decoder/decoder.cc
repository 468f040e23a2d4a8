#include <algorithm>
#include <utility>

#include "base/options/decode_options.h"
#include "measure/statistics.h"
#include "program/decoder.h"
#include "program/state.h"
#include "session/decoder/decoder_impl.h"

namespace lamina {
namespace {

Program AsDecoderProgram(const Program& program) {
  const auto& build = program.impl().hints.build_decoder;
  if (!program.impl().def().decoder && build) return build();
  RequireDecoder(program.impl().def());
  return program;
}

}  // namespace

Decoder::Impl::Impl(Module module) : module_(std::move(module)) {
  // The stepper has its own memory for these two, so any value will do.
  const DecoderDef& decoder = RequireDecoder(def());
  const PortInfo& tokens = module_.program().inputs()[decoder.tokens];
  const PortInfo& length = module_.program().inputs()[decoder.length];
  module_.SetInput(tokens.name, Tensor::Zeros(tokens.dtype, {1, 1}));
  module_.SetInput(length.name, Tensor::Zeros(length.dtype, {1, 0}));
}

void Decoder::Impl::Reset() {
  cached_ = 0;
  next_.reset();
  is_next_taken_ = false;
}

Decoded Decoder::Impl::Continue(DecodeRequest request) {
  request.start = cached_;
  if (is_next_taken_) request.tokens.insert(request.tokens.begin(), *next_);
  Decoded decoded = module_.impl().Decode(request);
  const std::span<const int64_t> chosen = std::as_const(decoded.tokens).values<int64_t>();
  cached_ += std::ssize(request.tokens) + std::max<int64_t>(std::ssize(chosen) - 1, 0);
  is_next_taken_ = !chosen.empty();
  next_ = is_next_taken_
              ? chosen.back()
              : GreedyToken(decoded.logits.values<float>().last(DecoderVocabulary(def())));
  return decoded;
}

std::optional<int64_t> Decoder::Impl::TakeNextToken() {
  if (!next_ || is_next_taken_) return std::nullopt;
  is_next_taken_ = true;
  return next_;
}

DecodeOptions Decoder::Impl::Complete(const DecodeOptions& work) const {
  DecodeOptions complete = WithTokenCounts(work, DecoderContext(def()));
  CheckRoomInContext(def(), 0, complete.prompt_tokens + complete.new_tokens);
  if (!complete.prompt.empty()) return complete;
  const int64_t table_rows = def().inputs[def().decoder->tokens].index_limit;
  const int64_t vocabulary = DecoderVocabulary(def());
  const Tensor seeded =
      SeededTensor(DType::kInt64, {complete.prompt_tokens},
                   table_rows > 0 ? std::min(table_rows, vocabulary) : vocabulary, 0);
  complete.prompt.assign(seeded.values<int64_t>().begin(), seeded.values<int64_t>().end());
  return complete;
}

DecodingSamples Decoder::Impl::Measure(const DecodingWork& work) {
  Reset();
  return module_.impl().MeasureDecoder(work);
}

DecodingTimes SummarizeDecoding(const DecodingWork& work, const DecodingSamples& samples) {
  return {std::ssize(work.prompt), work.new_tokens, Median(samples.prefill_us),
          Median(samples.token_us)};
}

Decoder::Decoder(const Program& program, const ModuleOptions& options)
    : Decoder(Module(AsDecoderProgram(program), options)) {}
Decoder::Decoder(Module module) : impl_(std::make_unique<Impl>(std::move(module))) {}
Decoder::Decoder(Decoder&& other) noexcept = default;
Decoder& Decoder::operator=(Decoder&& other) noexcept = default;
Decoder::~Decoder() = default;

const Program& Decoder::program() const { return impl_->module().program(); }
Control& Decoder::control() { return impl_->module().control(); }
int64_t Decoder::length() const { return impl_->length(); }
void Decoder::Reset() { impl_->Reset(); }

void Decoder::SetInput(std::string_view name, const Tensor& value) {
  const ProgramDef& def = impl_->def();
  const int input = FindPort(program().inputs(), name, "input");
  if (input == def.decoder->tokens || input == def.decoder->length ||
      PlannedStateInputs(def)[input]) {
    ThrowInvalid("the decoder supplies input '{}' itself, from the tokens that it is fed", name);
  }
  impl_->module().SetInput(name, value);
  Reset();
}

Tensor Decoder::Feed(std::span<const int64_t> tokens) {
  if (tokens.empty()) ThrowInvalid("a decoder needs at least one token");
  const Tensor logits = impl_->Continue({.tokens = {tokens.begin(), tokens.end()}}).logits;
  return logits.Reshaped({logits.shape().back()});
}

Tensor Decoder::FeedAll(std::span<const int64_t> tokens) {
  if (tokens.empty()) ThrowInvalid("a decoder needs at least one token");
  const Tensor logits =
      impl_->Continue({.tokens = {tokens.begin(), tokens.end()}, .all_logits = true}).logits;
  // A generated token may have been fed before them.
  const Shape shape = {std::ssize(tokens), logits.shape().back()};
  return Tensor::Borrow(DType::kFloat32, shape,
                        logits.values<float>().last(shape.element_count()).data(),
                        std::make_shared<Tensor>(logits));
}

std::vector<int64_t> Decoder::Generate(std::span<const int64_t> prompt, int64_t new_tokens,
                                       std::span<const int64_t> stop_tokens) {
  if (new_tokens < 1) ThrowInvalid("new_tokens is {}, but must be at least 1", new_tokens);
  CheckRoomInContext(impl_->def(), length(), CheckedAdd(std::ssize(prompt), new_tokens));
  std::vector<int64_t> tokens;
  if (const std::optional<int64_t> known = prompt.empty() ? impl_->TakeNextToken() : std::nullopt) {
    tokens.push_back(*known);
    const bool stops = std::count(stop_tokens.begin(), stop_tokens.end(), *known) > 0;
    if (stops || new_tokens == 1) return tokens;
  }
  const Decoded decoded =
      impl_->Continue({.tokens = {prompt.begin(), prompt.end()},
                       .new_tokens = new_tokens - std::ssize(tokens),
                       .stop_tokens = {stop_tokens.begin(), stop_tokens.end()}});
  const std::span<const int64_t> chosen = decoded.tokens.values<int64_t>();
  tokens.insert(tokens.end(), chosen.begin(), chosen.end());
  return tokens;
}

DecodingTimes Decoder::Benchmark(const DecodeOptions& work, const BenchOptions& options) {
  DecodeOptions complete = impl_->Complete(work);
  const DecodingWork timed{std::move(complete.prompt), complete.new_tokens, false, options};
  return SummarizeDecoding(timed, impl_->Measure(timed));
}

}  // namespace lamina
