#include "kernels/cpu/conv/image_operands.h"

namespace lamina::cpu {
namespace {

template <typename T>
Pixels<T> ImageOf(const TensorView& tensor, int64_t first_pixel) {
  const int64_t pitch = tensor.last_axis_pitch();
  return {tensor.as<T>() + first_pixel * pitch, pitch};
}

}  // namespace

ImageOperands ImageOperands::Of(const Operation& op, const ImageWindow& window, int64_t image) {
  const int64_t first_output = image * window.height.output * window.width.output;
  ImageOperands operands;
  const TensorView& x = op.input(fused::kConvX);
  operands.input = {x.as<float>(), x.last_axis_pitch()};
  // Counted in runs of the last axis, since a planar input's are rows and not pixels.
  if (image > 0)
    operands.input.data = operands.input.at(image * DimProduct(x.shape, 1, x.rank() - 1));
  operands.output = ImageOf<float>(op.output(0), first_output);
  if (op.has_input(fused::kConvResidual)) {
    operands.residual = ImageOf<const float>(op.input(fused::kConvResidual), first_output);
  }
  if (op.has_input(fused::kConvWeights)) {
    operands.weights = op.input(fused::kConvWeights).as<float>();
  }
  if (op.has_input(fused::kConvBias)) operands.bias = op.input(fused::kConvBias).as<float>();
  if (op.has_input(fused::kConvInputScale)) {
    operands.input_scale =
        op.input(fused::kConvInputScale).as<float>() + image * window.input_channels;
  }
  return operands;
}

void ForEachPixelBlock(const Operation& op, const ImageWindow& window, const RunContext& context,
                       double work_per_pixel,
                       FunctionRef<void(const ImageOperands&, Span rows, Span columns)> body) {
  const Span rows = RowsToCompute(window, context);
  const int64_t width = window.width.output;
  const int threads =
      UsefulThreads(work_per_pixel * window.batch * rows.size() * width, context.pool.threads());
  const int64_t parts = CeilDiv(threads, window.batch);
  const bool cuts_rows = rows.size() % parts == 0 || rows.size() > 3 * parts;
  RunTasks(context.pool, threads, window.batch * parts, [&](int64_t task, int) {
    const ImageOperands operands = ImageOperands::Of(op, window, task / parts);
    if (cuts_rows) return body(operands, EvenPart(rows, parts, task % parts), {0, width});
    const Span columns = EvenPart(width, parts, task % parts);
    if (columns.size() > 0) body(operands, rows, columns);
  });
}

bool HasPackableWeights(const Operation& op) {
  const TensorView& weights = op.input(fused::kConvWeights);
  return op.constant_inputs.Has(fused::kConvWeights) && weights.shape.is_static() &&
         weights.count() > 0;
}

bool IsPlainThreeByThree(const ImageWindow& window) {
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return is_plain(window.height) && is_plain(window.width);
}

ImageWindow TypicalWindow(const Operation& op) {
  ImageWindow window = ReadImageWindow(op);
  if (!IsKnown(window.batch)) window.batch = 1;
  for (WindowAxis* axis : {&window.height, &window.width}) {
    if (!IsKnown(axis->output)) axis->input = axis->output = kTypicalDim;
  }
  return window;
}

}  // namespace lamina::cpu
