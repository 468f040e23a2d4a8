#include <algorithm>

#include "ops/families/families.h"
#include "ops/forms/sequence.h"
#include "ops/iteration.h"
#include "ops/operands.h"

// What is left of the sequences and optionals that the compiler cannot resolve. An operator that
// reads elements has in `dims` what was known of its result, if that includes the rank.
namespace lamina {
namespace {

constexpr int64_t kRowLength = kSequenceRowLength;

// One row of a sequence's table.
struct SequenceEntry {
  int64_t start = 0;
  Shape shape;

  static SequenceEntry Read(const TensorView& table, int64_t row) {
    const int64_t* fields = table.as<int64_t>() + row * kRowLength;
    return {fields[0], UnpaddedShape({fields + 1, kRowLength - 1})};
  }

  static Shape UnpaddedShape(std::span<const int64_t> dims) {
    return Shape({dims.begin(), std::find_if_not(dims.begin(), dims.end(), IsKnown)});
  }

  void Write(const TensorView& table, int64_t row) const {
    int64_t* fields = table.as<int64_t>() + row * kRowLength;
    std::fill_n(fields, kRowLength, kUnknownDim);
    fields[0] = start;
    std::copy(shape.begin(), shape.end(), fields + 1);
  }

  const std::byte* In(const TensorView& values) const {
    if (start < 0 || shape.element_count() > values.count() - start) {
      ThrowInvalid("an element lies outside its sequence");
    }
    return ElementAt(values, start);
  }
};

// Returns the number of rows.
int64_t RequireSequenceTable(const Operation& op, int input) {
  RequireType(op, input, {DType::kInt64});
  RequireShape(op, input, {kUnknownDim, kRowLength});
  return DimOf(op.input(input).shape, 0);
}

void RequirePosition(const Operation& op, int input) {
  RequireType(op, input, kIndexTypes);
  RequireOneElement(op, input);
}

// In the table that is input 0. An omitted position is the last possible one.
int64_t RowAtPosition(const Operation& op, int input, bool may_be_end) {
  const int64_t length = op.input(0).shape[0];
  const int64_t last = may_be_end ? length : -1;
  const int64_t position = op.has_input(input) ? op.input(input).IntAt(0) : last;
  const std::optional<int64_t> row = SequencePosition(position, length, may_be_end);
  if (!row) ThrowInvalid("the position {} is outside a sequence of {}", position, length);
  return *row;
}

int64_t KnownElementCount(const Shape& shape) {
  return shape.has_rank() ? DimProduct(shape, 0, shape.rank()) : kUnknownDim;
}

Shape PromisedShape(const Operation& op) {
  if (!op.attrs->Has("dims")) return Shape::UnknownRank();
  Shape shape(op.attrs->Ints("dims"));
  for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = std::max(shape[axis], kUnknownDim);
  return shape;
}

// A plan may have taken `dims` on trust.
void RequirePlannedShape(const Operation& op, const Shape& actual) {
  if (actual == op.output(0).shape) return;
  ThrowInvalid("the result has the shape {}, but was compiled as {}", actual.ToString(),
               op.output(0).shape.ToString());
}

// The first `count` elements, unless the VM has put the output where they already are.
void KeepPrefix(const Operation& op, int64_t count) {
  if (op.output(0).data != op.input(0).data) CopyElements(op.input(0), 0, op.output(0), 0, count);
}

// (values, element) -> values
void InferSequenceAppend(const Operation& op) {
  RequireRank(op, 0, 1);
  RequireSameType(op, 1);
  const int64_t added = KnownElementCount(op.input(1).shape);
  SetOutput(op, 0, op.input(0).dtype, {AddDims(DimOf(op.input(0).shape, 0), added)});
}

void RunSequenceAppend(const Operation& op, Workspace) {
  KeepPrefix(op, op.input(0).count());
  CopyElements(op.input(1), 0, op.output(0), op.input(0).count(), op.input(1).count());
}

// (table, values before the element is appended, element, position?) -> table
void InferSequenceInsert(const Operation& op) {
  RequirePosition(op, 3);
  SetOutput(op, 0, DType::kInt64, {AddDims(RequireSequenceTable(op, 0), 1), kRowLength});
}

bool InsertsAtEnd(const Operation& op) {
  return RowAtPosition(op, 3, true) == op.input(0).shape[0];
}

void RunSequenceInsert(const Operation& op, Workspace) {
  const int64_t row = RowAtPosition(op, 3, true);
  const int64_t before = row * kRowLength;
  KeepPrefix(op, before);
  CopyElements(op.input(0), before, op.output(0), before + kRowLength,
               op.input(0).count() - before);
  SequenceEntry{op.input(1).count(), op.input(2).shape}.Write(op.output(0), row);
}

// (table, position?) -> table, and the row that was taken out. Having that output, the kernel runs
// and checks the position even when no row is left.
void InferSequenceErase(const Operation& op) {
  RequirePosition(op, 1);
  const int64_t rows = RequireSequenceTable(op, 0);
  const int64_t left = IsKnown(rows) ? std::max<int64_t>(rows - 1, 0) : kUnknownDim;
  SetOutput(op, 0, DType::kInt64, {left, kRowLength});
  SetOutput(op, 1, DType::kInt64, {1, kRowLength});
}

void RunSequenceErase(const Operation& op, Workspace) {
  const int64_t before = RowAtPosition(op, 1, false) * kRowLength;
  CopyElements(op.input(0), before, op.output(1), 0, kRowLength);
  CopyElements(op.input(0), 0, op.output(0), 0, before);
  CopyElements(op.input(0), before + kRowLength, op.output(0), before,
               op.output(0).count() - before);
}

// (table, position) -> a table of that row alone
void InferSequenceFind(const Operation& op) {
  RequireSequenceTable(op, 0);
  RequirePosition(op, 1);
  SetOutput(op, 0, DType::kInt64, {1, kRowLength});
}

void RunSequenceFind(const Operation& op, Workspace) {
  CopyElements(op.input(0), RowAtPosition(op, 1, false) * kRowLength, op.output(0), 0, kRowLength);
}

// lamina.SequenceJoin(values, table) puts the elements together along `axis`, along a `new_axis`
// there, or with `flat` into a vector. Without an axis, it gives the only element.
class SequenceJoin {
 public:
  explicit SequenceJoin(const Operation& op)
      : op_(op), is_flat_(op.attrs->Flag("flat")), has_new_axis_(op.attrs->Flag("new_axis")) {}

