// Holds every shape rule to its promises, on valid operations that have been damaged at random.
// Under AddressSanitizer this also shows that what a rule accepts keeps its kernel in bounds.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "ops/op_testing.h"

namespace lamina::op_testing {
namespace {

constexpr int kMutantsPerSeed = 300;
constexpr int64_t kMostMutantBytes = 1 << 16;

std::vector<Call> MutationSeeds() {
  const Tensor cube = Counting({2, 3, 4});
  const Tensor image = Counting({1, 4, 4, 6});
  const Tensor pairs = Int64s({1, 0, 0, 2}).Reshaped({2, 2});
  const Tensor flags = Typed(DType::kBool, {4}, {1, 0, 1, 1});
  const Tensor one = Floats({}, {1});
  const Tensor two = Int64Scalar(2);
  const Attribute axis = {"axis", int64_t{1}};
  const auto on = [](const char* name) { return Attribute{name, int64_t{1}}; };
  const Attributes window = {{"kernel_shape", Ints{2, 3}},
                             {"strides", Ints{2, 1}},
                             {"pads", Ints{1, 0, 1, 2}},
                             {"dilations", Ints{1, 2}}};
  return {
      {"Selu", {cube}, {{"alpha", 2.0F}}},
      {"Neg", {pairs}},
      {"Div", {pairs, two}},
      {"Mod", {pairs, two}, {on("fmod")}},
      {"Pow", {pairs, pairs}},
      {"Mean", {cube, one, Counting({4})}},
      {"PRelu", {cube, Counting({3, 1})}},
      {"Clip", {cube, one, one}},
      {"Clip", {cube}, {{"min", 1.0F}}, 7},
      {"Where", {flags, cube, one}},
      {"Cast", {cube}, {{"to", int64_t{6}}}},
      {"BitCast", {cube}, {{"to", int64_t{6}}}},
      {"ReduceMax", {cube, Int64s({0, -1})}, {on("keepdims")}},
      {"ReduceMean", {pairs}, {{"axes", Ints{1}}, {"keepdims", int64_t{0}}}, 13},
      {"ReduceLogSumExp", {cube, Int64s({1})}, {on("noop_with_empty_axes")}},
      {"ArgMin", {cube}, {axis, on("select_last_index")}},
      {"CumProd", {cube, two}, {on("reverse")}},
      {"Reshape", {cube, Int64s({0, -1, 2})}, {{"allowzero", int64_t{0}}}},
      {"Flatten", {cube}, {axis}},
      {"Squeeze", {image, Int64s({0})}},
      {"Unsqueeze", {cube, Int64s({0, -1})}},
      {"Dropout", {cube, one}, {}, 13, 2},
      {"lamina.TrainingDropout",
       {cube, Floats({}, {0.5}), Typed(DType::kBool, {}, {1})},
       {},
       13,
       2},
      {"Multinomial", {Counting({2, 3})}, {{"sample_size", int64_t{4}}}},
      {"com.microsoft.MatMulNBits",
       {Counting({2, 12}), Tensor::Zeros(DType::kUint8, {3, 2, 4}), Counting({3, 2}),
        Tensor::Zeros(DType::kUint8, {3})},
       {{"K", int64_t{12}}, {"N", int64_t{3}}, {"bits", int64_t{4}}, {"block_size", int64_t{8}}}},
      {"com.microsoft.GatherBlockQuantized",
       {Tensor::Zeros(DType::kUint8, {3, 8}), pairs, Counting({3, 2}), Counting({3, 2})},
       {{"bits", int64_t{4}}, {"block_size", int64_t{8}}}},
      {"lamina.BlockMatMul",
       {Counting({2, 12}), Tensor::Zeros(DType::kUint8, {3, 6}), Counting({3}), Counting({2, 3}),
        Counting({3, 2}), Tensor::Zeros(DType::kUint8, {3}), Counting({2, 3})},
       {{"bits", int64_t{4}},
        {"block_size", int64_t{7}},
        {"depth", int64_t{12}},
        on("rounds_input")}},
      {"lamina.BlockGather",
       {pairs, Tensor::Zeros(DType::kUint8, {3, 12}), Counting({3, 2}), Counting({3, 2})},
       {{"bits", int64_t{8}}, {"block_size", int64_t{7}}, {"depth", int64_t{12}}}},
      {"lamina.UnpackNibbles",
       {Tensor::Zeros(DType::kUint8, {5})},
       {{"shape", Ints{3, 3}}, on("signed")}},
      {"Shape", {cube}, {on("start"), {"end", int64_t{-1}}}},
      {"Transpose", {cube}, {{"perm", Ints{2, 0, 1}}}},
      {"Expand", {cube, Int64s({2, 1, 1, 4})}},
      {"Tile", {cube, Int64s({2, 1, 3})}},
      {"DepthToSpace", {image}, {{"blocksize", int64_t{2}}}},
      {"SpaceToDepth", {image}, {{"blocksize", int64_t{2}}}},
      {"Trilu", {cube, two}, {on("upper")}},
      {"ReverseSequence", {cube, Int64s({1, 2, 0})}, {on("batch_axis")}},
      {"Concat", {cube, Counting({2, 1, 4})}, {axis}},
      {"Concat", {Int64s({1}), Int64s({2, 3})}, {{"axis", int64_t{0}}}},
      {"Split", {cube, Int64s({1, 2})}, {axis}, 13, 2},
      {"Split", {cube}, {axis, {"num_outputs", int64_t{2}}}, 18, 2},
      {"Slice", {cube, Int64s({0, 3}), Int64s({2, 0}), Int64s({1, 2}), Int64s({1, -2})}},
      {"Pad", {cube, Int64s({1, -1, 2, 1}), one, Int64s({0, 2})}},
      {"Pad", {cube, Int64s({1, -1, 5, 0, 2, 1})}, {{"mode", "reflect"}}},
      {"CenterCropPad", {cube, Int64s({5, 2})}, {{"axes", Ints{1, 2}}}},
      {"Gather", {cube, pairs}, {axis}},
      {"GatherElements", {Counting({2, 3}), pairs}, {axis}},
      {"GatherND", {cube, Int64s({1, 2}).Reshaped({2, 1})}, {on("batch_dims")}},
      {"ScatterElements", {Counting({2, 3}), pairs, Counting({2, 2})}, {axis}},
      {"ScatterND", {cube, pairs, Counting({2, 4})}, {{"reduction", "add"}}},
      {"TensorScatter", {cube, Counting({2, 2, 4}), Int64s({0, 2})}, {axis, {"mode", "circular"}}},
      {"ConstantOfShape", {Int64s({2, 3})}, {{"value", one}}},
      {"Range", {Int64Scalar(-3), two, two}},
      {"Range", {one, Floats({}, {5}), one}},
      {"EyeLike", {pairs}, {on("k")}},
      {"OneHot", {pairs, two, Counting({2})}, {axis}},
      {"TopK", {cube, two}, {axis}, 11, 2},
      {"NonZero", {cube}},
      {"Compress", {cube, flags}, {axis}},
      {"Unique", {cube}, {axis, on("sorted")}, 11, 4},
      {"DFT", {Counting({2, 6, 2}), Int64Scalar(9)}, {on("inverse"), on("onesided")}},
      {"STFT", {Counting({2, 12, 1}), two, Counting({6}), Int64Scalar(6)}, {on("onesided")}},
      {"HannWindow", {two}, {on("periodic")}},
      {"MelWeightMatrix", {two, Int64Scalar(16), Int64Scalar(8000), one, Floats({}, {4000})}},
      {"SoftmaxCrossEntropyLoss", {Counting({2, 3, 2}), pairs, Counting({3})}, {}, 13, 2},
      {"Conv", {image, Counting({2, 4, 2, 3}), Counting({2})}, window},
      {"ConvTranspose", {image, Counting({4, 2, 2, 3})}, window},
      {"MaxPool", {image}, window, 22, 2},
      {"AveragePool", {image}, window},
      {"MatMul", {cube, Counting({4, 2})}},
      {"Gemm", {Counting({2, 3}), Counting({4, 3}), one}, {on("transB")}},
      {"Einsum", {cube, Counting({4, 2})}, {{"equation", "...k,kj"}}},
      {"Softmax", {cube}, {axis}},
      {"LayerNormalization", {cube, Counting({4})}, {axis}, 17, 3},
      {"Resize", {image, {}, Floats({4}, {1, 1, 2, 0.5})}, {{"mode", "cubic"}, on("antialias")}},
      {"GridSample", {image, Counting({1, 2, 2, 2})}, {{"padding_mode", "reflection"}}},
      {"GRU", {cube, Counting({1, 6, 4}), Counting({1, 6, 2})}, {{"hidden_size", int64_t{2}}}},
      {"Attention", {image, image, image, Counting({4, 4})}, {on("is_causal")}},
      {"NonMaxSuppression", {cube, Counting({2, 2, 3}), two, one}},
      {"RoiAlign", {image, Counting({2, 4}), Int64s({0, 0})}, {on("output_width")}},
      {"QuantizeLinear", {cube, Floats({3}, {1, 2, 3})}, {axis}},
  };
}

std::vector<Call> LayerMutationSeeds() {
  const Tensor cube = Counting({2, 3, 4});
  const Tensor image = Counting({1, 4, 4, 6});
  const Tensor four = Counting({4});
  const Tensor square = Counting({4, 4});
  const auto number = [](const char* name, int64_t value) { return Attribute{name, value}; };
  const Attribute kernel = {"kernel_shape", Ints{2, 2}};
  const Attribute strides = {"strides", Ints{2, 2}};
  const Attribute same = {"auto_pad", "SAME_LOWER"};
  const Attributes heads = {number("q_num_heads", 2), number("kv_num_heads", 2)};
  const Tensor state = Counting({2, 2, 2, 2});
  const Tensor cells = Counting({2, 3, 1});
  return {
      {"lamina.Conv",
       {image, Counting({6, 3, 2, 2}), Counting({6}), image, Counting({1, 1, 1, 6})},
       {same, number("group", 2)}},
      {"lamina.ConvTranspose",
       {image, Counting({6, 1, 2, 2})},
       {strides, {"output_shape", Ints{7, 9}}}},
      {"lamina.AveragePool",
       {image},
       {kernel, strides, number("ceil_mode", 1), number("count_include_pad", 1)}},
      {"lamina.MatMul", {cube, square, four, cube}, {number("transpose_b", 1)}},
      {"lamina.LayerNorm", {cube, four, four, cube}},
      {"lamina.Attention",
       {image, image, image, square},
       {{"k_perm", Ints{0, 2, 1, 3}}, {"y_perm", Ints{0, 2, 1, 3}}}},
      {"lamina.Attention",
       {image, Typed(DType::kInt8, {1, 2, 1, 10}, std::vector<double>(20, 3)),
        Counting({1, 2, 1, 3}), Counting({4, 1}), Typed(DType::kBool, {1}, {1}),
        Counting({1, 1, 1, 1}), Int64s({1}), Int64s({0})},
       {number("group", 2), number("causal", 1), number("window", 2), number("cycles_mask", 1)}},
      {"lamina.RotateHalves", {image, Counting({4, 6}), Counting({4, 1, 6})}},
      {"lamina.CacheWrite",
       {cube, Counting({2, 2, 4}), Int64s({3})},
       {number("axis", 1), {"perm", Ints{1, 0, 2}}}},
      {"lamina.CacheRead", {cube, Int64s({2})}, {number("axis", 1)}},
      {"DeformConv",
       {state, state, Counting({2, 8, 1, 1}), Counting({2}), Counting({2, 4, 1, 1})},
       {number("offset_group", 1), strides}},
      {"LpPool", {image}, {kernel, same, number("p", 3)}},
      {"GlobalMaxPool", {image}},
      {"MaxUnpool",
       {Counting({1, 1, 1, 2}), Int64s({1, 6}).Reshaped({1, 1, 1, 2}), Int64s({1, 1, 3, 4})},
       {kernel, strides}},
      {"Det", {state}},
      {"BatchNormalization", {image, four, four, four, four}, {number("training_mode", 1)}, 15, 3},
      {"InstanceNormalization", {image, four, four}},
      {"GroupNormalization", {image, four, four}, {number("num_groups", 2)}},
      {"RMSNormalization", {cube, four}, {number("axis", 1)}},
      {"MeanVarianceNormalization", {image}, {{"axes", Ints{0, 2}}}},
      {"LRN", {image}, {number("size", 3)}},
      {"Resize",
       {cube, Floats({2}, {0, 0.8}), {}, Int64s({5})},
       {{"axes", Ints{1}},
        {"mode", "linear"},
        {"coordinate_transformation_mode", "tf_crop_and_resize"}}},
      {"Resize", {cube, {}, {}, Int64s({2, 5, 3})}, {{"keep_aspect_ratio_policy", "not_larger"}}},
      {"Upsample", {cube, Floats({3}, {1, 2, 2})}, {}, 9},
      {"AffineGrid", {Counting({1, 2, 3}), Int64s({1, 1, 2, 3})}},
      {"Col2Im", {Counting({1, 4, 4}), Int64s({4, 4}), Int64s({2, 2})}, {strides}},
      {"LSTM",
       {cube, Counting({2, 4, 4}), Counting({2, 4, 1}), Counting({2, 8}), Int64s({2, 0, 1}), cells,
        cells, Counting({2, 3})},
       {{"direction", "bidirectional"}, number("layout", 0)},
       22,
       3},
      {"Attention",
       {cube, cube, cube, Counting({3, 4}), state, state, Int64s({4, 2})},
       heads,
       24,
       4},
      {"RotaryEmbedding",
       {cube, Counting({3, 1}), Counting({3, 1}), Int64s({0, 1, 2})},
       {number("num_heads", 2), number("rotary_embedding_dim", 2)}},
      {"LinearAttention", {cube, cube, cube, state, cube, cells}, heads, 27, 2},
      {"CausalConvWithState", {cube, Counting({3, 1, 2}), Counting({3}), cells}, {}, 27, 2},
      {"MaxRoiPool", {image, Counting({1, 5})}, {{"pooled_shape", Ints{2, 2}}}},
  };
}

std::vector<Call> QuantizedMutationSeeds() {
  const auto bytes = [](const Shape& shape, DType dtype = DType::kUint8) {
    return Typed(dtype, shape, std::vector<double>(shape.element_count(), 3));
  };
  const Tensor image = bytes({1, 2, 3, 2});
  const Tensor matrix = bytes({2, 2});
  const Tensor scale = Floats({}, {0.5});
  const Tensor scales = Floats({2}, {1, 2});
  const Tensor zero = bytes({});
  const Tensor zeros = bytes({2});
  const Tensor bias = bytes({2}, DType::kInt32);
  const Attribute axis = {"axis", int64_t{1}};
  const Attribute kernel = {"kernel_shape", Ints{2, 2}};
  const Attributes coded = {{"a_scale", 0.5F},
                            {"a_zero_point", int64_t{3}},
                            {"y_scale", 0.5F},
                            {"y_zero_point", int64_t{3}},
                            {"y_dtype", int64_t{2}}};
  Attributes coded_pair = coded;
  coded_pair.Set("b_scale", 2.0F);
  coded_pair.Set("b_zero_point", int64_t{0});
  return {
      {"DequantizeLinear",
       {bytes({2, 3}), Counting({2, 2}), matrix},
       {axis, {"block_size", int64_t{2}}}},
      {"DynamicQuantizeLinear", {scales}, {}, 11, 3},
      {"ConvInteger", {image, bytes({2, 2, 2, 2}), zero, zeros}, {kernel}},
      {"QLinearConv", {image, scale, zero, bytes({2, 2, 1, 1}), scales, zeros, scale, zero, bias}},
      {"MatMulInteger", {image, matrix, bytes({1, 2, 3, 1}), zeros}},
      {"QLinearMatMul", {matrix, scales, zeros, matrix, scales, zeros, scale, zero}},
      {"com.microsoft.QGemm",
       {matrix, scale, zero, matrix, scales, zeros, bias, scale, zero},
       {{"transA", int64_t{1}}}},
      {"com.microsoft.QLinearAdd", {image, scale, zero, zeros, scale, zero, scale, zero}},
      {"com.microsoft.QLinearWhere",
       {bytes({}, DType::kBool), image, scale, zero, zeros, scale, zero, scale, zero}},
      {"com.microsoft.QLinearAveragePool",
       {image, scale, zero, scale, zero},
       {kernel, {"channels_last", int64_t{1}}}},
      {"com.microsoft.QLinearGlobalAveragePool", {image, scale, zero, scale, zero}},
      {"com.microsoft.QLinearSoftmax",
       {image, scale, zero, scale, zero},
       {axis, {"opset", int64_t{11}}}},
      {"com.microsoft.QLinearConcat",
       {scale, zero, image, scale, zero, image, scale, zero},
       {axis}},
      {"lamina.QuantizedConv",
       {image, bytes({2, 2, 1, 1}, DType::kInt8), scales, Counting({1, 2, 3, 2}), scales,
        bytes({2}, DType::kInt8), scale, zero}},
      {"lamina.QuantizedMatMul", {image, bytes({2, 2}, DType::kInt8), {}, {}, scales, {}, scale}},
      {"lamina.QuantizedMul", {image, zeros}, coded_pair},
      {"lamina.QuantizedAveragePool", {image}, coded},
      {"lamina.Lookup", {image, bytes({256})}},
  };
}

std::vector<Call> ContainerAndMlMutationSeeds() {
  const Tensor rows = Counting({2, 3});
  const Tensor values = Counting({8});
  const Tensor table =
      RunCall({"lamina.SequenceIndex", {values, Int64s({1, 2, 3, 2}).Reshaped({2, 2})}})[0];
  const Tensor one = Int64Scalar(1);
  const Tensor three = Counting({3});
  const Tensor words = Tensor::FromStrings({2}, std::vector<std::string>{"a b c", "D"});
  const auto int32s = [](const Shape& shape, const std::vector<double>& numbers) {
    return Typed(DType::kInt32, shape, numbers);
  };
  return {
      {"lamina.SequenceAppend", {values, rows}},
      {"lamina.SequenceInsert", {table, values, rows, one}},
      {"lamina.SequenceErase", {table, one}, {}, 1, 2},
      {"lamina.SequenceFind", {table, one}},
      {"lamina.SequenceJoin", {values, table}, {{"axis", int64_t{0}}}},
      {"lamina.SequenceJoin", {values, table}, {{"flat", int64_t{1}}}},
      {"lamina.SequenceSplit", {rows, Int64s({1, 2})}, {{"axis", int64_t{1}}}, 1, 2},
      {"lamina.SequenceSplit", {rows}, {{"keepdims", int64_t{0}}}, 1, 2},
      {"lamina.SequenceIndex", {values, Int64s({5, 3}).Reshaped({2, 1})}, {{"dims", Ints{-1}}}},
      {"lamina.OptionalGet", {rows, Typed(DType::kBool, {}, {1})}, {}, 1, 2},
      {"lamina.Forest",
       {rows, int32s({2, 4}, {18, 0, -2, -4, 36, 0, 0, -1}), int32s({2}, {1, -3}),
        int32s({3}, {1, 2, 0}), three, Counting({2})}},
      {"lamina.Classify", {rows}, {{"post_transform", "SOFTMAX"}}, 1, 2},
      {"lamina.Classify", {Counting({2, 1})}, {{"threshold", 0.5F}}, 1, 2},
      {"lamina.SvmVote",
       {rows, Counting({6}), three, three, three},
       {{"vectors_per_class", Ints{1, 1, 1}}},
       1,
       2},
      {"lamina.Translate", {Int64s({4, 5}), Int64s({1, 4, 6}), three, Floats({}, {9})}},
      {"StringConcat", {words, words}},
      {"StringSplit", {words}, {{"maxsplit", int64_t{1}}}, 20, 2},
      {"StringNormalizer", {words}, {{"stopwords", std::vector<std::string>{"d"}}}},
      {"com.microsoft.CDist", {rows, Counting({4, 3})}},
      {"ai.onnx.ml.Scaler", {rows}, {{"scale", std::vector<float>{1, 2, 3}}}},
      {"ai.onnx.ml.Imputer", {Int64s({0, 1})}, {{"imputed_value_int64s", Ints{7, 8}}}},
      {"ai.onnx.ml.Normalizer", {rows}},
      {"ai.onnx.ml.ArrayFeatureExtractor", {rows, Int64s({2, 0})}},
      {"ai.onnx.ml.FeatureVectorizer", {rows, rows}, {{"inputdimensions", Ints{2, 4}}}},
  };
}

class CallMutator {
 public:
  int64_t Below(int64_t limit) {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return static_cast<int64_t>((state_ >> 33) % limit);
  }

