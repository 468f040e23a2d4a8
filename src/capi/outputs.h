#pragma once

#include <span>
#include <vector>

#include "program/program.h"

namespace lamina::capi {

// Where an instance's outputs go, and what the latest run left there.
class Outputs {
 public:
  explicit Outputs(const ProgramDef& program);

  void SetBuffer(size_t index, std::span<std::byte> buffer);  // Null: the instance's own.

  // Where the graph executor writes each. The span stays the same, and Prepare sets its pointers.
  std::span<std::byte* const> places() const { return places_; }

  // Before a run. Throws if a buffer overlaps another, an input or the instance's `memory`.
  void Prepare(std::span<const TensorView> inputs, std::span<const std::byte> memory);
  // After one. It copies each result that is not yet in the caller's buffer.
  void Deliver(std::span<const TensorView> results);

  const TensorView& Get(size_t index) const;

 private:
  struct Slot {
    std::span<std::byte> buffer;
    std::shared_ptr<std::byte> own;
    bool is_state = false;  // It lies in a planned state.
    bool is_lent = false;   // The latest run had a buffer for it.
  };

  void CheckApart(size_t index, std::span<const TensorView> inputs,
                  std::span<const std::byte> memory) const;
  void CheckNoInputIn(size_t index, std::span<const std::byte> bytes,
                      std::span<const TensorView> inputs) const;
  void CheckCapacity(size_t index, size_t capacity, int64_t needed) const;

  const ProgramDef& program_;
  std::vector<Slot> slots_;
  std::vector<std::byte*> places_;
  std::vector<TensorView> results_;  // Empty unless the latest run succeeded.
};

}  // namespace lamina::capi
