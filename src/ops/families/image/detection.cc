#include <algorithm>
#include <cmath>

#include "ops/families/families.h"
#include "ops/families/math/layer_rules.h"
#include "ops/iteration.h"

namespace lamina {
namespace {

enum SuppressionInput { kNmsBoxes, kNmsScores, kNmsLimit, kNmsOverlap, kNmsLeastScore };

void InferSuppression(const Operation& op) {
  RequireFloats(op, {kNmsScores});
  const Shape scores = ShapeOfRank(op, kNmsScores, 3);
  RequireShape(op, kNmsBoxes, {scores[0], scores[2], 4});
  for (const int input : {kNmsLimit, kNmsOverlap, kNmsLeastScore}) {
    RequireType(op, input, input == kNmsLimit ? kIndexTypes : kFloatTypes);
    RequireOneElement(op, input);
  }
  SetOutput(op, 0, DType::kInt64, {kUnknownDim, 3});
}

int64_t BoxesPerClass(const Operation& op) {
  const int64_t boxes = op.input(kNmsScores).shape[2];
  if (!op.has_input(kNmsLimit)) return 0;
  return std::clamp<int64_t>(ReadInt(op, kNmsLimit).value_or(boxes), 0, boxes);
}

void BoundSuppression(const Operation& op) {
  op.output(0).shape = {CheckedMul(DimProduct(op.input(kNmsScores).shape, 0, 2), BoxesPerClass(op)),
                        3};
}

struct DetectedBox {
  float score;
  int64_t index;
  std::array<float, 2> low;
  std::array<float, 2> high;

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
};

DetectedBox ReadDetectedBox(const Operation& op, int64_t image, int64_t index, float score) {
  const TensorView& boxes = op.input(kNmsBoxes);
  const int64_t first = (image * boxes.shape[1] + index) * 4;
  const bool centred = op.attrs->Flag("center_point_box");
  DetectedBox box{score, index};
  for (int axis = 0; axis < 2; ++axis) {
    const auto near = static_cast<float>(boxes.DoubleAt(first + axis));
    const auto far = static_cast<float>(boxes.DoubleAt(first + axis + 2));
    box.low[axis] = centred ? near - far / 2 : std::min(near, far);
    box.high[axis] = centred ? near + far / 2 : std::max(near, far);
  }
  return box;
}

bool OverlapsMoreThan(const DetectedBox& a, const DetectedBox& b, float threshold) {
  float shared = 1;
  for (int axis = 0; axis < 2; ++axis) {
    const float side = std::min(a.high[axis], b.high[axis]) - std::max(a.low[axis], b.low[axis]);
    if (side <= 0) return false;
    shared *= side;
  }
  return shared / (a.area() + b.area() - shared) > threshold;
}

// Moves the chosen boxes to the front, best first, and returns how many there are.
int64_t ChooseBoxes(std::span<DetectedBox> boxes, int64_t limit, float threshold) {
  std::sort(boxes.begin(), boxes.end(), [](const DetectedBox& a, const DetectedBox& b) {
    return a.score != b.score ? a.score > b.score : a.index < b.index;
  });
  int64_t chosen = 0;
  for (const DetectedBox& box : boxes) {
    if (chosen == limit) break;
    const auto hides = [&](const DetectedBox& kept) {
      return OverlapsMoreThan(kept, box, threshold);
    };
    if (std::none_of(boxes.begin(), boxes.begin() + chosen, hides)) boxes[chosen++] = box;
  }
  return chosen;
}

void RunSuppression(const Operation& op, Workspace workspace) {
  const TensorView& scores = op.input(kNmsScores);
  const int64_t classes = scores.shape[1];
  const int64_t count = scores.shape[2];
  const double overlap = op.has_input(kNmsOverlap) ? op.input(kNmsOverlap).DoubleAt(0) : 0;
  const bool has_least = op.has_input(kNmsLeastScore);
  const double least = has_least ? op.input(kNmsLeastScore).DoubleAt(0) : 0;
  const std::span<DetectedBox> boxes = workspace.Take<DetectedBox>(count);
  int64_t rows = 0;
  for (int64_t list = 0; list < scores.shape[0] * classes; ++list) {
    int64_t candidates = 0;
    for (int64_t index = 0; index < count; ++index) {
      const double score = scores.DoubleAt(list * count + index);
      if (has_least ? !(score > least) : std::isnan(score)) continue;
      boxes[candidates++] = ReadDetectedBox(op, list / classes, index, static_cast<float>(score));
    }
    const int64_t chosen =
        ChooseBoxes(boxes.first(candidates), BoxesPerClass(op), static_cast<float>(overlap));
    for (const DetectedBox& box : boxes.first(chosen)) {
      int64_t* row = op.output(0).as<int64_t>() + 3 * rows++;
      row[0] = list / classes;
      row[1] = list % classes;
      row[2] = box.index;
    }
  }
  op.output(0).shape[0] = rows;
}

int64_t CheckedRoiImage(const TensorView& x, double image) {
  if (!(image >= 0 && image < static_cast<double>(x.shape[0]))) {
    ThrowInvalid("a region refers to image {} of {}", image, x.shape[0]);
  }
  return static_cast<int64_t>(image);
}

bool RoiUsesHalfPixels(const Operation& op) {
  return ReadChoice(op, "coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) ==
             0 &&
         (op.opset >= 16 || op.attrs->Has("coordinate_transformation_mode"));
}

void InferRoiAlign(const Operation& op) {
  const DType dtype = RequireFloats(op, {1});
  RequireType(op, 2, kIndexTypes);
  ReadChoice(op, "mode", {"avg", "max"});
  RoiUsesHalfPixels(op);
  const int64_t regions =
      MergeDims(ShapeOfRank(op, 1, 2)[0], ShapeOfRank(op, 2, 1)[0], "the number of regions");
  RequireShape(op, 1, {regions, 4});
  SetOutput(op, 0, dtype,
            {regions, ShapeOfRank(op, 0, 4)[1], CountAttribute(op, "output_height", 1),
             CountAttribute(op, "output_width", 1)});
}

// Where one region is sampled along the height (axis 2) or the width (axis 3).
class RoiSamples {
 public:
  struct Pair {
    std::array<int64_t, 2> index{};
    std::array<double, 2> weight{};
  };

  RoiSamples(const Operation& op, int64_t region, int axis) : size_(op.input(0).shape[axis]) {
    constexpr float kMaxSamples = 4096;  // A bin's count comes from data, and must not hang a run.
    const bool half_pixels = RoiUsesHalfPixels(op);
    const auto corner = [&](int index) {
      const auto at = static_cast<float>(op.input(1).DoubleAt(region * 4 + index + 3 - axis));
      return at * op.attrs->Float("spatial_scale", 1) - (half_pixels ? 0.5F : 0);
    };
    start_ = corner(0);
    const float length = half_pixels ? corner(2) - start_ : std::max(corner(2) - start_, 1.0F);
    bin_ = length / static_cast<float>(op.output(0).shape[axis]);
    const int64_t ratio = op.attrs->Int("sampling_ratio", 0);
    const float count = ratio > 0 ? static_cast<float>(ratio) : std::ceil(bin_);
    if (count > kMaxSamples) ThrowOverLimit("a region needs {} samples across each bin", count);
    count_ = count > 0 ? static_cast<int64_t>(count) : 0;
  }

  int64_t count() const { return count_; }

  Pair At(int64_t bin, int64_t sample) const {
    const double at = start_ + bin_ * (static_cast<double>(bin) + (sample + 0.5) / count_);
    if (!(at >= -1 && at <= static_cast<double>(size_))) return {};
    const double inside = std::clamp(at, 0.0, static_cast<double>(size_ - 1));
    const auto low = static_cast<int64_t>(inside);
    const double fraction = inside - static_cast<double>(low);
    return {{low, std::min(low + 1, size_ - 1)}, {1 - fraction, fraction}};
  }

 private:
  int64_t size_;
  float start_;
  float bin_;
  int64_t count_;
};

// ONNX's "max" takes the largest weighted corner, and not the largest interpolated value.
double PoolRoiBin(const TensorView& x, int64_t plane, const RoiSamples& rows, int64_t bin_row,
                  const RoiSamples& columns, int64_t bin_column, bool take_max) {
  const int64_t samples = rows.count() * columns.count();
  if (samples == 0 || x.count() == 0) return 0;
  double sum = 0;
  double largest = -HUGE_VAL;
  for (int64_t sample = 0; sample < samples; ++sample) {
    const RoiSamples::Pair row = rows.At(bin_row, sample / columns.count());
    const RoiSamples::Pair column = columns.At(bin_column, sample % columns.count());
    for (int corner = 0; corner < 4; ++corner) {
      const int64_t index =
          (plane * x.shape[2] + row.index[corner / 2]) * x.shape[3] + column.index[corner % 2];
      const double share = row.weight[corner / 2] * column.weight[corner % 2] * x.DoubleAt(index);
      sum += share;
      largest = std::max(largest, share);
    }
  }
  return take_max ? largest : sum / static_cast<double>(samples);
}

void RunRoiAlign(const Operation& op, Workspace /*workspace*/) {
  const TensorView& x = op.input(0);
  const Shape& shape = op.output(0).shape;
  const bool take_max = op.attrs->String("mode", "avg") == "max";
  int64_t output = 0;
  for (int64_t region = 0; region < shape[0]; ++region) {
    const int64_t first_plane = CheckedRoiImage(x, op.input(2).DoubleAt(region)) * shape[1];
    const RoiSamples rows(op, region, 2);
    const RoiSamples columns(op, region, 3);
    ForEachIndex(SubShape(shape, 1, 4), [&](const Shape& at) {
      WriteOutput(op, 0, output++,
                  PoolRoiBin(x, first_plane + at[0], rows, at[1], columns, at[2], take_max));
    });
  }
}

void InferMaxRoiPool(const Operation& op) {
  const std::span<const int64_t> pooled = op.attrs->Ints("pooled_shape");
  if (pooled.size() != 2 || pooled[0] < 1 || pooled[1] < 1) {
    ThrowInvalid("pooled_shape must hold two positive sizes");
  }
  RequireShape(op, 1, {kUnknownDim, 5});
  SetOutput(op, 0, RequireFloats(op),
            {ShapeOfRank(op, 1, 2)[0], ShapeOfRank(op, 0, 4)[1], pooled[0], pooled[1]});
}

// The pixels of one bin, along the height (axis 2) or the width (axis 3).
RowRange RoiBinPixels(const Operation& op, const Shape& at, int axis) {
  const auto corner = [&](int index) {
    const auto value = static_cast<float>(op.input(1).DoubleAt(at[0] * 5 + index + 4 - axis));
    return std::round(value * op.attrs->Float("spatial_scale", 1));
  };
  const float start = corner(0);
  const float bin =
      std::max(corner(2) - start + 1, 1.0F) / static_cast<float>(op.output(0).shape[axis]);
  const auto inside = [size = op.input(0).shape[axis]](double pixel) {
    if (pixel >= static_cast<double>(size)) return size;
    return pixel > 0 ? static_cast<int64_t>(pixel) : 0;
  };
  return {inside(start + std::floor(static_cast<float>(at[axis]) * bin)),
          inside(start + std::ceil(static_cast<float>(at[axis] + 1) * bin))};
}

void RunMaxRoiPool(const Operation& op, Workspace /*workspace*/) {
  const TensorView& x = op.input(0);
  int64_t output = 0;
  ForEachIndex(op.output(0).shape, [&](const Shape& at) {
    const int64_t plane = CheckedRoiImage(x, op.input(1).DoubleAt(at[0] * 5)) * x.shape[1] + at[1];
    const RowRange rows = RoiBinPixels(op, at, 2);
    const RowRange columns = RoiBinPixels(op, at, 3);
    double largest = rows.size() > 0 && columns.size() > 0 ? -HUGE_VAL : 0;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t column = columns.begin; column < columns.end; ++column) {
        largest = std::max(largest, x.DoubleAt((plane * x.shape[2] + row) * x.shape[3] + column));
      }
    }
    WriteOutput(op, 0, output++, largest);
  });
}

constexpr OpDef kDetectionOps[] = {
    {.name = "NonMaxSuppression",
     .since_opset = 10,
     .inputs = {2, 5},
     .attributes = "center_point_box",
     .infer = InferSuppression,
     .shape_inputs = {kNmsLimit},
     .bound = BoundSuppression,
     .run = RunSuppression,
     .workspace_bytes =
         [](const Operation& op) {
           return Workspace::BytesFor<DetectedBox>(op.input(kNmsScores).shape[2]);
         }},
    {.name = "RoiAlign",
     .since_opset = 10,
     .inputs = {3, 3},
     .attributes = "coordinate_transformation_mode mode output_height output_width sampling_ratio "
                   "spatial_scale",
     .infer = InferRoiAlign,
     .run = RunRoiAlign,
     .flops = [](const Operation& op) { return 32 * OneFlopPerOutput(op); }},
    {.name = "MaxRoiPool",
     .inputs = {2, 2},
     .attributes = "pooled_shape spatial_scale",
     .infer = InferMaxRoiPool,
     .run = RunMaxRoiPool,
     .flops = OneFlopPerOutput},
};

}  // namespace

std::span<const OpDef> DetectionOps() { return kDetectionOps; }

}  // namespace lamina