  int64_t count() const { return op_.input(1).shape[0]; }
  bool has_axis() const { return is_flat_ || op_.attrs->Has("axis"); }
  int Axis(int rank) const { return NormalizeAxis(is_flat_ ? 0 : op_.attrs->Int("axis"), rank); }

  // With the shape that it has in the result.
  SequenceEntry Piece(int64_t index) const {
    SequenceEntry entry = SequenceEntry::Read(op_.input(1), index);
    if (is_flat_) return {entry.start, {entry.shape.element_count()}};
    if (!has_new_axis_ || !has_axis()) return entry;
    const int axis = Axis(entry.shape.rank() + 1);
    Shape shape = SubShape(entry.shape, 0, axis);
    shape.push_back(1);
    for (const int64_t dim : entry.shape.dims().subspan(axis)) shape.push_back(dim);
    return {entry.start, shape};
  }

  Shape ResultShape() const {
    if (is_flat_ && count() == 0) return {0};
    if (count() == 0) ThrowInvalid("the sequence is empty, so it has nothing to join");
    Shape result = Piece(0).shape;
    if (!has_axis() && count() > 1) ThrowInvalid("it needs an axis to join elements along");
    if (!has_axis()) return result;
    const int axis = Axis(result.rank());
    for (int64_t index = 1; index < count(); ++index) {
      const Shape piece = Piece(index).shape;
      Shape expected = result;
      expected[axis] = kUnknownDim;
      if (!MayBeEqual(piece, expected)) {
        ThrowInvalid("element {} has the shape {}, and must have {}", index, piece.ToString(),
                     expected.ToString());
      }
      result[axis] = CheckedAdd(result[axis], piece[axis]);
    }
    return result;
  }

