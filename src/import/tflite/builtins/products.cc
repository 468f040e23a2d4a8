// Matrix products.

#include <bit>
#include <cmath>

#include "import/tflite/builtins/layers.h"

namespace lamina::tflite {
namespace {

Value* RowsTimesWeights(Translation& t, Value* rows) {
  Value* bias = t.Bias(2, 0, 1);
  // Several rows must not share a scale, so there the weights are widened instead.
  if (IsDynamicRange(t) && rows->shape[0] == 1) {
    Value* weights = t.Transpose(t.Stored(1), {1, 0});
    return t.Plus(DynamicRangeLayer(t, "MatMulInteger", rows, weights, {-1}, {}), bias);
  }
  return t.Add("Gemm", {t.Decode(rows, t.EncodingOf(0)), t.Weights(1, {0, 1}), bias},
               {{"transB", int64_t{1}}});
}

void FullyConnected(Translation& t) {
  if (t.options().Int("weights_format") != 0) ThrowUnsupported("its weights are shuffled");
  Value* x = t.Stored(0);
  Value* weights = t.Stored(1);
  t.RequireRank(weights, 2);
  Value* rows = t.Reshape(x, t.Join({t.Ints({-1}), t.Dims(weights, 1, 2)}));
  Value* y = t.Encode(t.Main(RowsTimesWeights(t, rows)));
  if (t.options().Flag("keep_dims") && t.RankOf(x) != 2) {
    y = t.Reshape(y, t.Join({t.Dims(x, 0, t.RankOf(x) - 1), t.Dims(weights, 0, 1)}));
  }
  t.Set(y);
}

void BatchMatMul(Translation& t) {
  const auto order_of = [&](int input, std::string_view flag) {
    const int rank = t.RankOf(t.Stored(input));
    if (rank < 2) ThrowInvalid("input {} is no matrix", input);
    Numbers order = CountingNumbers(0, rank);
    if (t.options().Flag(flag)) std::swap(order[rank - 1], order[rank - 2]);
    return order;
  };
  t.SetReal(t.Add("MatMul", {t.Weights(0, order_of(0, "transpose_a")),
                             t.Weights(1, order_of(1, "transpose_b"))}));
}

Value* HadamardMatrix(Translation& t, int64_t size) {
  std::vector<float> entries(size * size);
  const auto magnitude = static_cast<float>(1 / std::sqrt(size));
  for (int64_t index = 0; index < size * size; ++index) {
    const bool is_odd = std::popcount(static_cast<uint64_t>(index / size & index % size)) % 2 != 0;
    entries[index] = is_odd ? -magnitude : magnitude;
  }
  return t.Floats(entries, {size, size});
}

// A large Hadamard matrix is the Kronecker product of two small ones, one for each side. The
// options also have a vector of signs, which LiteRT ignores.
void HadamardRotation(Translation& t) {
  constexpr int64_t kLargestSize = 1 << 16;
  const int64_t size = t.options().Int("hadamard_size");
  if (size > kLargestSize) ThrowOverLimit("its size is over {}", kLargestSize);
  if (size < 1 || !std::has_single_bit(static_cast<uint64_t>(size))) {
    ThrowInvalid("its size is {}, but must be a power of 2", size);
  }
  const int64_t rows = int64_t{1} << std::countr_zero(static_cast<uint64_t>(size)) / 2;
  const int64_t columns = size / rows;
  Value* x = t.Reshape(t.Real(0), {-1, rows, columns});
  Value* half = t.Main(t.Add("MatMul", {x, HadamardMatrix(t, columns)}));
  t.Set(t.Reshape(t.Add("MatMul", {HadamardMatrix(t, rows), half}), t.ShapeOf(t.Stored(0))));
}

constexpr OptionLayout kFullyConnectedOptions = {
    8, {{kActivation, {"weights_format", Option::kByte}, {"keep_dims", Option::kByte}}}};
constexpr OptionLayout kBatchMatMulOptions = {
    101, {{{"transpose_a", Option::kByte}, {"transpose_b", Option::kByte}}}};
constexpr OptionLayout kHadamardOptions = {0, {{{"hadamard_size"}}}, OptionLayout::kFlexMap};

constexpr Builtin kProductBuiltins[] = {
    {"FULLY_CONNECTED", FullyConnected, {2, 3}, &kFullyConnectedOptions, "", {1, 1}, 1},
    {"BATCH_MATMUL", BatchMatMul, {2, 2}, &kBatchMatMulOptions, "", {1, 1}, 1},
    {"aeq.hadamard_rotation", HadamardRotation, {1, 1}, &kHadamardOptions},
};

}  // namespace

std::span<const Builtin> ProductBuiltins() { return kProductBuiltins; }

}  // namespace lamina::tflite
