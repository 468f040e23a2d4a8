// Convolutions, plain and transposed.

#include <algorithm>

#include "import/tflite/builtins/layers.h"

namespace lamina::tflite {
namespace {

void Convolve(Translation& t, Value* weights, int64_t channels_per_group) {
  Attributes attributes = WindowAttributes(t);
  const int64_t channels = t.Stored(0)->shape[t.RankOf(weights) - 1];
  if (IsKnown(channels) && channels_per_group > 0) {
    attributes.Set("group", channels / channels_per_group);
  }
  Value* bias = t.Bias(2, 0, 1);
  if (IsFloat(weights->dtype)) {
    return t.SetImage(t.Add("Conv", {t.Image(0), weights, bias}, std::move(attributes)));
  }
  const Numbers per_channel = {-1, 1, 1};
  Value* y =
      DynamicRangeLayer(t, "ConvInteger", t.Image(0), weights, per_channel, std::move(attributes));
  t.SetImage(t.Plus(y, bias != nullptr ? t.Reshape(bias, per_channel) : nullptr));
}

void Conv2d(Translation& t) {
  const Numbers to_oihw = {0, 3, 1, 2};
  t.RequireRank(t.Stored(0), 4);
  t.RequireRank(t.Stored(1), 4);
  // Images of a batch must not share a scale, so there the weights are widened instead.
  const bool in_integers = IsDynamicRange(t) && t.Stored(0)->shape[0] == 1;
  Convolve(t, in_integers ? t.Transpose(t.Stored(1), to_oihw) : t.Weights(1, to_oihw),
           t.SizeOf(t.Stored(1), 3));
}

void DepthwiseConv2d(Translation& t) {
  t.RequireRank(t.Stored(0), 4);
  t.SizeOf(t.Stored(0), 3);  // It gives the groups.
  Convolve(t, t.Weights(1, {3, 0, 1, 2}), 1);
}

void Conv3d(Translation& t) {
  t.RequireRank(t.Stored(0), 5);
  Convolve(t, t.Weights(1, {4, 3, 0, 1, 2}), t.SizeOf(t.Stored(1), 3));
}

// The spatial sizes of a transposed convolution before anything is cropped.
Value* UncroppedSizes(Translation& t, Value* x, Value* weights) {
  const int rank = t.RankOf(weights);
  const auto span = [&](Value* tensor, Numbers steps) {
    steps.resize(rank - 2, 1);
    return t.Add("Mul", {t.Add("Sub", {t.Dims(tensor, 2, rank), t.Int(1)}), t.Ints(steps)});
  };
  Value* last = t.Add(
      "Add", {span(x, SpatialOptions(t, "stride")), span(weights, SpatialOptions(t, "dilation"))});
  return t.Add("Add", {last, t.Int(1)});
}

// `excess` is how much longer each uncropped axis is than the output, or shorter if negative.
void ConvolveTransposed(Translation& t, Value* x, Value* weights, Value* bias, Value* excess) {
  Attributes attributes = WindowAttributes(t);
  attributes.Erase("auto_pad");
  Value* begins = PadsToSame(t) ? t.Add("Div", {t.Add("Max", {excess, t.Int(0)}), t.Int(2)})
                                : t.Add("Mul", {excess, t.Int(0)});
  Value* crops = t.Join({begins, t.Add("Sub", {excess, begins})});
  const int64_t axes = t.RankOf(weights) - 2;
  if (std::optional<Numbers> pads = NumbersIn(crops)) {
    Numbers growth;
    for (int64_t& pad : std::span(*pads).last(axes)) {
      growth.push_back(std::max<int64_t>(-pad, 0));
      pad += growth.back();
    }
    attributes.Set("pads", *pads);
    attributes.Set("output_padding", growth);
    return t.SetImage(t.Add("ConvTranspose", {x, weights, bias}, std::move(attributes)));
  }
  Value* whole = t.Main(t.Add("ConvTranspose", {x, weights}, std::move(attributes)));
  Value* y =
      t.Add("Pad", {whole, t.Add("Neg", {crops}), nullptr, t.Ints(CountingNumbers(2, axes + 2))});
  t.SetImage(
      t.Plus(y, bias != nullptr ? t.Unsqueeze(bias, CountingNumbers(1, axes + 1)) : nullptr));
}

void ConvolveToShape(Translation& t, const Numbers& weight_order) {
  const int rank = static_cast<int>(weight_order.size());
  t.RequireRank(t.Stored(2), rank);
  Value* x = t.Image(2);
  Value* weights = t.Weights(1, weight_order);
  Value* sizes = t.Slice(t.Int64List(0), 0, 1, rank - 1);
  ConvolveTransposed(t, x, weights, t.Bias(3, 2, 1),
                     t.Add("Sub", {UncroppedSizes(t, x, weights), sizes}));
}

// MediaPipe's, which is given no output shape. With SAME, sizes are multiplied by the strides.
void TransposeConvWithBias(Translation& t) {
  t.RequireRank(t.Stored(0), 4);
  Value* weights = t.Weights(1, {3, 0, 1, 2});
  Value* excess = PadsToSame(t)
                      ? t.Add("Sub", {t.Dims(weights, 2, 4), t.Ints(SpatialOptions(t, "stride"))})
                      : t.Ints({0, 0});
  ConvolveTransposed(t, t.Image(0), weights, t.Bias(2, 0, 1), excess);
}

constexpr Option kDilationD = {"dilation_d", Option::kInt, 1};
constexpr Option kDilationW = {"dilation_w", Option::kInt, 1};
constexpr Option kDilationH = {"dilation_h", Option::kInt, 1};
constexpr OptionLayout kConvOptions = {
    1, {{kPadding, {"stride_w"}, {"stride_h"}, kActivation, kDilationW, kDilationH}}};
constexpr OptionLayout kDepthwiseOptions = {
    2, {{kPadding, {"stride_w"}, {"stride_h"}, {}, kActivation, kDilationW, kDilationH}}};
constexpr OptionLayout kConv3dOptions = {106,
                                         {{kPadding,
                                           {"stride_d"},
                                           {"stride_w"},
                                           {"stride_h"},
                                           kActivation,
                                           kDilationD,
                                           kDilationW,
                                           kDilationH}}};
constexpr OptionLayout kTransposeConvOptions = {
    49, {{kPadding, {"stride_w"}, {"stride_h"}, kActivation}}};
constexpr OptionLayout kTransposeBiasOptions = {
    0, {{kPadding, {"stride_w"}, {"stride_h"}}}, OptionLayout::kRawInts};

constexpr Builtin Filtering(std::string_view name, void (*translate)(Translation&), int inputs,
                            const OptionLayout& options) {
  return {.name = name,
          .translate = translate,
          .inputs = {inputs, inputs + 1},
          .options = &options,
          .weights_input = 1};
}

constexpr Builtin kConvolutionBuiltins[] = {
    Filtering("CONV_2D", Conv2d, 2, kConvOptions),
    Filtering("DEPTHWISE_CONV_2D", DepthwiseConv2d, 2, kDepthwiseOptions),
    Filtering("CONV_3D", Conv3d, 2, kConv3dOptions),
    Filtering(
        "TRANSPOSE_CONV",
        [](Translation& t) {
          ConvolveToShape(t, {3, 0, 1, 2});
        },
        3, kTransposeConvOptions),
    Filtering(
        "CONV_3D_TRANSPOSE",
        [](Translation& t) {
          ConvolveToShape(t, {4, 3, 0, 1, 2});
        },
        3, kConv3dOptions),
    Filtering("Convolution2DTransposeBias", TransposeConvWithBias, 2, kTransposeBiasOptions),
};

}  // namespace

std::span<const Builtin> ConvolutionBuiltins() { return kConvolutionBuiltins; }

}  // namespace lamina::tflite
