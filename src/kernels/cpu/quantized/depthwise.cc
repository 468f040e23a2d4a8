#include "kernels/cpu/quantized/depthwise.h"

#include <bit>

#include "kernels/cpu/conv/image_operands.h"
#include "kernels/cpu/quantized/variants.h"

namespace lamina::cpu {
namespace {

// A task's channels fill whole cache lines, and its rows are few enough that those lines are still
// cached when the next vector of channels wants them.
constexpr int64_t kByteDepthwiseChannels = 64;
constexpr int64_t kByteDepthwiseRows = 16;

struct ByteDepthwiseScratch {
  int64_t ring_rows;
  int64_t ring_width;
  int64_t taps;

  explicit ByteDepthwiseScratch(const ImageWindow& window)
      : ring_rows(static_cast<int64_t>(std::bit_ceil<uint64_t>(window.height.extent()))),
        ring_width(PaddedWidth(window.width, RoundUp(window.width.output, kByteDepthwiseTile))),
        taps(window.height.kernel * window.width.kernel) {}

  int64_t ring_floats() const { return CheckedMul(ring_rows * kByteDepthwiseLanes, ring_width); }
  int64_t size_bytes() const {
    return Workspace::BytesFor<float>(ring_floats()) +
           Workspace::BytesFor<float>(taps * kByteDepthwiseLanes) +
           Workspace::BytesFor<int64_t>(taps);
  }
};

class QuantizedDepthwiseKernel final : public Kernel {
 public:
  QuantizedDepthwiseKernel(const Operation& op, const PrepareOptions& options)
      : routines_(SelectByteDepthwiseRoutines(options.isa)),
        window_(ReadImageWindow(op)),
        scratch_(window_),
        result_(QuantizedResult::Read(*op.attrs)),
        threads_(options.threads) {}

  void Run(const Operation& op, const RunContext& context) const override {
    const TensorView& x = op.input(fused::kQuantX);
    const LayerFinish finish = LayerFinish::Of(op, result_);
    const RowRange rows = context.rows.value_or(RowRange{0, window_.height.output});
    const int64_t bands = CeilDiv(rows.size(), kByteDepthwiseRows);
    const int64_t parts = CeilDiv(window_.groups, kByteDepthwiseChannels);
    const double products = static_cast<double>(window_.batch * window_.groups) * rows.size() *
                            window_.width.output * scratch_.taps;
    const int64_t worker_bytes = scratch_.size_bytes();
    RunTasks(
        context.pool, UsefulThreads(3 * products, threads_), window_.batch * bands * parts,
        [&](int64_t index, int worker) {
          Workspace workspace(context.workspace.subspan(worker * worker_bytes));
          const Span channels =
              EvenPart(window_.groups, parts, TakeDigit(index, parts), kByteDepthwiseChannels);
          const Span band = EvenPart(Span{rows.begin, rows.end}, bands, TakeDigit(index, bands));
          routines_.run(
              {.window = &window_,
               .finish = &finish,
               .input = x.as<uint8_t>() +
                        index * window_.height.input * window_.width.input * x.last_axis_pitch(),
               .input_pitch = x.last_axis_pitch(),
               .weights = op.input(fused::kQuantWeights).as<int8_t>(),
               .first_pixel = index * window_.height.output * window_.width.output,
               .rows = {band.begin, band.end},
               .channels = channels,
               .ring_rows = scratch_.ring_rows,
               .ring_width = scratch_.ring_width,
               .ring = workspace.Take<float>(scratch_.ring_floats()).data(),
               .tap_weights = workspace.Take<float>(scratch_.taps * kByteDepthwiseLanes).data(),
               .tap_offsets = workspace.Take<int64_t>(scratch_.taps).data()});
        });
  }

 private:
  const ByteDepthwiseRoutines& routines_;
  ImageWindow window_;
  ByteDepthwiseScratch scratch_;
  QuantizedResult result_;
  int threads_;
};

bool IsByteDepthwise(const Operation& op) {
  const ImageWindow window = ReadImageWindow(op);
  return HasConstantByteWeights(op) && HasModestWindow(window) && !op.attrs->Flag("planar_input") &&
         window.input_channels == window.groups && window.output_channels == window.groups;
}

void PackByteDepthwise(const Operation& op, int input, std::span<std::byte> packed,
                       Workspace /*scratch*/) {
  const TensorView& weights = op.input(input);
  const int64_t channels = weights.shape[0];
  const int64_t taps = weights.count() / channels;
  for (int64_t tap = 0; tap < taps; ++tap) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      packed[tap * channels + channel] = weights.as<std::byte>()[channel * taps + tap];
    }
  }
}

}  // namespace

Variant QuantizedDepthwiseVariant() {
  Variant variant = QuantizedLayerVariant("int8.depthwise", fused::kQuantizedConv);
  variant.applies = IsByteDepthwise;
  variant.estimate_ns = [](const Operation& op, Processor processor) {
    // No weight is used twice in a vector, so a tap takes as long as several in a product.
    constexpr double kTapCost = 12;
    const ImageWindow window = TypicalWindow(op);
    const double pixels =
        static_cast<double>(window.batch) * window.height.output * window.width.output;
    return ByteMultiplyAddNs(kTapCost * pixels * TypicalElements(op.input(fused::kQuantWeights)),
                             processor);
  };
  variant.workspace_bytes = [](const Operation& op, const KernelSetup& setup) {
    return CheckedMul(ByteDepthwiseScratch(ReadImageWindow(op)).size_bytes(), setup.threads);
  };
  variant.packed_bytes = [](const Operation& op, int input) { return op.input(input).count(); };
  variant.pack = PackByteDepthwise;
  variant.prepare = Prepare<QuantizedDepthwiseKernel>;
  return variant;
}

}  // namespace lamina::cpu