 private:
  const Operation& op_;
  bool is_flat_;
  bool has_new_axis_;
};

void InferSequenceJoin(const Operation& op) {
  RequireRank(op, 0, 1);
  RequireSequenceTable(op, 1);
  const Shape promised = PromisedShape(op);
  SetOutput(op, 0, op.input(0).dtype, op.has_value(1) ? SequenceJoin(op).ResultShape() : promised);
}

void RunSequenceJoin(const Operation& op, Workspace) {
  const SequenceJoin join(op);
  const TensorView& result = op.output(0);
  RequirePlannedShape(op, join.ResultShape());
  const int64_t runs = join.has_axis() ? DimProduct(result.shape, 0, join.Axis(result.rank())) : 1;
  int64_t done = 0;
  for (int64_t index = 0; index < join.count(); ++index) {
    const SequenceEntry piece = join.Piece(index);
    const int64_t run = piece.shape.element_count() / runs;
    CopyStrided({runs, run}, ElementSize(result.dtype), piece.In(op.input(0)), {run, 1},
                ElementAt(result, done), {result.count() / runs, 1});
    done += run;
  }
}

// (x, split?) -> values, table
void InferSequenceSplit(const Operation& op) {
  const std::optional<SequenceSplit> split = SequenceSplit::Read(op);
  SetOutput(op, 0, op.input(0).dtype, {KnownElementCount(op.input(0).shape)});
  SetOutput(op, 1, DType::kInt64, {split ? split->count() : kUnknownDim, kRowLength});
}

void RunSequenceSplit(const Operation& op, Workspace) {
  const SequenceSplit split = SequenceSplit::Read(op).value();
  const TensorView& whole = op.input(0);
  const AxisSplit around = SplitAtAxis(whole.shape, split.axis());
  SequenceEntry entry{0, CommonPieceShape(op)};
  for (int64_t piece = 0, position = 0; piece < split.count(); ++piece) {
    const int64_t length = split.LengthOf(piece);
    if (!split.drops_axis()) entry.shape[split.axis()] = length;
    entry.Write(op.output(1), piece);
    if (whole.count() == 0) continue;
    const int64_t run = length * around.inner;
    CopyStrided({around.outer, run}, ElementSize(whole.dtype),
                ElementAt(whole, position * around.inner), {around.length * around.inner, 1},
                ElementAt(op.output(0), entry.start), {run, 1});
    position += length;
    entry.start += around.outer * run;
  }
}

// (values, shapes) -> table, for a sequence that the model is given. `dims` is its declared type.
void InferSequenceIndex(const Operation& op) {
  RequireType(op, 1, {DType::kInt64});
  RequireRank(op, 1, 2);
  PromisedShape(op);
  SetOutput(op, 0, DType::kInt64, {DimOf(op.input(1).shape, 0), kRowLength});
}

void RunSequenceIndex(const Operation& op, Workspace) {
  const Shape declared = PromisedShape(op);
  const int64_t width = op.input(1).shape[1];
  int64_t start = 0;
  for (int64_t row = 0; row < op.input(1).shape[0]; ++row) {
    const Shape shape = SequenceEntry::UnpaddedShape(
        {op.input(1).as<int64_t>() + row * width, static_cast<size_t>(width)});
    if (!MayBeEqual(shape, declared)) {
      ThrowInvalid("element {} has the shape {}, and must have {}", row, shape.ToString(),
                   declared.ToString());
    }
    SequenceEntry{start, shape}.Write(op.output(0), row);
    start = CheckedAdd(start, shape.element_count());
  }
  if (start != op.input(0).count()) {
    ThrowInvalid("the shapes add up to {} values, but there are {}", start, op.input(0).count());
  }
}

// (contents, present) -> contents, and `present` again, so that the kernel always runs.
void InferOptionalGet(const Operation& op) {
  RequireType(op, 1, kBoolType);
  RequireOneElement(op, 1);
  InferLikeInput(op);
  SetOutput(op, 1, DType::kBool, {});
}

void RunOptionalGet(const Operation& op, Workspace) {
  if (op.input(1).IntAt(0) == 0) ThrowInvalid("the optional holds nothing");
  CopyElements(op.input(0), 0, op.output(0), 0, op.input(0).count());
  *op.output(1).as<bool>() = true;
}

constexpr OpDef kContainerOps[] = {
    {.name = "lamina.SequenceAppend",
     .inputs = {2, 2},
     .infer = InferSequenceAppend,
     .run = RunSequenceAppend,
     .extends_input = [](const Operation&) { return true; }},
    {.name = "lamina.SequenceInsert",
     .inputs = {3, 4},
     .infer = InferSequenceInsert,
     .run = RunSequenceInsert,
     .extends_input = InsertsAtEnd},
    {.name = "lamina.SequenceErase",
     .inputs = {1, 2},
     .outputs = {2, 2},
     .infer = InferSequenceErase,
     .run = RunSequenceErase},
    {.name = "lamina.SequenceFind",
     .inputs = {2, 2},
     .infer = InferSequenceFind,
     .run = RunSequenceFind},
    {.name = "lamina.SequenceJoin",
     .inputs = {2, 2},
     .attributes = "axis new_axis flat dims",
     .infer = InferSequenceJoin,
     .shape_inputs = {1},
     .run = RunSequenceJoin},
    {.name = "lamina.SequenceSplit",
     .inputs = {1, 2},
     .outputs = {2, 2},
     .attributes = "axis keepdims",
     .infer = InferSequenceSplit,
     .shape_inputs = {1},
     .run = RunSequenceSplit},
    {.name = "lamina.SequenceIndex",
     .inputs = {2, 2},
     .attributes = "dims",
     .infer = InferSequenceIndex,
     .run = RunSequenceIndex},
    {.name = "lamina.OptionalGet",
     .inputs = {2, 2},
     .outputs = {2, 2},
     .infer = InferOptionalGet,
     .run = RunOptionalGet},
};

}  // namespace

Family<OpDef> ContainerOps() { return kFamilyOf<kContainerOps>; }

}  // namespace lamina
