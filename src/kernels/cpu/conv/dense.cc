#include "kernels/cpu/conv/dense.h"

#include <cstring>

#include "kernels/cpu/conv/staging.h"
#include "kernels/cpu/crossed/crossed.h"
#include "kernels/cpu/narrow/operands.h"
#include "kernels/cpu/narrow/routines.h"
#include "kernels/cpu/pairs/pairs.h"

namespace lamina::cpu {
namespace {

bool IsPlanar(const Operation& op) { return op.attrs->Flag("planar_input"); }
bool ScalesInput(const Operation& op) { return op.has_input(fused::kConvInputScale); }

// How a kernel's weights are packed. Codes are widened to floats as it runs.
enum class WeightForm : uint8_t { kFloats, kCrossed, kCodes, kBFloat16, kFloat16 };

constexpr DType FactorsOf(WeightForm form) {
  if (form == WeightForm::kBFloat16) return DType::kBFloat16;
  return form == WeightForm::kFloat16 ? DType::kFloat16 : DType::kFloat32;
}

constexpr bool IsInPairs(WeightForm form) { return FactorsOf(form) != DType::kFloat32; }

PackedLayout GroupLayout(const Operation& op, WeightForm form = WeightForm::kFloats) {
  return Stager::WeightLayout(ReadImageWindow(op), FactorsOf(form));
}

int64_t DenseWeightBytes(const Operation& op, int input) {
  return CheckedMul(CheckedMul(GroupLayout(op).floats(), ElementSize(op.input(input).dtype)),
                    ReadImageWindow(op).groups);
}

// What each thread's product needs, to widen the weights in or to copy the input to.
int64_t ProductFloats(const Operation& op, WeightForm form, int64_t pixels) {
  if (form == WeightForm::kCrossed) return CrossedBlocks(GroupLayout(op)).RoomFloats(pixels);
  return form == WeightForm::kCodes ? GroupLayout(op).widened_floats() : 0;
}

// A template, so that a cut-down runtime links only its own variants' tiles.
template <WeightForm kForm>
Multiplier MultiplierOf(Target isa) {
  if constexpr (kForm == WeightForm::kCrossed) {
    return SelectCrossedRoutines(isa).multiply;
  } else if constexpr (kForm == WeightForm::kCodes) {
    return SelectNarrowGemmRoutines(isa).multiply;
  } else if constexpr (IsInPairs(kForm)) {
    return SelectPairGemmRoutines(isa).multiply;
  } else {
    return SelectGemmRoutines(isa).multiply;
  }
}

// Writes the rows of one panel to their slices. `panel` has them in ONNX's order, (channel, y, x).
void SpreadPanel(const PackedLayout& layout, int64_t taps, const float* panel, int64_t first_column,
                 float* packed) {
  const int64_t channels = layout.rows() / taps;
  int64_t row = 0;
  int64_t slice_end = 0;
  float* to = nullptr;
  for (int64_t tap = 0; tap < taps; ++tap) {
    for (int64_t channel = 0; channel < channels; ++channel, ++row, to += kPanelColumns) {
      if (row == slice_end) {
        slice_end += layout.SliceRows(row);
        to = packed + row * layout.padded_columns() + first_column * (slice_end - row);
      }
      std::memcpy(to, panel + (channel * taps + tap) * kPanelColumns,
                  kPanelColumns * sizeof(float));
    }
  }
}

// `panel` is scratch for GroupLayout().rows() * kPanelColumns floats.
void PackDenseWeights(const GemmRoutines& routines, const ImageWindow& window, const float* weights,
                      float* panel, float* packed) {
  const PackedLayout layout = Stager::WeightLayout(window);
  const int64_t rows = layout.rows();
  for (int64_t group = 0; group < window.groups; ++group) {
    for (int64_t column = 0; column < layout.columns; column += kPanelColumns) {
      const int64_t columns = std::min(kPanelColumns, layout.columns - column);
      routines.pack({weights + (group * layout.columns + column) * rows, 1, rows},
                    {.depth = rows, .columns = columns}, panel);
      SpreadPanel(layout, window.height.kernel * window.width.kernel, panel, column,
                  packed + group * layout.floats());
    }
  }
}

void PackDense(const Operation& op, int input, std::span<std::byte> packed, Workspace scratch) {
  const std::span<float> panel = scratch.Take<float>(GroupLayout(op).rows() * kPanelColumns);
  PackDenseWeights(SelectGemmRoutines(NativeTarget()), ReadImageWindow(op),
                   op.input(input).as<float>(), panel.data(),
                   reinterpret_cast<float*>(packed.data()));
}

void PackDenseCodes(const Operation& op, int input, std::span<std::byte> packed,
                    Workspace /*scratch*/) {
  const ImageWindow window = ReadImageWindow(op);
  const PackedLayout layout = GroupLayout(op);
  const int64_t taps = window.height.kernel * window.width.kernel;
  const int64_t channels = layout.rows() / taps;
  const int64_t group_bytes = layout.floats() * ElementSize(op.input(input).dtype);
  for (int64_t group = 0; group < window.groups; ++group) {
    PackCodes(
        CodesOf(op).From(group * layout.columns * layout.rows(), 0), layout,
        [&](int64_t row) { return row % channels * taps + row / channels; }, layout.rows(),
        packed.data() + group * group_bytes);
  }
}

template <WeightForm kForm>
int64_t DensePairBytes(const Operation& op, int input) {
  if (input != fused::kConvWeights) return 0;
  return CheckedMul(GroupLayout(op, kForm).bytes(), ReadImageWindow(op).groups);
}

template <WeightForm kForm>
void PackDensePairs(const Operation& op, int input, std::span<std::byte> packed,
                    Workspace /*scratch*/) {
  if (input != fused::kConvWeights) return;
  const ImageWindow window = ReadImageWindow(op);
  const PackedLayout layout = GroupLayout(op, kForm);
  const int64_t taps = window.height.kernel * window.width.kernel;
  const int64_t channels = window.input_channels / window.groups;
  const auto offsets_of_row = [&](int64_t row) {
    const int64_t channel = 2 * (row % PairsIn(channels));
    const int64_t first = channel * taps + row / PairsIn(channels);
    return std::array{first, channel + 1 < channels ? first + taps : kNoPartner};
  };
  for (int64_t group = 0; group < window.groups; ++group) {
    const int64_t column = group * layout.columns;
    PackPairs(FactorsOf(kForm), CodesOf(op).From(column * channels * taps, column), layout,
              offsets_of_row, channels * taps, packed.data() + group * layout.bytes());
  }
}

// Points everything but A at one group's results, from `first_pixel` on.
Gemm GroupProduct(const Operation& op, WeightForm form, const ImageOperands& operands,
                  const PackedLayout& layout, const Activation& activation, int64_t group,
                  int64_t first_pixel) {
  const int64_t channel = group * layout.columns;
  Gemm gemm = {.layout = layout,
               .c = operands.output.at(first_pixel) + channel,
               .c_pitch = operands.output.pitch,
               .bias = operands.bias != nullptr ? operands.bias + channel : nullptr,
               .residual = operands.residual.at_or_null(first_pixel, channel),
               .residual_pitch = operands.residual.pitch,
               .activation = activation,
               .factors = FactorsOf(form)};
  if (form == WeightForm::kCodes) {
    gemm.narrow_b.codes = CodesOf(op).From(group * layout.floats(), channel);
  } else {
    gemm.b = operands.weights + group * layout.floats();
  }
  return gemm;
}

int64_t PixelsOf(const ImageWindow& window) {
  return window.batch * window.height.output * window.width.output;
}

bool HasFewPixels(const ImageWindow& window) { return PixelsOf(window) <= kFewRows; }

class PointwiseKernel final : public Kernel {
 public:
  PointwiseKernel(const Operation& op, const PrepareOptions& options, WeightForm form,
                  Multiplier multiply)
      : multiply_(multiply),
        staging_(SelectStagingRoutines(options.isa)),
        window_(ReadImageWindow(op)),
        form_(form),
        layout_(GroupLayout(op, form)),
        activation_(Activation::Read(*op.attrs)) {}

