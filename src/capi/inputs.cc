#include "capi/inputs.h"

#include <cstring>

#include "base/memory.h"
#include "capi/boundary.h"
#include "capi/sizes.h"
#include "runtime/executor.h"

namespace lamina::capi {

Inputs::Inputs(const ProgramDef& program, std::span<std::byte> state_memory)
    : program_(program), views_(program.inputs.size()), slots_(program.inputs.size()) {
  for (size_t index = 0; index < views_.size(); ++index) {
    const Port& port = program.inputs[index];
    const bool has_default = port.default_tensor != kNoTensor;
    views_[index] = DeclaredView(program, has_default ? port.default_tensor : port.tensor);
    if (has_default) slots_[index].given_bytes = views_[index].size_bytes();
  }
  for (const State& state : program.states) {
    const Port& port = program.inputs[state.input];
    Slot& slot = slots_[state.input];
    slot.is_state = true;
    slot.room = state_memory.first(StateRoomBytes(program, state));
    state_memory = state_memory.subspan(slot.room.size());
    slot.first_shape = views_[state.input].shape;
    for (int axis = 0; axis < slot.first_shape.rank(); ++axis) {
      const DimRange range = RangeOfDim(program, port, axis);
      if (!IsKnown(slot.first_shape[axis]) && range.most >= 0) slot.first_shape[axis] = range.least;
    }
  }
  ResetStates();
}

void Inputs::SetShape(size_t index, const Shape& shape) {
  RequireIndex(index, views_.size(), "input");
  CheckInputShape(program_, static_cast<int>(index), shape);
  ByteSize(views_[index].dtype, shape);  // It may overflow.
  if (slots_[index].is_state) {
    slots_[index].first_shape = shape;
    ResetState(index);
  } else {
    views_[index].shape = shape;
  }
}

void Inputs::SetData(size_t index, std::span<const std::byte> data) {
  RequireIndex(index, views_.size(), "input");
  TensorView& view = views_[index];
  Slot& slot = slots_[index];
  const Shape& declared = program_.tensors[program_.inputs[index].tensor].shape;
  if (slot.is_state) RequireSet(index);
  if ((slot.is_state || declared.is_static()) && std::ssize(data) != view.size_bytes()) {
    ThrowInvalid("input '{}' is {} {}, which takes {} bytes, not {}", NameOf(index),
                 DTypeName(view.dtype), view.shape.ToString(), view.size_bytes(), data.size());
  }
  if (slot.is_state) return StoreState(index, view.shape, data.data());
  if (reinterpret_cast<uintptr_t>(data.data()) % ElementAlignment(view.dtype) != 0) {
    ThrowInvalid("input '{}' must be aligned for {}", NameOf(index), DTypeName(view.dtype));
  }
  view.data = const_cast<std::byte*>(data.data());
  slot.given_bytes = data.size();
}

void Inputs::RequireSet(size_t index) const {
  const TensorView& view = views_[index];
  if (!view.shape.is_static()) {
    ThrowInvalid("input '{}' has the open shape {}: call lamina_instance_set_shape", NameOf(index),
                 DescribeDims(program_, view.shape));
  }
  const std::optional<size_t>& given = slots_[index].given_bytes;
  if (given.value_or(0) >= static_cast<size_t>(view.size_bytes())) return;
  if (!given) ThrowInvalid("input '{}' has not been set", NameOf(index));
  ThrowInvalid("input '{}' takes {} bytes with the shape {}, and has only {}", NameOf(index),
               view.size_bytes(), view.shape.ToString(), *given);
}

void Inputs::Carry(std::span<const TensorView> outputs) {
  for (const State& state : program_.states) {
    if (state.is_planned) continue;
    const TensorView& output = outputs[state.output];
    if (output.dtype != views_[state.input].dtype) {
      ThrowInvalid("the state '{}' is carried from another type", NameOf(state.input));
    }
    StoreState(state.input, output.shape, output.data);
  }
}

void Inputs::ResetStates() {
  for (const State& state : program_.states) ResetState(state.input);
}

void Inputs::StoreState(size_t index, const Shape& shape, const void* data) {
  Slot& slot = slots_[index];
  const int64_t size = ByteSize(views_[index].dtype, shape);
  if (size > std::ssize(slot.room)) {
    const int64_t capacity = GrownCapacity(std::ssize(slot.room), size);
    slot.grown = AllocateBytes(capacity);
    slot.room = {slot.grown.get(), static_cast<size_t>(capacity)};
  }
  if (size > 0 && data != nullptr) std::memmove(slot.room.data(), data, size);
  if (size > 0 && data == nullptr) std::memset(slot.room.data(), 0, size);
  views_[index].shape = shape;
  views_[index].data = slot.room.data();
  slot.given_bytes = size;
}

void Inputs::ResetState(size_t index) {
  const Shape& shape = slots_[index].first_shape;
  if (!shape.is_static()) return;  // It cannot have run yet.
  const TensorId id = program_.inputs[index].default_tensor;
  const bool has_default = id != kNoTensor && program_.tensors[id].shape == shape;
  StoreState(index, shape, has_default ? program_.tensors[id].data.bytes.data() : nullptr);
}

}  // namespace lamina::capi
