// Pooling, resizing, and moving pixels between axes.

#include <algorithm>
#include <cmath>

#include "import/tflite/builtins/layers.h"

namespace lamina::tflite {
namespace {

void Pool(Translation& t) { t.SetImage(t.Add(t.builtin().op, {t.Image(0)}, WindowAttributes(t))); }

// A window over the whole image is a mean, which squeeze-and-excite blocks are recognised by.
void AveragePool(Translation& t) {
  const Shape& shape = t.Stored(0)->shape;
  const Numbers filter = SpatialOptions(t, "filter");
  const bool is_global = shape.rank() == 4 && filter == Numbers{shape[1], shape[2]} &&
                         (!PadsToSame(t) || SpatialOptions(t, "stride") == filter);
  if (!is_global) return Pool(t);
  t.SetImage(t.Add("GlobalAveragePool", {t.Image(0)}));
}

void L2Pool(Translation& t) {
  Value* x = t.Image(0);
  Value* mean = t.Main(t.Add("AveragePool", {t.Add("Mul", {x, x})}, WindowAttributes(t)));
  t.SetImage(t.Add("Sqrt", {mean}));
}

void LocalResponseNorm(Translation& t) {
  const Attributes& options = t.options();
  const int64_t size = 2 * options.Int("radius") + 1;
  t.SetImage(t.Add("LRN", {t.Image(0)},
                   {{"size", size},
                    {"alpha", options.Float("alpha") * static_cast<float>(size)},
                    {"beta", options.Float("beta")},
                    {"bias", options.Float("bias")}}));
}

Value* Resized(Translation& t, Value* image, Attributes attributes) {
  t.RequireRank(image, 4);
  const bool aligns = t.options().Flag("align_corners");
  const bool centres = t.options().Flag("half_pixel_centers");
  if (aligns && centres) ThrowUnsupported("it has both align_corners and half_pixel_centers");
  const std::string_view unaligned = centres ? "half_pixel" : "asymmetric";
  attributes.Set("coordinate_transformation_mode",
                 std::string(aligns ? "align_corners" : unaligned));
  attributes.Set("axes", Numbers{1, 2});
  return t.Add("Resize", {image, nullptr, nullptr, t.Int64List(1)}, std::move(attributes));
}

void ResizeBilinear(Translation& t) {
  t.SetReal(Resized(t, t.Real(0), {{"mode", std::string("linear")}}));
}

void ResizeNearest(Translation& t) {
  const bool rounds = t.options().Flag("align_corners") || t.options().Flag("half_pixel_centers");
  t.Set(Resized(t, t.Stored(0),
                {{"nearest_mode", std::string(rounds ? "round_prefer_ceil" : "floor")}}));
}

// Sees `x` as having the axes `split`, transposes those, and merges them into `merged`.
Value* Regrouped(Translation& t, Value* x, const std::vector<Value*>& split, const Numbers& order,
                 const std::vector<Value*>& merged) {
  return t.Reshape(t.Main(t.Transpose(t.Reshape(x, t.Join(split)), order)), t.Join(merged));
}

int64_t BlockSize(const Translation& t) {
  const int64_t size = t.options().Int("block_size");
  if (size < 1) ThrowInvalid("its block size is {}", size);
  t.RequireRank(t.Stored(0), 4);
  return size;
}

void DepthToSpace(Translation& t) {
  const int64_t block = BlockSize(t);
  Value* x = t.Stored(0);
  Value* depth = t.Add("Div", {t.Dims(x, 3, 4), t.Int(block * block)});
  Value* grown = t.Add("Mul", {t.Dims(x, 0, 3), t.Ints({1, block, block})});
  t.Set(Regrouped(t, x, {t.Dims(x, 0, 3), t.Ints({block, block}), depth}, {0, 1, 3, 2, 4, 5},
                  {grown, depth}));
}

void SpaceToDepth(Translation& t) {
  const int64_t block = BlockSize(t);
  Value* x = t.Stored(0);
  Value* shrunk = t.Add("Div", {t.Dims(x, 0, 3), t.Ints({1, block, block})});
  Value* side = t.Ints({block});
  t.Set(Regrouped(
      t, x, {t.Slice(shrunk, 0, 0, 2), side, t.Slice(shrunk, 0, 2), side, t.Dims(x, 3, 4)},
      {0, 1, 3, 2, 4, 5}, {shrunk, t.Add("Mul", {t.Dims(x, 3, 4), t.Int(block * block)})}));
}

// The blocks of an image with one or two spatial axes, and the pads or crops as Pad lists them.
struct BatchBlocks {
  explicit BatchBlocks(Translation& t)
      : sides(t.Constants(1, "block shape")),
        axes(static_cast<int>(sides.size())),
        borders(t.Reshape(t.Transpose(t.Int64s(2), {1, 0}), {-1})) {
    if (axes < 1 || axes > 2) ThrowInvalid("its blocks have {} axes", sides.size());
    t.RequireRank(t.Stored(0), axes + 2);
    for (const int64_t side : sides) {
      if (side < 1) ThrowInvalid("a side of its blocks is {}", side);
      count = CheckedMul(count, side);
    }
  }

