#include <algorithm>
#include <cmath>

#include "ops/families/families.h"
#include "ops/forms/rows.h"
#include "ops/geometry.h"
#include "ops/numbers.h"
#include "ops/operands.h"

namespace lamina {
namespace {

constexpr TypeSet kOrderedTypes = kNumberTypes | kBoolType;

Shape ReducedShape(const Shape& input, const AxisMask& reduced, bool keep_dims) {
  Shape shape;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (!reduced[axis] || keep_dims) shape.push_back(reduced[axis] ? 1 : input[axis]);
  }
  return shape;
}

template <const TypeSet& kAllowed>
void InferReduce(const Operation& op) {
  RequireType(op, 0, kAllowed);
  const Shape& input = op.input(0).shape;
  const bool keep_dims = op.attrs->Flag("keepdims", true);
  Shape shape = Shape::UnknownRank();
  if (const std::optional<AxisMask> reduced = ReadReducedAxes(op)) {
    shape = ReducedShape(input, *reduced, keep_dims);
  } else if (input.has_rank() && keep_dims) {
    shape = FilledShape(input.rank(), kUnknownDim);
  } else if (!keep_dims && ListLength(op, 1) == 0 && op.attrs->Ints("axes").empty() &&
             !op.attrs->Flag("noop_with_empty_axes")) {
    shape = Shape();
  }
  SetOutput(op, 0, op.input(0).dtype, shape);
}

// The input elements that make up one output element.
struct ReducedGroup {
  const TensorView& input;
  const Shape& shape;
  const Shape& strides;
  int64_t count;
  int64_t offset;

  template <typename Wide>
  void Visit(FunctionRef<void(std::span<Wide>)> body) const {
    NumberBlock<Wide> block;
    ForEachBlock(shape, {&strides, 1}, [&](const StridedRun& run, int64_t) {
      const std::span<Wide> values(block.data(), run.length);
      LoadNumbers(input, offset + run.offset[0], run.step[0], values);
      body(values);
    });
  }

  template <typename Wide, typename Combine>
  Wide Fold(Wide total, const Combine& combine) const {
    Visit<Wide>([&](std::span<Wide> values) {
      Wide running = total;
      for (const Wide value : values) running = combine(running, value);
      total = running;
    });
    return total;
  }
};

template <typename Wide>
void ReduceGroups(const Operation& op, Wide (*reduce)(const ReducedGroup&)) {
  const TensorView& input = op.input(0);
  const AxisMask reduced = ReadReducedAxes(op).value();
  const Shape strides = DenseStrides(input.shape);
  Shape group_shape = input.shape;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (!reduced[axis]) group_shape[axis] = 1;
  }
  ReducedGroup group{input, group_shape, strides, group_shape.element_count(), 0};
  NumberBlock<Wide> results;
  const auto reduce_block = [&](const StridedRun& run, int64_t done) {
    for (int64_t index = 0; index < run.length; ++index) {
      group.offset = run.At(0, index);
      results[index] = reduce(group);
    }
    StoreNumbers(op.output(0), done, 1, std::span<Wide>(results.data(), run.length));
  };
  ForEachBlock(ReducedShape(input.shape, reduced, true), {&strides, 1}, reduce_block);
}

struct SumReducer {
  template <typename Wide>
  static Wide Of(const ReducedGroup& group) {
    return group.Fold<Wide>(0, [](Wide sum, Wide x) { return WrappingAdd(sum, x); });
  }
};

struct MeanReducer {
  template <typename Wide>
  static Wide Of(const ReducedGroup& group) {
    if (group.count == 0) return std::numeric_limits<Wide>::quiet_NaN();
    return SumReducer::Of<Wide>(group) / static_cast<Wide>(group.count);
  }
};

struct ProductReducer {
  template <typename Wide>
  static Wide Of(const ReducedGroup& group) {
    return group.Fold<Wide>(1, [](Wide product, Wide x) { return WrappingMul(product, x); });
  }
};

struct L1Reducer {
  template <typename Wide>
  static Wide Of(const ReducedGroup& group) {
    return group.Fold<Wide>(0, [](Wide sum, Wide x) { return WrappingAdd(sum, WrappingAbs(x)); });
  }
};

struct SumSquareReducer {
  template <typename Wide>
  static Wide Of(const ReducedGroup& group) {
    return group.Fold<Wide>(0,
                            [](Wide sum, Wide x) { return WrappingAdd(sum, WrappingMul(x, x)); });
  }
};

// For groups that are not empty.
template <bool kLargest>
struct ExtremeReducer {
  template <typename Wide>
  static Wide Of(const ReducedGroup& group) {
    return group.Fold(LoadNumber<Wide>(group.input, group.offset), [](Wide best, Wide x) {
      return kLargest ? MaxOrNan(best, x) : MinOrNan(best, x);
    });
  }
};