  void Run(const Operation& op, const RunContext& context) const override {
    const Span rows = RowsToCompute(window_, context);
    const int64_t first_pixel = rows.begin * window_.width.output;
    auto* scratch = reinterpret_cast<float*>(context.workspace.data());
    // The images of a batch are one matrix, unless each has its own scale.
    const int64_t products = ScalesInput(op) ? window_.batch : 1;
    for (int64_t image = 0; image < products; ++image) {
      ImageOperands operands = ImageOperands::Of(op, window_, image);
      if (operands.input_scale != nullptr) {
        ScaleWeights(operands, scratch);
        operands.weights = scratch;
      }
      Gemm gemm = GroupProduct(op, form_, operands, layout_, activation_, 0, first_pixel);
      gemm.rows = window_.batch / products * rows.size() * window_.width.output;
      gemm.a = operands.input.at(first_pixel);
      gemm.a_pitch = operands.input.pitch;
      if (form_ == WeightForm::kCodes && !HasFewPixels(window_)) gemm.widened = scratch;
      if (IsInPairs(form_)) {
        gemm.a_copy = {window_.input_channels, scratch, layout_.rounded_floats(gemm.rows)};
      }
      if (form_ == WeightForm::kCrossed) {
        gemm.a_copy = {0, scratch, CrossedBlocks(layout_).RoomFloats(gemm.rows)};
      }
      MultiplyInParallel(multiply_, gemm, context.pool);
    }
  }

