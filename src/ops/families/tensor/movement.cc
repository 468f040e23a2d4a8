#include <algorithm>
#include <cstring>

#include "ops/families/families.h"
#include "ops/geometry.h"
#include "ops/iteration.h"

namespace lamina {
namespace {

// Writes the output densely from the input, seen with the shape `view`, in another axis order.
void CopyPermuted(const Operation& op, const Shape& view, std::span<const int64_t> permutation) {
  const Shape shape = Permuted(view, permutation);
  CopyStrided(shape, ElementSize(op.input(0).dtype), op.input(0).data,
              Permuted(DenseStrides(view), permutation), op.output(0).data, DenseStrides(shape));
}

void InferTranspose(const Operation& op) {
  const Shape& input = op.input(0).shape;
  op.output(0).dtype = op.input(0).dtype;
  if (const std::optional<IntList> order = ReadTransposePermutation(op)) {
    op.output(0).shape =
        input.has_rank() ? Permuted(input, order->span()) : UnknownDims(order->size());
  }
}

void RunTranspose(const Operation& op, Workspace) {
  CopyPermuted(op, op.input(0).shape, ReadTransposePermutation(op).value().span());
}

void InferExpand(const Operation& op) {
  SetOutput(op, 0, op.input(0).dtype, Broadcast(op.input(0).shape, ReadShapeInput(op, 1)));
}

void RunExpand(const Operation& op, Workspace) {
  const TensorView& input = op.input(0);
  const Shape& shape = op.output(0).shape;
  CopyStrided(shape, ElementSize(input.dtype), input.data, BroadcastStrides(input.shape, shape),
              op.output(0).data, DenseStrides(shape));
}

void InferTile(const Operation& op) {
  const Shape& input = op.input(0).shape;
  Shape shape = ReadShapeInput(op, 1);
  if (!shape.has_rank() && input.has_rank()) shape = UnknownDims(input.rank());
  RequireRank(op, 0, shape.rank());
  for (int axis = 0; axis < shape.rank(); ++axis) {
    shape[axis] = MulDims(shape[axis], DimOf(input, axis));
  }
  SetOutput(op, 0, op.input(0).dtype, shape);
}

// Tiles the block of axes from `axis` on, and moves both pointers past it.
void TileFromAxis(const Operation& op, int axis, const std::byte*& from, std::byte*& to) {
  const TensorView& input = op.input(0);
  std::byte* const start = to;
  if (axis + 1 == input.rank()) {
    const int64_t size = input.shape[axis] * ElementSize(input.dtype);
    std::memcpy(to, from, size);
    from += size;
    to += size;
  } else {
    for (int64_t index = 0; index < input.shape[axis]; ++index) {
      TileFromAxis(op, axis + 1, from, to);
    }
  }
  const std::byte* end = start + (to - start) * (op.output(0).shape[axis] / input.shape[axis]);
  while (to != end) {
    const int64_t size = std::min(to - start, end - to);
    std::memcpy(to, start, size);
    to += size;
  }
}

void RunTile(const Operation& op, Workspace) {
  if (op.input(0).rank() == 0) return CopyElements(op.input(0), 0, op.output(0), 0, 1);
  const auto* from = op.input(0).as<const std::byte>();
  auto* to = op.output(0).as<std::byte>();
  TileFromAxis(op, 0, from, to);
}

int64_t ReadBlockSize(const Operation& op) {
  RequireRank(op, 0, 4);
  const int64_t block = op.attrs->Int("blocksize");
  if (block < 1) ThrowInvalid("the block size is {}", block);
  return block;
}

int64_t DivideIntoBlocks(const Shape& shape, int axis, int64_t divisor) {
  const int64_t dim = DimOf(shape, axis);
  if (!IsKnown(dim)) return divisor == 1 ? dim : kUnknownDim;
  if (dim % divisor != 0) {
    ThrowInvalid("axis {} has size {}, which is no multiple of {}", axis, dim, divisor);
  }
  return dim / divisor;
}

bool HasDepthFirst(const Operation& op) { return ReadChoice(op, "mode", {"DCR", "CRD"}) == 0; }

void InferDepthToSpace(const Operation& op) {
  const int64_t block = ReadBlockSize(op);
  HasDepthFirst(op);
  const Shape& input = op.input(0).shape;
  SetOutput(op, 0, op.input(0).dtype,
            {DimOf(input, 0), DivideIntoBlocks(input, 1, CheckedMul(block, block)),
             MulDims(DimOf(input, 2), block), MulDims(DimOf(input, 3), block)});
}

void RunDepthToSpace(const Operation& op, Workspace) {
  const int64_t block = ReadBlockSize(op);
  const Shape& input = op.input(0).shape;
  const int64_t channels = op.output(0).shape[1];
  if (HasDepthFirst(op)) {
    CopyPermuted(op, {input[0], block, block, channels, input[2], input[3]},
                 Shape{0, 3, 4, 1, 5, 2}.dims());
  } else {
    CopyPermuted(op, {input[0], channels, block, block, input[2], input[3]},
                 Shape{0, 1, 4, 2, 5, 3}.dims());
  }
}

void InferSpaceToDepth(const Operation& op) {
  const int64_t block = ReadBlockSize(op);
  const Shape& input = op.input(0).shape;
  SetOutput(op, 0, op.input(0).dtype,
            {DimOf(input, 0), MulDims(DimOf(input, 1), CheckedMul(block, block)),
             DivideIntoBlocks(input, 2, block), DivideIntoBlocks(input, 3, block)});
}

void RunSpaceToDepth(const Operation& op, Workspace) {
  const int64_t block = ReadBlockSize(op);
  const Shape& input = op.input(0).shape;
  CopyPermuted(op, {input[0], input[1], input[2] / block, block, input[3] / block, block},
               Shape{0, 3, 5, 1, 2, 4}.dims());
}

void InferTrilu(const Operation& op) {
  RequireRank(op, 0, 2, Shape::kMaxRank);
  RequireType(op, 1, kIndexTypes);
  RequireOneElement(op, 1);
  op.attrs->Flag("upper");
  InferLikeInput(op);
}

void RunTrilu(const Operation& op, Workspace) {
  const TensorView& input = op.input(0);
  const int64_t rows = DimOf(input.shape, -2);
  const int64_t columns = input.shape.back();
  const int64_t diagonal = std::clamp(op.has_input(1) ? op.input(1).IntAt(0) : 0, -rows, columns);
  const bool upper = op.attrs->Flag("upper", true);
  const int64_t lines = input.count() / columns;
  FillTensor(op.output(0), nullptr);
  for (int64_t line = 0; line < lines; ++line) {
    const int64_t edge = std::clamp<int64_t>(line % rows + diagonal + (upper ? 0 : 1), 0, columns);
    const int64_t first = line * columns + (upper ? edge : 0);
    CopyElements(input, first, op.output(0), first, upper ? columns - edge : edge);
  }
}

int ReadSequenceBatchAxis(const Operation& op) {
  const int64_t batch_axis = op.attrs->Int("batch_axis", 1);
  const int64_t time_axis = op.attrs->Int("time_axis", 0);
  if (std::min(batch_axis, time_axis) != 0 || std::max(batch_axis, time_axis) != 1) {
    ThrowInvalid("batch_axis and time_axis must be 0 and 1, in either order");
  }
  return static_cast<int>(batch_axis);
}

void InferReverseSequence(const Operation& op) {
  RequireRank(op, 0, 2, Shape::kMaxRank);
  RequireType(op, 1, kIndexTypes);
  RequireShape(op, 1, {DimOf(op.input(0).shape, ReadSequenceBatchAxis(op))});
  InferLikeInput(op);
}

void RunReverseSequence(const Operation& op, Workspace) {
  const TensorView& input = op.input(0);
  const int batch_axis = ReadSequenceBatchAxis(op);
  const int time_axis = 1 - batch_axis;
  const Shape strides = DenseStrides(input.shape);
  const int64_t steps = input.shape[time_axis];
  for (int64_t batch = 0; batch < input.shape[batch_axis]; ++batch) {
    const int64_t length = op.input(1).IntAt(batch);
    if (length < 0 || length > steps) {
      ThrowInvalid("the sequence length {} is outside [0, {}]", length, steps);
    }
    const int64_t first = batch * strides[batch_axis];
    for (int64_t time = 0; time < steps; ++time) {
      const int64_t source = time < length ? length - 1 - time : time;
      CopyElements(input, first + source * strides[time_axis], op.output(0),
                   first + time * strides[time_axis], strides[1]);
    }
  }
}

constexpr OpDef kMovementOps[] = {
    {.name = "Transpose", .attributes = "perm", .infer = InferTranspose, .run = RunTranspose},
    {.name = "Expand",
     .since_opset = 8,
     .inputs = {2, 2},
     .infer = InferExpand,
     .shape_inputs = {1},
     .run = RunExpand},
    {.name = "Tile", .inputs = {2, 2}, .infer = InferTile, .shape_inputs = {1}, .run = RunTile},
    {.name = "DepthToSpace",
     .attributes = "blocksize mode",
     .infer = InferDepthToSpace,
     .run = RunDepthToSpace},
    {.name = "SpaceToDepth",
     .attributes = "blocksize",
     .infer = InferSpaceToDepth,
     .run = RunSpaceToDepth},
    {.name = "Trilu",
     .since_opset = 14,
     .inputs = {1, 2},
     .attributes = "upper",
     .infer = InferTrilu,
     .run = RunTrilu},
    {.name = "ReverseSequence",
     .since_opset = 10,
     .inputs = {2, 2},
     .attributes = "batch_axis time_axis",
     .infer = InferReverseSequence,
     .run = RunReverseSequence},
};

}  // namespace

std::optional<IntList> ReadTransposePermutation(const Operation& op) {
  const std::span<const int64_t> listed = op.attrs->Ints("perm");
  if (!listed.empty()) {
    const int rank = Shape(listed).rank();
    RequireRank(op, 0, rank);
    return NormalizeAxes(listed, rank);
  }
  if (!op.input(0).shape.has_rank()) return std::nullopt;
  IntList reversed;
  for (int axis = op.input(0).rank() - 1; axis >= 0; --axis) reversed.push_back(axis);
  return reversed;
}

Family<OpDef> MovementOps() { return kFamilyOf<kMovementOps>; }

}  // namespace lamina
