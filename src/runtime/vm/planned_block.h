#pragma once

#include <optional>

#include "program/program.h"
#include "runtime/vm/memory_pool.h"

namespace lamina {

// The memory of a program with a plan for the VM. It trusts no size in the plan: a request gets its
// slot only if it fits there, and nothing else holds any of those bytes.
class PlannedBlock {
 public:
  // The pools count what is alive in the arena, and among the outputs. They must outlive this.
  // With null `lent` memory, it allocates its own.
  PlannedBlock(const ProgramDef& program, int threads, MemoryPool& arena, MemoryPool& outputs,
               std::span<std::byte> lent);

  const VmPlan& plan() const { return plan_; }

  // Nothing if the bytes cannot be had. `turn` is 1 for the second half of a carried tensor's room.
  std::optional<MemoryPool::Lease> Take(const Slot& slot, int64_t size, int turn = 0);
  // A workspace lasts for one call, so one that outgrows its slot can use any free part of the
  // arena.
  std::optional<MemoryPool::Lease> TakeWorkspace(CallId call, int64_t size);
  bool IsFirstTurn(const Slot& slot, const void* data) const;

  // To be called before `what` gets memory from elsewhere. Throws if the plan has a budget.
  void AllowExcess(std::string_view what, int64_t size) const;

 private:
  VmPlan plan_;
  std::shared_ptr<std::byte> own_bytes_;
  std::byte* bytes_;
  MemoryPool& arena_;
  MemoryPool& outputs_;
};

}  // namespace lamina
