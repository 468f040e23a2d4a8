#include <algorithm>
#include <cmath>

#include "ops/families/families.h"
#include "ops/families/math/layer_rules.h"
#include "ops/fused.h"
#include "ops/iteration.h"
#include "ops/numbers.h"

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

void InferChosenBoxes(const Operation& op) {
  InferSuppression(op);
  const Shape scores = ShapeOfRank(op, kNmsScores, 3);
  const std::optional<int64_t> limit = ReadInt(op, kNmsLimit);
  if (limit.value_or(0) < 0) ThrowInvalid("its limit is negative");
  SetOutput(op, 0, DType::kInt64, {scores[0], scores[1], limit.value_or(kUnknownDim)});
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
  int64_t index;
  std::array<float, 2> low;
  std::array<float, 2> high;

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
};

DetectedBox ReadDetectedBox(const Operation& op, int64_t image, int64_t index) {
  const TensorView& boxes = op.input(kNmsBoxes);
  const int64_t first = (image * boxes.shape[1] + index) * 4;
  const bool centred = op.attrs->Flag("center_point_box");
  DetectedBox box{index};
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

struct BoxCandidate {
  float score;
  int64_t index;

  bool operator<(const BoxCandidate& other) const {
    return score != other.score ? score < other.score : index > other.index;
  }
};

// The boxes of one image and class whose scores are high enough.
std::span<BoxCandidate> FindCandidates(const Operation& op, int64_t list,
                                       std::span<BoxCandidate> room) {
  const bool has_least = op.has_input(kNmsLeastScore);
  const double least = has_least ? op.input(kNmsLeastScore).DoubleAt(0) : 0;
  size_t found = 0;
  DispatchFloat(op.input(kNmsScores).dtype, [&]<typename T>(T) {
    const T* scores = op.input(kNmsScores).as<T>() + list * std::ssize(room);
    for (int64_t index = 0; index < std::ssize(room); ++index) {
      if (has_least ? scores[index] > least : !std::isnan(scores[index])) {
        room[found++] = {static_cast<float>(scores[index]), index};
      }
    }
  });
  return room.first(found);
}

// Best first. A heap orders only as many candidates as are looked at.
std::span<DetectedBox> ChooseBoxes(const Operation& op, int64_t image,
                                   std::span<BoxCandidate> candidates,
                                   std::span<DetectedBox> room) {
  const auto threshold =
      static_cast<float>(op.has_input(kNmsOverlap) ? op.input(kNmsOverlap).DoubleAt(0) : 0);
  std::make_heap(candidates.begin(), candidates.end());
  auto next = room.begin();
  for (auto end = candidates.end(); end != candidates.begin() && next != room.end(); --end) {
    const DetectedBox box = ReadDetectedBox(op, image, candidates.front().index);
    std::pop_heap(candidates.begin(), end);
    const auto hides = [&](const DetectedBox& kept) {
      return OverlapsMoreThan(kept, box, threshold);
    };
    if (std::none_of(room.begin(), next, hides)) *next++ = box;
  }
  return {room.begin(), next};
}

int64_t SuppressionWorkspaceBytes(const Operation& op) {
  return CheckedAdd(Workspace::BytesFor<BoxCandidate>(op.input(kNmsScores).shape[2]),
                    Workspace::BytesFor<DetectedBox>(BoxesPerClass(op)));
}

void RunChooseBoxes(const Operation& op, Workspace workspace) {
  const Shape& scores = op.input(kNmsScores).shape;
  const std::span<BoxCandidate> candidates = workspace.Take<BoxCandidate>(scores[2]);
  const std::span<DetectedBox> room = workspace.Take<DetectedBox>(BoxesPerClass(op));
  int64_t* next = op.output(0).as<int64_t>();
  for (int64_t list = 0; list < scores[0] * scores[1]; ++list) {
    const std::span<const DetectedBox> chosen =
        ChooseBoxes(op, list / scores[1], FindCandidates(op, list, candidates), room);
    for (const DetectedBox& box : chosen) *next++ = box.index;
    next = std::fill_n(next, op.output(0).shape[2] - std::ssize(chosen), -1);
  }
}

void RunSuppression(const Operation& op, Workspace workspace) {
  const Shape& scores = op.input(kNmsScores).shape;
  const int64_t classes = scores[1];
  const std::span<BoxCandidate> candidates = workspace.Take<BoxCandidate>(scores[2]);
  const std::span<DetectedBox> chosen = workspace.Take<DetectedBox>(BoxesPerClass(op));
  int64_t rows = 0;
  for (int64_t list = 0; list < scores[0] * classes; ++list) {
    for (const DetectedBox& box :
         ChooseBoxes(op, list / classes, FindCandidates(op, list, candidates), chosen)) {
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

// Channels share their sampling places, so this many are pooled at a time.
constexpr int64_t kRoiChannels = 64;

// ONNX's "max" takes the largest weighted corner, and not the largest interpolated value.
template <typename T>
void PoolRoiBin(const T* planes, const Shape& x, const RoiSamples& rows, int64_t bin_row,
                const RoiSamples& columns, int64_t bin_column, bool take_max,
                std::span<double> results) {
  const int64_t plane = x[2] * x[3];
  const int64_t samples = plane > 0 ? rows.count() * columns.count() : 0;
  std::fill(results.begin(), results.end(), take_max && samples > 0 ? -HUGE_VAL : 0);
  for (int64_t sample = 0; sample < samples; ++sample) {
    const RoiSamples::Pair row = rows.At(bin_row, sample / columns.count());
    const RoiSamples::Pair column = columns.At(bin_column, sample % columns.count());
    const T* above = planes + row.index[0] * x[3];
    const T* below = planes + row.index[1] * x[3];
    const auto [left, right] = column.index;
    for (double& result : results) {
      const double a = row.weight[0] * column.weight[0] * above[left];
      const double b = row.weight[0] * column.weight[1] * above[right];
      const double c = row.weight[1] * column.weight[0] * below[left];
      const double d = row.weight[1] * column.weight[1] * below[right];
      result = take_max ? std::max({result, a, b, c, d}) : result + (a + b + c + d);
      above += plane;
      below += plane;
    }
  }
  if (take_max || samples == 0) return;
  for (double& result : results) result /= static_cast<double>(samples);
}

template <typename T>
void AlignRegion(const Operation& op, int64_t region) {
  const TensorView& x = op.input(0);
  const Shape& shape = op.output(0).shape;
  const bool take_max = op.attrs->String("mode", "avg") == "max";
  const int64_t first_plane = CheckedRoiImage(x, op.input(2).DoubleAt(region)) * shape[1];
  const RoiSamples rows(op, region, 2);
  const RoiSamples columns(op, region, 3);
  const int64_t bins = shape[2] * shape[3];
  std::array<double, kRoiChannels> room;
  for (int64_t channel = 0; channel < shape[1]; channel += kRoiChannels) {
    const std::span<double> results(room.data(), std::min(kRoiChannels, shape[1] - channel));
    const T* planes = x.as<T>() + (first_plane + channel) * x.shape[2] * x.shape[3];
    for (int64_t bin = 0; bin < bins; ++bin) {
      PoolRoiBin(planes, x.shape, rows, bin / shape[3], columns, bin % shape[3], take_max, results);
      StoreNumbers(op.output(0), (region * shape[1] + channel) * bins + bin, bins, results);
    }
  }
}

void RunRoiAlign(const Operation& op, Workspace /*workspace*/) {
  DispatchFloat(op.input(0).dtype, [&]<typename T>(T) {
    for (int64_t region = 0; region < op.output(0).shape[0]; ++region) AlignRegion<T>(op, region);
  });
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

template <typename T>
void MaxPoolRoiBin(const Operation& op, const Shape& at) {
  const Shape& x = op.input(0).shape;
  const Shape& y = op.output(0).shape;
  const int64_t image = CheckedRoiImage(op.input(0), op.input(1).DoubleAt(at[0] * 5));
  const RowRange rows = RoiBinPixels(op, at, 2);
  const RowRange columns = RoiBinPixels(op, at, 3);
  for (int64_t channel = 0; channel < x[1]; ++channel) {
    const T* plane = op.input(0).as<T>() + (image * x[1] + channel) * x[2] * x[3];
    T largest = rows.size() > 0 && columns.size() > 0 ? -INFINITY : 0;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t column = columns.begin; column < columns.end; ++column) {
        largest = std::max(largest, plane[row * x[3] + column]);
      }
    }
    op.output(0).as<T>()[((at[0] * y[1] + channel) * y[2] + at[2]) * y[3] + at[3]] = largest;
  }
}

void RunMaxRoiPool(const Operation& op, Workspace /*workspace*/) {
  Shape bins = op.output(0).shape;
  bins[1] = 1;
  DispatchFloat(op.input(0).dtype, [&]<typename T>(T) {
    ForEachIndex(bins, [&](const Shape& at) { MaxPoolRoiBin<T>(op, at); });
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
     .workspace_bytes = SuppressionWorkspaceBytes},
    {.name = fused::kChooseBoxes,
     .inputs = {5, 5},
     .infer = InferChosenBoxes,
     .shape_inputs = {kNmsLimit},
     .run = RunChooseBoxes,
     .workspace_bytes = SuppressionWorkspaceBytes},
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

Family<OpDef> DetectionOps() { return kFamilyOf<kDetectionOps>; }

}  // namespace lamina
