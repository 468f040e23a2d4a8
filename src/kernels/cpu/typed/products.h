#pragma once

#include "kernels/cpu/simd/dispatch.h"
#include "lamina/tensor.h"

namespace lamina::cpu {

// The bytes in each row of a panel of B: the four widest vectors, which is a tile's width.
inline constexpr int64_t kTypedPanelBytes = 256;

// All of A against one panel. Pitches count elements.
struct PanelProduct {
  const void* a;
  const void* panel;  // `depth` rows, padded to kTypedPanelBytes.
  void* out;
  int64_t out_pitch;
  int64_t rows;
  int64_t depth;
  int64_t columns;
};

using PanelFunction = void(const PanelProduct& product);

struct TypedProductRoutines {
  // Sums of products, or of squared differences. Null for a type that has no such function.
  PanelFunction* (*find)(DType dtype, bool distances);
};
LAMINA_DECLARE_SIMD(TypedProductRoutines)

}  // namespace lamina::cpu
