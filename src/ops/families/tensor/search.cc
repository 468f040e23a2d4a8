#include <algorithm>
#include <bit>
#include <compare>
#include <numeric>
#include <utility>

#include "ops/families/families.h"
#include "ops/move_bytes.h"
#include "ops/numbers.h"
#include "ops/operands.h"

namespace lamina {
namespace {

// An unsigned integer that sorts as the value does, so that one sort serves every type. NaN comes
// last, and the two zeros are equal.
template <typename Wide>
uint64_t SortKeyOf(Wide value) {
  constexpr uint64_t kSignBit = uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<Wide>) {
    if (IsNan(value)) return ~uint64_t{0};
    const auto magnitude = std::bit_cast<uint64_t>(value) & ~kSignBit;
    return value < 0 ? kSignBit - magnitude : kSignBit + magnitude;
  } else {
    return static_cast<uint64_t>(value) ^ (std::is_signed_v<Wide> ? kSignBit : 0);
  }
}

void LoadSortKeys(const TensorView& tensor, int64_t offset, int64_t step,
                  std::span<uint64_t> keys) {
  DispatchWide(tensor.dtype, [&]<typename Wide>(Wide) {
    NumberBlock<Wide> block;
    for (int64_t done = 0; done < std::ssize(keys); done += kNumberBlock) {
      const std::span<Wide> values(block.data(), std::min(kNumberBlock, std::ssize(keys) - done));
      LoadNumbers(tensor, offset + done * step, step, values);
      std::transform(values.begin(), values.end(), keys.begin() + done, SortKeyOf<Wide>);
    }
  });
}

struct RankedPosition {
  uint64_t key;
  int64_t position;