 private:
  // They are a single slice.
  void ScaleWeights(const ImageOperands& operands, float* scaled) const {
    for (int64_t panel = 0; panel < layout_.floats(); panel += layout_.depth * kPanelColumns) {
      staging_.scale_panel(operands.weights + panel, operands.input_scale, layout_.depth,
                           scaled + panel);
    }
  }

  Multiplier multiply_;
  const StagingRoutines& staging_;
  ImageWindow window_;
  WeightForm form_;
  PackedLayout layout_;
  Activation activation_;
};

// The floats of input that a thread stages at a time.
constexpr int64_t kStagedFloatChoices[] = {4 * 1024, 12 * 1024, 36 * 1024, 112 * 1024};
constexpr TunableParameter kStagedFloats = {"staged_floats", kStagedFloatChoices};

Stager MakeStager(const Operation& op, WeightForm form, const KernelSetup& setup) {
  // Each block reads all the weights once, so large weights call for large blocks.
  constexpr int64_t kLeastFloats = 12 * 1024;
  constexpr int64_t kMostFloats = 112 * 1024;
  const int64_t budget = std::clamp(GroupLayout(op, form).floats() / 2, kLeastFloats, kMostFloats);
  return {ReadImageWindow(op), IsPlanar(op), setup.Parameter(kStagedFloats).value_or(budget),
          FactorsOf(form)};
}

int64_t DirectFloatsPerThread(const Operation& op, WeightForm form, const Stager& stager) {
  const int64_t pixels = CheckedMul(stager.block_rows(), stager.block_columns());
  return CheckedAdd(stager.floats(), ProductFloats(op, form, pixels));
}

template <WeightForm kForm>
int64_t DirectWorkspace(const Operation& op, const KernelSetup& setup) {
  const int64_t floats = DirectFloatsPerThread(op, kForm, MakeStager(op, kForm, setup));
  return Workspace::BytesFor<float>(CheckedMul(floats, setup.threads));
}

class DirectKernel final : public Kernel {
 public:
  DirectKernel(const Operation& op, const PrepareOptions& options, WeightForm form,
               Multiplier multiply, const StagingRoutines& staging)
      : multiply_(multiply),
        staging_(staging),
        window_(ReadImageWindow(op)),
        form_(form),
        layout_(GroupLayout(op, form)),
        stager_(MakeStager(op, form, options)),
        floats_per_thread_(DirectFloatsPerThread(op, form, stager_)),
        activation_(Activation::Read(*op.attrs)) {}

