#include "kernels/cpu/conv/grouped.h"

namespace lamina::cpu {
namespace {

bool HasNarrowGroups(const Operation& op) {
  if (!HasPackableWeights(op) || op.attrs->Flag("planar_input")) return false;
  const ImageWindow window = ReadImageWindow(op);
  const int64_t size = window.input_channels / window.groups;
  return (size == 4 || size == 8) && window.output_channels == window.input_channels &&
         window.input_channels % kPanelColumns == 0 && !op.has_input(fused::kConvInputScale) &&
         window.height.kernel * window.width.kernel <= kMostGroupedTaps;
}

void PackGrouped(const Operation& op, int input, std::span<std::byte> packed,
                 Workspace /*scratch*/) {
  const TensorView& weights = op.input(input);
  const int64_t size = weights.shape[1];
  const int64_t taps = DimProduct(weights.shape, 2, weights.rank());
  auto* to = reinterpret_cast<float*>(packed.data());
  for (int64_t panel = 0; panel < weights.shape[0]; panel += kPanelColumns) {
    for (int64_t turn = 0; turn < size; turn += kGroupedTurn) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        for (int64_t j = turn; j < turn + kGroupedTurn; ++j) {
          for (int64_t channel = panel; channel < panel + kPanelColumns; ++channel) {
            *to++ = weights.as<float>()[((channel ^ j) * size + channel % size) * taps + tap];
          }
        }
      }
    }
  }
}

double GroupedWorkPerPixel(const Operation& op) {
  return 1.3 * TypicalElements(op.input(fused::kConvWeights));
}

class GroupedKernel final : public Kernel {
 public:
  GroupedKernel(const Operation& op, const PrepareOptions& options)
      : routines_(SelectGroupedRoutines(options.isa)),
        window_(ReadImageWindow(op)),
        activation_(Activation::Read(*op.attrs)) {}

  void Run(const Operation& op, const RunContext& context) const override {
    auto* zeros = reinterpret_cast<float*>(context.workspace.data());
    std::fill_n(zeros, window_.input_channels, 0.0F);
    ForEachPixelBlock(op, window_, context, GroupedWorkPerPixel(op),
                      [&](const ImageOperands& operands, Span rows, Span columns) {
                        routines_.convolve(window_, operands, activation_, rows, columns, zeros);
                      });
  }

 private:
  const GroupedRoutines& routines_;
  ImageWindow window_;
  Activation activation_;
};

}  // namespace

constinit const Variant kGroupedConv = PackedConvVariant(
    {.id = "conv.grouped",
     .applies = HasNarrowGroups,
     .estimate_ns =
         [](const Operation& op, Processor processor) {
           const ImageWindow window = TypicalWindow(op);
           return MultiplyAddNs(
               GroupedWorkPerPixel(op) * window.batch * window.height.output * window.width.output,
               processor.target);
         },
     .workspace_bytes =
         [](const Operation& op, const KernelSetup&) {
           return Workspace::BytesFor<float>(ReadImageWindow(op).input_channels);
         },
     .packed_bytes = [](const Operation& op, int input) { return op.input(input).size_bytes(); },
     .pack = PackGrouped,
     .prepare = Prepare<GroupedKernel>});

}  // namespace lamina::cpu
