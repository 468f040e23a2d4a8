#include "compiler/passes/normalize/shape_values.h"

#include <algorithm>

#include "compiler/keys.h"
#include "compiler/rewrite.h"
#include "ops/fused.h"

namespace lamina {
namespace {

// Unknown entries are stored as numbers that no model uses, so that the ordinary kernels of
// Gather, Slice and Concat can move them about.
constexpr int64_t kSymbolBase = -(int64_t{1} << 62);
constexpr int64_t kUnknownEntry = kSymbolBase + kUnknownDim;
constexpr int64_t kMaxEntries = 4 * Shape::kMaxRank;

bool IsNumber(int64_t entry) {
  return entry >= kSymbolBase || entry < kSymbolBase - (int64_t{1} << 32);
}
int64_t EntryOfDim(int64_t dim) { return IsKnown(dim) ? dim : kSymbolBase + dim; }
int64_t DimOfEntry(int64_t entry) {
  return IsNumber(entry) ? std::max(entry, kUnknownDim) : entry - kSymbolBase;
}

bool IsTracked(const Value& value) {
  const bool integral =
      value.dtype == DType::kInt64 || value.dtype == DType::kInt32 || value.dtype == DType::kBool;
  return integral && value.shape.is_static() && value.shape.rank() <= 1 &&
         value.shape.element_count() <= kMaxEntries;
}

bool Fits(DType dtype, int64_t number) {
  if (dtype == DType::kBool) return number == 0 || number == 1;
  return dtype == DType::kInt64 || number == static_cast<int32_t>(number);
}

int64_t CombinePair(std::string_view op, int64_t a, int64_t b) {
  if (op == "Equal") {
    if (IsNumber(a) && IsNumber(b)) return a == b ? 1 : 0;
    // A symbol is a dimension, so it is not the -1 that `expand` tests for.
    const int64_t symbol = IsNumber(a) ? b : a;
    const int64_t number = IsNumber(a) ? a : b;
    return symbol != kUnknownEntry && IsNumber(number) && number < 0 ? 0 : kUnknownEntry;
  }
  const int64_t neutral = op == "Add" ? 0 : 1;
  if (a == neutral) return b;
  if (b == neutral) return a;
  if (!IsNumber(a) || !IsNumber(b)) return kUnknownEntry;
  int64_t result = 0;
  const bool overflow =
      op == "Add" ? __builtin_add_overflow(a, b, &result) : __builtin_mul_overflow(a, b, &result);
  return overflow || !IsNumber(result) ? kUnknownEntry : result;
}

// The dimension that a -1 stands for, once the others are cancelled against the input's.
int64_t RemainingDim(const Shape& input, const Shape& output, int open_axis) {
  if (!input.has_rank()) return kUnknownDim;
  IntVector symbols;
  int64_t number = 1;
  for (const int64_t dim : input) {
    if (IsKnown(dim)) {
      number = CheckedMul(number, dim);
    } else {
      symbols.push_back(dim);
    }
  }
  for (int axis = 0; axis < output.rank(); ++axis) {
    if (axis == open_axis) continue;
    const int64_t dim = output[axis];
    const auto symbol = std::find(symbols.begin(), symbols.end(), dim);
    if (IsSymbol(dim) && symbol != symbols.end()) {
      symbols.erase(symbol);
    } else if (dim > 0 && number % dim == 0) {
      number /= dim;
    } else {
      return kUnknownDim;
    }
  }
  if (symbols.empty()) return number;
  return symbols.size() == 1 && number == 1 ? symbols[0] : kUnknownDim;
}

// Whether a symbol in a Reshape's target gives the size of its axis. If it turns out to be 0, it
// copies the input's size instead, which the rest of the target may be able to make up for.
bool SymbolGivesSize(const Shape& input, std::span<const int64_t> target, int axis) {
  const int64_t symbol = DimOfEntry(target[axis]);
  if (input.has_rank() && (axis >= input.rank() || input[axis] == symbol)) return true;
  if (std::count(target.begin(), target.end(), -1) > 0) return false;
  const bool others_are_fixed =
      std::count_if(target.begin(), target.end(), IsNumber) + 1 == std::ssize(target);
  const bool empties_another = std::count(target.begin(), target.end(), target[axis]) > 1 ||
                               std::count(input.begin(), input.end(), symbol) > 0;
  return others_are_fixed || !empties_another;
}

Shape ReshapedShape(const Node& reshape, std::span<const int64_t> target) {
  const Shape& input = reshape.input(0)->shape;
  const bool zero_copies = !reshape.attrs.Flag("allowzero");
  Shape output;
  for (const int64_t entry : target) {
    const int axis = output.rank();
    const int64_t dim = DimOfEntry(entry);
    if (entry == 0 && zero_copies) {
      output.push_back(axis < input.rank() ? input[axis] : kUnknownDim);
    } else {
      const bool may_copy = zero_copies && IsSymbol(dim) && !SymbolGivesSize(input, target, axis);
      output.push_back(may_copy ? kUnknownDim : dim);
    }
  }
  const auto open = std::find(target.begin(), target.end(), -1);
  if (open != target.end()) {
    const auto axis = static_cast<int>(open - target.begin());
    output[axis] = RemainingDim(input, output, axis);
  }
  return output;
}

}  // namespace

void ShapeValues::Propagate(Node& node) {
  if (node.outputs().size() != 1) return;
  Value& output = *node.output();
  if (!output.shape.is_static()) {
    const std::optional<Shape> shape = OutputShape(node);
    if (shape && MayBeEqual(*shape, output.shape)) {
      if (!output.shape.has_rank()) output.shape = *shape;
      for (int axis = 0; axis < shape->rank(); ++axis) {
        if (!IsKnown(output.shape[axis]) && (*shape)[axis] != kUnknownDim)
          output.shape[axis] = (*shape)[axis];
      }
    }
  }

  contents_.erase(&output);
  if (!IsTracked(output)) return;
  if (std::optional<Tensor> contents = Compute(node)) {
    for (int64_t& entry : contents->values<int64_t>()) {
      const bool survives =
          IsNumber(entry) ? Fits(output.dtype, entry) : output.dtype != DType::kBool;
      if (!survives) entry = kUnknownEntry;
    }
    contents_[&output] = *std::move(contents);
  }
}

std::optional<Tensor> ShapeValues::KnownContents(const Value& value) const {
  const auto found = contents_.find(&value);
  if (found == contents_.end()) return std::nullopt;
  const std::span<const int64_t> entries = found->second.values<int64_t>();
  if (!std::all_of(entries.begin(), entries.end(), IsNumber)) return std::nullopt;
  return Evaluate(GetOp("Cast"), kNewestOpset, {{"to", static_cast<int64_t>(value.dtype)}},
                  {&found->second, 1})[0];
}

std::optional<std::string> ShapeValues::ContentsKey(const Value& value) const {
  const auto found = contents_.find(&value);
  if (found == contents_.end()) return std::nullopt;
  const std::span<const int64_t> entries = found->second.values<int64_t>();
  if (std::count(entries.begin(), entries.end(), kUnknownEntry) > 0) return std::nullopt;
  return fmt::format("{} {}", DTypeName(value.dtype), TensorKey(found->second));
}

std::optional<Shape> ShapeValues::ConstantTarget(const Node& reshape) const {
  const std::optional<Tensor> contents = Contents(reshape.input(1));
  if (!contents) return std::nullopt;
  const Shape& input = reshape.input(0)->shape;
  const Shape& output = reshape.output()->shape;
  const std::span<const int64_t> entries = contents->values<int64_t>();
  Shape target;
  for (int axis = 0; axis < output.rank(); ++axis) {
    // A mask might widen attention's batch, but not where the result must fit a given shape.
    const bool pinned = ProducerIf(reshape.input(0), fused::kAttention) != nullptr && axis == 0 &&
                        ProvablyEqual(RemainingDim(input, output, axis), input[axis]);
    const bool copied = pinned || (axis < input.rank() && ProvablyEqual(input[axis], output[axis]));
    if (output[axis] == 0) return std::nullopt;
    target.push_back(IsKnown(output[axis]) ? output[axis] : (copied ? 0 : -1));
  }
  // A new -1 beside a copied dimension would be ambiguous when that dimension is 0.
  const int64_t open = std::count(target.begin(), target.end(), -1);
  const bool was_open = std::count(entries.begin(), entries.end(), -1) > 0;
  const bool copies = std::count(target.begin(), target.end(), 0) > 0;
  if (!output.has_rank() || open > 1 || (open == 1 && copies && !was_open)) return std::nullopt;
  return target;
}

// A new tensor each time. It is all unknown for a value that was not followed.
std::optional<Tensor> ShapeValues::Contents(const Value* value) const {
  if (value == nullptr || !IsTracked(*value)) return std::nullopt;
  const auto found = contents_.find(value);
  if (found != contents_.end() && !value->is_constant()) {
    return Tensor::Copy(DType::kInt64, value->shape, found->second.data());
  }
  Tensor contents = Tensor::Uninitialized(DType::kInt64, value->shape);
  int64_t index = 0;
  for (int64_t& entry : contents.values<int64_t>()) {
    entry = value->is_constant() ? value->view().IntAt(index++) : kUnknownEntry;
    if (!IsNumber(entry)) entry = kUnknownEntry;
  }
  return contents;
}

std::optional<Tensor> ShapeValues::Compute(const Node& node) const {
  const Shape& result_shape = node.output()->shape;
  if (node.op == "Shape" || node.op == "Size") {
    const Shape& shape = node.input(0)->shape;
    if (!shape.has_rank()) return std::nullopt;
    Tensor contents = Tensor::Uninitialized(DType::kInt64, result_shape);
    const int64_t start = node.attrs.Int("start", 0);
    auto axis = static_cast<int>(
        std::clamp<int64_t>(start < 0 ? start + shape.rank() : start, 0, shape.rank()));
    for (int64_t& entry : contents.values<int64_t>()) {
      entry = EntryOfDim(node.op == "Size" ? DimProduct(shape, 0, shape.rank()) : shape[axis++]);
    }
    return contents;
  }
  if (node.def->is_view || node.op == "Cast") {
    const std::optional<Tensor> contents = Contents(node.input(0));
    if (!contents || contents->shape().element_count() != result_shape.element_count())
      return std::nullopt;
    return contents->Reshaped(result_shape);
  }
  if (node.op == "Add" || node.op == "Mul" || node.op == "Equal") return CombineEntries(node);
  if (node.op == "Gather" || node.op == "Slice" || node.op == "Concat" || node.op == "Where") {
    return MoveEntries(node);
  }
  return std::nullopt;
}

std::optional<Tensor> ShapeValues::MoveEntries(const Node& node) const {
  std::vector<Tensor> inputs;
  for (int index = 0; index < node.input_count(); ++index) {
    const Value* input = node.input(index);
    const bool is_data = node.op == "Concat" || (node.op == "Where" ? index > 0 : index == 0);
    if (is_data) {
      std::optional<Tensor> contents = Contents(input);
      if (!contents) return std::nullopt;
      inputs.push_back(*std::move(contents));
    } else if (input == nullptr || input->is_constant()) {
      inputs.push_back(input != nullptr ? input->constant : Tensor());
    } else {
      return std::nullopt;
    }
  }
  try {
    return Evaluate(*node.def, node.opset, node.attrs, inputs)[0];
  } catch (const Error&) {
    return std::nullopt;  // An index out of range, to be reported if the node ever runs.
  }
}

std::optional<Tensor> ShapeValues::CombineEntries(const Node& node) const {
  const std::optional<Tensor> a = Contents(node.input(0));
  const std::optional<Tensor> b = Contents(node.input(1));
  if (!a || !b) return std::nullopt;
  const std::span<const int64_t> left = a->values<int64_t>();
  const std::span<const int64_t> right = b->values<int64_t>();
  Tensor result = Tensor::Uninitialized(DType::kInt64, node.output()->shape);
  size_t index = 0;
  for (int64_t& entry : result.values<int64_t>()) {
    entry = CombinePair(node.op, left[index % left.size()], right[index % right.size()]);
    ++index;
  }
  return result;
}

std::optional<Shape> ShapeValues::OutputShape(const Node& node) const {
  const bool fills = node.op == "ConstantOfShape";
  const bool counts_up =
      node.op == "Range" && ScalarOf(node.input(0)) == 0 && ScalarOf(node.input(2)) == 1;
  if (!fills && !counts_up && node.op != "Reshape" && node.op != "Expand") return std::nullopt;
  const std::optional<Tensor> target = Contents(node.input(fills ? 0 : 1));
  if (!target) return std::nullopt;
  if (node.op == "Reshape") return ReshapedShape(node, target->values<int64_t>());
  Shape shape;
  for (const int64_t entry : target->values<int64_t>()) shape.push_back(DimOfEntry(entry));
  return node.op == "Expand" ? Broadcast(node.input(0)->shape, shape) : shape;
}

}  // namespace lamina