  void Run(const Operation& op, const RunContext& context) const override {
    const Span all_rows = RowsToCompute(window_, context);
    const Blocks blocks = CutIntoBlocks(all_rows.size(), context.pool.threads());
    const int64_t tasks_per_part = window_.batch * blocks.rows * blocks.columns * window_.groups;
    auto* scratch = reinterpret_cast<float*>(context.workspace.data());
    RunTasks(context.pool, blocks.threads, blocks.channels * tasks_per_part,
             [&](int64_t task, int worker) {
               const int64_t group = TakeDigit(task, window_.groups);
               const Span columns =
                   EvenPart(window_.width.output, blocks.columns, TakeDigit(task, blocks.columns));
               const Span rows = EvenPart(all_rows, blocks.rows, TakeDigit(task, blocks.rows));
               const ImageOperands operands =
                   ImageOperands::Of(op, window_, TakeDigit(task, window_.batch));
               const Span channels = EvenPart(layout_.columns, blocks.channels, task,
                                              ColumnGrain(layout_.columns, blocks.channels));
               RunBlock(op, operands, group, rows, columns, channels,
                        scratch + worker * floats_per_thread_);
             });
  }

 private:
  // How many parts each axis of the output is cut into.
  struct Blocks {
    int threads = 1;
    int64_t rows = 1;
    int64_t columns = 1;
    int64_t channels = 1;
  };

  Blocks CutIntoBlocks(int64_t rows, int available_threads) const {
    const int64_t width = window_.width.output;
    const int64_t pixels = window_.batch * rows * width;
    const double work = std::max<double>(pixels, 6) * layout_.floats() * window_.groups;
    Blocks blocks = {UsefulThreads(work, available_threads), CeilDiv(rows, stager_.block_rows()),
                     CeilDiv(width, stager_.block_columns())};
    if (blocks.threads == 1 || window_.batch * window_.groups % blocks.threads == 0) return blocks;

    if (SplitsColumns(pixels, layout_.columns, blocks.threads)) {
      blocks.channels = blocks.threads;
    } else if (rows > 1) {
      blocks.rows = std::min(rows, RoundUp(blocks.rows, blocks.threads));
    } else {
      blocks.columns = std::min(width, RoundUp(blocks.columns, blocks.threads));
    }
    return blocks;
  }

  void RunBlock(const Operation& op, const ImageOperands& operands, int64_t group, Span rows,
                Span columns, Span channels, float* staged) const {
    Gemm gemm = GroupProduct(op, form_, operands, layout_, activation_, group,
                             rows.begin * window_.width.output + columns.begin);
    gemm.column_begin = channels.begin;
    gemm.column_end = channels.end;
    (form_ == WeightForm::kCrossed ? gemm.a_copy.room : gemm.widened) = staged + stager_.floats();
    stager_.Stage(staging_, operands, group, rows, columns, staged, gemm);
    multiply_(gemm);
  }

