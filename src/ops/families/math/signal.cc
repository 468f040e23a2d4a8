#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "ops/families/families.h"
#include "ops/forms/fourier.h"
#include "ops/numbers.h"
#include "ops/operands.h"

namespace lamina {
namespace {

// A one-element input that must be at least `least`. Unknown until its value is.
int64_t ReadSignalSize(const Operation& op, int input, int64_t least, std::string_view what) {
  RequireType(op, input, kIndexTypes);
  const std::optional<int64_t> size = ReadInt(op, input);
  if (size && *size < least) ThrowInvalid("{} is {}, and must be at least {}", what, *size, least);
  return size.value_or(kUnknownDim);
}

int64_t OneSidedBins(int64_t length) { return IsKnown(length) ? length / 2 + 1 : kUnknownDim; }

void CheckSignalInput(const Operation& op) {
  RequireType(op, 0, kFloatTypes);
  RequireRank(op, 0, 2, Shape::kMaxRank);
  const int64_t parts = DimOf(op.input(0).shape, -1);
  if (IsKnown(parts) && parts != 1 && parts != 2) {
    ThrowInvalid("the last axis has size {}, and must be 1 (real) or 2 (complex)", parts);
  }
}

// `parts` is 1 for real numbers and 2 for complex ones.
ComplexNumber LoadComplex(const TensorView& tensor, int64_t index, int64_t parts) {
  if (tensor.dtype == DType::kFloat32) {
    const float* number = tensor.as<float>() + index * parts;
    return {number[0], parts == 2 ? number[1] : 0};
  }
  std::array<double, 2> value{};
  LoadNumbers(tensor, index * parts, 1, std::span<double>(value.data(), parts));
  return {value[0], value[1]};
}

void StoreComplex(const TensorView& tensor, int64_t index, ComplexNumber number) {
  const int64_t parts = tensor.shape.back();
  if (tensor.dtype == DType::kFloat32 && parts == 2) {
    tensor.as<float>()[2 * index] = static_cast<float>(number.real);
    tensor.as<float>()[2 * index + 1] = static_cast<float>(number.imaginary);
    return;
  }
  std::array value = {number.real, number.imaginary};
  StoreNumbers(tensor, index * parts, 1, std::span<double>(value.data(), parts));
}

// The customary estimate for a fast transform.
double TransformFlops(int64_t transforms, int64_t length) {
  const auto points = static_cast<double>(length);
  return static_cast<double>(transforms) * 5 * points * std::log2(points);
}

struct DftPlan {
  int axis = 0;
  int64_t length = kUnknownDim;
  bool inverse = false;
  bool one_sided = false;

