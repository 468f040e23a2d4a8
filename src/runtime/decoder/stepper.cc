#include "runtime/decoder/stepper.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "program/decoder.h"

namespace lamina {

DecoderStepper::DecoderStepper(Executor& executor, std::span<const TensorView> inputs)
    : executor_(executor),
      decoder_(RequireDecoder(executor.program())),
      context_(DecoderContext(executor.program())),
      chunk_(DecoderChunk(executor.program())),
      inputs_(inputs.begin(), inputs.end()) {
  const ProgramDef& program = executor.program();
  inputs_.resize(program.inputs.size());
  const auto own = [&](int32_t input, const Shape& shape) {
    const DType dtype = program.tensors[program.inputs[input].tensor].dtype;
    inputs_[input] = ViewOf(owned_.emplace_back(Tensor::Zeros(dtype, shape)));
  };
  own(decoder_.tokens, {1, chunk_});
  own(decoder_.length, {context_, 0});
  for (const State& state : program.states) {
    if (inputs_[state.input].present()) {
      CheckInput(program, state.input, inputs_[state.input]);
    } else {
      own(state.input, program.tensors[program.inputs[state.input].tensor].shape);
    }
  }
}

void DecoderStepper::SetInput(int index, const TensorView& value) {
  if (index < 0 || index >= std::ssize(inputs_) || index == decoder_.tokens ||
      index == decoder_.length) {
    ThrowInvalid("input {} of a decoder cannot be set", index);
  }
  CheckInput(executor_.program(), index, value);
  inputs_[index] = value;
}

void DecoderStepper::Reset() { length_ = 0; }

void DecoderStepper::Seek(int64_t length) {
  if (length < 0 || length > context_) {
    ThrowInvalid("a context of {} tokens has no position {}", context_, length);
  }
  length_ = length;
}

std::span<const float> DecoderStepper::Feed(std::span<const int64_t> tokens, Probe* probe,
                                            const StopSignal& stop) {
  RunInChunks(tokens, chunk_, probe, stop, [](int64_t) {});
  return Logits(0);
}

void DecoderStepper::FeedEach(std::span<const int64_t> tokens, LogitsSink sink,
                              const StopSignal& stop) {
  RunInChunks(tokens, decoder_.all_logits ? chunk_ : 1, nullptr, stop, [&](int64_t count) {
    while (count > 0) sink(Logits(--count));
  });
}

void DecoderStepper::CheckTokens(std::span<const int64_t> tokens) const {
  const ProgramDef& program = executor_.program();
  if (tokens.empty()) ThrowInvalid("a decoder needs at least one token");
  CheckRoomInContext(program, length_, std::ssize(tokens));
  const int64_t table_rows = program.inputs[decoder_.tokens].index_limit;
  const int64_t vocabulary = table_rows > 0 ? table_rows : DecoderVocabulary(program);
  for (const int64_t token : tokens) {
    if (token >= 0 && token < vocabulary) continue;
    ThrowInvalid("there is no token {}: the model's are 0 to {}", token, vocabulary - 1);
  }
}

void DecoderStepper::RunInChunks(std::span<const int64_t> tokens, int64_t chunk, Probe* probe,
                                 const StopSignal& stop,
                                 FunctionRef<void(int64_t count)> after_run) {
  CheckTokens(tokens);
  for (const int32_t input : decoder_.recurrent_inputs) {
    if (length_ == 0) std::memset(inputs_[input].data, 0, inputs_[input].size_bytes());
  }
  const int64_t start = length_;
  if (!decoder_.recurrent_inputs.empty()) length_ = 0;  // In case a run fails.
  TensorView& ids = inputs_[decoder_.tokens];
  for (int64_t done = 0; done < std::ssize(tokens);) {
    const int64_t count = std::min(chunk, std::ssize(tokens) - done);
    const std::span<const int64_t> part = tokens.subspan(done, count);
    if (ids.dtype == DType::kInt64) {
      std::copy(part.begin(), part.end(), ids.as<int64_t>());
    } else {
      std::transform(part.begin(), part.end(), ids.as<int32_t>(),
                     [](int64_t token) { return static_cast<int32_t>(token); });
    }
    done += count;
    ids.shape[1] = count;
    inputs_[decoder_.length].shape[0] = start + done;
    executor_.Run(inputs_, probe, stop);
    after_run(count);
  }
  length_ = start + std::ssize(tokens);
}

std::span<const float> DecoderStepper::Logits(int64_t from_end) {
  const TensorView& logits = executor_.outputs()[decoder_.logits];
  const int64_t vocabulary = logits.shape.back();
  const int64_t first = logits.count() - (from_end + 1) * vocabulary;
  if (first < 0) ThrowInvalid("the model gave logits for fewer positions than it was given tokens");
  if (logits.dtype == DType::kFloat32) {
    return {logits.as<float>() + first, static_cast<size_t>(vocabulary)};
  }
  widened_.resize(vocabulary);
  for (int64_t token = 0; token < vocabulary; ++token) {
    widened_[token] = static_cast<float>(logits.DoubleAt(first + token));
  }
  return widened_;
}

int64_t GreedyToken(std::span<const float> logits) {
  // Few runs of logits hold a new largest one, and counting them compiles to vector instructions.
  constexpr int64_t kRun = 64;
  int64_t best = 0;
  float largest = -std::numeric_limits<float>::infinity();
  for (int64_t first = 0; first < std::ssize(logits); first += kRun) {
    const int64_t end = std::min(first + kRun, std::ssize(logits));
    if (end - first == kRun) {
      int larger = 0;
      for (int64_t index = 0; index < kRun; ++index) larger += logits[first + index] > largest;
      if (larger == 0) continue;
    }
    for (int64_t token = first; token < end; ++token) {
      if (logits[token] > largest) {
        largest = logits[token];
        best = token;
      }
    }
  }
  return best;
}

}  // namespace lamina
