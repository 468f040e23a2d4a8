#include "planner/packing.h"

#include <gtest/gtest.h>

#include <random>

#include "error_of.h"
#include "planner/check_packing.h"

namespace lamina {
namespace {

void CheckOffsets(const std::vector<Block>& blocks, const std::vector<int64_t>& offsets,
                  int64_t capacity) {
  CheckPacking(blocks, offsets, capacity, [](size_t block) { return std::to_string(block); });
}

// Tries every offset of every block.
bool FitsByBruteForce(const std::vector<Block>& blocks, int64_t capacity,
                      std::vector<int64_t>& offsets) {
  if (offsets.size() == blocks.size()) return true;
  const Block& block = blocks[offsets.size()];
  for (int64_t offset = 0; offset + block.size <= capacity; offset += block.alignment) {
    bool clear = block.pinned_offset.value_or(offset) == offset;
    for (size_t other = 0; clear && other < offsets.size(); ++other) {
      clear = blocks[other].upper <= block.lower || block.upper <= blocks[other].lower ||
              offsets[other] + blocks[other].size <= offset ||
              offset + block.size <= offsets[other];
    }
    if (!clear) continue;
    offsets.push_back(offset);
    if (FitsByBruteForce(blocks, capacity, offsets)) return true;
    offsets.pop_back();
  }
  return false;
}

// Blocks that fill `height` at every moment, so that nearly any waste is too much.
std::vector<Block> FullLoad(std::mt19937& random, int64_t height, int64_t largest, int64_t steps) {
  std::vector<Block> blocks;
  std::vector<int64_t> loads(steps + 3);
  for (int64_t time = 0; time < steps; ++time) {
    while (loads[time] < height) {
      const int64_t size = std::min<int64_t>(1 + random() % largest, height - loads[time]);
      blocks.push_back({time, time + 1 + static_cast<int64_t>(random() % 3), size});
      for (int64_t step = time; step < blocks.back().upper; ++step) loads[step] += size;
    }
  }
  return blocks;
}

// Cuts a rectangle of time and bytes again and again, so the pieces are known to fit it exactly.
void CutUp(std::mt19937& random, Block area, int depth, std::vector<Block>& blocks) {
  if (depth == 0 || area.size < 2 || area.upper - area.lower < 2) return blocks.push_back(area);
  Block other = area;
  if (random() % 2 == 0) {
    area.size = 1 + random() % (area.size - 1);
    other.size -= area.size;
  } else {
    area.upper = other.lower = area.lower + 1 + random() % (area.upper - area.lower - 1);
  }
  CutUp(random, area, depth - 1, blocks);
  CutUp(random, other, depth - 1, blocks);
}

TEST(PackingTest, VerdictsAgreeWithBruteForce) {
  std::mt19937 random(1);
  int proofs = 0;
  for (int trial = 0; trial < 1500; ++trial) {
    std::vector<Block> blocks = FullLoad(random, 5 + trial % 2, 4, 6);
    if (trial % 3 == 1) blocks[random() % blocks.size()].alignment = 2 + random() % 2;
    if (trial % 3 == 2) blocks[random() % blocks.size()].pinned_offset = random() % 3;
    const int64_t capacity = 5 + trial % 2;
    std::vector<int64_t> offsets;
    const bool fits = FitsByBruteForce(blocks, capacity, offsets);
    // With no greedy work, the search has to find nearly every packing itself.
    const Packing packing = Pack(blocks, {.capacity = capacity, .greedy_work = 0});
    ASSERT_EQ(packing.verdict, fits ? Verdict::kFits : Verdict::kImpossible) << trial;
    CheckOffsets(blocks, packing.offsets, fits ? capacity : packing.height);
    proofs += fits ? 0 : 1;
  }
  EXPECT_GT(proofs, 50);
}

TEST(PackingTest, SearchReachesTheBoundWhereGreedyOrdersMissIt) {
  std::mt19937 random(2);
  int misses = 0;
  for (int trial = 0; trial < 20; ++trial) {
    std::vector<Block> blocks;
    CutUp(random, {0, 1000, 100'000}, 6, blocks);
    misses += Pack(blocks, {.search_work = 0}).height > 100'000 ? 1 : 0;
    const Packing packing = Pack(blocks, {.search_work = 100'000'000});
    EXPECT_EQ(packing.lower_bound, 100'000);
    CheckOffsets(blocks, packing.offsets, 100'000);
    EXPECT_EQ(Pack(blocks, {.search_work = 100'000'000}).offsets, packing.offsets);
    if (Pack(blocks, {.search_work = 0}).height == 100'000) continue;
    EXPECT_EQ(Pack(blocks, {.capacity = 100'000, .search_work = 0}).verdict, Verdict::kNotReached);
  }
  EXPECT_GT(misses, 5);
}

TEST(PackingTest, LongChainsAndWideGraphsMeetTheBound) {
  std::vector<Block> chain;
  std::vector<Block> wide;
  for (int64_t index = 0; index < 50'000; ++index) {
    chain.push_back({index, index + 2, 64});
    wide.push_back({index, 50'001 + index, 64 * (1 + index % 7)});
  }
  for (const std::vector<Block>& blocks : {chain, wide}) {
    const Packing packing = Pack(blocks);
    CheckOffsets(blocks, packing.offsets, packing.lower_bound);
  }
}

TEST(PackingTest, CheckerNamesEachKindOfFault) {
  const std::vector<Block> blocks = {{0, 2, 8}, {1, 3, 8, 4}, {2, 4, 4, 1, 0}};
  const auto fault = [&](const std::vector<int64_t>& offsets, int64_t capacity) {
    return ErrorOf([&] { CheckOffsets(blocks, offsets, capacity); });
  };
  EXPECT_EQ(fault({0, 8, 0}, 16), "no error");
  EXPECT_EQ(fault({0, 8, 0}, 15), "buffer '1' lies outside the 15 bytes available");
  EXPECT_EQ(fault({-1, 8, 0}, 16), "buffer '0' lies outside the 16 bytes available");
  EXPECT_EQ(fault({1, 8, 0}, 16), "buffers '0' and '1' overlap at time 1");
  EXPECT_EQ(fault({11, 4, 0}, 32), "buffers '0' and '1' overlap at time 1");
  EXPECT_EQ(fault({0, 9, 0}, 32), "buffer '1' is not aligned to 4 bytes");
  EXPECT_EQ(fault({0, 8, 4}, 16), "buffer '2' is not where it was pinned");
}

}  // namespace
}  // namespace lamina