  bool has_real_result() const { return inverse && one_sided; }
};

std::optional<DftPlan> ReadDftPlan(const Operation& op) {
  const Shape& input = op.input(0).shape;
  RequireType(op, 2, kIndexTypes);
  const std::optional<int64_t> axis =
      op.has_input(2) ? ReadInt(op, 2) : op.attrs->Int("axis", op.opset >= 20 ? -2 : 1);
  if (!axis || !input.has_rank()) return std::nullopt;
  DftPlan plan{NormalizeAxis(*axis, input.rank()), ReadSignalSize(op, 1, 1, "dft_length"),
               op.attrs->Flag("inverse"), op.attrs->Flag("onesided")};
  if (plan.axis == input.rank() - 1) ThrowInvalid("the last axis cannot be transformed");
  if (plan.one_sided && !MayBeEqual(input.back(), plan.inverse ? 2 : 1)) {
    ThrowInvalid("a one-sided transform takes real input, and its inverse takes complex input");
  }
  const int64_t dim = input[plan.axis];
  if (!op.has_input(1) && IsKnown(dim)) {
    plan.length = plan.has_real_result() ? CheckedMul(dim - 1, 2) : dim;
    if (plan.length < 1) ThrowInvalid("axis {} is too short to transform", plan.axis);
  }
  return plan;
}

void InferDft(const Operation& op) {
  CheckSignalInput(op);
  InferLikeInput(op);
  Shape& shape = op.output(0).shape;
  if (const std::optional<DftPlan> plan = ReadDftPlan(op)) {
    const bool halved = plan->one_sided && !plan->inverse;
    shape[plan->axis] = halved ? OneSidedBins(plan->length) : plan->length;
    shape[shape.rank() - 1] = plan->has_real_result() ? 1 : 2;
  } else if (shape.has_rank()) {
    shape = UnknownDims(shape.rank());
  }
}

// Splits a signal tensor, counting whole numbers rather than their parts.
AxisSplit SplitSignal(const Shape& shape, int axis) {
  return SplitAtAxis(SubShape(shape, 0, shape.rank() - 1), axis);
}

// The inverse transform is the forward one, with its input and its result conjugated.
void LoadDftLine(const TensorView& input, const DftPlan& plan, const AxisSplit& split,
                 int64_t offset, std::span<ComplexNumber> signal) {
  for (int64_t index = 0; index < plan.length; ++index) {
    const bool mirrored = plan.has_real_result() && index > plan.length / 2;
    const int64_t position = mirrored ? plan.length - index : index;
    signal[index] = position < split.length
                        ? LoadComplex(input, offset + position * split.inner, input.shape.back())
                        : ComplexNumber{};
    if (plan.inverse != mirrored) signal[index].imaginary *= -1;
  }
}

void RunDft(const Operation& op, Workspace workspace) {
  const DftPlan plan = ReadDftPlan(op).value();
  const AxisSplit from = SplitSignal(op.input(0).shape, plan.axis);
  const AxisSplit to = SplitSignal(op.output(0).shape, plan.axis);
  const FourierTransform transform(plan.length, workspace);
  const double scale = 1 / static_cast<double>(plan.length);
  ForEachIndex({from.outer, from.inner}, [&](const Shape& line) {
    LoadDftLine(op.input(0), plan, from, from.Offset(line[0], 0, line[1]), transform.signal());
    const std::span<const ComplexNumber> spectrum = transform.Run();
    for (int64_t bin = 0; bin < to.length; ++bin) {
      ComplexNumber value = spectrum[bin];
      if (plan.inverse) value = {value.real * scale, -value.imaginary * scale};
      StoreComplex(op.output(0), to.Offset(line[0], bin, line[1]), value);
    }
  });
}

int64_t DftWorkspace(const Operation& op) {
  return FourierTransform::WorkspaceBytes(ReadDftPlan(op).value().length);
}

double DftFlops(const Operation& op) {
  const std::optional<DftPlan> plan = ReadDftPlan(op);
  if (!plan || !IsKnown(plan->length)) return 0;
  const AxisSplit split = SplitSignal(op.input(0).shape, plan->axis);
  return TransformFlops(split.outer * split.inner, plan->length);
}

enum StftInput { kStftSignal, kStftStep, kStftWindow, kStftFrameLength };

int64_t ReadFrameLength(const Operation& op) {
  int64_t length = ReadSignalSize(op, kStftFrameLength, 1, "frame_length");
  if (op.has_input(kStftWindow)) {
    length = MergeDims(length, ListLength(op, kStftWindow), "the frame length");
  } else if (!op.has_input(kStftFrameLength)) {
    length = DimOf(op.input(0).shape, 1);
  }
  if (length == 0) ThrowInvalid("the frames are empty");
  return length;
}

void InferStft(const Operation& op) {
  // PyTorch leaves out the last axis of a real signal.
  RequireRank(op, 0, 2, 3);
  RequireType(op, 0, kFloatTypes);
  if (op.input(0).rank() == 3) CheckSignalInput(op);
  RequireSameType(op, kStftWindow);
  RequireRank(op, kStftWindow, 1);
  const int64_t step = ReadSignalSize(op, kStftStep, 1, "frame_step");
  const int64_t length = ReadFrameLength(op);
  const int64_t samples = DimOf(op.input(0).shape, 1);
  int64_t frames = kUnknownDim;
  if (IsKnown(step) && IsKnown(length) && IsKnown(samples)) {
    if (length > samples) ThrowInvalid("a frame of {} exceeds a signal of {}", length, samples);
    frames = (samples - length) / step + 1;
  }
  const int64_t bins = op.attrs->Flag("onesided", true) ? OneSidedBins(length) : length;
  SetOutput(op, 0, op.input(0).dtype, {DimOf(op.input(0).shape, 0), frames, bins, 2});
}

void RunStft(const Operation& op, Workspace workspace) {
  const TensorView& input = op.input(0);
  const TensorView& output = op.output(0);
  const int64_t parts = input.rank() == 3 ? input.shape[2] : 1;
  const int64_t step = op.input(kStftStep).IntAt(0);
  const int64_t length = ReadFrameLength(op);
  const FourierTransform transform(length, workspace);
  int64_t written = 0;
  ForEachIndex({output.shape[0], output.shape[1]}, [&](const Shape& frame) {
    const int64_t first = frame[0] * input.shape[1] + frame[1] * step;
    for (int64_t index = 0; index < length; ++index) {
      const double weight =
          op.has_input(kStftWindow) ? LoadComplex(op.input(kStftWindow), index, 1).real : 1;
      const ComplexNumber value = LoadComplex(input, first + index, parts);
      transform.signal()[index] = {value.real * weight, value.imaginary * weight};
    }
    for (const ComplexNumber& bin : transform.Run().first(output.shape[2])) {
      StoreComplex(output, written++, bin);
    }
  });
}

int64_t StftWorkspace(const Operation& op) {
  return FourierTransform::WorkspaceBytes(ReadFrameLength(op));
}

double StftFlops(const Operation& op) {
  const int64_t length = ReadFrameLength(op);
  return IsKnown(length) ? TransformFlops(DimProduct(op.output(0).shape, 0, 2), length) : 0;
}

DType ReadSignalOutputType(const Operation& op) {
  return DTypeFromOnnx(op.attrs->Int("output_datatype", static_cast<int64_t>(DType::kFloat32)));
}

void InferCosineWindow(const Operation& op) {
  op.attrs->Flag("periodic");
  SetOutput(op, 0, ReadSignalOutputType(op), {ReadSignalSize(op, 0, 0, "the size")});
}

void FillCosineWindow(const Operation& op, double constant, double first, double second) {
  const int64_t size = op.output(0).shape[0];
  const auto period = static_cast<double>(op.attrs->Flag("periodic", true) ? size : size - 1);
  for (int64_t index = 0; index < size; ++index) {
    const double cosine = std::cos(2 * std::numbers::pi * static_cast<double>(index) / period);
    StoreNumber(op.output(0), index,
                constant - first * cosine + second * (2 * cosine * cosine - 1));
  }
}

void RunHannWindow(const Operation& op, Workspace) { FillCosineWindow(op, 0.5, 0.5, 0); }
void RunHammingWindow(const Operation& op, Workspace) {
  FillCosineWindow(op, 25.0 / 46, 21.0 / 46, 0);
}
void RunBlackmanWindow(const Operation& op, Workspace) { FillCosineWindow(op, 0.42, 0.5, 0.08); }

enum MelInput { kMelBands, kMelDftLength, kMelSampleRate, kMelLowHertz, kMelHighHertz };

void InferMelWeights(const Operation& op) {
  RequireType(op, kMelSampleRate, kIndexTypes);
  RequireType(op, kMelLowHertz, kFloatTypes);
  RequireType(op, kMelHighHertz, kFloatTypes);
  for (int input = 0; input < op.input_count(); ++input) RequireOneElement(op, input);
  SetOutput(op, 0, ReadSignalOutputType(op),
            {OneSidedBins(ReadSignalSize(op, kMelDftLength, 0, "dft_length")),
             ReadSignalSize(op, kMelBands, 0, "num_mel_bins")});
}

// Band b is a triangle with the corners b, b + 1 and b + 2.
class MelCorners {
 public:
  explicit MelCorners(const Operation& op)
      : low_(Mel(op.input(kMelLowHertz))),
        step_((Mel(op.input(kMelHighHertz)) - low_) / (op.input(kMelBands).DoubleAt(0) + 2)),
        points_(op.input(kMelDftLength).DoubleAt(0) + 1),
        sample_rate_(op.input(kMelSampleRate).DoubleAt(0)),
        bins_(static_cast<double>(op.output(0).shape[0])) {}