  Numbers sides;
  int axes;
  Value* borders;
  int64_t count = 1;
};

void SpaceToBatch(Translation& t) {
  const BatchBlocks blocks(t);
  const int axes = blocks.axes;
  const Encoding& encoding = t.OutputEncoding();
  const int64_t zero = encoding.is_quantized() ? encoding.zero_points[0] : 0;
  Value* x = t.Add(
      "Pad", {t.Stored(0), blocks.borders, t.Like(t.Stored(0)->dtype, static_cast<double>(zero)),
              t.Ints(CountingNumbers(1, axes + 1))});
  Value* grid = t.Add("Div", {t.Dims(x, 1, axes + 1), t.Ints(blocks.sides)});
  Value* channels = t.Dims(x, axes + 1, axes + 2);
  std::vector<Value*> split = {t.Dims(x, 0, 1)};
  for (int axis = 0; axis < axes; ++axis) {
    split.insert(split.end(), {t.Slice(grid, 0, axis, axis + 1), t.Ints({blocks.sides[axis]})});
  }
  split.push_back(channels);
  t.Set(Regrouped(t, x, split, axes == 1 ? Numbers{2, 0, 1, 3} : Numbers{2, 4, 0, 1, 3, 5},
                  {t.Add("Mul", {split[0], t.Int(blocks.count)}), grid, channels}));
}

void BatchToSpace(Translation& t) {
  const BatchBlocks blocks(t);
  const int axes = blocks.axes;
  Value* x = t.Stored(0);
  Value* batch = t.Add("Div", {t.Dims(x, 0, 1), t.Int(blocks.count)});
  Value* grown = t.Add("Mul", {t.Dims(x, 1, axes + 1), t.Ints(blocks.sides)});
  Value* whole = Regrouped(t, x, {t.Ints(blocks.sides), batch, t.Dims(x, 1, axes + 2)},
                           axes == 1 ? Numbers{1, 2, 0, 3} : Numbers{2, 3, 0, 4, 1, 5},
                           {batch, grown, t.Dims(x, axes + 1, axes + 2)});
  t.Set(t.Add("Slice", {whole, t.Slice(blocks.borders, 0, 0, axes),
                        t.Add("Sub", {grown, t.Slice(blocks.borders, 0, axes)}),
                        t.Ints(CountingNumbers(1, axes + 1))}));
}

// MediaPipe's pair. Windows do not overlap, and an index counts the positions inside its window.
Numbers TiledWindow(const Translation& t) {
  t.RequireRank(t.Stored(0), 4);
  Numbers filter = SpatialOptions(t, "filter");
  if (filter != SpatialOptions(t, "stride")) ThrowUnsupported("its strides are not its window");
  return filter;
}

void MaxPoolWithIndices(Translation& t) {
  const Numbers window = TiledWindow(t);
  Value* x = t.Real(0);
  Numbers pads(8, 0);
  Numbers grid;
  for (const int axis : {1, 2}) {
    const int64_t size = t.SizeOf(x, axis);
    const int64_t side = window[axis - 1];
    grid.push_back(PadsToSame(t) ? CeilDiv(size, side) : size / side);
    const int64_t growth = grid.back() * side - size;
    pads[axis] = std::max<int64_t>(growth, 0) / 2;
    pads[axis + 4] = growth - pads[axis];
  }
  Value* padded = t.Add("Pad", {x, t.Ints(pads), t.Like(x->dtype, -HUGE_VAL)});
  Value* batch = t.Dims(x, 0, 1);
  Value* channels = t.Dims(x, 3, 4);
  Value* windows = Regrouped(
      t, padded, {batch, t.Ints({grid[0], window[0], grid[1], window[1]}), channels},
      {0, 1, 3, 2, 4, 5}, {batch, t.Ints({grid[0], grid[1], window[0] * window[1]}), channels});
  t.SetReal(t.Reduce("ReduceMax", windows, {3}, false));
  Value* best = t.Add("ArgMax", {windows}, {{"axis", int64_t{3}}, {"keepdims", int64_t{0}}});
  t.Set(t.Cast(best, t.OutputType(1)), 1);
}

void MaxUnpool(Translation& t) {
  const Numbers window = TiledWindow(t);
  Value* x = t.Real(0);
  const Numbers window_axes = {2, 4};
  Value* positions =
      t.Reshape(t.CountUpTo(t.Int(window[0] * window[1])), {window[0], 1, window[1], 1});
  Value* is_chosen = t.Add("Equal", {t.Unsqueeze(t.Int64s(1), window_axes), positions});
  Value* spread =
      t.Main(t.Add("Where", {is_chosen, t.Unsqueeze(x, window_axes), t.Like(x->dtype, 0)}));
  t.SetReal(t.Reshape(spread, t.Add("Mul", {t.ShapeOf(x), t.Ints({1, window[0], window[1], 1})})));
}

constexpr OptionLayout kPoolOptions = {
    5, {{kPadding, {"stride_w"}, {"stride_h"}, {"filter_w"}, {"filter_h"}, kActivation}}};
constexpr OptionLayout kCustomPoolOptions = {0, kPoolOptions.options, OptionLayout::kRawInts};
constexpr OptionLayout kResponseNormOptions = {
    13,
    {{{"radius"}, {"bias", Option::kFloat}, {"alpha", Option::kFloat}, {"beta", Option::kFloat}}}};
constexpr Option kAlignCorners = {"align_corners", Option::kByte};
constexpr Option kHalfPixelCenters = {"half_pixel_centers", Option::kByte};
constexpr OptionLayout kBilinearOptions = {15, {{{}, {}, kAlignCorners, kHalfPixelCenters}}};
constexpr OptionLayout kNearestOptions = {74, {{kAlignCorners, kHalfPixelCenters}}};
constexpr OptionLayout kSpaceToDepthOptions = {19, {{{"block_size"}}}};
constexpr OptionLayout kDepthToSpaceOptions = {94, {{{"block_size"}}}};

constexpr Builtin kImageBuiltins[] = {
    {"AVERAGE_POOL_2D", AveragePool, {1, 1}, &kPoolOptions, "AveragePool"},
    {"MAX_POOL_2D", Pool, {1, 1}, &kPoolOptions, "MaxPool"},
    {"L2_POOL_2D", L2Pool, {1, 1}, &kPoolOptions},
    {"LOCAL_RESPONSE_NORMALIZATION", LocalResponseNorm, {1, 1}, &kResponseNormOptions},
    {"RESIZE_BILINEAR", ResizeBilinear, {2, 2}, &kBilinearOptions},
    {"RESIZE_NEAREST_NEIGHBOR", ResizeNearest, {2, 2}, &kNearestOptions},
    {"DEPTH_TO_SPACE", DepthToSpace, {1, 1}, &kDepthToSpaceOptions},
    {"SPACE_TO_DEPTH", SpaceToDepth, {1, 1}, &kSpaceToDepthOptions},
    {"SPACE_TO_BATCH_ND", SpaceToBatch, {3, 3}},
    {"BATCH_TO_SPACE_ND", BatchToSpace, {3, 3}},
    {"MaxPoolingWithArgmax2D", MaxPoolWithIndices, {1, 1}, &kCustomPoolOptions, "", {2, 2}},
    {"MaxUnpooling2D", MaxUnpool, {2, 2}, &kCustomPoolOptions},
};

}  // namespace

std::span<const Builtin> ImageBuiltins() { return kImageBuiltins; }

}  // namespace lamina::tflite
