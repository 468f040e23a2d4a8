#include "measure/feed.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/memory.h"
#include "program/state.h"
#include "runtime/executor.h"

namespace lamina {
namespace {

void CheckPortIndex(int32_t index, const std::vector<Port>& ports, std::string_view what) {
  if (index < 0 || index >= std::ssize(ports)) ThrowInvalid("the model has no {} {}", what, index);
}

// The number of frames that all the sequences have.
int64_t CountFrames(const ProgramDef& program, const FeedSpec& spec) {
  int64_t frames = 0;
  for (const int32_t input : spec.sequences) {
    const Shape& shape = spec.inputs[input].shape();
    const std::string& name = program.inputs[input].name;
    if (shape.rank() == 0 || shape[0] == 0) {
      ThrowInvalid("the sequence for input '{}' has no frames: its shape is {}", name,
                   shape.ToString());
    }
    if (frames != 0 && shape[0] != frames) {
      ThrowInvalid("the sequence for input '{}' has {} frames, but another has {}", name, shape[0],
                   frames);
    }
    frames = shape[0];
  }
  return std::max<int64_t>(frames, 1);
}

void CheckCarry(const ProgramDef& program, const Carry& carry) {
  const Port& output = program.outputs[carry.output];
  const Port& input = program.inputs[carry.input];
  const DType given = program.tensors[output.tensor].dtype;
  const DType wanted = program.tensors[input.tensor].dtype;
  if (given != wanted) {
    ThrowInvalid("cannot carry output '{}' ({}) to input '{}' ({})", output.name, DTypeName(given),
                 input.name, DTypeName(wanted));
  }
}

}  // namespace

Feed::Feed(const ProgramDef& program, FeedSpec spec, const Feed* earlier) : spec_(std::move(spec)) {
  if (spec_.inputs.size() != program.inputs.size()) {
    ThrowInvalid("the model has {} inputs, but {} were given", program.inputs.size(),
                 spec_.inputs.size());
  }
  TakePlannedStates(program, earlier);
  std::vector<bool> moves = PlannedStateInputs(program);
  const auto claim = [&](int32_t input) {
    CheckPortIndex(input, program.inputs, "input");
    if (moves[input]) {
      ThrowInvalid("input '{}' can take only one sequence or carried output",
                   program.inputs[input].name);
    }
    moves[input] = true;
  };
  for (const int32_t input : spec_.sequences) claim(input);
  for (const Carry& carry : spec_.carries) {
    claim(carry.input);
    CheckPortIndex(carry.output, program.outputs, "output");
    CheckCarry(program, carry);
  }

  frame_count_ = CountFrames(program, spec_);
  streams_ = !spec_.sequences.empty() || !spec_.carries.empty();
  views_.resize(spec_.inputs.size());
  states_.resize(2 * spec_.carries.size());
  PointAtFirstFrame();
  for (size_t i = 0; i < views_.size(); ++i) CheckInput(program, static_cast<int>(i), views_[i]);
}

void Feed::TakePlannedStates(const ProgramDef& program, const Feed* earlier) {
  planned_.resize(spec_.inputs.size());
  for (const State& state : program.states) {
    if (!state.is_planned) continue;
    std::erase_if(spec_.carries, [&](const Carry& carry) {
      return carry.output == state.output && carry.input == state.input;
    });
    const Tensor& first = spec_.inputs[state.input];
    if (first.defined()) CheckInput(program, state.input, ViewOf(first));
    const TensorDef& tensor = program.tensors[program.inputs[state.input].tensor];
    planned_[state.input] = earlier != nullptr ? earlier->planned_[state.input]
                                               : Tensor::Uninitialized(tensor.dtype, tensor.shape);
    const std::vector<int32_t>& kept = spec_.kept_states;
    if (earlier == nullptr || std::count(kept.begin(), kept.end(), state.input) == 0)
      RestartState(state.input);
  }
  for (size_t i = 0; i < planned_.size(); ++i) {
    if (spec_.inputs[i].defined() || planned_[i].defined()) continue;
    ThrowInvalid("input '{}' has not been given", program.inputs[i].name);
  }
}

void Feed::RestartState(int32_t input) {
  Tensor& state = planned_[input];
  const Tensor& first = spec_.inputs[input];
  if (!state.defined() || state.size_bytes() == 0) return;
  if (first.defined()) {
    std::memcpy(state.data(), first.data(), state.size_bytes());
  } else {
    std::memset(state.data(), 0, state.size_bytes());
  }
}

void Feed::Rewind() {
  for (int32_t input = 0; input < std::ssize(planned_); ++input) RestartState(input);
  PointAtFirstFrame();
}

void Feed::PointAtFirstFrame() {
  frame_ = 0;
  for (size_t i = 0; i < views_.size(); ++i)
    views_[i] = ViewOf(planned_[i].defined() ? planned_[i] : spec_.inputs[i]);
  for (const int32_t input : spec_.sequences) {
    views_[input].shape = SubShape(views_[input].shape, 1, views_[input].rank());
  }
}

void Feed::AdvanceStream(std::span<const TensorView> outputs) {
  if (!spec_.sequences.empty() && ++frame_ == frame_count_) return Rewind();
  for (const int32_t input : spec_.sequences) {
    views_[input].data = views_[input].as<std::byte>() + views_[input].size_bytes();
  }
  turn_ = 1 - turn_;
  for (size_t i = 0; i < spec_.carries.size(); ++i) {
    const TensorView& output = outputs[spec_.carries[i].output];
    const int64_t size = output.size_bytes();
    Tensor& state = states_[2 * i + turn_];
    if (!state.defined() || state.size_bytes() < size) {
      const int64_t capacity = state.defined() ? state.size_bytes() : 0;
      state = Tensor::Uninitialized(DType::kUint8, {GrownCapacity(capacity, size)});
    }
    if (size > 0) std::memcpy(state.data(), output.data, size);
    views_[spec_.carries[i].input] = {output.dtype, output.shape, state.data()};
  }
}

}  // namespace lamina