  int64_t Bin(int64_t corner) const {
    const double hertz = 700 * std::expm1(low_ + step_ * static_cast<double>(corner));
    const double bin = std::floor(points_ * hertz / sample_rate_);
    if (!(bin >= 0 && bin < bins_)) {
      ThrowInvalid("the mel bands must lie between 0 Hz and half the sample rate");
    }
    return static_cast<int64_t>(bin);
  }

 private:
  static double Mel(const TensorView& hertz) { return std::log1p(hertz.DoubleAt(0) / 700); }

  double low_;
  double step_;
  double points_;
  double sample_rate_;
  double bins_;
};

void RunMelWeights(const Operation& op, Workspace) {
  const TensorView& output = op.output(0);
  const int64_t bands = output.shape[1];
  FillTensor(output, nullptr);
  const MelCorners corners(op);
  int64_t peak = corners.Bin(0);
  int64_t next = corners.Bin(1);
  for (int64_t band = 0; band < bands; ++band) {
    const int64_t previous = std::exchange(peak, std::exchange(next, corners.Bin(band + 2)));
    const auto draw_slope = [&](int64_t foot) {
      for (int64_t bin = std::min(foot, peak) + 1; bin < std::max(foot, peak); ++bin) {
        StoreNumber(output, bin * bands + band,
                    static_cast<double>(bin - foot) / static_cast<double>(peak - foot));
      }
    };
    draw_slope(previous);
    draw_slope(next);
    StoreNumber(output, peak * bands + band, 1.0);
  }
}

constexpr OpDef CosineWindowDef(std::string_view name, decltype(OpDef::run) run) {
  return {.name = name,
          .since_opset = 17,
          .attributes = "output_datatype periodic",
          .infer = InferCosineWindow,
          .shape_inputs = {0},
          .run = run};
}

constexpr OpDef kSignalOps[] = {
    {.name = "DFT",
     .since_opset = 17,
     .inputs = {1, 3},
     .attributes = "axis inverse onesided",
     .infer = InferDft,
     .shape_inputs = {1, 2},
     .run = RunDft,
     .workspace_bytes = DftWorkspace,
     .flops = DftFlops},
    {.name = "STFT",
     .since_opset = 17,
     .inputs = {2, 4},
     .attributes = "onesided",
     .infer = InferStft,
     .shape_inputs = {kStftStep, kStftFrameLength},
     .run = RunStft,
     .workspace_bytes = StftWorkspace,
     .flops = StftFlops},
    CosineWindowDef("BlackmanWindow", RunBlackmanWindow),
    CosineWindowDef("HammingWindow", RunHammingWindow),
    CosineWindowDef("HannWindow", RunHannWindow),
    {.name = "MelWeightMatrix",
     .since_opset = 17,
     .inputs = {5, 5},
     .attributes = "output_datatype",
     .infer = InferMelWeights,
     .shape_inputs = {kMelBands, kMelDftLength},
     .run = RunMelWeights},
};

}  // namespace

Family<OpDef> SignalOps() { return kFamilyOf<kSignalOps>; }

}  // namespace lamina
