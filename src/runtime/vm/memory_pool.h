#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

namespace lamina {

// Hands out memory by best fit from one arena, as if the arena had no end. What lands past the end
// comes from the heap, and after such a run the arena grows to what the run needed. The same
// requests get the same offsets, so repeating a run allocates nothing, and the pool is never larger
// than its most demanding run, however many sizes it has seen.
class MemoryPool {
  struct Block;

 public:
  // Shares a block, which returns to the pool with its last lease. The pool must outlive it.
  class Lease {
   public:
    Lease() = default;
    Lease(const Lease& other) : block_(other.block_) {
      if (block_ != nullptr) ++block_->leases;
    }
    Lease(Lease&& other) noexcept : block_(std::exchange(other.block_, nullptr)) {}
    Lease& operator=(Lease other) noexcept {
      std::swap(block_, other.block_);
      return *this;
    }
    ~Lease() { Reset(); }

    // Aligned to kAlignment, and not null even when the lease is of no bytes.
    std::byte* data() const { return block_ != nullptr ? block_->data : NoBytes(); }
    bool empty() const { return block_ == nullptr; }
    bool is_only_one() const { return block_ != nullptr && block_->leases == 1; }
    void Reset() {
      if (block_ != nullptr && --block_->leases == 0) block_->pool->Release(block_);
      block_ = nullptr;
    }

   private:
    friend class MemoryPool;
    Block* block_ = nullptr;
  };

  MemoryPool() = default;
  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;

  Lease Allocate(int64_t size);
  // `size` bytes that are to start with the `old_size` at `old_data`, which `old` holds. If nothing
  // has been put after those, they stay where they are, and other leases still find them unchanged.
  // Otherwise it is a new block with room to grow, which the caller copies them into.
  Lease Extend(const Lease& old, const void* old_data, int64_t old_size, int64_t size);

  // A lease on memory that the caller has placed. It counts as alive, but not as reserved.
  Lease Adopt(std::byte* data, int64_t size);
  // The end of an adopted block that is still leased and has any of these bytes, or null.
  std::byte* EndOfAdoptedIn(const std::byte* data, int64_t size) const;

  // Every lease of earlier runs must have ended.
  void BeginRun();
  // Grows the arena if the run did not fit. Leases that are still held stay valid.
  void EndRun();

  int64_t reserved_bytes() const { return arena_bytes_; }
  int64_t live_bytes() const { return live_bytes_; }
  // Gives the most that was alive at once since the last call, and goes on from `peak`.
  int64_t ExchangePeak(int64_t peak) { return std::exchange(peak_bytes_, peak); }
  int64_t peak_bytes() const { return peak_bytes_; }

 private:
  struct Block {
    MemoryPool* pool = nullptr;
    int64_t offset = 0;
    int64_t size = 0;
    int64_t leases = 0;
    std::byte* data = nullptr;
    std::shared_ptr<std::byte> heap;  // Set if it lies past the arena's end.
    int64_t used = 0;                 // Only for a block that Extend made.
    Block* next_spare = nullptr;
  };
  static constexpr int64_t kAdopted = -1;  // As a block's offset.
  struct Gap {
    int64_t offset = 0;
    int64_t size = 0;
  };

  static std::byte* NoBytes();
  std::vector<Gap>::iterator BestGap(int64_t size);
  Block* SpareBlock();
  void Release(Block* block) noexcept;

  std::shared_ptr<std::byte> arena_;
  std::shared_ptr<std::byte> outgrown_arena_;  // It may still hold the last run's results.
  int64_t arena_bytes_ = 0;
  std::vector<Gap> gaps_;  // Below `top_`, by offset.
  int64_t top_ = 0;
  int64_t highest_top_ = 0;  // In this run.
  int64_t live_bytes_ = 0;
  int64_t peak_bytes_ = 0;
  std::deque<Block> blocks_;
  Block* first_spare_ = nullptr;
};

}  // namespace lamina