double GroupL2(const ReducedGroup& group) { return std::sqrt(SumSquareReducer::Of<double>(group)); }

double GroupLogSum(const ReducedGroup& group) { return std::log(SumReducer::Of<double>(group)); }

double GroupLogSumExp(const ReducedGroup& group) {
  if (group.count == 0) return -HUGE_VAL;
  const auto largest = ExtremeReducer<true>::Of<double>(group);
  if (!std::isfinite(largest)) return largest;
  const auto add_exp = [largest](double sum, double x) { return sum + std::exp(x - largest); };
  return largest + std::log(group.Fold(0.0, add_exp));
}

template <typename Reducer>
void RunReduce(const Operation& op, Workspace) {
  DispatchWide(op.input(0).dtype,
               [&]<typename Wide>(Wide) { ReduceGroups<Wide>(op, Reducer::template Of<Wide>); });
}

template <double (*kReduce)(const ReducedGroup&)>
void RunRealReduce(const Operation& op, Workspace) {
  ReduceGroups<double>(op, kReduce);
}

template <bool kLargest>
void RunReduceExtreme(const Operation& op, Workspace workspace) {
  if (op.input(0).count() > 0) return RunReduce<ExtremeReducer<kLargest>>(op, workspace);
  // The extreme of nothing is the type's opposite limit, which an infinity saturates to.
  const TensorView& output = op.output(0);
  const double lowest = output.dtype == DType::kBool ? 0 : -HUGE_VAL;
  StoreNumber(output, 0, kLargest ? lowest : HUGE_VAL);
  FillTensor(output, output.data);
}

void InferArgExtreme(const Operation& op) {
  RequireType(op, 0, kNumberTypes);
  op.attrs->Flag("select_last_index");
  const Shape& input = op.input(0).shape;
  op.output(0).dtype = DType::kInt64;
  if (!input.has_rank()) return;
  const int axis = NormalizeAxis(op.attrs->Int("axis", 0), input.rank());
  AxisMask reduced{};
  reduced[axis] = true;
  op.output(0).shape = ReducedShape(input, reduced, op.attrs->Flag("keepdims", true));
  if (input[axis] == 0 && input.is_static() && op.output(0).count() > 0) {
    ThrowInvalid("axis {} is empty, so it has no extreme", axis);
  }
}

// Calls `body` with the first offset of each line along the axis, in the order of the output.
void ForEachAxisLine(const AxisSplit& split, FunctionRef<void(int64_t offset)> body) {
  for (int64_t outer = 0; outer < split.outer; ++outer) {
    for (int64_t inner = 0; inner < split.inner; ++inner) body(split.Offset(outer, 0, inner));
  }
}

// NaN counts as the extreme, as in NumPy.
template <typename Wide>
int64_t FindExtreme(const TensorView& input, int64_t offset, const AxisSplit& split, bool largest,
                    bool prefer_last) {
  NumberBlock<Wide> block;
  Wide best = LoadNumber<Wide>(input, offset);
  int64_t best_position = 0;
  for (int64_t start = 0; start < split.length; start += kNumberBlock) {
    const std::span<Wide> values(block.data(), std::min(kNumberBlock, split.length - start));
    LoadNumbers(input, offset + start * split.inner, split.inner, values);
    for (int64_t index = 0; index < std::ssize(values); ++index) {
      const Wide value = values[index];
      const bool better = largest ? value > best : value < best;
      if (better || (prefer_last && value == best) ||
          (IsNan(value) && (prefer_last || !IsNan(best)))) {
        best = value;
        best_position = start + index;
      }
    }
  }
  return best_position;
}

template <bool kLargest>
void RunArgExtreme(const Operation& op, Workspace) {
  const TensorView& input = op.input(0);
  const AxisSplit split =
      SplitAtAxis(input.shape, NormalizeAxis(op.attrs->Int("axis", 0), input.rank()));
  const bool prefer_last = op.attrs->Flag("select_last_index");
  auto* positions = op.output(0).as<int64_t>();
  ForEachAxisLine(split, [&](int64_t offset) {
    DispatchWide(input.dtype, [&]<typename Wide>(Wide) {
      *positions++ = FindExtreme<Wide>(input, offset, split, kLargest, prefer_last);
    });
  });
}

void InferCumulative(const Operation& op) {
  RequireType(op, 0, kNumberTypes);
  RequireRank(op, 0, 1, Shape::kMaxRank);
  RequireType(op, 1, kIndexTypes);
  RequireOneElement(op, 1);
  op.attrs->Flag("exclusive");
  op.attrs->Flag("reverse");
  InferLikeInput(op);
}