  bool operator<(const RankedPosition& other) const {
    return key != other.key ? key < other.key : position < other.position;
  }
};

int ReadTopKAxis(const Operation& op) {
  return NormalizeAxis(op.attrs->Int("axis", -1), op.input(0).rank());
}

void InferTopK(const Operation& op) {
  RequireType(op, 0, kNumberTypes);
  RequireType(op, 1, kIndexTypes);
  op.attrs->Flag("largest");
  if (op.opset >= 10 && !op.has_input(1)) ThrowInvalid("input 1 is required");
  const std::optional<int64_t> count = op.opset >= 10 ? ReadInt(op, 1) : op.attrs->Int("k");
  Shape shape = op.input(0).shape;
  if (shape.has_rank()) {
    int64_t& dim = shape[ReadTopKAxis(op)];
    if (count && (*count < 0 || (IsKnown(dim) && *count > dim))) {
      ThrowInvalid("k is {}, and the input has the shape {}", *count, shape.ToString());
    }
    dim = count.value_or(kUnknownDim);
  }
  SetOutput(op, 0, op.input(0).dtype, shape);
  SetOutput(op, 1, DType::kInt64, shape);
}

int64_t TopKWorkspace(const Operation& op) {
  const int axis = ReadTopKAxis(op);
  return Workspace::BytesFor<RankedPosition>(op.output(0).shape[axis]);
}

// One pass down the heap, where popping and pushing would take two.
void ReplaceWorst(std::span<RankedPosition> heap, RankedPosition candidate) {
  size_t place = 0;
  for (size_t child = 1; child < heap.size(); child = 2 * place + 1) {
    if (child + 1 < heap.size() && heap[child] < heap[child + 1]) ++child;
    if (heap[child] < candidate) break;
    heap[place] = heap[child];
    place = child;
  }
  heap[place] = candidate;
}

// Keeps the best so far in a heap with the worst on top, so most elements cost one comparison.
template <typename Wide>
void SelectTopLine(const TensorView& input, int64_t offset, const AxisSplit& split, bool largest,
                   std::span<RankedPosition> best) {
  NumberBlock<Wide> block;
  Wide worst{};
  for (int64_t done = 0; done < split.length; done += kNumberBlock) {
    const std::span<Wide> values(block.data(), std::min(kNumberBlock, split.length - done));
    LoadNumbers(input, offset + done * split.inner, split.inner, values);
    for (int64_t position = done; position < done + std::ssize(values); ++position) {
      const bool is_full = position >= std::ssize(best);
      if (is_full) {
        const auto rest = values.subspan(position - done);
        const auto better =
            largest ? std::ranges::find_if_not(rest, [=](Wide x) { return x <= worst; })
                    : std::ranges::find_if_not(rest, [=](Wide x) { return x >= worst; });
        if (better == rest.end()) break;
        position += better - rest.begin();
      }
      const Wide value = values[position - done];
      const RankedPosition candidate{largest ? ~SortKeyOf(value) : SortKeyOf(value), position};
      if (!is_full) {
        best[position] = candidate;
        std::push_heap(best.begin(), best.begin() + position + 1);
      } else if (candidate < best.front()) {
        ReplaceWorst(best, candidate);
      }
      if (position + 1 >= std::ssize(best)) {
        worst = LoadNumber<Wide>(input, offset + best.front().position * split.inner);
      }
    }
  }
  std::sort(best.begin(), best.end());
}

void RunTopK(const Operation& op, Workspace workspace) {
  const TensorView& input = op.input(0);
  const AxisSplit from = SplitAtAxis(input.shape, ReadTopKAxis(op));
  const AxisSplit to = SplitAtAxis(op.output(0).shape, ReadTopKAxis(op));
  const std::span<RankedPosition> best = workspace.Take<RankedPosition>(to.length);
  const bool largest = op.attrs->Flag("largest", true);
  for (int64_t outer = 0; outer < from.outer; ++outer) {
    for (int64_t inner = 0; inner < from.inner; ++inner) {
      DispatchWide(input.dtype, [&]<typename Wide>(Wide) {
        SelectTopLine<Wide>(input, from.Offset(outer, 0, inner), from, largest, best);
      });
      for (int64_t place = 0; place < to.length; ++place) {
        const int64_t position = best[place].position;
        const int64_t target = to.Offset(outer, place, inner);
        CopyElements(input, from.Offset(outer, position, inner), op.output(0), target, 1);
        if (op.has_output(1)) op.output(1).as<int64_t>()[target] = position;
      }
    }
  }
}

// Calls `body` with the position of each of the first `count` elements that is not zero.
template <typename Body>
void ForEachNonZero(const TensorView& tensor, int64_t count, const Body& body) {
  NumberBlock<double> block;
  for (int64_t done = 0; done < count; done += kNumberBlock) {
    const std::span<double> values(block.data(), std::min(kNumberBlock, count - done));
    LoadNumbers(tensor, done, 1, values);
    // Listed without a branch, since zeros often fall at random.
    NumberBlock<int64_t> positions;
    int64_t found = 0;
    for (int64_t index = 0; index < std::ssize(values); ++index) {
      positions[found] = done + index;
      found += values[index] != 0 ? 1 : 0;
    }
    for (const int64_t position : std::span(positions).first(found)) body(position);
  }
}

int64_t CountNonZero(const TensorView& tensor, int64_t count) {
  if (tensor.dtype == DType::kBool) {
    return count - std::count(tensor.as<uint8_t>(), tensor.as<uint8_t>() + count, 0);
  }
  int64_t found = 0;
  ForEachNonZero(tensor, count, [&](int64_t) { ++found; });
  return found;
}

// A scalar counts as a vector of one element, as in ONNX Runtime.
void InferNonZero(const Operation& op) {
  const Shape& input = op.input(0).shape;
  SetOutput(op, 0, DType::kInt64,
            {input.has_rank() ? std::max(input.rank(), 1) : kUnknownDim, kUnknownDim});
}

void BoundNonZero(const Operation& op) { op.output(0).shape[1] = op.input(0).count(); }

void RunNonZero(const Operation& op, Workspace) {
  const TensorView& input = op.input(0);
  const Shape shape = input.rank() == 0 ? Shape{1} : input.shape;
  const int64_t found = CountNonZero(input, input.count());
  op.output(0).shape[1] = found;
  auto* column = op.output(0).as<int64_t>();
  ForEachNonZero(input, input.count(), [&](int64_t position) {
    for (int axis = shape.rank() - 1; axis > 0; --axis) {
      const int64_t size = shape[axis];
      column[axis * found] = position % size;
      position /= size;
    }
    *column++ = position;
  });
}

// Compress and Unique choose slices along an axis, or elements of the flattened input without one.
int ReadChosenAxis(const Operation& op) {
  return op.attrs->Has("axis") ? NormalizeAxis(op.attrs->Int("axis"), op.input(0).rank()) : 0;
}

AxisSplit SplitForChoosing(const Operation& op) {
  if (!op.attrs->Has("axis")) return {.length = op.input(0).count()};
  return SplitAtAxis(op.input(0).shape, ReadChosenAxis(op));
}

void InferChosenSlices(const Operation& op) {
  Shape shape = op.attrs->Has("axis") ? op.input(0).shape : UnknownDims(1);
  if (shape.has_rank()) shape[ReadChosenAxis(op)] = kUnknownDim;
  SetOutput(op, 0, op.input(0).dtype, shape);
}

// Copies one slice of the input to its place among the `count` that are chosen.
void CopyChosenSlice(const Operation& op, const AxisSplit& from, int64_t position, int64_t place,
                     int64_t count) {
  for (int64_t outer = 0; outer < from.outer && from.inner > 0; ++outer) {
    CopyElements(op.input(0), from.Offset(outer, position, 0), op.output(0),
                 (outer * count + place) * from.inner, from.inner);
  }
}

void InferCompress(const Operation& op) {
  RequireType(op, 1, kBoolType);
  RequireRank(op, 1, 1);
  InferChosenSlices(op);
}

void BoundCompress(const Operation& op) {
  int64_t count = std::min(SplitForChoosing(op).length, op.input(1).count());
  // No kernel runs for an empty output, so its shape must be exact already.
  if (op.input(0).count() == 0 && op.has_value(1)) count = CountNonZero(op.input(1), count);
  op.output(0).shape[ReadChosenAxis(op)] = count;
}

void RunCompress(const Operation& op, Workspace) {
  const AxisSplit from = SplitForChoosing(op);
  const int64_t candidates = std::min(from.length, op.input(1).count());
  const int64_t count = CountNonZero(op.input(1), candidates);
  op.output(0).shape[ReadChosenAxis(op)] = count;
  if (from.outer == 1) {
    const int64_t bytes = from.inner * ElementSize(op.input(0).dtype);
    const auto* slices = op.input(0).as<std::byte>();
    auto* next = op.output(0).as<std::byte>();
    return ForEachNonZero(op.input(1), candidates, [&](int64_t position) {
      MoveBytes(slices + position * bytes, std::exchange(next, next + bytes), bytes);
    });
  }
  int64_t place = 0;
  ForEachNonZero(op.input(1), candidates,
                 [&](int64_t position) { CopyChosenSlice(op, from, position, place++, count); });
}

enum UniqueOutput { kUniqueValues, kUniqueFirst, kUniqueInverse, kUniqueCounts };

void InferUnique(const Operation& op) {
  op.attrs->Flag("sorted");
  InferChosenSlices(op);
  for (const int output : {kUniqueFirst, kUniqueInverse, kUniqueCounts}) {
    SetOutput(op, output, DType::kInt64, UnknownDims(1));
  }
}

void SetUniqueCount(const Operation& op, int64_t count) {
  op.output(kUniqueValues).shape[ReadChosenAxis(op)] = count;
  SetOutput(op, kUniqueFirst, DType::kInt64, {count});
  SetOutput(op, kUniqueCounts, DType::kInt64, {count});
}

void BoundUnique(const Operation& op) {
  const int64_t length = SplitForChoosing(op).length;
  SetUniqueCount(op, op.input(0).count() == 0 ? std::min<int64_t>(length, 1) : length);
  SetOutput(op, kUniqueInverse, DType::kInt64, {length});
}

// Equal slices, as a stretch of the positions in sorted order.
struct EqualSlices {
  int64_t begin;
  int64_t count;
};

int64_t UniqueWorkspace(const Operation& op) {
  const int64_t length = SplitForChoosing(op).length;
  return CheckedAdd(
      Workspace::BytesFor<uint64_t>(op.input(0).count()),
      CheckedAdd(Workspace::BytesFor<int64_t>(length), Workspace::BytesFor<EqualSlices>(length)));
}

// Sorts `order`, and returns the groups of equal slices. Each begins with its earliest member.
std::span<EqualSlices> GroupEqualSlices(const TensorView& input, const AxisSplit& split,
                                        std::span<int64_t> order, Workspace workspace) {
  const std::span<uint64_t> keys = workspace.Take<uint64_t>(input.count());
  const int64_t size = split.outer * split.inner;
  ForEachIndex({split.length, split.outer, std::min<int64_t>(split.inner, 1)},
               [&](const Shape& index) {
                 LoadSortKeys(input, split.Offset(index[1], index[0], 0), 1,
                              keys.subspan(index[0] * size + index[1] * split.inner, split.inner));
               });
  const auto compare = [&](int64_t a, int64_t b) {
    const uint64_t* first = keys.data() + a * size;
    const uint64_t* second = keys.data() + b * size;
    return std::lexicographical_compare_three_way(first, first + size, second, second + size);
  };
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
    const std::strong_ordering ordering = compare(a, b);
    return std::is_eq(ordering) ? a < b : std::is_lt(ordering);
  });
  const std::span<EqualSlices> groups = workspace.Take<EqualSlices>(split.length);
  size_t count = 0;
  for (int64_t index = 0; index < split.length; ++index) {
    if (index == 0 || std::is_neq(compare(order[index - 1], order[index]))) {
      groups[count++] = {index, 0};
    }
    ++groups[count - 1].count;
  }
  return groups.first(count);
}

