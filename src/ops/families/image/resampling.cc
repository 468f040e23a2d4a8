#include <cmath>

#include "ops/families/families.h"
#include "ops/families/math/layer_rules.h"
#include "ops/forms/resize.h"
#include "ops/iteration.h"

namespace lamina {
namespace {

// The lists that hold one value for each axis give away the rank.
Shape ResizedShapeOfUnknownInput(const Operation& op) {
  if (op.attrs->Has("axes")) return Shape::UnknownRank();
  for (int input = op.opset < 11 ? 1 : 2; input < op.input_count(); ++input) {
    const int64_t length = op.has_input(input) ? ListLength(op, input) : 0;
    if (length > 0 && length <= Shape::kMaxRank) {
      return FilledShape(static_cast<int>(length), kUnknownDim);
    }
  }
  return Shape::UnknownRank();
}

void InferResize(const Operation& op) {
  const Resizing resizing = Resizing::Read(op);
  if (resizing.mode != ResizeMode::kNearest) RequireType(op, 0, kNumberTypes);
  Shape shape = op.input(0).shape;
  for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = resizing.axes[axis].output;
  SetOutput(op, 0, op.input(0).dtype, shape.has_rank() ? shape : ResizedShapeOfUnknownInput(op));
}

int64_t ResizeWorkspace(const Operation& op) {
  const Resizing resizing = Resizing::Read(op);
  int64_t bytes = 0;
  for (const ResizeAxis& axis : std::span(resizing.axes).first(op.input(0).rank())) {
    const int64_t taps = CheckedMul(axis.output, resizing.TapCount(axis));
    bytes = CheckedAdd(bytes, Workspace::BytesFor<SampleTap>(taps));
  }
  return bytes;
}

void RunResize(const Operation& op, Workspace workspace) {
  const TensorView& x = op.input(0);
  const TensorView& y = op.output(0);
  const Resizing resizing = Resizing::Read(op);
  std::array<std::span<SampleTap>, Shape::kMaxRank> tables;
  Shape counts = y.shape;
  for (int axis = 0; axis < y.rank(); ++axis) {
    const int64_t count = counts[axis] = resizing.TapCount(resizing.axes[axis]);
    tables[axis] = workspace.Take<SampleTap>(y.shape[axis] * count);
    for (int64_t position = 0; position < y.shape[axis]; ++position) {
      resizing.FillTaps(resizing.axes[axis], position,
                        tables[axis].subspan(position * count, count));
    }
  }
  int64_t output = 0;
  ForEachIndex(y.shape, [&](const Shape& index) {
    std::array<std::span<const SampleTap>, Shape::kMaxRank> taps;
    int64_t nearest = 0;
    bool outside = false;
    for (int axis = 0; axis < y.rank(); ++axis) {
      taps[axis] = tables[axis].subspan(index[axis] * counts[axis], counts[axis]);
      nearest = nearest * x.shape[axis] + taps[axis][0].index;
      outside = outside || resizing.Extrapolates(resizing.axes[axis], index[axis]);
    }
    if (outside) {
      WriteOutput(op, 0, output, resizing.extrapolation_value);
    } else if (resizing.mode == ResizeMode::kNearest) {
      CopyElements(x, nearest, y, output, 1);
    } else {
      const double value = Interpolate(x, 0, std::span(taps).first(y.rank()));
      WriteOutput(op, 0, output, IsFloat(y.dtype) ? value : std::nearbyint(value));
    }
    ++output;
  });
}

double ResizeFlops(const Operation& op) {
  const Resizing resizing = Resizing::Read(op);
  if (resizing.mode == ResizeMode::kNearest) return 0;
  double flops = 2 * OneFlopPerOutput(op);
  for (const ResizeAxis& axis : resizing.axes)
    flops *= static_cast<double>(resizing.TapCount(axis));
  return flops;
}

// Both ends of a range bound it, since the source position never decreases.
std::optional<RowRange> ResizeInputRows(const Operation& op, int input, RowRange rows) {
  const Resizing resizing = Resizing::Read(op);
  if (input != 0 || op.input(0).rank() != 4 || op.input(0).shape[0] != 1 || resizing.antialias ||
      resizing.mapping == ResizeMapping::kCropAndResize) {
    return std::nullopt;
  }
  const ResizeAxis& height = resizing.axes[1];
  std::array<SampleTap, 4> storage;
  const std::span<SampleTap> taps = std::span(storage).first(resizing.TapCount(height));
  resizing.FillTaps(height, rows.begin, taps);
  const int64_t first = taps.front().index;
  resizing.FillTaps(height, rows.end - 1, taps);
  return RowRange{first, taps.back().index + 1};
}

RowPace ResizeRowPace(const Operation& op) {
  const int64_t input_height = std::max<int64_t>(op.input(0).shape[1], 1);
  return {.output_rows = std::max<int64_t>(op.output(0).shape[1] / input_height, 1)};
}

constexpr OpDef kResamplingOps[] = {
    {.name = "Resize",
     .since_opset = 10,
     .inputs = {1, 4},
     .attributes = "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
                   "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
     .infer = InferResize,
     .shape_inputs = {1, 2, 3},
     .run = RunResize,
     .workspace_bytes = ResizeWorkspace,
     .flops = ResizeFlops,
     .input_rows = ResizeInputRows,
     .row_pace = ResizeRowPace},
    {.name = "Upsample",
     .inputs = {1, 2},
     .attributes = "mode scales",
     .infer = InferResize,
     .shape_inputs = {1},
     .run = RunResize,
     .workspace_bytes = ResizeWorkspace,
     .flops = ResizeFlops,
     .input_rows = ResizeInputRows,
     .row_pace = ResizeRowPace},
};

}  // namespace

Family<OpDef> ResamplingOps() { return kFamilyOf<kResamplingOps>; }

}  // namespace lamina
