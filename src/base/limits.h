#pragma once

#include <cstdint>

#include "base/checked.h"

// What a model may ask of the compiler. docs/limits.md lists these, with the other limits.
namespace lamina::limits {

inline constexpr int64_t kMaxNodes = 1'000'000;
// Calls copy their function's body, so a small file could otherwise unfold without bound.
inline constexpr int64_t kMaxNodesFromFunctions = 100'000;
inline constexpr int kMaxNesting = 32;  // Of subgraphs and function calls.

// A constant expression past any of these is left to be computed at run time.
inline constexpr int64_t kFoldedBytesPerNode = 16 << 20;   // Besides 4 times its inputs.
inline constexpr int64_t kFoldedBytesPerModel = 64 << 20;  // Besides 16 times its weights.
inline constexpr double kFoldedFlopsPerModel = 2e9;

// Sequences past these are left to be handled at run time.
inline constexpr int64_t kFollowedElements = 1'000'000;  // In all the sequences of a model.
inline constexpr int64_t kUnrolledNodes = 10'000;        // That stand for reading them.

// Of a tree ensemble's nodes, leaf weights, features and targets. Indices and flags share 32 bits.
inline constexpr int64_t kMaxTreeIndex = 1 << 27;

inline constexpr int64_t kMaxContext = 1 << 24;  // Of a decoder, in tokens.

// What packed weights may take, and so may the constants that passes derive from weights.
inline int64_t GrownWeightBytes(int64_t weight_bytes) {
  return CheckedAdd(256 << 20, CheckedMul(weight_bytes, 64));
}

}  // namespace lamina::limits