  void Mutate(Call& call) {
    Tensor& input = call.inputs[Below(std::ssize(call.inputs))];
    const int64_t kind = Below(12);
    if (kind == 0) call.opset = kOldestOpset + Below(kNewestOpset - kOldestOpset + 1);
    if (kind == 1) call.outputs = 1 + Below(3);
    if (kind == 2 || kind == 3) MutateAttribute(call.attributes);
    if (!input.defined()) return;
    if (kind == 4) input = Refilled(input, kAllDTypes[Below(kAllDTypes.size())], input.shape());
    if (kind >= 5 && kind <= 7) input = Refilled(input, input.dtype(), OtherShape(input.shape()));
    if (kind >= 8 && kind <= 10) input = WithOddValue(input);
    if (kind == 11) input = Tensor();
  }

 private:
  int64_t OddInteger() {
    using Limits = std::numeric_limits<int64_t>;
    constexpr int64_t kExtremes[] = {Limits::min(), Limits::max(), int64_t{1} << 32, -(1 << 30)};
    return Below(4) == 0 ? kExtremes[Below(4)] : Below(11) - 4;
  }

  Shape OtherShape(Shape shape) {
    const int64_t kind = shape.rank() == 0 ? 0 : Below(5);
    if (kind == 0) shape.push_back(Below(3));
    if (kind == 1) return SubShape(shape, 1, shape.rank());
    if (kind >= 2) shape[Below(shape.rank())] = Below(5);
    return shape;
  }

