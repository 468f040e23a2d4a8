#include "capi/outputs.h"

#include <cstring>

#include "base/memory.h"
#include "capi/boundary.h"
#include "program/state.h"

namespace lamina::capi {
namespace {

bool Overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  const auto start_a = reinterpret_cast<uintptr_t>(a.data());
  const auto start_b = reinterpret_cast<uintptr_t>(b.data());
  if (a.empty() || b.empty()) return false;
  return start_a < start_b ? start_b - start_a < a.size() : start_a - start_b < b.size();
}

std::span<const std::byte> BytesOf(const TensorView& view) {
  return {view.as<const std::byte>(), static_cast<size_t>(view.size_bytes())};
}

}  // namespace

Outputs::Outputs(const ProgramDef& program)
    : program_(program), slots_(program.outputs.size()), places_(program.outputs.size()) {
  results_.reserve(slots_.size());
  const std::vector<bool> is_state = PlannedStateOutputs(program);
  for (size_t index = 0; index < slots_.size(); ++index) {
    slots_[index].is_state = is_state[index];
  }
}

void Outputs::SetBuffer(size_t index, std::span<std::byte> buffer) {
  RequireIndex(index, slots_.size(), "output");
  const Port& port = program_.outputs[index];
  const TensorDef& tensor = program_.tensors[port.tensor];
  if (reinterpret_cast<uintptr_t>(buffer.data()) % ElementAlignment(tensor.dtype) != 0) {
    ThrowInvalid("output '{}' must be aligned for {}", port.name, DTypeName(tensor.dtype));
  }
  if (buffer.data() != nullptr && tensor.shape.is_static()) {
    CheckCapacity(index, buffer.size(), ByteSize(tensor.dtype, tensor.shape));
  }
  slots_[index].buffer = buffer;
}

void Outputs::Prepare(std::span<const TensorView> inputs, std::span<const std::byte> memory) {
  for (size_t index = 0; index < results_.size(); ++index) {
    // A result in the instance's own memory may have been passed back as an input.
    const TensorView& result = results_[index];
    if (!slots_[index].is_lent && !slots_[index].is_state)
      CheckNoInputIn(index, BytesOf(result), inputs);
  }
  results_.clear();
  for (size_t index = 0; index < slots_.size(); ++index) {
    Slot& slot = slots_[index];
    slot.is_lent = slot.buffer.data() != nullptr;
    if (slot.is_lent) {
      CheckApart(index, inputs, memory);
      places_[index] = slot.buffer.data();
    } else if (program_.plan && !slot.is_state) {
      const TensorDef& tensor = program_.tensors[program_.outputs[index].tensor];
      if (slot.own == nullptr) slot.own = AllocateBytes(ByteSize(tensor.dtype, tensor.shape));
      places_[index] = slot.own.get();
    }
  }
}

void Outputs::Deliver(std::span<const TensorView> results) {
  for (size_t index = 0; index < slots_.size(); ++index) {
    const std::span<std::byte> buffer = slots_[index].buffer;
    if (buffer.data() != nullptr) CheckCapacity(index, buffer.size(), results[index].size_bytes());
  }
  results_.assign(results.begin(), results.end());
  for (size_t index = 0; index < slots_.size(); ++index) {
    TensorView& result = results_[index];
    std::byte* wanted = slots_[index].buffer.data();
    if (wanted == nullptr || wanted == result.data) continue;
    if (result.count() > 0) std::memmove(wanted, result.data, result.size_bytes());
    result.data = wanted;
  }
}

const TensorView& Outputs::Get(size_t index) const {
  RequireIndex(index, slots_.size(), "output");
  if (results_.empty()) ThrowInvalid("there are outputs only after a run that succeeded");
  return results_[index];
}

void Outputs::CheckApart(size_t index, std::span<const TensorView> inputs,
                         std::span<const std::byte> memory) const {
  const std::span<const std::byte> buffer = slots_[index].buffer;
  const std::string& name = program_.outputs[index].name;
  if (Overlap(buffer, memory)) ThrowInvalid("output '{}' overlaps the instance's memory", name);
  for (size_t other = 0; other < index; ++other) {
    if (!Overlap(buffer, slots_[other].buffer)) continue;
    ThrowInvalid("output '{}' overlaps output '{}'", name, program_.outputs[other].name);
  }
  CheckNoInputIn(index, buffer, inputs);
}

void Outputs::CheckNoInputIn(size_t index, std::span<const std::byte> bytes,
                             std::span<const TensorView> inputs) const {
  for (size_t input = 0; input < inputs.size(); ++input) {
    if (!Overlap(bytes, BytesOf(inputs[input]))) continue;
    ThrowInvalid("output '{}' overlaps input '{}'", program_.outputs[index].name,
                 program_.inputs[input].name);
  }
}

void Outputs::CheckCapacity(size_t index, size_t capacity, int64_t needed) const {
  if (capacity >= static_cast<size_t>(needed)) return;
  ThrowInvalid("output '{}' takes {} bytes, and its buffer has only {}",
               program_.outputs[index].name, needed, capacity);
}

}  // namespace lamina::capi