void RunUnique(const Operation& op, Workspace workspace) {
  const AxisSplit split = SplitForChoosing(op);
  const std::span<int64_t> order = workspace.Take<int64_t>(split.length);
  const std::span<EqualSlices> groups = GroupEqualSlices(op.input(0), split, order, workspace);
  if (!op.attrs->Flag("sorted", true)) {
    std::sort(groups.begin(), groups.end(), [&](const EqualSlices& a, const EqualSlices& b) {
      return order[a.begin] < order[b.begin];
    });
  }
  SetUniqueCount(op, std::ssize(groups));
  const auto store = [&](int output, int64_t index, int64_t value) {
    if (op.has_output(output)) op.output(output).as<int64_t>()[index] = value;
  };
  for (int64_t place = 0; place < std::ssize(groups); ++place) {
    const std::span<int64_t> members = order.subspan(groups[place].begin, groups[place].count);
    CopyChosenSlice(op, split, members[0], place, std::ssize(groups));
    store(kUniqueFirst, place, members[0]);
    store(kUniqueCounts, place, std::ssize(members));
    for (const int64_t member : members) store(kUniqueInverse, member, place);
  }
}

constexpr OpDef kSearchOps[] = {
    {.name = "TopK",
     .inputs = {1, 2},
     .outputs = {1, 2},
     .attributes = "axis k largest sorted",
     .infer = InferTopK,
     .shape_inputs = {1},
     .run = RunTopK,
     .workspace_bytes = TopKWorkspace},
    {.name = "NonZero",
     .since_opset = 9,
     .infer = InferNonZero,
     .bound = BoundNonZero,
     .run = RunNonZero},
    {.name = "Compress",
     .since_opset = 9,
     .inputs = {2, 2},
     .attributes = "axis",
     .infer = InferCompress,
     .bound = BoundCompress,
     .run = RunCompress},
    {.name = "Unique",
     .since_opset = 11,
     .outputs = {1, 4},
     .attributes = "axis sorted",
     .infer = InferUnique,
     .bound = BoundUnique,
     .run = RunUnique,
     .workspace_bytes = UniqueWorkspace},
};

}  // namespace

Family<OpDef> SearchOps() { return kFamilyOf<kSearchOps>; }

}  // namespace lamina
