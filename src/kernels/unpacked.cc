#include "kernels/unpacked.h"

#include <algorithm>
#include <array>

#include "kernels/estimates.h"

namespace lamina::unpacked {
namespace {

// The operands are copied to the stack, since a run may not allocate.
constexpr int kMostInputs = 12;

bool Packs(const Variant& packing, const Operation& op, int input) {
  return op.has_input(input) && packing.packed_inputs.Has(input);
}

Operation WithConstantWeights(const Variant& packing, Operation op) {
  for (int input = 0; input < op.input_count(); ++input) {
    if (Packs(packing, op, input)) op.constant_inputs.Add(input);
  }
  return op;
}

int64_t PackedBytes(const Variant& packing, const Operation& op) {
  int64_t bytes = 0;
  for (int input = 0; input < op.input_count(); ++input) {
    if (!Packs(packing, op, input)) continue;
    bytes = CheckedAdd(bytes, RoundUp(packing.packed_bytes(op, input), kAlignment));
  }
  return bytes;
}

class UnpackedKernel final : public Kernel {
 public:
  UnpackedKernel(const Variant& packing, const Operation& op, const PrepareOptions& options)
      : packing_(packing),
        kernel_(packing.prepare(op, options)),
        kernel_bytes_(lamina::WorkspaceBytes(packing, op, options)),
        scratch_bytes_(PackScratchBytes(packing, op)) {}

  void Run(const Operation& plain, const RunContext& context) const override {
    Workspace workspace(context.workspace);
    const std::span<std::byte> scratch = workspace.Take<std::byte>(scratch_bytes_);
    std::array<TensorView, kMostInputs> inputs;
    std::copy(plain.inputs.begin(), plain.inputs.end(), inputs.begin());
    for (int input = 0; input < plain.input_count(); ++input) {
      if (!Packs(packing_, plain, input)) continue;
      const std::span<std::byte> packed =
          workspace.Take<std::byte>(packing_.packed_bytes(plain, input));
      packing_.pack(plain, input, packed, Workspace(scratch));
      inputs[input].data = packed.data();
    }
    Operation op = WithConstantWeights(packing_, plain);
    op.inputs = std::span(inputs).first(plain.inputs.size());
    kernel_->Run(op, {context.pool, workspace.Take<std::byte>(kernel_bytes_), context.rows});
  }

 private:
  const Variant& packing_;
  std::unique_ptr<Kernel> kernel_;
  int64_t kernel_bytes_;
  int64_t scratch_bytes_;
};

}  // namespace

bool Applies(const Variant& packing, const Operation& op) {
  for (int input = 0; input < op.input_count(); ++input) {
    if (Packs(packing, op, input) && !op.input(input).shape.is_static()) return false;
  }
  return op.input_count() <= kMostInputs && packing.applies(WithConstantWeights(packing, op));
}

double EstimateNs(const Variant& packing, const Operation& op, Processor processor) {
  // Packing transposes, on one thread, at about a quarter of the rate of streaming.
  constexpr double kCallNs = 100;
  const Operation packed = WithConstantWeights(packing, op);
  return packing.estimate_ns(packed, processor) + kCallNs +
         4 * StreamNs(static_cast<double>(PackedBytes(packing, packed)));
}

int64_t WorkspaceBytes(const Variant& packing, const Operation& op, const KernelSetup& setup) {
  const Operation packed = WithConstantWeights(packing, op);
  return CheckedAdd(CheckedAdd(PackScratchBytes(packing, packed), PackedBytes(packing, packed)),
                    lamina::WorkspaceBytes(packing, packed, setup));
}

std::unique_ptr<Kernel> Prepare(const Variant& packing, const Operation& op,
                                const PrepareOptions& options) {
  return std::make_unique<UnpackedKernel>(packing, WithConstantWeights(packing, op), options);
}

}  // namespace lamina::unpacked
