// The part of ModelInputs that is about carried inputs.

#include <algorithm>
#include <cstdlib>
#include <new>

#include "base/error.h"
#include "session/model_inputs.h"

namespace lamina {

// The system gives untouched pages for these, so a planned state's first value takes no memory.
ModelInputs::Slot ModelInputs::ZeroState(DType dtype, const Shape& shape) {
  const std::shared_ptr<void> zeros(std::calloc(ByteSize(dtype, shape) + 1, 1), std::free);
  if (zeros == nullptr) throw std::bad_alloc();
  return {.value = Tensor::Borrow(dtype, shape, zeros.get(), zeros), .is_zeros = true};
}

bool ModelInputs::IsPlanned(int input) const {
  const std::vector<State>& states = program_.impl().states;
  return std::any_of(states.begin(), states.end(), [input](const State& state) {
    return state.is_planned && state.input == input;
  });
}

Carry ModelInputs::CarryTo(std::string_view name) const {
  std::vector<std::string> names;
  for (const Carry& carry : carries_) {
    names.push_back(program_.inputs()[carry.input].name);
    if (names.back() == name) return carry;
  }
  if (names.empty()) ThrowInvalid("there is no state called '{}': nothing is carried", name);
  ThrowInvalid("there is no state called '{}'; states have their inputs' names: '{}'", name,
               Join(names, "', '"));
}

bool ModelInputs::has_sequences() const {
  return std::any_of(slots_.begin(), slots_.end(),
                     [](const Slot& slot) { return slot.is_sequence; });
}

void ModelInputs::KeepState(int input, Tensor value) {
  const Shape first_shape = slots_[input].first_shape.value_or(slots_[input].value.shape());
  slots_[input] = {.value = std::move(value), .first_shape = first_shape};
}

std::vector<int32_t> ModelInputs::states_in_session() const {
  std::vector<int32_t> inputs;
  for (const Carry& carry : carries_) {
    if (IsInSession(carry.input)) inputs.push_back(carry.input);
  }
  return inputs;
}

Tensor ModelInputs::FirstState(int input) const {
  ModelInputs filled = *this;
  filled.FillDefaults();
  if (filled.slots_[input].value.defined()) return filled.slots_[input].value;
  const PortInfo& port = program_.inputs()[input];
  const Shape shape = ShapesOfRun({})[input];
  if (!shape.is_static()) ThrowShapesNeeded({port}, ", or set the state");
  return Tensor::Zeros(port.dtype, shape);
}

void ModelInputs::ResetStates() {
  for (const Carry& carry : carries_) {
    Slot& slot = slots_[carry.input];
    if (!slot.value.defined()) continue;
    const bool has_default = program_.impl().def().inputs[carry.input].default_tensor != kNoTensor;
    slot = has_default
               ? Slot()
               : ZeroState(slot.value.dtype(), slot.first_shape.value_or(slot.value.shape()));
  }
}

FeedSpec ModelInputs::SessionFeed() const {
  FeedSpec spec = feed();
  spec.kept_states = states_in_session();
  for (const Carry& carry : carries_) {
    const Slot& slot = slots_[carry.input];
    if (IsPlanned(carry.input) && (slot.is_zeros || slot.is_in_session)) {
      spec.inputs[carry.input] = {};
    }
  }
  return spec;
}

}  // namespace lamina
