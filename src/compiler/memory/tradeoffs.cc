#include "compiler/memory/tradeoffs.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

#include "base/stop_signal.h"
#include "ops/forms/rows.h"
#include "program/plan/strips.h"

namespace lamina {
namespace {

constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();
constexpr int64_t kStripHeights[] = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128};
constexpr int64_t kWorkspaceLimits[] = {kNoLimit, 512 << 10, 256 << 10, 128 << 10, 0};

// Longer chains add nothing for the cache, since their windows and weights no longer fit it.
constexpr int kLongestChainForSpeed = 6;
// In a huge model chains are kept shorter, so that at most this many runs of calls are weighed.
constexpr int64_t kMostRunsWeighed = 40'000;

}  // namespace

// A chain that grows backwards from its last call, with the sizes that its windows have once the
// strips are under way. ScheduleStrips gives exact ones, but is too slow to try on every chain.
class Tradeoffs::ChainSketch {
 public:
  ChainSketch(Tradeoffs& tradeoffs, CallId last, int64_t strip_rows)
      : tradeoffs_(tradeoffs),
        program_(tradeoffs.program_),
        first_(last + 1),
        last_(last),
        strip_rows_(strip_rows),
        cache_bytes_(tradeoffs.model_.cache_bytes()) {
    for (const int64_t limit : kWorkspaceLimits) {
      if (limit == kNoLimit || tradeoffs.aim_ == Aim::kMemory) kernels_.push_back({.limit = limit});
    }
  }

  // Takes in the call before, unless the chain cannot have it as a stage.
  bool Grow() {
    if (first_ == 0 || !tradeoffs_.CanBeStage(first_ - 1)) return false;
    const TensorId output = program_.calls[first_ - 1].outputs[0];
    const std::optional<RowRange> read = RowsNeeded(output);
    if (!read) return false;
    --first_;
    const int64_t rows = tradeoffs_.RowsPerStrip(first_, last_, strip_rows_);
    AddOutput(output, read->size(), rows);
    AddKernel(rows);
    const std::vector<TensorId>& inputs = program_.calls[first_].inputs;
    for (int input = 0; input < std::ssize(inputs); ++input) {
      if (inputs[input] == kNoTensor || program_.tensors[inputs[input]].is_constant) continue;
      reads_.emplace_back(inputs[input],
                          tradeoffs_.Costs(first_).RowsRead(input, {read->end - rows, read->end}));
    }
    return true;
  }

  void AppendStretches(std::vector<Stretch>& stretches) const {
    const int64_t around = tradeoffs_.carried_bytes_[tradeoffs_.account_.calls[first_].step];
    for (const Kernels& kernels : kernels_) {
      const int64_t in_use = CheckedAdd(window_bytes_, kernels.workspace_bytes);
      const bool stays_in_cache = CheckedAdd(in_use, passing_bytes_) <= cache_bytes_;
      const double extra_ns = kernels.extra_ns + copy_ns_ - (stays_in_cache ? spill_ns_ : 0);
      if (tradeoffs_.aim_ == Aim::kSpeed && extra_ns >= 0) continue;
      stretches.push_back({first_, strip_rows_, nullptr, kernels.limit,
                           CheckedAdd(CheckedAdd(around, WholeBytes()), in_use), extra_ns});
    }
  }

 private:
  // The stages' variants under one limit on workspace.
  struct Kernels {
    int64_t limit = 0;
    int64_t workspace_bytes = 0;
    double extra_ns = 0;
  };

  // Nothing if the later stages need the tensor whole.
  std::optional<RowRange> RowsNeeded(TensorId id) const {
    std::optional<RowRange> hull;
    for (const auto& [tensor, rows] : reads_) {
      if (tensor != id) continue;
      if (!rows) return std::nullopt;
      hull = hull ? RowRange{std::min(hull->begin, rows->begin), std::max(hull->end, rows->end)}
                  : rows;
    }
    return hull.value_or(RowRange{0, tradeoffs_.RowsPerStrip(first_ - 1, last_, strip_rows_)});
  }

  void AddOutput(TensorId id, int64_t rows_read, int64_t rows_written) {
    const TensorDef& tensor = program_.tensors[id];
    const int64_t window_rows = std::min(std::max(rows_read, rows_written), RowCount(tensor.shape));
    const int64_t bytes = window_rows * RowBytes(tensor);
    if (tradeoffs_.account_.calls[first_].is_alias) {
      copy_ns_ += CostModel::SlideNs(static_cast<double>(TensorBytes(tensor)));
    }
    if (first_ == last_ || tradeoffs_.lifetimes_[id].last_use > last_) {
      whole_.push_back(id);
      passing_bytes_ = CheckedAdd(passing_bytes_, bytes);
      return;
    }
    window_bytes_ = CheckedAdd(window_bytes_, bytes);
    const int64_t slides = CeilDiv(RowCount(tensor.shape), rows_written) - 1;
    const auto kept_bytes = static_cast<double>((window_rows - rows_written) * RowBytes(tensor));
    copy_ns_ += CostModel::SlideNs(static_cast<double>(slides) * kept_bytes);
    spill_ns_ += tradeoffs_.model_.SpillNs(TensorBytes(tensor));
  }

