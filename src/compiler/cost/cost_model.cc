#include "compiler/cost/cost_model.h"

#include <algorithm>
#include <cmath>

#include "kernels/estimates.h"
#include "ops/device.h"

namespace lamina {
namespace {

int64_t StoredBytes(const Variant& variant, const Operation& op) {
  int64_t bytes = 0;
  for (int input = 0; input < op.input_count(); ++input) {
    if (!op.has_input(input) || !op.constant_inputs.Has(input)) continue;
    const bool is_packed = variant.packed_inputs.Has(input);
    bytes = CheckedAdd(bytes,
                       is_packed ? variant.packed_bytes(op, input) : op.input(input).size_bytes());
  }
  return bytes;
}

DeviceKind DeviceOf(const ProgramDef& program, const Call& call) {
  // Only a download is on the GPU without writing there.
  return program.tensors[call.op == kDownloadOp ? call.inputs[0] : call.outputs[0]].device;
}

}  // namespace

Candidate CostModel::Price(const Operation& op, KernelChoice choice) const {
  const Variant& variant = *choice.variant;
  Candidate candidate{.choice = std::move(choice),
                      .ns = std::round(variant.estimate_ns(op, options_.processor)),
                      .stored_bytes = StoredBytes(variant, op)};
  for (const MeasuredTimes::Entry& entry : options_.measured_times.Find(op)) {
    if (entry.choice != candidate.choice) continue;
    candidate.ns = std::round(entry.ns);
    candidate.is_measured = true;
  }
  if (KnowsAllShapes(op)) {
    const KernelSetup setup{options_.threads, options_.processor.target,
                            &candidate.choice.parameters};
    candidate.workspace_bytes = WorkspaceBytes(variant, op, setup);
  }
  return candidate;
}

std::vector<Candidate> CostModel::Candidates(const Operation& op, DeviceKind device) const {
  std::vector<const Variant*> variants = options_.registry->Applicable(op, device);
  std::erase_if(variants, [this](const Variant* variant) {
    return IsStorageOnly(variant->compute_dtype) &&
           DTypeName(variant->compute_dtype) != options_.asked.precision;
  });
  if (device == DeviceKind::kCpu) variants.push_back(&ReferenceVariant());
  const std::span<const MeasuredTimes::Entry> measured = options_.measured_times.Find(op);

  std::vector<Candidate> candidates;
  for (const Variant* variant : variants) {
    candidates.push_back(Price(op, {variant}));
    if (options_.newest_format < kFirstFormatWithParameters) continue;
    for (const MeasuredTimes::Entry& entry : measured) {
      if (entry.choice.variant == variant && !entry.choice.parameters.empty()) {
        candidates.push_back(Price(op, entry.choice));
      }
    }
  }
  // The reference's estimate is too rough to win by, even on tiny tensors.
  const auto rank = [](const Candidate& candidate) {
    const bool comes_last =
        candidate.choice.variant == &ReferenceVariant() && !candidate.is_measured;
    return std::pair(comes_last, candidate.ns);
  };
  std::stable_sort(candidates.begin(), candidates.end(),
                   [&](const Candidate& a, const Candidate& b) { return rank(a) < rank(b); });
  return candidates;
}

Candidate CostModel::Forced(const Operation& op, DeviceKind device,
                            const KernelOverride& forced) const {
  std::vector<std::string> ids;
  for (const Candidate& candidate : Candidates(op, device)) {
    const Variant& variant = *candidate.choice.variant;
    if (!candidate.choice.parameters.empty()) continue;
    ids.emplace_back(variant.id);
    if (variant.id != forced.variant) continue;
    CheckParameters(variant, forced.parameters);
    return Price(op, {&variant, forced.parameters});
  }
  ThrowInvalid("the kernel {} cannot compute it; choose among {}", forced.variant, Join(ids, ", "));
}

std::vector<Candidate> CostModel::Candidates(const ProgramDef& program, const Call& call) const {
  CallOperands operands(program, call);
  const Operation op = operands.operation();
  if (options_.reference_kernels) return {Price(op, {&ReferenceVariant()})};
  for (const std::string& layer : call.provenance.layers) {
    const auto forced = options_.kernel_overrides.find(layer);
    if (forced != options_.kernel_overrides.end()) {
      return {Forced(op, DeviceOf(program, call), forced->second)};
    }
  }
  std::vector<Candidate> candidates = Candidates(op, DeviceOf(program, call));
  std::erase_if(candidates, [&call](const Candidate& candidate) {
    return call.numerics.FindBar(candidate.choice.variant->shortcut) != nullptr;
  });
  return candidates;
}

std::optional<DeclinedRewrite> CostModel::BarredFavourite(const ProgramDef& program,
                                                          const Call& call) const {
  if (call.numerics.barred.empty()) return std::nullopt;
  CallOperands operands(program, call);
  const Variant* favourite =
      Candidates(operands.operation(), DeviceOf(program, call)).front().choice.variant;
  const BarredShortcut* bar = call.numerics.FindBar(favourite->shortcut);
  if (bar == nullptr) return std::nullopt;
  return DeclinedRewrite{call.provenance.name, fmt::format("use {}", favourite->id), bar->reason};
}

double CostModel::PartNs(const Candidate& candidate, const Operation& whole,
                         const Operation& part) const {
  const Variant& variant = *candidate.choice.variant;
  const double part_ns = variant.estimate_ns(part, options_.processor);
  if (!candidate.is_measured) return part_ns;
  return part_ns * candidate.ns / std::max(variant.estimate_ns(whole, options_.processor), 1.0);
}

// The call, a part-filled last tile, and with several threads the time that all of them lose at the
// barrier.
double CostModel::StripOverheadNs() const { return threads() == 1 ? 400 : 1500.0 * threads(); }

// Counted in the target's multiply-adds, so that a slow processor is no more lavish than a fast
// one.
double CostModel::WorthNs(int64_t bytes) const {
  constexpr int64_t kMultiplyAddsPerByte = 3;
  const auto charged = static_cast<double>(std::max<int64_t>(bytes - kFreeBytes, 0));
  return std::round(MultiplyAddNs(charged * kMultiplyAddsPerByte, options_.processor.target));
}

double CostModel::SlideNs(double bytes) { return std::round(bytes / 32); }

// Three quarters of the second-level cache of the target's usual cores.
int64_t CostModel::cache_bytes() const {
  return (options_.processor.target == Target::kX86V4 ? 768 << 10 : 384 << 10) * int64_t{threads()};
}

// Otherwise it goes to the next level and back. The rate was measured on MobileNetV2's first
// blocks, on an AMD EPYC with 1 MiB of second-level cache per core.
double CostModel::SpillNs(int64_t tensor_bytes) const {
  constexpr int64_t kSpillBytesPerNs = 40;
  const int64_t nanoseconds = tensor_bytes > cache_bytes() ? tensor_bytes / kSpillBytesPerNs : 0;
  return static_cast<double>(nanoseconds);
}

}  // namespace lamina