template <typename Wide>
void AccumulateLines(const Operation& op, const AxisSplit& split, bool multiply) {
  const bool exclusive = op.attrs->Flag("exclusive");
  const bool reverse = op.attrs->Flag("reverse");
  const int64_t step = reverse ? -split.inner : split.inner;
  NumberBlock<Wide> block;
  ForEachAxisLine(split, [&](int64_t offset) {
    const int64_t first = offset + (reverse ? (split.length - 1) * split.inner : 0);
    Wide total = multiply ? 1 : 0;
    for (int64_t start = 0; start < split.length; start += kNumberBlock) {
      const std::span<Wide> values(block.data(), std::min(kNumberBlock, split.length - start));
      LoadNumbers(op.input(0), first + start * step, step, values);
      for (Wide& value : values) {
        const Wide before = total;
        total = multiply ? WrappingMul(total, value) : WrappingAdd(total, value);
        value = exclusive ? before : total;
      }
      StoreNumbers(op.output(0), first + start * step, step, values);
    }
  });
}

template <bool kMultiply>
void RunCumulative(const Operation& op, Workspace) {
  const TensorView& input = op.input(0);
  const int axis = NormalizeAxis(op.input(1).IntAt(0), input.rank());
  DispatchWide(input.dtype, [&]<typename Wide>(Wide) {
    AccumulateLines<Wide>(op, SplitAtAxis(input.shape, axis), kMultiply);
  });
}

std::optional<RowRange> ReduceInputRows(const Operation& op, int input, RowRange rows) {
  const std::optional<AxisMask> reduced = ReadReducedAxes(op);
  if (input != 0 || !reduced) return std::nullopt;
  return LeadingRows(op, input, rows,
                     std::find(reduced->begin(), reduced->end(), true) - reduced->begin());
}

constexpr OpDef ReduceDef(std::string_view name, decltype(OpDef::run) run,
                          decltype(OpDef::infer) infer = InferReduce<kNumberTypes>) {
  return {.name = name,
          .inputs = {1, 2},
          .attributes = "axes keepdims noop_with_empty_axes",
          .infer = infer,
          .shape_inputs = {1},
          .run = run,
          .flops = OneFlopPerInput,
          .input_rows = ReduceInputRows};
}

constexpr OpDef ArgExtremeDef(std::string_view name, decltype(OpDef::run) run) {
  return {.name = name,
          .attributes = "axis keepdims select_last_index",
          .infer = InferArgExtreme,
          .run = run,
          .flops = OneFlopPerInput};
}

constexpr OpDef CumulativeDef(std::string_view name, int since_opset, decltype(OpDef::run) run) {
  return {.name = name,
          .since_opset = since_opset,
          .inputs = {2, 2},
          .attributes = "exclusive reverse",
          .infer = InferCumulative,
          .run = run,
          .flops = OneFlopPerInput};
}

constexpr OpDef kReductionOps[] = {
    ReduceDef("ReduceL1", RunReduce<L1Reducer>),
    ReduceDef("ReduceL2", RunRealReduce<GroupL2>),
    ReduceDef("ReduceLogSum", RunRealReduce<GroupLogSum>),
    ReduceDef("ReduceLogSumExp", RunRealReduce<GroupLogSumExp>),
    ReduceDef("ReduceMax", RunReduceExtreme<true>, InferReduce<kOrderedTypes>),
    ReduceDef("ReduceMean", RunReduce<MeanReducer>),
    ReduceDef("ReduceMin", RunReduceExtreme<false>, InferReduce<kOrderedTypes>),
    ReduceDef("ReduceProd", RunReduce<ProductReducer>),
    ReduceDef("ReduceSum", RunReduce<SumReducer>),
    ReduceDef("ReduceSumSquare", RunReduce<SumSquareReducer>),
    ArgExtremeDef("ArgMax", RunArgExtreme<true>),
    ArgExtremeDef("ArgMin", RunArgExtreme<false>),
    CumulativeDef("CumProd", 26, RunCumulative<true>),
    CumulativeDef("CumSum", 11, RunCumulative<false>),
};

}  // namespace

std::optional<AxisMask> ReadReducedAxes(const Operation& op) {
  const std::optional<IntList> axes =
      ReadIntsOrAttribute(op, 1, "axes", op.def->name == "ReduceSum" ? 13 : 18);
  const Shape& input = op.input(0).shape;
  if (!axes || !input.has_rank()) return std::nullopt;
  AxisMask reduced = MaskOfAxes(axes->span(), input.rank());
  if (axes->empty() && !op.attrs->Flag("noop_with_empty_axes")) {
    std::fill_n(reduced.begin(), input.rank(), true);
  }
  return reduced;
}

Family<OpDef> ReductionOps() { return kFamilyOf<kReductionOps>; }

}  // namespace lamina