  void AddKernel(int64_t rows) {
    passing_bytes_ = CheckedAdd(passing_bytes_, tradeoffs_.account_.calls[first_].constant_bytes);
    for (Kernels& kernels : kernels_) {
      const Alternative choice = tradeoffs_.Costs(first_).StripChoice(rows, kernels.limit);
      kernels.workspace_bytes = std::max(kernels.workspace_bytes, choice.workspace_bytes);
      kernels.extra_ns += choice.extra_ns;
    }
  }

  // The results that outlast the chain. One that is part of a concatenation brings all of that into
  // being, unless it exists already.
  int64_t WholeBytes() const {
    const StaticPlan& plan = tradeoffs_.plain_;
    int64_t bytes = 0;
    for (const TensorId id : whole_) {
      const Placement& placement = plan.placements[id];
      if (placement.region != Region::kArena) continue;
      const Buffer& buffer = plan.buffers[placement.index];
      const bool is_part =
          RoundUp(TensorBytes(program_.tensors[id]), kAlignment) < buffer.size_bytes;
      if (is_part && buffer.lower < tradeoffs_.account_.calls[first_].step) continue;
      bytes = CheckedAdd(bytes, buffer.size_bytes);
    }
    return bytes;
  }

  Tradeoffs& tradeoffs_;
  const ProgramDef& program_;
  CallId first_;
  CallId last_;
  int64_t strip_rows_;
  int64_t cache_bytes_;
  std::vector<std::pair<TensorId, std::optional<RowRange>>> reads_;  // During one strip.
  std::vector<TensorId> whole_;
  std::vector<Kernels> kernels_;
  int64_t window_bytes_ = 0;
  int64_t passing_bytes_ = 0;  // Weights, and one strip of each whole result.
  double copy_ns_ = 0;
  double spill_ns_ = 0;
};

Tradeoffs::Tradeoffs(const ProgramDef& program, const StaticPlan& plain, const CostModel& model,
                     Aim aim)
    : program_(program),
      plain_(plain),
      model_(model),
      aim_(aim),
      account_(AccountMemory(program, plain)),
      lifetimes_(TensorLifetimes(program)),
      carried_bytes_(plain.steps.size() + 1),
      costs_(program.calls.size()),
      stretches_(program.calls.size()) {
  for (const Buffer& buffer : plain.buffers) {
    carried_bytes_[buffer.lower + 1] += buffer.size_bytes;
    carried_bytes_[buffer.upper] -= buffer.size_bytes;
  }
  std::partial_sum(carried_bytes_.begin(), carried_bytes_.end(), carried_bytes_.begin());

  std::vector<CallId> chain_ends;
  CallId last_spill = -kLongestChainForSpeed;
  for (CallId id = 0; id < std::ssize(program.calls); ++id) {
    AddWholeCall(id);
    const Call& call = program.calls[id];
    if (!HasRowRule(program, call) || (aim == Aim::kSpeed && !IsImageStage(program, call)))
      continue;
    if (aim == Aim::kMemory || id - last_spill < kLongestChainForSpeed) chain_ends.push_back(id);
    if (model.SpillNs(TensorBytes(program.tensors[call.outputs[0]])) > 0) last_spill = id;
  }
  for (const CallId last : chain_ends) {
    const int longest = aim == Aim::kSpeed ? kLongestChainForSpeed : kMaxChainStages;
    AddChainsEndingAt(last, static_cast<int>(std::clamp<int64_t>(
                                kMostRunsWeighed / std::ssize(chain_ends), 2, longest)));
  }
}

CallCosts& Tradeoffs::Costs(CallId call) {
  if (costs_[call] == nullptr) {
    costs_[call] = std::make_unique<CallCosts>(program_, program_.calls[call], model_);
  }
  return *costs_[call];
}

// Only images have been seen to run faster in strips.
bool Tradeoffs::CanBeStage(CallId call) {
  return Costs(call).can_run_in_strips() &&
         (aim_ == Aim::kMemory || IsImageStage(program_, program_.calls[call]));
}

int64_t Tradeoffs::Height(CallId call) const {
  return RowCount(program_.tensors[program_.calls[call].outputs[0]].shape);
}

// A stage with a smaller image than the last one's is asked for fewer rows than it may take.
int64_t Tradeoffs::RowsPerStrip(CallId call, CallId last, int64_t strip_rows) const {
  return Height(call) < Height(last) ? RowsInStep(Height(call), Height(last), strip_rows)
                                     : StageRows(Height(call), Height(last), strip_rows);
}

