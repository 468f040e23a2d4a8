#include "runtime/vm/memory_pool.h"

#include <algorithm>
#include <array>

#include "base/checked.h"
#include "base/memory.h"
#include "platform/sanitizer.h"

namespace lamina {

std::byte* MemoryPool::NoBytes() {
  alignas(kAlignment) static std::array<std::byte, 1> nothing;
  return nothing.data();
}

std::vector<MemoryPool::Gap>::iterator MemoryPool::BestGap(int64_t size) {
  auto best = gaps_.end();
  for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
    if (gap->size == size) return gap;
    if (gap->size > size && (best == gaps_.end() || gap->size < best->size)) best = gap;
  }
  return best;
}

MemoryPool::Block* MemoryPool::SpareBlock() {
  if (first_spare_ != nullptr) return std::exchange(first_spare_, first_spare_->next_spare);
  // Each gap lies below a block, so with this much room a release never allocates.
  if (gaps_.capacity() <= blocks_.size()) gaps_.reserve(2 * blocks_.size() + 1);
  return &blocks_.emplace_back(Block{this});
}

MemoryPool::Lease MemoryPool::Allocate(int64_t size) {
  if (size == 0) return {};
  const int64_t rounded = RoundUp(size, kAlignment);
  const auto gap = BestGap(rounded);
  const int64_t offset = gap != gaps_.end() ? gap->offset : top_;
  const int64_t end = CheckedAdd(offset, rounded);
  std::shared_ptr<std::byte> heap;
  if (end > arena_bytes_) {
    if (end > MachineMemoryBytes()) {
      ThrowOverLimit("{} of memory is needed, and this machine has {}", FormatBytes(end),
                     FormatBytes(MachineMemoryBytes()));
    }
    heap = AllocateBytes(size);
  }
  if (gap == gaps_.end()) {
    top_ = end;
  } else if (gap->size == rounded) {
    gaps_.erase(gap);
  } else {
    *gap = {end, gap->size - rounded};
  }
  highest_top_ = std::max(highest_top_, top_);
  live_bytes_ += rounded;
  peak_bytes_ = std::max(peak_bytes_, live_bytes_);

  Block* block = SpareBlock();
  std::byte* data = heap != nullptr ? heap.get() : arena_.get() + offset;
  *block = {this, offset, rounded, 1, data, std::move(heap)};
  ASAN_UNPOISON_MEMORY_REGION(data, size);
  Lease lease;
  lease.block_ = block;
  return lease;
}

MemoryPool::Lease MemoryPool::Extend(const Lease& old, const void* old_data, int64_t old_size,
                                     int64_t size) {
  const Block* block = old.block_;
  const bool has_room = block != nullptr && old_size > 0 && block->data == old_data &&
                        block->used == old_size && size <= block->size;
  Lease lease = has_room ? old : Allocate(RoundUp(CheckedAdd(size, old_size), kAlignment));
  if (!lease.empty()) lease.block_->used = size;
  return lease;
}

MemoryPool::Lease MemoryPool::Adopt(std::byte* data, int64_t size) {
  Lease lease;
  lease.block_ = SpareBlock();
  *lease.block_ = {this, kAdopted, RoundUp(size, kAlignment), 1, data};
  live_bytes_ += lease.block_->size;
  peak_bytes_ = std::max(peak_bytes_, live_bytes_);
  ASAN_UNPOISON_MEMORY_REGION(data, size);
  return lease;
}

std::byte* MemoryPool::EndOfAdoptedIn(const std::byte* data, int64_t size) const {
  for (const Block& block : blocks_) {
    if (block.leases == 0 || block.offset != kAdopted) continue;
    if (block.data < data + size && data < block.data + block.size) return block.data + block.size;
  }
  return nullptr;
}

void MemoryPool::Release(Block* block) noexcept {
  if (block->heap == nullptr) {
    ASAN_POISON_MEMORY_REGION(block->data, block->size);
  }
  block->heap.reset();
  block->next_spare = std::exchange(first_spare_, block);
  live_bytes_ -= block->size;
  if (block->offset == kAdopted) return;

  Gap freed{block->offset, block->size};
  auto next = std::partition_point(gaps_.begin(), gaps_.end(),
                                   [&](const Gap& gap) { return gap.offset < freed.offset; });
  if (next != gaps_.end() && next->offset == freed.offset + freed.size) {
    freed.size += next->size;
    next = gaps_.erase(next);
  }
  if (next != gaps_.begin() && next[-1].offset + next[-1].size == freed.offset) {
    freed = {next[-1].offset, next[-1].size + freed.size};
    next = gaps_.erase(next - 1);
  }
  if (freed.offset + freed.size == top_) {
    top_ = freed.offset;
  } else {
    gaps_.insert(next, freed);
  }
}

void MemoryPool::BeginRun() {
  outgrown_arena_.reset();
  highest_top_ = 0;
}

void MemoryPool::EndRun() {
  if (highest_top_ <= arena_bytes_) return;
  const int64_t size = RoundUp(GrownCapacity(arena_bytes_, highest_top_), kAlignment);
  outgrown_arena_ = std::exchange(arena_, AllocateBytes(size));
  if (live_bytes_ == 0) outgrown_arena_.reset();
  arena_bytes_ = size;
  ASAN_POISON_MEMORY_REGION(arena_.get(), arena_bytes_);
}

}  // namespace lamina
