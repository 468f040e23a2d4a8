#pragma once

#include <span>
#include <vector>

#include "program/program.h"

namespace lamina::capi {

// An instance's inputs: the caller's buffers, the model's defaults, and the states.
class Inputs {
 public:
  // Each state takes its StateRoomBytes of `state_memory`. Both must outlive this.
  Inputs(const ProgramDef& program, std::span<std::byte> state_memory);

  void SetShape(size_t index, const Shape& shape);
  void SetData(size_t index, std::span<const std::byte> data);

  // Throws, naming the input, unless it has a shape and enough data.
  void RequireSet(size_t index) const;
  std::span<const TensorView> views() const { return views_; }

  // Takes over the outputs for those states that the program does not write itself.
  void Carry(std::span<const TensorView> outputs);
  void ResetStates();

 private:
  struct Slot {
    std::optional<size_t> given_bytes;  // Nothing until it has data.
    bool is_state = false;
    std::span<std::byte> room;         // A state's.
    std::shared_ptr<std::byte> grown;  // Holds the room of one that has outgrown its share.
    Shape first_shape;
  };

  const std::string& NameOf(size_t index) const { return program_.inputs[index].name; }
  // Null `data` gives zeros.
  void StoreState(size_t index, const Shape& shape, const void* data);
  void ResetState(size_t index);

  const ProgramDef& program_;
  std::vector<TensorView> views_;
  std::vector<Slot> slots_;
};

}  // namespace lamina::capi