void Tradeoffs::AddWholeCall(CallId id) {
  const CallMemory& memory = account_.calls[id];
  const Call& call = program_.calls[id];
  stretches_[id].push_back({.first = id, .bytes = memory.live_bytes});
  if (aim_ == Aim::kSpeed || memory.workspace_bytes == 0) return;
  const Placement& output = plain_.placements[call.outputs[0]];
  const bool shares_output =
      output.region == Region::kArena &&
      (output.pitch != 0 || plain_.buffers[output.index].lower < memory.step);
  for (const Alternative& choice : Costs(id).WholeChoices()) {
    int64_t bytes = CheckedAdd(memory.live_bytes - memory.workspace_bytes, choice.workspace_bytes);
    const Variant& variant = *choice.kernel->variant;
    if (shares_output && variant.in_place_inputs.empty() && !variant.pitched_output) {
      bytes = CheckedAdd(bytes, TensorBytes(program_.tensors[call.outputs[0]]));
    }
    if (bytes < memory.live_bytes)
      stretches_[id].push_back({id, 0, choice.kernel, 0, bytes, choice.extra_ns});
  }
}

void Tradeoffs::AddChainsEndingAt(CallId last, int longest) {
  PollStop();
  std::vector<Stretch> chains;
  for (const int64_t strip_rows : kStripHeights) {
    if (strip_rows >= Height(last)) break;
    ChainSketch sketch(*this, last, strip_rows);
    for (int stages = 1; stages <= longest && sketch.Grow(); ++stages) {
      if (CeilDiv(Height(last), strip_rows) > kMaxChainStrips / (4 * stages)) break;
      if (stages > 1) sketch.AppendStretches(chains);
    }
  }
  // Of those with the same calls, keep each only if no smaller one is as fast.
  std::stable_sort(chains.begin(), chains.end(), [](const Stretch& a, const Stretch& b) {
    return std::tie(a.first, a.bytes, a.extra_ns) < std::tie(b.first, b.bytes, b.extra_ns);
  });
  std::vector<Stretch>& kept = stretches_[last];
  for (const Stretch& chain : chains) {
    if (chain.first != kept.back().first || chain.extra_ns < kept.back().extra_ns)
      kept.push_back(chain);
  }
}

int64_t Tradeoffs::least_peak_bytes() const {
  std::vector<int64_t> least = {0};  // For the calls before each.
  for (const std::vector<Stretch>& stretches : stretches_) {
    int64_t peak = kNoLimit;
    for (const Stretch& stretch : stretches)
      peak = std::min(peak, std::max(least[stretch.first], stretch.bytes));
    least.push_back(peak);
  }
  return least.back();
}

std::optional<Arrangement> Tradeoffs::Fastest(int64_t limit_bytes) {
  struct Route {
    double extra_ns = 0;
    const Stretch* last = nullptr;
  };
  std::vector<Route> routes(1);  // For the calls before each.
  for (const std::vector<Stretch>& stretches : stretches_) {
    Route best{std::numeric_limits<double>::infinity()};
    for (const Stretch& stretch : stretches) {
      const double extra_ns = routes[stretch.first].extra_ns + stretch.extra_ns;
      if (stretch.bytes <= limit_bytes && extra_ns < best.extra_ns) best = {extra_ns, &stretch};
    }
    routes.push_back(best);
  }
  if (std::isinf(routes.back().extra_ns)) return std::nullopt;
  Arrangement arrangement{.kernels = std::vector<KernelChoice>(stretches_.size()),
                          .extra_ns = routes.back().extra_ns};
  for (auto end = static_cast<CallId>(stretches_.size()); end > 0; end = routes[end].last->first) {
    Apply(*routes[end].last, end - 1, arrangement);
  }
  std::reverse(arrangement.chains.begin(), arrangement.chains.end());
  return arrangement;
}

void Tradeoffs::Apply(const Stretch& stretch, CallId last, Arrangement& arrangement) {
  arrangement.peak_bytes = std::max(arrangement.peak_bytes, stretch.bytes);
  if (stretch.strip_rows == 0) {
    const Call& call = program_.calls[last];
    arrangement.kernels[last] =
        stretch.kernel != nullptr ? *stretch.kernel : KernelChoice{call.variant, call.parameters};
    return;
  }
  arrangement.chains.push_back({stretch.first, last + 1 - stretch.first, stretch.strip_rows});
  for (CallId call = stretch.first; call <= last; ++call) {
    const int64_t rows = RowsPerStrip(call, last, stretch.strip_rows);
    arrangement.kernels[call] = *Costs(call).StripChoice(rows, stretch.workspace_limit).kernel;
  }
}

}  // namespace lamina
