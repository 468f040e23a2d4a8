#include <cstring>
#include <utility>

#include "ops/families/families.h"
#include "ops/move_bytes.h"
#include "ops/numbers.h"
#include "ops/operands.h"

namespace lamina {
namespace {

[[noreturn]] void ThrowOutsideAxis(int64_t index, int64_t dim) {
  ThrowInvalid("the index {} is outside an axis of size {}", index, dim);
}

// Indices come from data, so each is checked as it is used.
inline int64_t CheckedIndex(const TensorView& indices, int64_t position, int64_t dim) {
  const int64_t index = indices.dtype == DType::kInt64 ? indices.as<int64_t>()[position]
                                                       : indices.as<int32_t>()[position];
  if (index < -dim || index >= dim) ThrowOutsideAxis(index, dim);
  return index < 0 ? index + dim : index;
}

int ReadIndexedAxis(const Operation& op) {
  return NormalizeAxis(op.attrs->Int("axis", 0), op.input(0).rank());
}

bool HasDataAndIndexRanks(const Operation& op) {
  return op.input(0).shape.has_rank() && op.input(1).shape.has_rank();
}

void AppendDims(Shape& shape, std::span<const int64_t> dims) {
  for (const int64_t dim : dims) shape.push_back(dim);
}

void InferGather(const Operation& op) {
  RequireType(op, 1, kIndexTypes);
  op.output(0).dtype = op.input(0).dtype;
  if (!HasDataAndIndexRanks(op)) return;
  const int axis = ReadIndexedAxis(op);
  Shape shape = SubShape(op.input(0).shape, 0, axis);
  AppendDims(shape, op.input(1).shape.dims());
  AppendDims(shape, op.input(0).shape.dims().subspan(axis + 1));
  op.output(0).shape = shape;
}

void RunGather(const Operation& op, Workspace) {
  const TensorView& data = op.input(0);
  const AxisSplit split = SplitAtAxis(data.shape, ReadIndexedAxis(op));
  const int64_t count = op.input(1).count();
  const int64_t size = split.inner * ElementSize(data.dtype);
  auto* result = op.output(0).as<std::byte>();
  for (int64_t outer = 0; outer < split.outer; ++outer) {
    for (int64_t position = 0; position < count; ++position) {
      const int64_t row = outer * split.length + CheckedIndex(op.input(1), position, split.length);
      std::memcpy(result, data.as<std::byte>() + row * size, size);
      result += size;
    }
  }
}

void CheckElementIndices(const Operation& op) {
  RequireType(op, 1, kIndexTypes);
  if (!HasDataAndIndexRanks(op)) return;
  const Shape& data = op.input(0).shape;
  const Shape& indices = op.input(1).shape;
  RequireRank(op, 1, data.rank());
  const int indexed_axis = ReadIndexedAxis(op);
  for (int axis = 0; axis < data.rank(); ++axis) {
    if (axis != indexed_axis && IsKnown(data[axis]) && indices[axis] > data[axis]) {
      ThrowInvalid("indices of shape {} reach outside data of shape {}", indices.ToString(),
                   data.ToString());
    }
  }
}

// This and ForEachIndexedSlice call `body` with the offset of a stretch in the data, its offset
// among the gathered values or the updates, and its length.
template <typename Body>
void ForEachIndexedElement(const Operation& op, const Body& body) {
  const int axis = ReadIndexedAxis(op);
  const int64_t dim = op.input(0).shape[axis];
  Shape strides = DenseStrides(op.input(0).shape);
  const int64_t axis_stride = std::exchange(strides[axis], 0);
  int64_t position = 0;
  ForEachRun(op.input(1).shape, {&strides, 1}, [&](const StridedRun& run) {
    // Copies, which the body's stores cannot alias.
    const Body visit = body;
    const TensorView indices{op.input(1).dtype, {}, op.input(1).data};
    const int64_t first = std::exchange(position, position + run.length);
    const std::array constants = {run.length, run.offset[0], run.step[0], dim, axis_stride};
    const auto [length, offset, step, size, stride] = constants;
    for (int64_t index = 0; index < length; ++index) {
      const int64_t place = CheckedIndex(indices, first + index, size);
      visit(offset + index * step + place * stride, first + index, 1);
    }
  });
}

void InferGatherElements(const Operation& op) {
  CheckElementIndices(op);
  SetOutput(op, 0, op.input(0).dtype, op.input(1).shape);
}

// The shape of the slices that GatherND's or ScatterND's index tuples select.
Shape IndexedSlicesShape(const Operation& op) {
  RequireType(op, 1, kIndexTypes);
  RequireRank(op, 0, 1, Shape::kMaxRank);
  RequireRank(op, 1, 1, Shape::kMaxRank);
  const Shape& data = op.input(0).shape;
  const Shape& indices = op.input(1).shape;
  const int64_t batch_axes = op.attrs->Int("batch_dims", 0);
  if (!HasDataAndIndexRanks(op) || !IsKnown(indices.back())) return Shape::UnknownRank();
  if (batch_axes < 0 || batch_axes >= indices.rank() || indices.back() > data.rank() - batch_axes) {
    ThrowInvalid("indices of shape {} do not fit data of shape {} with {} batch axes",
                 indices.ToString(), data.ToString(), batch_axes);
  }
  Shape shape = SubShape(indices, 0, indices.rank() - 1);
  for (int axis = 0; axis < batch_axes; ++axis) {
    shape[axis] = MergeDims(data[axis], indices[axis], "a batch size");
  }
  AppendDims(shape, data.dims().subspan(batch_axes + indices.back()));
  return shape;
}

template <typename Body>
void ForEachIndexedSlice(const Operation& op, const Body& body) {
  const Shape& data = op.input(0).shape;
  const TensorView& indices = op.input(1);
  const auto batch_axes = static_cast<int>(op.attrs->Int("batch_dims", 0));
  const auto depth = static_cast<int>(indices.shape.back());
  const int64_t tuples = DimProduct(indices.shape, 0, indices.rank() - 1);
  const int64_t tuples_per_batch = DimProduct(indices.shape, batch_axes, indices.rank() - 1);
  const int64_t size = DimProduct(data, batch_axes + depth, data.rank());
  for (int64_t tuple = 0; tuple < tuples; ++tuple) {
    int64_t slice = tuple / tuples_per_batch;
    for (int level = 0; level < depth; ++level) {
      const int64_t dim = data[batch_axes + level];
      slice = slice * dim + CheckedIndex(indices, tuple * depth + level, dim);
    }
    body(slice * size, tuple * size, size);
  }
}

void InferGatherNd(const Operation& op) {
  SetOutput(op, 0, op.input(0).dtype, IndexedSlicesShape(op));
}

template <typename Body>
void ForEachIndexed(const Operation& op, const Body& body) {
  op.def->name.ends_with("ND") ? ForEachIndexedSlice(op, body) : ForEachIndexedElement(op, body);
}

void RunIndexedGather(const Operation& op, Workspace) {
  const int64_t size = ElementSize(op.output(0).dtype);
  const auto* data = op.input(0).as<std::byte>();
  auto* values = op.output(0).as<std::byte>();
  const auto gather = [&](auto bytes) {
    ForEachIndexed(op, [=](int64_t source, int64_t target, int64_t count) {
      MoveBytes(data + source * bytes, values + target * bytes, count * bytes);
    });
  };
  size == sizeof(float) ? gather(std::integral_constant<int64_t, sizeof(float)>()) : gather(size);
}

enum class ScatterReduction : uint8_t { kNone, kAdd, kMul, kMax, kMin };

ScatterReduction ReadScatterReduction(const Operation& op) {
  return static_cast<ScatterReduction>(
      ReadChoice(op, "reduction", {"none", "add", "mul", "max", "min"}));
}

void InferScatter(const Operation& op, const Shape& updates) {
  ReadScatterReduction(op);
  RequireSameType(op, 2);
  RequireShape(op, 2, updates);
  InferLikeInput(op);
}

void InferScatterElements(const Operation& op) {
  CheckElementIndices(op);
  InferScatter(op, op.input(1).shape);
}

void InferScatterNd(const Operation& op) { InferScatter(op, IndexedSlicesShape(op)); }

template <typename Wide>
Wide ApplyUpdate(ScatterReduction reduction, Wide value, Wide update) {
  if (reduction == ScatterReduction::kAdd) return WrappingAdd(value, update);
  if (reduction == ScatterReduction::kMul) return WrappingMul(value, update);
  return reduction == ScatterReduction::kMax ? MaxOrNan(value, update) : MinOrNan(value, update);
}

void ScatterCopies(const Operation& op) {
  const int64_t size = ElementSize(op.output(0).dtype);
  const auto* updates = op.input(2).as<std::byte>();
  auto* data = op.output(0).as<std::byte>();
  ForEachIndexed(op, [=](int64_t target, int64_t source, int64_t count) {
    MoveBytes(updates + source * size, data + target * size, count * size);
  });
}

// Graph networks and point clouds gather their messages so.
void ScatterFloats(const Operation& op, ScatterReduction reduction) {
  const float* updates = op.input(2).as<float>();
  auto* data = op.output(0).as<float>();
  ForEachIndexed(op, [=](int64_t target, int64_t source, int64_t count) {
    if (reduction == ScatterReduction::kAdd) {
      for (int64_t index = 0; index < count; ++index)
        data[target + index] += updates[source + index];
      return;
    }
    for (int64_t index = 0; index < count; ++index) {
      data[target + index] = ApplyUpdate(reduction, data[target + index], updates[source + index]);
    }
  });
}

void RunScatter(const Operation& op, Workspace) {
  const TensorView& updates = op.input(2);
  const TensorView& output = op.output(0);
  const ScatterReduction reduction = ReadScatterReduction(op);
  CopyElements(op.input(0), 0, output, 0, output.count());
  if (reduction == ScatterReduction::kNone) return ScatterCopies(op);
  if (output.dtype == DType::kFloat32) return ScatterFloats(op, reduction);
  ForEachIndexed(op, [&](int64_t target, int64_t source, int64_t count) {
    DispatchWide(output.dtype, [&]<typename Wide>(Wide) {
      for (int64_t index = 0; index < count; ++index) {
        StoreNumber(output, target + index,
                    ApplyUpdate(reduction, LoadNumber<Wide>(output, target + index),
                                LoadNumber<Wide>(updates, source + index)));
      }
    });
  });
}

int ReadCacheAxis(const Operation& op) {
  const int axis = NormalizeAxis(op.attrs->Int("axis", -2), op.input(0).rank());
  if (axis == 0) ThrowInvalid("the sequence axis cannot be the batch axis");
  return axis;
}

bool IsCircularCache(const Operation& op) {
  return ReadChoice(op, "mode", {"linear", "circular"}) == 1;
}

void InferTensorScatter(const Operation& op) {
  IsCircularCache(op);
  RequireSameType(op, 1);
  RequireType(op, 2, kIndexTypes);
  InferLikeInput(op);
  const Shape& cache = op.input(0).shape;
  if (!cache.has_rank()) return;
  const int axis = ReadCacheAxis(op);
  Shape update = cache;
  update[axis] = kUnknownDim;
  RequireShape(op, 1, update);
  RequireShape(op, 2, {cache[0]});
  const int64_t length = DimOf(op.input(1).shape, axis);
  if (IsKnown(cache[axis]) && length > cache[axis]) {
    ThrowInvalid("an update of length {} does not fit a cache of length {}", length, cache[axis]);
  }
}

void RunTensorScatter(const Operation& op, Workspace) {
  const TensorView& output = op.output(0);
  const int axis = ReadCacheAxis(op);
  const AxisSplit cache = SplitAtAxis(output.shape, axis);
  const AxisSplit update = SplitAtAxis(op.input(1).shape, axis);
  const int64_t lines_per_batch = cache.outer / output.shape[0];
  const bool circular = IsCircularCache(op);
  CopyElements(op.input(0), 0, output, 0, output.count());
  for (int64_t line = 0; line < cache.outer; ++line) {
    const int64_t start = op.has_input(2) ? op.input(2).IntAt(line / lines_per_batch) : 0;
    if (start < 0 || (!circular && start > cache.length - update.length)) {
      ThrowInvalid("the write index {} is outside a cache of length {}", start, cache.length);
    }
    for (int64_t step = 0; step < update.length; ++step) {
      const int64_t position = (start % cache.length + step) % cache.length;
      CopyElements(op.input(1), update.Offset(line, step, 0), output,
                   cache.Offset(line, position, 0), cache.inner);
    }
  }
}

constexpr OpDef kIndexingOps[] = {
    {.name = "Gather",
     .inputs = {2, 2},
     .attributes = "axis",
     .infer = InferGather,
     .run = RunGather},
    {.name = "GatherElements",
     .since_opset = 11,
     .inputs = {2, 2},
     .attributes = "axis",
     .infer = InferGatherElements,
     .run = RunIndexedGather},
    {.name = "GatherND",
     .since_opset = 11,
     .inputs = {2, 2},
     .attributes = "batch_dims",
     .infer = InferGatherNd,
     .run = RunIndexedGather},
    {.name = "Scatter",
     .since_opset = 9,
     .inputs = {3, 3},
     .attributes = "axis",
     .infer = InferScatterElements,
     .run = RunScatter},
    {.name = "ScatterElements",
     .since_opset = 11,
     .inputs = {3, 3},
     .attributes = "axis reduction",
     .infer = InferScatterElements,
     .run = RunScatter},
    {.name = "ScatterND",
     .since_opset = 11,
     .inputs = {3, 3},
     .attributes = "reduction",
     .infer = InferScatterNd,
     .run = RunScatter},
    {.name = "TensorScatter",
     .since_opset = 24,
     .inputs = {2, 3},
     .attributes = "axis mode",
     .infer = InferTensorScatter,
     .run = RunTensorScatter},
};

}  // namespace

Family<OpDef> IndexingOps() { return kFamilyOf<kIndexingOps>; }

}  // namespace lamina
