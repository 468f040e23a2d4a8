#include "program/decoder.h"

#include <algorithm>

#include "base/options/option_spelling.h"
#include "program/state.h"

namespace lamina {
namespace {

const TensorDef& TensorOfPort(const ProgramDef& program, const std::vector<Port>& ports,
                              int32_t index) {
  if (index < 0 || index >= std::ssize(ports)) ThrowInvalid("a decoder's port does not exist");
  return program.tensors[ports[index].tensor];
}

// The largest size of an input's axis, or 0 if it has none.
int64_t LargestDim(const ProgramDef& program, int32_t input, int axis) {
  const Port& port = program.inputs[input];
  const int64_t dim = program.tensors[port.tensor].shape[axis];
  if (IsKnown(dim)) return dim;
  return axis < std::ssize(port.ranges) && port.ranges[axis].has_limit() ? port.ranges[axis].most
                                                                         : 0;
}

}  // namespace

const DecoderDef& RequireDecoder(const ProgramDef& program) {
  if (program.decoder) return *program.decoder;
  ThrowInvalid("the program was not compiled as a decoder; compile the ONNX model again with {}",
               SpellOption("context"));
}

int64_t DecoderContext(const ProgramDef& program) {
  return LargestDim(program, RequireDecoder(program).length, 0);
}

int64_t DecoderChunk(const ProgramDef& program) {
  return LargestDim(program, RequireDecoder(program).tokens, 1);
}

int64_t DecoderVocabulary(const ProgramDef& program) {
  return TensorOfPort(program, program.outputs, RequireDecoder(program).logits).shape.back();
}

int64_t CacheBytesPerToken(const ProgramDef& program) {
  int64_t bytes = StateBytes(program);
  for (const int32_t input : RequireDecoder(program).recurrent_inputs) {
    const TensorDef& state = TensorOfPort(program, program.inputs, input);
    bytes -= ByteSize(state.dtype, state.shape);
  }
  return CeilDiv(std::max<int64_t>(bytes, 0), DecoderContext(program));
}

std::vector<int64_t> SpreadLengths(int64_t context) {
  constexpr int64_t kSteps = 8;
  std::vector<int64_t> lengths = {1};
  for (int64_t step = 1; step <= kSteps; ++step) {
    const int64_t length = CheckedMul(context, step) / kSteps;
    if (length > lengths.back()) lengths.push_back(length);
  }
  return lengths;
}

void CheckRoomInContext(const ProgramDef& program, int64_t length, int64_t added) {
  const int64_t context = DecoderContext(program);
  if (added <= context - length) return;
  const std::string needed = std::to_string(CheckedAdd(length, added));
  ThrowOverLimit(
      "the context is full: it has room for {} tokens, and {} are needed; {}compile with {}",
      context, needed, length > 0 ? "reset the decoder, or " : "", SpellOption("context", needed));
}

void VerifyDecoder(const ProgramDef& program) {
  const DecoderDef& decoder = *program.decoder;
  const TensorDef& tokens = TensorOfPort(program, program.inputs, decoder.tokens);
  const TensorDef& length = TensorOfPort(program, program.inputs, decoder.length);
  const TensorDef& logits = TensorOfPort(program, program.outputs, decoder.logits);
  const bool takes_tokens = (tokens.dtype == DType::kInt64 || tokens.dtype == DType::kInt32) &&
                            tokens.shape.rank() == 2 && tokens.shape[0] == 1;
  const bool takes_length = length.shape.rank() == 2 && length.shape[1] == 0;
  const bool gives_logits =
      IsFloat(logits.dtype) && logits.shape.rank() > 0 && logits.shape.back() > 0;
  if (!takes_tokens || !takes_length || !gives_logits || DecoderChunk(program) < 1 ||
      DecoderChunk(program) > DecoderContext(program)) {
    ThrowInvalid("the decoder's tokens, length or logits do not have the form that they must");
  }
  const std::vector<bool> is_state = PlannedStateInputs(program);
  const auto is_no_state = [&](int32_t input) {
    return input < 0 || input >= std::ssize(is_state) || !is_state[input];
  };
  const auto is_planned = [](const State& state) { return state.is_planned; };
  if (is_state[decoder.tokens] || is_state[decoder.length] ||
      !std::all_of(program.states.begin(), program.states.end(), is_planned) ||
      std::any_of(decoder.recurrent_inputs.begin(), decoder.recurrent_inputs.end(), is_no_state)) {
    ThrowInvalid("a decoder's states must each have one fixed shape");
  }
}

}  // namespace lamina
