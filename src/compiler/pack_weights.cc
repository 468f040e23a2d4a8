#include "compiler/pack_weights.h"

#include <algorithm>
#include <map>

#include "base/cpu_limits.h"
#include "base/format.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/options/parse.h"
#include "base/stop_signal.h"
#include "compiler/keys.h"
#include "ops/forms/blocks.h"
#include "platform/denormals.h"

namespace lamina {
namespace {

// Below this, starting threads would take longer than the packing.
constexpr int64_t kLeastBytesToPackInParallel = 2 << 20;

struct PackingJob {
  const Call* call;
  CallOperands plain;
  std::vector<SharedBytes> plain_bytes;  // Keeps those operands alive until the job is done.
  int input;
  TensorId packed;
  int64_t size;
};

// Weights that are used in many different ways are packed once for each.
void CheckPackedSize(const ProgramDef& program, int64_t packed_bytes) {
  int64_t weight_bytes = 0;
  for (const TensorDef& tensor : program.tensors) {
    if (tensor.is_constant) weight_bytes = CheckedAdd(weight_bytes, std::ssize(tensor.data.bytes));
  }
  const int64_t limit = limits::GrownWeightBytes(weight_bytes);
  if (packed_bytes > limit) {
    ThrowOverLimit("{} of weights would take {} when packed for all their layers; the limit is {}",
                   FormatBytes(weight_bytes), FormatBytes(packed_bytes), FormatBytes(limit));
  }
}

PackingJob PlanPacking(ProgramDef& program, const Call& call, int input) {
  PackingJob job{
      &call, CallOperands(program, call), {}, input, static_cast<TensorId>(program.tensors.size())};
  job.size = call.variant->packed_bytes(job.plain.operation(), input);
  for (const TensorId id : call.inputs) {
    if (id != kNoTensor) job.plain_bytes.push_back(program.tensors[id].data);
  }
  TensorDef packed = program.tensors[call.inputs[input]];
  packed.is_packed = true;
  packed.data = {};
  program.tensors.push_back(std::move(packed));
  return job;
}

// An input's place among those that the variant packs.
int PackedPosition(const Variant& variant, int input) {
  int position = 0;
  for (int earlier = 0; earlier < input; ++earlier) {
    if (variant.packed_inputs.Has(earlier)) ++position;
  }
  return position;
}

// Points the calls at new tensors, which the jobs are to fill.
std::vector<PackingJob> PlanPackings(ProgramDef& program) {
  std::vector<PackingJob> jobs;
  std::map<std::pair<std::string, int>, TensorId> packed_ids;
  for (Call& call : program.calls) {
    if (call.variant == nullptr || call.variant->packed_inputs.empty()) continue;
    const std::string key = PackingKey(call, *call.variant);
    std::vector<TensorId> inputs = call.inputs;
    for (int input = 0; input < std::ssize(inputs); ++input) {
      if (inputs[input] == kNoTensor || !call.variant->packed_inputs.Has(input)) continue;
      const auto [entry, is_new] =
          packed_ids.try_emplace({key, PackedPosition(*call.variant, input)});
      if (is_new) entry->second = jobs.emplace_back(PlanPacking(program, call, input)).packed;
      inputs[input] = entry->second;
    }
    call.inputs = std::move(inputs);
  }
  return jobs;
}

void RunPacking(PackingJob& job, std::span<std::byte> packed) {
  PollStop();
  const platform::FlushDenormals like_the_kernel(job.call->numerics.flushes());
  const Variant& variant = *job.call->variant;
  const Operation op = job.plain.operation();
  const int64_t scratch_bytes = PackScratchBytes(variant, op);
  const std::shared_ptr<std::byte> scratch = AllocateBytes(scratch_bytes);
  variant.pack(op, job.input, packed,
               Workspace({scratch.get(), static_cast<size_t>(scratch_bytes)}));
  job.plain_bytes.clear();
}

}  // namespace

std::string PackingKey(const Call& call, const Variant& variant) {
  // Packing weights in blocks only moves bytes, and is the same for the gather and the products.
  const bool is_in_blocks = variant.op == fused::kBlockMatMul || variant.op == fused::kBlockGather;
  std::string key = is_in_blocks ? fmt::format("blocks {}", variant.packing_version)
                                 : fmt::format("{} {} {} {}", variant.id, variant.op,
                                               variant.packing_version, call.numerics.flushes());
  for (int input = 0; input < std::ssize(call.inputs); ++input) {
    if (call.inputs[input] == kNoTensor) continue;
    if (variant.packed_inputs.Has(input)) {
      key += fmt::format(" {}={}", PackedPosition(variant, input), call.inputs[input]);
    } else if (!variant.packing_attributes) {
      key += fmt::format(" {}", input);
    }
  }
  Attributes attributes = call.attrs;
  for (const Attribute& attribute : call.attrs.entries()) {
    if (variant.packing_attributes && !ListsWord(*variant.packing_attributes, attribute.name)) {
      attributes.Erase(attribute.name);
    }
  }
  return key + AttributesKey(attributes);
}

void PackWeights(ProgramDef& program, bool sizes_only) {
  std::vector<PackingJob> jobs = PlanPackings(program);
  std::vector<int64_t> offsets;
  int64_t total_bytes = 0;
  int64_t largest_bytes = 0;
  for (const PackingJob& job : jobs) {
    offsets.push_back(sizes_only ? 0 : total_bytes);
    total_bytes = CheckedAdd(total_bytes, RoundUp(job.size, kAlignment));
    largest_bytes = std::max(largest_bytes, job.size);
  }
  CheckPackedSize(program, total_bytes);
  DropUnreadConstants(program);
  if (program.plan) program.plan->placements.resize(program.tensors.size());

  // One block, in the order of use, so that it can sit on huge pages and be read straight through.
  const std::shared_ptr<std::byte> block = AllocateBytes(sizes_only ? largest_bytes : total_bytes);
  const auto place = [&](int64_t job) {
    return std::span(block.get() + offsets[job], jobs[job].size);
  };
  for (int64_t job = 0; job < std::ssize(jobs); ++job) {
    program.tensors[jobs[job].packed].data = {place(job), block};
  }
  program.lacks_weights = sizes_only;
  if (sizes_only) return;
  ThreadPool pool(total_bytes < kLeastBytesToPackInParallel ? 1
                                                            : std::min(DefaultThreadCount(), 8));
  pool.ParallelFor(std::ssize(jobs),
                   [&](int64_t job, int /*worker*/) { RunPacking(jobs[job], place(job)); });
}

}  // namespace lamina