  static Tensor Refilled(const Tensor& old, DType dtype, const Shape& shape) {
    const int64_t count = old.shape().element_count();
    Tensor tensor = Tensor::Zeros(dtype, shape);
    if (dtype == DType::kString || old.dtype() == DType::kString) return tensor;
    for (int64_t index = 0; index < shape.element_count() && count > 0; ++index) {
      StoreFromDouble(dtype, tensor.data(), index, ViewOf(old).DoubleAt(index % count));
    }
    return tensor;
  }

  Tensor WithOddValue(const Tensor& old) {
    Tensor tensor = Refilled(old, old.dtype(), old.shape());
    if (tensor.dtype() == DType::kString) return tensor;
    if (const int64_t count = tensor.shape().element_count(); count > 0) {
      const double value = Below(10) == 0 ? NAN : static_cast<double>(OddInteger());
      StoreFromDouble(tensor.dtype(), tensor.data(), Below(count), value);
    }
    return tensor;
  }

  void MutateAttribute(Attributes& attributes) {
    if (attributes.entries().empty()) return;
    Attribute attribute = attributes.entries()[Below(std::ssize(attributes.entries()))];
    if (auto* number = std::get_if<int64_t>(&attribute.value)) *number = OddInteger();
    if (auto* list = std::get_if<Ints>(&attribute.value)) {
      (*list)[Below(std::ssize(*list))] = OddInteger();
    }
    attributes.Set(attribute.name, attribute.value);
    if (Below(4) == 0) attributes.Erase(attribute.name);
  }