  Multiplier multiply_;
  StagingRoutines staging_;
  ImageWindow window_;
  WeightForm form_;
  PackedLayout layout_;
  Stager stager_;
  int64_t floats_per_thread_;
  Activation activation_;
};

int64_t PanelBytes(const Operation& op) {
  return Workspace::BytesFor<float>(CheckedMul(GroupLayout(op).rows(), kPanelColumns));
}

bool IsPointwise(const Operation& op) {
  if (!HasPackableWeights(op) || IsPlanar(op)) return false;
  const ImageWindow window = ReadImageWindow(op);
  const auto is_identity = [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad_begin == 0 && axis.pad_end == 0;
  };
  return window.groups == 1 && is_identity(window.height) && is_identity(window.width);
}

// `overhead` is what each pixel of each group costs beyond its products, in multiply-adds.
double DenseNs(const Operation& op, Processor processor, double overhead) {
  const ImageWindow window = TypicalWindow(op);
  const double weights = static_cast<double>(GroupLayout(op).floats()) * window.groups;
  const double pixels =
      static_cast<double>(window.batch) * window.height.output * window.width.output;
  return std::max(MultiplyAddNs((weights + overhead * window.groups) * pixels, processor.target),
                  StreamNs(weights * ElementSize(op.input(fused::kConvWeights).dtype)));
}

double PointwiseNs(const Operation& op, Processor processor) { return DenseNs(op, processor, 0); }

// Staging adds a little to each weight, pixel and call.
double DirectNs(const Operation& op, Processor processor) {
  return 1.05 * DenseNs(op, processor, 100) + 100;
}

// A scale goes into the weights while they are few, and otherwise into staged blocks of the input.
bool PointwiseStages(const Operation& op, WeightForm form) {
  constexpr int64_t kMostScaledWeights = 16 * 1024;
  const PackedLayout layout = GroupLayout(op);
  const ImageWindow window = ReadImageWindow(op);
  const bool scales_weights = form == WeightForm::kFloats && layout.SliceRows(0) == layout.depth &&
                              layout.floats() <= kMostScaledWeights &&
                              layout.columns < window.height.output * window.width.output;
  return ScalesInput(op) && !scales_weights;
}

// These two serve pointwise convolutions as well as any others.
template <WeightForm kForm>
int64_t DenseWorkspace(const Operation& op, const KernelSetup& setup) {
  if (!IsPointwise(op) || PointwiseStages(op, kForm)) return DirectWorkspace<kForm>(op, setup);
  if (ScalesInput(op)) return GroupLayout(op).bytes();
  const ImageWindow window = ReadImageWindow(op);
  if (IsInPairs(kForm)) {
    return Workspace::BytesFor<float>(GroupLayout(op, kForm).rounded_floats(PixelsOf(window)) *
                                      setup.threads);
  }
  if (kForm == WeightForm::kCodes && HasFewPixels(window)) return 0;
  return Workspace::BytesFor<float>(ProductFloats(op, kForm, PixelsOf(window)) * setup.threads);
}

template <WeightForm kForm>
std::unique_ptr<Kernel> PrepareDirect(const Operation& op, const PrepareOptions& options) {
  StagingRoutines staging = SelectStagingRoutines(options.isa);
  if constexpr (IsInPairs(kForm)) staging.rounding = &SelectRoundingRoutines(options.isa);
  return std::make_unique<DirectKernel>(op, options, kForm, MultiplierOf<kForm>(options.isa),
                                        staging);
}

template <WeightForm kForm>
std::unique_ptr<Kernel> PrepareDense(const Operation& op, const PrepareOptions& options) {
  if (!IsPointwise(op) || PointwiseStages(op, kForm)) return PrepareDirect<kForm>(op, options);
  return std::make_unique<PointwiseKernel>(op, options, kForm, MultiplierOf<kForm>(options.isa));
}

bool IsCrossable(const Operation& op) {
  return HasPackableWeights(op) && op.attrs->Int("group", 1) == 1;
}

double CrossedConvNs(const Operation& op, Processor processor) {
  const ImageWindow window = TypicalWindow(op);
  const double pixels =
      static_cast<double>(window.batch) * window.height.output * window.width.output;
  const double ns = CrossedProductNs(GroupLayout(op), pixels, processor);
  if (IsPointwise(op) && !ScalesInput(op)) return ns;
  const double staged_ns = 1.05 * (ns + MultiplyAddNs(100 * pixels, processor.target)) + 100;
  // Winograd's estimates are set against the direct one, and it beats this kernel even on 7x7.
  return IsPlainThreeByThree(window) ? std::max(staged_ns, 0.98 * DirectNs(op, processor))
                                     : staged_ns;
}

void PackCrossed(const Operation& op, int input, std::span<std::byte> packed, Workspace scratch) {
  PackDense(op, input, packed, scratch);
  CrossWeights(GroupLayout(op), reinterpret_cast<float*>(packed.data()));
}

double NarrowConvNs(const Operation& op, Processor processor) {
  return (IsPointwise(op) ? PointwiseNs : DirectNs)(op, processor) +
         WidenNs(TypicalElements(op.input(fused::kConvWeights)), processor.target);
}

template <WeightForm kForm>
double RoundedConvNs(const Operation& op, Processor processor) {
  const ImageWindow window = TypicalWindow(op);
  const double pairs = static_cast<double>(GroupLayout(op, kForm).floats()) * window.groups;
  const double pixels =
      static_cast<double>(window.batch) * window.height.output * window.width.output;
  const double staging = IsPointwise(op) ? 0 : 100.0 * window.groups * pixels;
  return std::max(PairProductsNs(FactorsOf(kForm), pairs * pixels, processor),
                  StreamNs(pairs * sizeof(float))) +
         MultiplyAddNs(staging, processor.target) +
         RoundingNs(FactorsOf(kForm), TypicalElements(op.input(fused::kConvX)), processor);
}

template <WeightForm kForm>
constexpr Variant RoundedConvVariant(std::string_view op) {
  return PairsVariant(
      PackedConvVariant({.id = kForm == WeightForm::kBFloat16 ? "conv.bfloat16" : "conv.float16",
                         .applies = HasRoundableWeights,
                         .estimate_ns = RoundedConvNs<kForm>,
                         .workspace_bytes = DenseWorkspace<kForm>,
                         .parameters = {&kStagedFloats, 1},
                         .packed_bytes = DensePairBytes<kForm>,
                         .pack = PackDensePairs<kForm>,
                         .prepare = PrepareDense<kForm>}),
      op, FactorsOf(kForm));
}

}  // namespace

constinit const Variant kPointwiseConv =
    PackedConvVariant({.id = "conv.pointwise",
                       .applies = IsPointwise,
                       .estimate_ns = PointwiseNs,
                       .workspace_bytes = DenseWorkspace<WeightForm::kFloats>,
                       .packed_bytes = DenseWeightBytes,
                       .pack = PackDense,
                       .pack_scratch_bytes = PanelBytes,
                       .prepare = PrepareDense<WeightForm::kFloats>});

constinit const Variant kDirectConv =
    PackedConvVariant({.id = "conv.direct",
                       .applies = HasPackableWeights,
                       .estimate_ns = DirectNs,
                       .workspace_bytes = DirectWorkspace<WeightForm::kFloats>,
                       .parameters = {&kStagedFloats, 1},
                       .packed_bytes = DenseWeightBytes,
                       .pack = PackDense,
                       .pack_scratch_bytes = PanelBytes,
                       .prepare = PrepareDirect<WeightForm::kFloats>});

constinit const Variant kCrossedConv = PackedConvVariant(
    {.id = "conv.crossed",
     .shortcut = Shortcut::kCrossesFactors,
     .applies = IsCrossable,
     .estimate_ns = CrossedConvNs,
     .workspace_bytes = DenseWorkspace<WeightForm::kCrossed>,
     .flops = [](const Operation& op) { return CrossedFlops(op.def->flops(op)); },
     .parameters = {&kStagedFloats, 1},
     .packed_bytes =
         [](const Operation& op, int) {
           return CheckedMul(CrossedLayout(GroupLayout(op)).floats, sizeof(float));
         },
     .pack = PackCrossed,
     .pack_scratch_bytes = PanelBytes,
     .prepare = PrepareDense<WeightForm::kCrossed>});

constinit const Variant kNarrowConv =
    PackedConvVariant({.id = "conv.narrow",
                       .op = fused::kNarrowConv,
                       .applies = HasPackableWeights,
                       .estimate_ns = NarrowConvNs,
                       .workspace_bytes = DenseWorkspace<WeightForm::kCodes>,
                       .parameters = {&kStagedFloats, 1},
                       .packed_bytes = DenseWeightBytes,
                       .pack = PackDenseCodes,
                       .prepare = PrepareDense<WeightForm::kCodes>});

constinit const Variant kRoundedConvs[4] = {
    RoundedConvVariant<WeightForm::kBFloat16>(fused::kConv),
    RoundedConvVariant<WeightForm::kBFloat16>(fused::kNarrowConv),
    RoundedConvVariant<WeightForm::kFloat16>(fused::kConv),
    RoundedConvVariant<WeightForm::kFloat16>(fused::kNarrowConv)};

}  // namespace lamina::cpu
