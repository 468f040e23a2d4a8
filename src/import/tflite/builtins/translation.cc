#include "import/tflite/builtins/translation.h"

#include <algorithm>
#include <numeric>

namespace lamina::tflite {
namespace {

enum FusedActivation : uint8_t { kNone, kRelu, kClipToOne, kRelu6, kTanh };

// Enough for any list with an entry or two for each axis.
constexpr int64_t kMostNumbersFoldedAtOnce = 4 * Shape::kMaxRank;

bool IsShortList(const Value* value) {
  return value->is_constant() && (IsInteger(value->dtype) || value->dtype == DType::kBool) &&
         value->shape.element_count() <= kMostNumbersFoldedAtOnce;
}

// These could make a large tensor out of a few numbers.
bool MayGrow(std::string_view op) {
  return op == "Expand" || op == "Range" || op == "Tile" || op == "Pad" || op == "Resize" ||
         op.ends_with("Pool") || op.starts_with("Conv") || op.starts_with("Random");
}

bool MovesOnlyUnitAxes(const Shape& shape, Numbers permutation) {
  if (std::ssize(permutation) != shape.rank()) return false;
  std::erase_if(permutation, [&](int64_t axis) { return shape[static_cast<int>(axis)] == 1; });
  return std::is_sorted(permutation.begin(), permutation.end());
}

}  // namespace

Numbers CountingNumbers(int64_t begin, int64_t end) {
  Numbers numbers(std::max<int64_t>(end - begin, 0));
  std::iota(numbers.begin(), numbers.end(), begin);
  return numbers;
}

std::optional<Numbers> NumbersIn(const Value* value) {
  if (!value->is_constant() || !IsInteger(value->dtype)) return std::nullopt;
  const TensorView view = value->view();
  Numbers numbers(view.count());
  for (int64_t index = 0; index < std::ssize(numbers); ++index) numbers[index] = view.IntAt(index);
  return numbers;
}

Translation::Translation(Expansion& expansion)
    : expansion_(expansion),
      builtin_(*FindBuiltin(expansion.attrs().String(kBuiltinAttribute))),
      encodings_(ReadEncodings(expansion.attrs())) {
  const Operation op = expansion.operation();
  for (int index = 0; index < std::ssize(op.inputs); ++index) {
    inputs_.push_back(expansion.input(index));
  }
  for (const TensorView& output : op.outputs) output_types_.push_back(output.dtype);
  results_.resize(output_types_.size());
}

Translation::Translation(Expansion& body, const Translation& outer)
    : expansion_(body),
      builtin_(outer.builtin_),
      inputs_(outer.inputs_),
      encodings_(outer.encodings_),
      output_types_(outer.output_types_),
      results_(outer.results_),
      has_main_(true) {}

void Translation::Translate(Expansion& expansion) {
  Translation t(expansion);
  if (t.builtin_.only_moves && t.EncodingOf(0).is_complex) {
    t.TranslateEachPart();
  } else {
    t.builtin_.translate(t);
  }
  for (int output = 0; output < t.output_count(); ++output) {
    Value* result = t.results_[output];
    if (result == nullptr) ThrowInvalid("it cannot have {} outputs", t.output_count());
    if (result->dtype != t.OutputType(output)) {
      ThrowInvalid("its output is declared as {}, but would be {}", DTypeName(t.OutputType(output)),
                   DTypeName(result->dtype));
    }
    expansion.SetOutput(output, result);
  }
}

void Translation::TranslateEachPart() {
  encodings_[0].is_complex = false;
  Value* whole = Stored(0);
  const auto translate_part = [&](int part) {
    inputs_[0] = Pick(whole, part, -1);
    builtin_.translate(*this);
    return results_;
  };
  const std::vector<Value*> real = translate_part(0);
  const std::vector<Value*> imaginary = translate_part(1);
  for (int output = 0; output < output_count() && real[output] != nullptr; ++output) {
    results_[output] =
        Join({Unsqueeze(real[output], {-1}), Unsqueeze(imaginary[output], {-1})}, -1);
  }
}

Value* Translation::Stored(int input) const {
  if (!Has(input)) ThrowInvalid("input {} is required", input);
  if (EncodingOf(input).is_complex && builtin_.op != kTakesComplex) {
    ThrowUnsupported("it is not supported for complex numbers");
  }
  return inputs_[input];
}

Value* Translation::Image(int input) {
  Value* planes = ChannelsFirst(Stored(input));
  if (EncodingOf(input).scales.size() > 1) ThrowUnsupported("its input has several scales");
  return Decode(planes, EncodingOf(input));
}

Value* Translation::Weights(int input, const Numbers& permutation) {
  Value* weights = Stored(input);
  RequireRank(weights, static_cast<int>(permutation.size()));
  Encoding encoding = EncodingOf(input);
  if (encoding.block_size > 0) return Transpose(Decode(weights, encoding), permutation);
  encoding.axis =
      std::find(permutation.begin(), permutation.end(), encoding.axis) - permutation.begin();
  weights = Transpose(weights, permutation);
  return encoding.is_only_storage && !encoding.is_quantized() ? Cast(weights, DType::kFloat32)
                                                              : Decode(weights, encoding);
}

Value* Translation::Bias(int input, int data, int weights) {
  if (!Has(input) || Stored(input)->shape == Shape{0}) return nullptr;
  Value* bias = Stored(input);
  std::vector<float> scales = EncodingOf(weights).scales;
  if (IsFloat(bias->dtype) || scales.empty() || !EncodingOf(data).is_quantized()) return bias;
  for (float& scale : scales) scale *= EncodingOf(data).scales[0];
  return Fold("Mul", {Fold("Cast", {bias}, {{"to", static_cast<int64_t>(DType::kFloat32)}}),
                      Floats(scales, {std::ssize(scales)})});
}

Numbers Translation::Constants(int input, std::string_view role) const {
  std::optional<Numbers> numbers = NumbersIn(Stored(input));
  if (!numbers) ThrowUnsupported("its {} must be constant", role);
  return *std::move(numbers);
}

int64_t Translation::Constant(int input, std::string_view role) const {
  const Numbers numbers = Constants(input, role);
  if (numbers.size() != 1) ThrowInvalid("its {} must be one number", role);
  return numbers[0];
}

void Translation::Set(Value* stored, int output) {
  if (output >= output_count()) ThrowInvalid("it has too few outputs");
  results_[output] = Main(stored);
}

Value* Translation::Main(Value* value) {
  if (has_main_ || std::find(added_.begin(), added_.end(), value) == added_.end()) return value;
  has_main_ = true;
  return expansion_.Main(value);
}

Value* Translation::Encode(Value* real, int output) {
  return Quantize(Activate(real, options().Int(kActivation.name, kNone)), OutputEncoding(output),
                  OutputType(output));
}

Value* Translation::Activate(Value* real, int64_t activation) {
  const auto clip = [&](double low, double high) {
    return Add("Clip", {real, Like(real->dtype, low), Like(real->dtype, high)});
  };
  switch (activation) {
    case kNone:
      return real;
    case kRelu:
      return Add("Relu", {real});
    case kClipToOne:
      return clip(-1, 1);
    case kRelu6:
      return clip(0, 6);
    case kTanh:
      return Add("Tanh", {real});
    default:
      ThrowUnsupported("the fused activation {} is not supported", activation);
  }
}

std::vector<Value*> Translation::QuantizerInputs(Value* tensor, const Encoding& encoding,
                                                 DType dtype) {
  const int64_t count = std::ssize(encoding.scales);
  Shape shape = count > 1 ? Shape{count} : Shape();
  if (encoding.block_size > 0) {
    const int axis = RankOf(tensor) - 1;
    const int64_t blocks = CeilDiv(SizeOf(tensor, axis), encoding.block_size);
    shape = tensor->shape;
    shape[axis] = blocks;
  }
  Tensor zero_points = Tensor::Uninitialized(dtype, {count});
  for (int64_t index = 0; index < count; ++index) {
    const int64_t zero_point = encoding.zero_points[index];
    StoreFromDouble(dtype, zero_points.data(), index, static_cast<double>(zero_point));
    if (LoadAsInt64(dtype, zero_points.data(), index) != zero_point) {
      ThrowInvalid("the zero point {} does not fit {}", zero_point, DTypeName(dtype));
    }
  }
  return {tensor, Floats(encoding.scales, shape),
          expansion_.Constant("zero_point", zero_points.Reshaped(shape))};
}

Value* Translation::Decode(Value* stored, const Encoding& encoding) {
  if (!encoding.is_quantized()) return stored;
  return Add("DequantizeLinear", QuantizerInputs(stored, encoding, stored->dtype),
             {{"axis", encoding.axis}, {"block_size", encoding.block_size}});
}

Value* Translation::Quantize(Value* real, const Encoding& encoding, DType dtype) {
  if (!encoding.is_quantized()) return real;
  if (dtype != DType::kInt32) {
    return Add("QuantizeLinear", QuantizerInputs(real, encoding, dtype),
               {{"axis", encoding.axis}, {"block_size", encoding.block_size}});
  }
  Value* steps = Add("Round", {Add("Div", {real, Like(real->dtype, encoding.scales[0])})});
  return Add("Add",
             {Cast(steps, dtype), Like(dtype, static_cast<double>(encoding.zero_points[0]))});
}

Value* Translation::ChangeLayout(Value* image, const Numbers& permutation) {
  Value* moved = expansion_.Transpose(image, permutation);
  Provenance& provenance = moved->producer()->provenance;
  provenance.cause = "layout change for " + lamina::Join(provenance.shared_layers, ", ");
  return moved;
}

Value* Translation::ChannelsFirst(Value* image) {
  Numbers permutation = CountingNumbers(0, std::max(RankOf(image), 4));
  std::rotate(permutation.begin() + 1, permutation.end() - 1, permutation.end());
  return ChangeLayout(image, permutation);
}

Value* Translation::ChannelsLast(Value* image) {
  Numbers permutation = CountingNumbers(0, std::max(RankOf(image), 4));
  std::rotate(permutation.begin() + 1, permutation.begin() + 2, permutation.end());
  return ChangeLayout(image, permutation);
}

Value* Translation::Add(std::string_view op, const std::vector<Value*>& inputs,
                        Attributes attributes) {
  const auto is_short = [](const Value* input) { return input != nullptr && IsShortList(input); };
  if (!MayGrow(op) && std::all_of(inputs.begin(), inputs.end(), is_short)) {
    return Fold(op, inputs, std::move(attributes));
  }
  return AddWithOutputs(1, op, inputs, std::move(attributes))[0];
}

std::vector<Value*> Translation::AddWithOutputs(int count, std::string_view op,
                                                const std::vector<Value*>& inputs,
                                                Attributes attributes) {
  std::vector<Value*> results = expansion_.AddWithOutputs(count, op, inputs, std::move(attributes));
  added_.push_back(results[0]);
  return results;
}

Value* Translation::Fold(std::string_view op, const std::vector<Value*>& inputs,
                         Attributes attributes) {
  std::vector<Tensor> constants;
  for (const Value* input : inputs) {
    if (!input->is_constant()) return Add(op, inputs, std::move(attributes));
    constants.push_back(input->constant);
  }
  return expansion_.Constant("constant",
                             Evaluate(GetOp(op), kNewestOpset, attributes, constants)[0]);
}

Value* Translation::Floats(const std::vector<float>& values, const Shape& shape) {
  const Tensor list = Tensor::Copy(DType::kFloat32, {std::ssize(values)}, values.data());
  return expansion_.Constant("constant", list.Reshaped(shape));
}

Value* Translation::Cast(Value* tensor, DType dtype) {
  if (tensor->dtype == dtype) return tensor;
  return Add("Cast", {tensor}, {{"to", static_cast<int64_t>(dtype)}});
}

Value* Translation::Dims(Value* tensor, int begin, int end) {
  if (begin < 0 || begin > end || end > RankOf(tensor)) {
    ThrowInvalid("'{}' has too few axes", tensor->name);
  }
  const Shape dims = SubShape(tensor->shape, begin, end);
  return dims.is_static() ? Ints({dims.begin(), dims.end()}) : expansion_.Dims(tensor, begin, end);
}

Value* Translation::Pick(Value* tensor, int64_t index, int64_t axis) {
  return Add("Gather", {tensor, Int(index)}, {{"axis", axis}});
}

Value* Translation::Join(const std::vector<Value*>& parts, int64_t axis) {
  if (parts.size() == 1) return parts[0];
  return Add("Concat", parts, {{"axis", axis}});
}

Value* Translation::Reshape(Value* tensor, Value* shape) {
  const std::optional<Numbers> sizes = NumbersIn(shape);
  if (sizes && std::count(sizes->begin(), sizes->end(), 0) == 0) {
    return Add("Reshape", {tensor, shape});
  }
  return Add("Reshape", {tensor, shape}, {{"allowzero", int64_t{1}}});
}

Value* Translation::Unsqueeze(Value* tensor, const Numbers& axes) {
  return axes.empty() ? tensor : Add("Unsqueeze", {tensor, Ints(axes)});
}

Value* Translation::Squeeze(Value* tensor, const Numbers& axes) {
  return axes.empty() ? tensor : Add("Squeeze", {tensor, Ints(axes)});
}

Value* Translation::Transpose(Value* tensor, const Numbers& permutation) {
  if (permutation == CountingNumbers(0, tensor->shape.rank())) return tensor;
  if (tensor->is_constant() && MovesOnlyUnitAxes(tensor->shape, permutation)) {
    return expansion_.Constant("weights",
                               tensor->constant.Reshaped(Permuted(tensor->shape, permutation)));
  }
  return Add("Transpose", {tensor}, {{"perm", permutation}});
}

Value* Translation::Slice(Value* tensor, int64_t axis, int64_t begin, int64_t end) {
  return Add("Slice", {tensor, Ints({begin}), Ints({end}), Ints({axis})});
}

Value* Translation::Reduce(std::string_view op, Value* tensor, const Numbers& axes,
                           bool keeps_dims) {
  if (axes.empty()) return tensor;
  return Add(op, {tensor, Ints(axes)}, {{"keepdims", int64_t{keeps_dims ? 1 : 0}}});
}

Value* Translation::Filled(Value* scalar, Value* shape) { return Add("Expand", {scalar, shape}); }

Value* Translation::CountUpTo(Value* limit) {
  return Add("Range", {Like(limit->dtype, 0), limit, Like(limit->dtype, 1)});
}

Value* Translation::Plus(Value* tensor, Value* addend) {
  return addend != nullptr ? Add("Add", {tensor, addend}) : tensor;
}

int Translation::RankOf(const Value* tensor) {
  if (!tensor->shape.has_rank()) ThrowUnsupported("the rank of '{}' is not known", tensor->name);
  return tensor->shape.rank();
}

int64_t Translation::SizeOf(const Value* tensor, int axis) {
  const int64_t size = tensor->shape[NormalizeAxis(axis, RankOf(tensor))];
  if (!IsKnown(size)) {
    ThrowUnsupported("it needs a fixed size for axis {} of '{}'", axis, tensor->name);
  }
  return size;
}

void Translation::RequireRank(const Value* tensor, int rank) {
  if (RankOf(tensor) != rank) {
    ThrowInvalid("'{}' has the shape {}, but must have {} axes", tensor->name,
                 tensor->shape.ToString(), rank);
  }
}

}  // namespace lamina::tflite
