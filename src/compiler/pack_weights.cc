#include "compiler/pack_weights.h"

#include <algorithm>
#include <map>

#include "base/cpu_limits.h"
#include "base/format.h"
#include "base/limits.h"
#include "base/memory.h"
#include "platform/denormals.h"

namespace lamina {
namespace {

// Below this, starting threads would take longer than the packing.
constexpr int64_t kLeastBytesToPackInParallel = 2 << 20;

struct PackingJob {
  CallId call;
  int input;
  TensorId packed;
  int64_t offset;
  int64_t size;
};

// Finds calls that would pack the same weights in the same way, as tied layers do.
class SharedPackings {
 public:
  // The first such call, which may be this one.
  CallId FirstLike(const ProgramDef& program, CallId id) {
    const Call& call = program.calls[id];
    std::vector<TensorId> weights = call.inputs;
    for (int input = 0; input < std::ssize(weights); ++input) {
      if (weights[input] != kNoTensor && !call.variant->packed_inputs.Has(input))
        weights[input] = kAnyTensor;
    }
    std::vector<CallId>& candidates = calls_[{call.variant, weights}];
    for (const CallId candidate : candidates) {
      if (program.calls[candidate].attrs == call.attrs) return candidate;
    }
    if (candidates.size() < kMostCandidates) candidates.push_back(id);
    return id;
  }

 private:
  static constexpr TensorId kAnyTensor = kNoTensor - 1;
  static constexpr size_t kMostCandidates = 16;  // Keeps the search linear.

  std::map<std::pair<const Variant*, std::vector<TensorId>>, std::vector<CallId>> calls_;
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

}  // namespace

void PackWeights(ProgramDef& program, bool sizes_only) {
  struct Rebinding {
    CallId call;
    int input;
    TensorId packed;
  };
  std::vector<PackingJob> jobs;
  std::vector<Rebinding> rebindings;
  std::map<std::pair<CallId, int>, TensorId> packed_ids;
  SharedPackings shared;
  int64_t total_bytes = 0;
  for (CallId id = 0; id < std::ssize(program.calls); ++id) {
    const Call& call = program.calls[id];
    if (call.variant == nullptr || call.variant->packed_inputs.empty()) continue;
    const CallId first = shared.FirstLike(program, id);
    for (int input = 0; input < std::ssize(call.inputs); ++input) {
      if (call.inputs[input] == kNoTensor || !call.variant->packed_inputs.Has(input)) continue;
      if (first == id) {
        const int64_t size =
            call.variant->packed_bytes(CallOperands(program, call).operation(), input);
        const auto packed = static_cast<TensorId>(program.tensors.size());
        program.tensors.push_back(program.tensors[call.inputs[input]]);
        program.tensors.back().data = {};
        packed_ids[{id, input}] = packed;
        jobs.push_back({id, input, packed, total_bytes, size});
        total_bytes = CheckedAdd(total_bytes, RoundUp(size, kAlignment));
      }
      rebindings.push_back({id, input, packed_ids.at({first, input})});
    }
  }

  CheckPackedSize(program, total_bytes);

  // One block, in the order of use, so that it can sit on huge pages and be read straight through.
  const std::shared_ptr<std::byte> block = AllocateBytes(total_bytes);
  ThreadPool pool(sizes_only || total_bytes < kLeastBytesToPackInParallel
                      ? 1
                      : std::min(DefaultThreadCount(), 8));
  pool.ParallelFor(std::ssize(jobs), [&](int64_t index, int /*worker*/) {
    const platform::FlushDenormals like_the_workers;
    const PackingJob& job = jobs[index];
    const Call& call = program.calls[job.call];
    const std::span<std::byte> bytes(block.get() + job.offset, job.size);
    if (!sizes_only) call.variant->pack(CallOperands(program, call).operation(), job.input, bytes);
    program.tensors[job.packed].is_packed = true;
    program.tensors[job.packed].data = {bytes, block};
  });

  for (const Rebinding& rebinding : rebindings) {
    program.calls[rebinding.call].inputs[rebinding.input] = rebinding.packed;
  }
  DropUnreadConstants(program);
  if (program.plan) program.plan->placements.resize(program.tensors.size());
}

}  // namespace lamina