  uint64_t state_ = 1;
};

// The call's operands, which the shape rule sees only as much of as it is entitled to.
struct MutantOperands {
  explicit MutantOperands(const Call& call) : outputs(call.outputs) {
    const OpDef& def = GetOp(call.op);
    for (const Tensor& input : call.inputs) {
      inputs.push_back(ViewOf(input));
      if (!def.shape_inputs.Has(std::ssize(inputs) - 1)) inputs.back().data = nullptr;
    }
    op = {&def, call.opset, &call.attributes, inputs, outputs};
  }

  std::vector<TensorView> inputs;
  std::vector<TensorView> outputs;
  Operation op;
};

// Runs the kernel into memory that holds `filler`, and returns the bytes of every output.
std::string RunOverFiller(const Call& call, int filler) {
  MutantOperands operands(call);
  InferOutputs(operands.op);
  for (size_t index = 0; index < call.inputs.size(); ++index) {
    operands.inputs[index] = ViewOf(call.inputs[index]);
  }
  if (operands.op.def->bound != nullptr) operands.op.def->bound(operands.op);
  if (AllOutputsEmpty(operands.op)) return "";
  std::vector<Tensor> memory;
  const auto allocate = [&](int64_t size) {
    if (size > kMostMutantBytes) ThrowOverLimit("too large for this test");
    void* bytes = memory.emplace_back(Tensor::Uninitialized(DType::kUint8, {size})).data();
    return static_cast<std::byte*>(std::memset(bytes, filler, size));
  };
  for (TensorView& output : operands.outputs) output.data = allocate(output.size_bytes());
  const int64_t workspace = ReferenceWorkspaceBytes(operands.op);
  operands.op.def->run(operands.op,
                       Workspace({allocate(workspace), static_cast<size_t>(workspace)}));
  std::string bytes;
  for (const TensorView& output : operands.outputs) {
    bytes.append(output.as<char>(), output.size_bytes());
  }
  return bytes;
}

void ExpectNoContradictionWhenLessIsKnown(const Call& call, CallMutator& random) {
  MutantOperands exact(call);
  InferOutputs(exact.op);
  MutantOperands vague(call);
  for (TensorView& input : vague.inputs) {
    if (!input.present() || random.Below(3) == 0) continue;
    input.data = nullptr;
    if (input.rank() > 0 && random.Below(2) == 0)
      input.shape[random.Below(input.rank())] = kUnknownDim;
    if (random.Below(4) == 0) input.shape = Shape::UnknownRank();
  }
  // The compiler makes these only where it knows the weights' shape, and their rules demand it.
  if (call.op.starts_with("lamina.Conv") || call.op == "lamina.QuantizedConv" ||
      call.op == "lamina.QuantizedMatMul") {
    vague.inputs[1] = exact.inputs[1];
  }
  if (call.op.starts_with("lamina.Cache")) vague.inputs[0] = exact.inputs[0];
  try {
    InferOutputs(vague.op);
  } catch (const Error& error) {
    FAIL() << "refused only when less is known: " << error.what();
  }
  for (int index = 0; index < call.outputs; ++index) {
    const Shape& shape = vague.outputs[index].shape;
    EXPECT_EQ(vague.outputs[index].dtype, exact.outputs[index].dtype);
    EXPECT_TRUE(MayBeEqual(shape, exact.outputs[index].shape)) << shape.ToString();
  }
}

std::string DescribeMutant(const Call& call) {
  std::string text = fmt::format("{} at opset {}:", call.op, call.opset);
  for (const Tensor& input : call.inputs) {
    text += fmt::format(" {} {};", DTypeName(input.dtype()), input.shape().ToString());
  }
  return text;
}

TEST(MutatedOperations, AreRefusedOrComputedInFull) {
  CallMutator mutator;
  std::vector<Call> seeds = MutationSeeds();
  for (const std::vector<Call>& more :
       {LayerMutationSeeds(), QuantizedMutationSeeds(), ContainerAndMlMutationSeeds()})
    seeds.insert(seeds.end(), more.begin(), more.end());
  for (const Call& seed : seeds) {
    ASSERT_NO_THROW(RunCall(seed)) << seed.op;
    for (int trial = 0; trial < kMutantsPerSeed; ++trial) {
      Call call = seed;
      for (int change = 0; change < trial % 4; ++change) mutator.Mutate(call);
      std::string first;
      try {
        first = RunOverFiller(call, 0x00);
      } catch (const Error&) {
        continue;
      }
      SCOPED_TRACE(DescribeMutant(call));
      EXPECT_TRUE(first == RunOverFiller(call, 0x5A)) << "the result depends on stale memory";
      ExpectNoContradictionWhenLessIsKnown(call, mutator);
    }
  }
}

}  // namespace
}  // namespace lamina::op_testing
