#include "kernels/cpu/conv/depthwise.h"

namespace lamina::cpu {
namespace {

bool IsDepthwise(const Operation& op) {
  if (!HasPackableWeights(op) || op.attrs->Flag("planar_input")) return false;
  const ImageWindow window = ReadImageWindow(op);
  return window.groups > 1 && window.input_channels == window.groups &&
         window.output_channels == window.groups;
}

int64_t DepthwiseTaps(const ImageWindow& window) {
  return window.height.kernel * window.width.kernel;
}

int64_t DepthwiseWeightFloats(const ImageWindow& window) {
  return CheckedMul(DepthwiseTaps(window), RoundUp(window.groups, kPanelColumns));
}

void PackDepthwise(const Operation& op, int input, std::span<std::byte> packed,
                   Workspace /*scratch*/) {
  const ImageWindow window = ReadImageWindow(op);
  const int64_t taps = DepthwiseTaps(window);
  for (int64_t channel = 0; channel < window.groups; channel += kPanelColumns) {
    SelectGemmRoutines(NativeTarget())
        .pack({op.input(input).as<float>() + channel * taps, 1, taps},
              {.depth = taps, .columns = std::min(kPanelColumns, window.groups - channel)},
              reinterpret_cast<float*>(packed.data()) + channel * taps);
  }
}

// It loads about as often as it multiplies, so it runs at under half a matrix product's rate.
double DepthwiseWorkPerPixel(const ImageWindow& window) {
  return 2.5 * DepthwiseWeightFloats(window);
}

class DepthwiseKernel final : public Kernel {
 public:
  DepthwiseKernel(const Operation& op, const PrepareOptions& options)
      : routines_(SelectDepthwiseRoutines(options.isa)),
        window_(ReadImageWindow(op)),
        activation_(Activation::Read(*op.attrs)) {}

  void Run(const Operation& op, const RunContext& context) const override {
    ForEachPixelBlock(op, window_, context, DepthwiseWorkPerPixel(window_),
                      [&](const ImageOperands& operands, Span rows, Span columns) {
                        routines_.convolve(window_, operands, activation_, rows, columns);
                      });
  }

 private:
  const DepthwiseRoutines& routines_;
  ImageWindow window_;
  Activation activation_;
};

}  // namespace

constinit const Variant kDepthwiseConv = PackedConvVariant(
    {.id = "conv.depthwise",
     .shortcut = Shortcut::kSkipsPadding,
     .applies = IsDepthwise,
     .estimate_ns =
         [](const Operation& op, Processor processor) {
           const ImageWindow window = TypicalWindow(op);
           return MultiplyAddNs(DepthwiseWorkPerPixel(window) * window.batch *
                                    window.height.output * window.width.output,
                                processor.target);
         },
     .flops = [](const Operation& op) { return 2 * TapsInsideImage(op); },
     .packed_bytes =
         [](const Operation& op, int) {
           return CheckedMul(DepthwiseWeightFloats(ReadImageWindow(op)), sizeof(float));
         },
     .pack = PackDepthwise,
     .prepare = Prepare<DepthwiseKernel>});

}  // namespace lamina::cpu
