#include "compiler/passes/narrow/narrow_form.h"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

#include "base/tensor/convert.h"
#include "compiler/passes/normalize/constant_folder.h"
#include "compiler/passes/numerics/constant_facts.h"
#include "kernels/cpu/narrow/widener.h"
#include "ops/forms/quantized.h"

namespace lamina {
namespace {

using MaybeForm = std::optional<NarrowForm>;

// In float64, with leading axes of 1 up to `rank`.
Tensor AsCoefficients(const Tensor& numbers, int rank) {
  Shape shape = FilledShape(rank - numbers.shape().rank(), 1);
  for (const int64_t dim : numbers.shape()) shape.push_back(dim);
  const Attributes to_doubles = {{"to", static_cast<int64_t>(DType::kFloat64)}};
  return Evaluate(GetOp("Cast"), kNewestOpset, to_doubles, std::array{numbers})[0].Reshaped(shape);
}

Tensor Combined(std::string_view op, const Tensor& coefficients, const Tensor& operand) {
  const std::array inputs = {coefficients, AsCoefficients(operand, coefficients.shape().rank())};
  return Evaluate(GetOp(op), kNewestOpset, {}, inputs)[0];
}

bool AllCoefficients(const Tensor& coefficients, FunctionRef<bool(double)> holds) {
  const std::span<const double> values = coefficients.values<double>();
  return std::all_of(values.begin(), values.end(), holds);
}

NarrowForm PlainForm(const Tensor& codes) {
  const Shape one = FilledShape(codes.shape().rank(), 1);
  constexpr double kOne = 1;
  return {codes, Tensor::Copy(DType::kFloat64, one, &kOne), Tensor::Zeros(DType::kFloat64, one)};
}

// Every weight must be zero or a normal number, so that it does not matter whether denormals are
// flushed, nor in which order the factors were applied.
MaybeForm IfWorthKeeping(NarrowForm form, DType constant_type = DType::kFloat32) {
  constexpr int64_t kLeastCodesPerScale = 4;
  constexpr double kLargestHalfScale = 128;
  const double least = IsByte(form.codes.dtype()) ? FLT_MIN : kTiny;
  const double most = constant_type == DType::kFloat16 ? kLargestHalfScale : 1 / kTiny;
  const auto is_ordinary = [&](double scale) {
    return scale == 0 || (std::abs(scale) >= least && std::abs(scale) <= most);
  };
  const auto is_code = [](double point) {
    return std::abs(point) <= UINT8_MAX && point == std::floor(point);
  };
  const bool is_worth = form.coefficient_shape().element_count() * kLeastCodesPerScale <=
                            form.codes.shape().element_count() &&
                        AllCoefficients(form.scales, is_ordinary) &&
                        AllCoefficients(form.zero_points, is_code);
  return is_worth ? MaybeForm(std::move(form)) : std::nullopt;
}

// The shape in which `coefficients`, which broadcast to `from`, broadcast alike to `to`. They may
// vary along one run of axes.
std::optional<Shape> FollowReshape(const Shape& coefficients, const Shape& from, const Shape& to) {
  int first = 0;
  while (first < from.rank() && coefficients[first] == 1) ++first;
  int end = first;
  while (end < from.rank() && coefficients[end] == from[end]) ++end;
  if (DimProduct(coefficients, first, end) != coefficients.element_count()) return std::nullopt;

  Shape result = FilledShape(to.rank(), 1);
  for (int axis = 0; axis < to.rank(); ++axis) {
    if (DimProduct(to, 0, axis) >= DimProduct(from, 0, first) &&
        DimProduct(to, 0, axis + 1) <= DimProduct(from, 0, end)) {
      result[axis] = to[axis];
    }
  }
  if (result.element_count() != coefficients.element_count()) return std::nullopt;
  return result;
}

MaybeForm FormInOwnShape(const Value& value) {
  return value.narrow != nullptr ? value.narrow->Reshaped(value.shape) : std::nullopt;
}

MaybeForm FormOfCast(const Value& input, DType to) {
  if (ComputeType(to) != DType::kFloat32 && to != DType::kInt32) return std::nullopt;
  if (IsByte(input.dtype)) return PlainForm(input.constant);
  if (to != DType::kFloat32) return std::nullopt;
  if (input.narrow != nullptr) return *input.narrow;
  return IsStorageOnly(input.dtype) ? MaybeForm(PlainForm(input.constant)) : std::nullopt;
}

MaybeForm FormOfDequantized(const Attributes& attributes, std::span<Value* const> inputs,
                            DType to) {
  const Shape& shape = inputs[0]->shape;
  if (!IsByte(inputs[0]->dtype)) return std::nullopt;
  Shape codes = shape;
  Shape scales = FilledShape(shape.rank(), 1);
  if (inputs[1]->shape.element_count() > 1) {
    const int axis = NormalizeAxis(attributes.Int("axis", 1), shape.rank());
    scales[axis] = shape[axis];
    if (const int64_t block = attributes.Int("block_size", 0); block > 0) {
      if (shape[axis] % block != 0) return std::nullopt;
      const int64_t blocks = DimProduct(shape, 0, axis + 1) / block;
      const int64_t inner = DimProduct(shape, axis + 1, shape.rank());
      // The first axis stays, since a table's rows are gathered along it.
      const int64_t rows = axis > 0 ? shape[0] : 1;
      codes = {rows, blocks / rows, block, inner};
      scales = {rows, blocks / rows, 1, inner};
    }
  }
  NarrowForm form = PlainForm(inputs[0]->constant.Reshaped(codes));
  form.scales = AsCoefficients(inputs[1]->constant.Reshaped(scales), scales.rank());
  if (inputs.size() > 2 && inputs[2] != nullptr) {
    NarrowForm shifted = form;
    shifted.zero_points = AsCoefficients(inputs[2]->constant.Reshaped(scales), scales.rank());
    if (shifted.shifts_codes()) form = std::move(shifted);
  }
  return IfWorthKeeping(std::move(form), to);
}

MaybeForm FormOfArithmetic(std::string_view op, std::span<Value* const> inputs,
                           const Value& result) {
  const int side = op == "Mul" && inputs[0]->narrow == nullptr ? 1 : 0;
  MaybeForm form = FormInOwnShape(*inputs[side]);
  if (!form || inputs[side]->shape != result.shape || inputs[1 - side]->shape == result.shape) {
    return std::nullopt;
  }
  const Tensor& operand = inputs[1 - side]->constant;
  if (op == "Sub") {
    if (!IsByte(form->codes.dtype()) || form->scales_codes()) return std::nullopt;
    form->zero_points = Combined("Add", form->zero_points, operand);
  } else {
    if (!IsFloat(result.dtype)) return std::nullopt;
    form->scales = Combined(op, form->scales, operand);
  }
  return IfWorthKeeping(*std::move(form), result.dtype);
}

MaybeForm FormOfTransposed(const Attributes& attributes, const Value& input) {
  MaybeForm form = FormInOwnShape(input);
  if (!form) return form;
  for (Tensor* part : {&form->codes, &form->scales, &form->zero_points}) {
    *part = Evaluate(GetOp("Transpose"), kNewestOpset, attributes, std::array{*part})[0];
  }
  return form;
}

void SetForm(Value& value, MaybeForm form) {
  if (form && value.shape.element_count() >= kLeastNarrowElements) {
    value.narrow = std::make_shared<const NarrowForm>(*std::move(form));
  }
}

// Parts of a constant that has one scale throughout.
void CarryToParts(const OpDef& def, int opset, const Attributes& attributes,
                  std::span<Value* const> inputs, std::span<Value* const> results) {
  const MaybeForm whole = FormInOwnShape(*inputs[0]);
  if (!whole || whole->scales.shape().element_count() > 1 ||
      whole->zero_points.shape().element_count() > 1) {
    return;
  }
  std::vector<Tensor> operands = {whole->codes};
  for (const Value* input : inputs.subspan(1)) {
    operands.push_back(input != nullptr ? input->constant : Tensor());
  }
  const std::vector<Tensor> parts =
      Evaluate(def, opset, attributes, operands, static_cast<int>(results.size()));
  for (size_t index = 0; index < results.size(); ++index) {
    const Shape one = FilledShape(parts[index].shape().rank(), 1);
    SetForm(*results[index], NarrowForm{parts[index], whole->scales.Reshaped(one),
                                        whole->zero_points.Reshaped(one)});
  }
}

}  // namespace

bool NarrowForm::scales_codes() const {
  return !AllCoefficients(scales, [](double scale) { return scale == 1; });
}

bool NarrowForm::shifts_codes() const {
  return !AllCoefficients(zero_points, [](double point) { return point == 0; });
}

Shape NarrowForm::coefficient_shape() const {
  return Broadcast(scales.shape(), zero_points.shape());
}

std::array<Tensor, 2> NarrowForm::StoredCoefficients() const {
  const auto stored = [this](const Tensor& coefficients) {
    const std::array operands = {coefficients, Tensor::Zeros(DType::kFloat64, coefficient_shape())};
    return Converted(Evaluate(GetOp("Sub"), kNewestOpset, {}, operands)[0], DType::kFloat32);
  };
  return {scales_codes() ? stored(scales) : Tensor(),
          shifts_codes() ? stored(zero_points) : Tensor()};
}

std::optional<NarrowForm> NarrowForm::Reshaped(const Shape& shape) const {
  if (shape == codes.shape()) return *this;
  const std::optional<Shape> of_scales = FollowReshape(scales.shape(), codes.shape(), shape);
  const std::optional<Shape> of_points = FollowReshape(zero_points.shape(), codes.shape(), shape);
  if (!of_scales || !of_points) return std::nullopt;
  return NarrowForm{codes.Reshaped(shape), scales.Reshaped(*of_scales),
                    zero_points.Reshaped(*of_points)};
}

std::optional<NarrowForm> NarrowForm::Scaled(const Shape& shape, const Tensor& factors) const {
  MaybeForm form = Reshaped(shape);
  if (!form) return form;
  form->scales = Combined("Mul", form->scales, factors);
  return IfWorthKeeping(*std::move(form));
}

bool WidensWeights(const Node& node) {
  const DType from = node.input(0)->dtype;
  return (node.op == "Cast" || node.op.ends_with("DequantizeLinear")) &&
         (IsByte(from) || IsStorageOnly(from)) && ElementSize(node.output()->dtype) <= 4;
}

void CarryNarrowForms(const OpDef& def, int opset, const Attributes& attributes,
                      std::span<Value* const> inputs, std::span<Value* const> results) {
  const std::string_view op = def.name;
  if (op == "Slice" || op == "Split" || op == "Gather") {
    return CarryToParts(def, opset, attributes, inputs, results);
  }
  Value& result = *results[0];
  if (result.shape.element_count() < kLeastNarrowElements) return;
  if (def.is_view) {
    result.narrow = inputs[0]->narrow;
  } else if (op == "Cast") {
    SetForm(result, FormOfCast(*inputs[0], result.dtype));
  } else if (op == "DequantizeLinear" || op == "com.microsoft.DequantizeLinear") {
    SetForm(result, FormOfDequantized(attributes, inputs, result.dtype));
  } else if (op == "Mul" || op == "Div" || op == "Sub") {
    SetForm(result, FormOfArithmetic(op, inputs, result));
  } else if (op == "Transpose") {
    SetForm(result, FormOfTransposed(attributes, *inputs[0]));
  }
}

bool DeferWidening(Value& value) {
  if (value.narrow == nullptr || value.dtype != DType::kFloat32 ||
      ByteSize(value.dtype, value.shape) <= kSmallConstantBytes) {
    return false;
  }
  const NarrowForm& form = *value.narrow;
  const auto fill = [codes = form.codes, coefficients = form.StoredCoefficients(),
                     widener = cpu::Widener(form.codes.shape(), form.coefficient_shape(),
                                            NativeTarget())](int64_t first, std::span<float> to) {
    const cpu::Codes stored = {codes.data(), codes.dtype(),
                               static_cast<const float*>(coefficients[0].data()),
                               static_cast<const float*>(coefficients[1].data()),
                               /*scales_vary=*/true};
    widener.Widen(stored, first, first + std::ssize(to), to.data());
  };
  value.constant = Constant::Deferred(value.shape, fill);
  return true;
}

}  // namespace lamina
