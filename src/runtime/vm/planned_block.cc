#include "runtime/vm/planned_block.h"

#include "base/memory.h"
#include "program/bounded/pack_vm_plan.h"

namespace lamina {

PlannedBlock::PlannedBlock(const ProgramDef& program, int threads, MemoryPool& arena,
                           MemoryPool& outputs, std::span<std::byte> lent)
    : plan_(VmPlanForThreads(program, threads)),
      bytes_(lent.data()),
      arena_(arena),
      outputs_(outputs) {
  const int64_t size = plan_.arena_bytes + plan_.output_bytes;
  if (bytes_ == nullptr) {
    own_bytes_ = AllocateBytes(size);
    bytes_ = own_bytes_.get();
  } else if (std::ssize(lent) < size) {
    ThrowInvalid("the arena is too small");
  }
}

std::optional<MemoryPool::Lease> PlannedBlock::Take(const Slot& slot, int64_t size, int turn) {
  if (size == 0) return MemoryPool::Lease();
  if (slot.offset_bytes == Slot::kNowhere || size > slot.size_bytes) return std::nullopt;
  const int64_t offset = slot.offset_bytes + turn * RoundUp(slot.size_bytes, kAlignment);
  MemoryPool& pool = offset < plan_.arena_bytes ? arena_ : outputs_;
  if (pool.EndOfAdoptedIn(bytes_ + offset, size) != nullptr) return std::nullopt;
  return pool.Adopt(bytes_ + offset, size);
}

std::optional<MemoryPool::Lease> PlannedBlock::TakeWorkspace(CallId call, int64_t size) {
  if (std::optional<MemoryPool::Lease> own = Take(plan_.workspaces[call], size)) return own;
  const std::byte* end = bytes_ + plan_.arena_bytes;
  for (std::byte* start = bytes_; size <= end - start;) {
    std::byte* taken_until = arena_.EndOfAdoptedIn(start, size);
    if (taken_until == nullptr) return arena_.Adopt(start, size);
    start = taken_until;
  }
  return std::nullopt;
}

bool PlannedBlock::IsFirstTurn(const Slot& slot, const void* data) const {
  return slot.offset_bytes != Slot::kNowhere && data == bytes_ + slot.offset_bytes;
}

void PlannedBlock::AllowExcess(std::string_view what, int64_t size) const {
  if (!plan_.has_budget()) return;
  throw BudgetError(fmt::format(
      "'{}' needs {} bytes that the memory plan has not set aside, and the program has a budget; "
      "compile it for a narrower range, or without the budget",
      what, size));
}

}  // namespace lamina
