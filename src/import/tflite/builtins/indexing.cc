// Operators that gather or scatter by indices.

#include <algorithm>
#include <cmath>

#include "import/tflite/builtins/translation.h"

namespace lamina::tflite {
namespace {

void GatherAlongAxis(Translation& t) {
  Value* x = t.Stored(0);
  Value* indices = t.Stored(1);
  if (indices->dtype != DType::kInt32) indices = t.Int64s(1);
  const int rank = t.RankOf(x);
  const int64_t axis = NormalizeAxis(t.options().Int("axis"), rank);
  int64_t batch = t.options().Int("batch_dims");
  if (batch == 0) return t.Set(t.Add("Gather", {x, indices}, {{"axis", axis}}));

  // GatherND indexes the axis that follows the batch, so the axes between make way.
  const int index_rank = t.RankOf(indices);
  if (batch < 0) batch += index_rank;
  if (batch < 0 || batch > axis || batch > index_rank) ThrowInvalid("batch_dims is out of range");
  Numbers order = CountingNumbers(0, rank);
  std::rotate(order.begin() + batch, order.begin() + axis, order.begin() + axis + 1);
  Value* y = t.Add("GatherND", {t.Transpose(x, order), t.Unsqueeze(t.Int64s(1), {-1})},
                   {{"batch_dims", batch}});
  order = CountingNumbers(0, t.RankOf(y));
  std::rotate(order.begin() + batch, order.begin() + index_rank,
              order.begin() + index_rank + axis - batch);
  t.Set(t.Transpose(t.Main(y), order));
}

void GatherPoints(Translation& t) { t.Set(t.Add("GatherND", {t.Stored(0), t.Int64s(1)})); }

// Only the rows that are read are widened.
void LookUpEmbeddings(Translation& t) {
  Value* table = t.Stored(1);
  const auto rows_of = [&](Value* tensor) { return t.Add("Gather", {tensor, t.Stored(0)}); };
  Value* rows = t.Main(rows_of(table));
  const Encoding& encoding = t.EncodingOf(1);
  if (!IsFloat(t.OutputType()) || !encoding.is_quantized())
    return t.Set(t.Cast(rows, t.OutputType()));
  const int64_t count = std::ssize(encoding.scales);
  if (count == 1 || (encoding.axis != 0 && encoding.block_size == 0)) {
    return t.Set(t.Cast(t.Decode(rows, encoding), t.OutputType()));
  }
  const int64_t entries = t.SizeOf(table, 0);
  if (entries == 0) ThrowInvalid("its table is empty");
  const Shape per_block = {entries, count / entries, 1};
  Value* blocks = t.Add("Reshape", {t.Cast(rows, DType::kFloat32), t.Ints({0, per_block[1], -1})});
  if (std::count(encoding.zero_points.begin(), encoding.zero_points.end(), 0) != count) {
    const std::vector<float> zeros(encoding.zero_points.begin(), encoding.zero_points.end());
    blocks = t.Add("Sub", {blocks, rows_of(t.Floats(zeros, per_block))});
  }
  Value* real = t.Add("Mul", {blocks, rows_of(t.Floats(encoding.scales, per_block))});
  t.Set(t.Cast(t.Reshape(real, t.ShapeOf(rows)), t.OutputType()));
}

Value* Scattered(Translation& t, Value* fill, Value* shape, Value* points, Value* updates,
                 std::string_view reduction) {
  return t.Main(t.Add("ScatterND", {t.Filled(fill, shape), points, updates},
                      {{"reduction", std::string(reduction)}}));
}

// Inputs: ids, their positions, the dense shape, their weights, and the table.
void LookUpSparseEmbeddings(Translation& t) {
  enum Combiner { kSum, kMean, kRootOfSquares };
  Value* rows = t.Add("Gather", {t.Real(4), t.Stored(0)});
  const Numbers row_axes = CountingNumbers(1, t.RankOf(rows));
  Value* weights = t.Unsqueeze(t.Real(3), row_axes);
  Value* bags = t.Slice(t.Int64s(1), 1, 0, -1);
  const auto sum = [&](Value* terms) {
    Value* shape = t.Join({t.Slice(t.Int64List(2), 0, 0, -1), t.Dims(terms, 1, t.RankOf(terms))});
    return Scattered(t, t.Like(terms->dtype, 0), shape, bags, terms, "add");
  };
  Value* y = sum(t.Add("Mul", {rows, weights}));
  const int64_t combiner = t.options().Int("combiner");
  if (combiner == kSum) return t.Set(y);
  Value* total =
      combiner == kMean ? sum(weights) : t.Add("Sqrt", {sum(t.Add("Mul", {weights, weights}))});
  Value* is_empty = t.Add("Equal", {total, t.Like(total->dtype, 0)});
  t.Set(t.Add("Where", {is_empty, y, t.Add("Div", {y, total})}));
}

// Inputs: what to find, the keys, and a row for each. A miss gives zeros.
void LookUpKeys(Translation& t) {
  Value* matches = t.Add("Equal", {t.Unsqueeze(t.Stored(0), {1}), t.Stored(1)});
  matches = t.Cast(t.Main(matches), DType::kUint8);
  Value* hits = t.Reduce("ReduceMax", matches, {1}, false);
  Value* places = t.Add("ArgMax", {matches}, {{"axis", int64_t{1}}, {"keepdims", int64_t{0}}});
  Value* rows = t.Add("Gather", {t.Stored(2), places});
  if (rows->dtype == DType::kString) ThrowUnsupported("its values are strings");
  Value* is_hit = t.Unsqueeze(t.Cast(hits, DType::kBool), CountingNumbers(1, t.RankOf(rows)));
  t.Set(t.Add("Where", {is_hit, rows, t.Like(rows->dtype, 0)}));
  t.Set(hits, 1);
}

void ScatterPoints(Translation& t) {
  Value* updates = t.Stored(1);
  t.Set(Scattered(t, t.Like(updates->dtype, 0), t.Int64List(2), t.Int64s(0), updates,
                  updates->dtype == DType::kBool ? "max" : "add"));
}

void SparseToDense(Translation& t) {
  Value* points = t.Int64s(0);
  if (t.RankOf(points) < 2) points = t.Reshape(points, {-1, 1});
  t.Set(Scattered(t, t.Reshape(t.Stored(3), Numbers()), t.Int64List(1), points,
                  t.Filled(t.Stored(2), t.Dims(points, 0, 1)), "none"));
}

// Rows with a negative id go to one more segment, which is then cut off.
void ReduceSegments(Translation& t) {
  const std::string_view reduction = t.builtin().op;
  Value* x = t.Stored(0);
  Value* ids = t.Int64s(1);
  Value* count = t.Has(2) ? t.Int64List(2) : t.Add("Add", {t.Slice(ids, 0, -1), t.Int(1)});
  const double largest = x->dtype == DType::kFloat32 ? std::numeric_limits<float>::max() : HUGE_VAL;
  double neutral = reduction == "mul" ? 1 : 0;
  if (reduction == "min" || reduction == "max") neutral = reduction == "min" ? largest : -largest;
  Value* shape = t.Join({t.Add("Add", {count, t.Int(1)}), t.Dims(x, t.RankOf(ids), t.RankOf(x))});
  Value* points = t.Unsqueeze(t.Add("Max", {ids, t.Int(-1)}), {-1});
  t.Set(t.Slice(Scattered(t, t.Like(x->dtype, neutral), shape, points, x, reduction), 0, 0, -1));
}

void OneHot(Translation& t) {
  const int rank = t.RankOf(t.Stored(0)) + 1;
  const int axis = NormalizeAxis(t.options().Int("axis"), rank);
  Value* places = t.CountUpTo(t.Reshape(t.Int64s(1), Numbers()));
  Value* is_hot = t.Add("Equal", {t.Unsqueeze(t.Int64s(0), {axis}),
                                  t.Unsqueeze(places, CountingNumbers(1, rank - axis))});
  t.Set(t.Add("Where",
              {is_hot, t.Reshape(t.Stored(2), Numbers()), t.Reshape(t.Stored(3), Numbers())}));
}

void FindTrue(Translation& t) {
  t.Set(t.Transpose(t.Main(t.Add("NonZero", {t.Stored(0)})), {1, 0}));
}

Value* DiagonalMask(Translation& t, Value* rows, Value* columns) {
  return t.Add("Equal", {t.Unsqueeze(t.CountUpTo(rows), {1}), t.CountUpTo(columns)});
}

void DiagonalMatrices(Translation& t) {
  Value* x = t.Stored(0);
  Value* size = t.Dim(x, t.RankOf(x) - 1);
  t.Set(t.Add("Where", {DiagonalMask(t, size, size), t.Unsqueeze(x, {-1}), t.Like(x->dtype, 0)}));
}

void SetDiagonals(Translation& t) {
  Value* x = t.Stored(0);
  const int rank = t.RankOf(x);
  Value* rows = t.Dim(x, rank - 2);
  Value* last = t.Add("Sub", {t.Dim(t.Stored(1), rank - 2), t.Int(1)});
  Value* by_row = t.Add("Gather", {t.Stored(1), t.Add("Min", {t.CountUpTo(rows), last})},
                        {{"axis", int64_t{-1}}});
  t.Set(t.Add("Where", {DiagonalMask(t, rows, t.Dim(x, rank - 1)), t.Unsqueeze(by_row, {-1}), x}));
}

constexpr OptionLayout kGatherOptions = {23, {{{"axis"}, {"batch_dims"}}}};
constexpr OptionLayout kSparseLookupOptions = {20, {{{"combiner", Option::kByte}}}};
constexpr OptionLayout kOneHotOptions = {61, {{{"axis"}}}};

constexpr Builtin kIndexingBuiltins[] = {
    Moving({"GATHER", GatherAlongAxis, {2, 2}, &kGatherOptions}),
    Moving({"GATHER_ND", GatherPoints, {2, 2}}),
    {"EMBEDDING_LOOKUP", LookUpEmbeddings, {2, 2}, nullptr, "", {1, 1}, 1},
    {"EMBEDDING_LOOKUP_SPARSE", LookUpSparseEmbeddings, {5, 5}, &kSparseLookupOptions},
    {"HASHTABLE_LOOKUP", LookUpKeys, {3, 3}, nullptr, "", {2, 2}},
    {"SCATTER_ND", ScatterPoints, {3, 3}},
    {"SPARSE_TO_DENSE", SparseToDense, {4, 4}},
    {"SEGMENT_SUM", ReduceSegments, {2, 2}, nullptr, "add"},
    {"UNSORTED_SEGMENT_SUM", ReduceSegments, {3, 3}, nullptr, "add"},
    {"UNSORTED_SEGMENT_PROD", ReduceSegments, {3, 3}, nullptr, "mul"},
    {"UNSORTED_SEGMENT_MAX", ReduceSegments, {3, 3}, nullptr, "max"},
    {"UNSORTED_SEGMENT_MIN", ReduceSegments, {3, 3}, nullptr, "min"},
    {"ONE_HOT", OneHot, {4, 4}, &kOneHotOptions},
    {"WHERE", FindTrue},
    {"MATRIX_DIAG", DiagonalMatrices},
    {"MATRIX_SET_DIAG", SetDiagonals, {2, 2}},
};

}  // namespace

std::span<const Builtin> IndexingBuiltins() { return kIndexingBuiltins; }

}  // namespace lamina::tflite
