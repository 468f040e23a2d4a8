#include <array>

#include "kernels/cpu/attention/geometry.h"
#include "kernels/cpu/attention/kernels.h"
#include "kernels/cpu/shares.h"

namespace lamina::cpu {
namespace {

// With more queries in a head than this, filling lanes with them is faster.
constexpr int64_t kMostStreamedPerHead = 6;
// Few heads of keys are cut into spans, until there are about this many tasks. The cuts do not
// depend on the threads, so neither does the result.
constexpr int64_t kStreamedTasks = 24;
constexpr int64_t kLeastSpanKeys = 2 * kStreamedKeyBlock;

// Divides the queries into teams, each of which reads one head of keys and values.
struct StreamedTeams {
  explicit StreamedTeams(const AttentionGeometry& geometry) {
    const bool has_one_head = geometry.key.shape[1] == 1 && geometry.value.shape[1] == 1;
    group = has_one_head ? geometry.heads() : geometry.rules.group;
    group_queries = CheckedMul(group, geometry.queries());
    per_group = CeilDiv(group_queries, kMostStreamedQueries);
    size = CeilDiv(group_queries, per_group);
    count = geometry.images() * (geometry.heads() / group) * per_group;
    most_spans = std::min(CeilDiv(kStreamedTasks, count), CeilDiv(geometry.keys(), kLeastSpanKeys));
    sum_floats = CheckedMul(size, SpanSumFloats(geometry.value_depth()));
    scratch_floats = CheckedMul(size, StreamedScratchFloats(geometry.depth()));
  }

  int64_t ThreadFloats() const { return CheckedAdd(scratch_floats, sum_floats); }
  int64_t SharedFloats() const {
    return most_spans > 1 ? CheckedMul(count * most_spans, sum_floats) : 0;
  }

  int64_t group;  // Heads of queries that read the same keys.
  int64_t group_queries;
  int64_t per_group;
  int64_t size;  // Queries of a team; a group's last may have fewer.
  int64_t count;
  int64_t most_spans;
  int64_t sum_floats;  // For a team and a span.
  int64_t scratch_floats;
};

class StreamedAttentionKernel final : public AttentionKernel {
 public:
  StreamedAttentionKernel(const Operation& op, const PrepareOptions& options)
      : geometry_(op), teams_(geometry_), routines_(SelectStreamedAttentionRoutines(options.isa)) {}

  void Run(const Operation& op, const RunContext& context) const override {
    geometry_.CheckData(op);
    const int64_t keys = KeysOfFirstImage(op);
    const int64_t spans = std::clamp<int64_t>(keys / kLeastSpanKeys, 1, teams_.most_spans);
    auto* shared_sums = reinterpret_cast<float*>(context.workspace.data());
    const int64_t task_cost = keys / spans * (geometry_.depth() + geometry_.value_depth());
    ForEachShare(context.pool, teams_.count * spans, MinShareItems(task_cost), 1,
                 [&](int64_t begin, int64_t end, int worker) {
                   float* scratch =
                       shared_sums + teams_.SharedFloats() + worker * teams_.ThreadFloats();
                   Blocks blocks;
                   std::span<const AttentionBlock> team;
                   for (int64_t task = begin; task < end; ++task) {
                     if (task == begin || task % spans == 0) team = Team(op, task / spans, blocks);
                     float* sums = spans > 1 ? shared_sums + task * teams_.sum_floats
                                             : scratch + teams_.scratch_floats;
                     routines_.sum_span(team, Span(team, task % spans, spans),
                                        NextKeys(team, task % spans, spans), sums, scratch);
                     if (spans == 1) Finish(team, sums, 1);
                   }
                 });
    if (spans == 1) return;
    Blocks blocks;
    for (int64_t team = 0; team < teams_.count; ++team) {
      Finish(Team(op, team, blocks), shared_sums + team * spans * teams_.sum_floats, spans);
    }
  }

 private:
  using Blocks = std::array<AttentionBlock, kMostStreamedQueries>;

  int64_t KeysOfFirstImage(const Operation& op) const {
    return geometry_.Block(op, 0, 0, 0, geometry_.queries()).VisibleKeys().size();
  }

  std::span<const AttentionBlock> Team(const Operation& op, int64_t index, Blocks& blocks) const {
    const int64_t first = index % teams_.per_group * teams_.size;
    const int64_t count = std::min(teams_.size, teams_.group_queries - first);
    for (int64_t member = 0; member < count; ++member) {
      const int64_t head =
          index / teams_.per_group * teams_.group + (first + member) % teams_.group;
      blocks[member] = geometry_.Block(op, head / geometry_.heads(), head % geometry_.heads(),
                                       (first + member) / teams_.group, 1);
    }
    return std::span(blocks).first(count);
  }

  // A team's queries are in the order of their positions.
  static KeyRange Span(std::span<const AttentionBlock> team, int64_t index, int64_t spans) {
    const KeyRange all = {team.front().VisibleKeys().begin, team.back().VisibleKeys().end};
    const int64_t blocks = CeilDiv(all.size(), kStreamedKeyBlock);
    const auto start = [&](int64_t span) {
      return std::min(all.end, all.begin + blocks * span / spans * kStreamedKeyBlock);
    };
    return {start(index), start(index + 1)};
  }

  // After a head's last span comes the next head's first.
  int64_t NextKeys(std::span<const AttentionBlock> team, int64_t index, int64_t spans) const {
    const Shape& strides = geometry_.key.strides;
    const int64_t next = index + 1;
    return next / spans * strides[1] + Span(team, next % spans, spans).begin * strides[2];
  }

  void Finish(std::span<const AttentionBlock> team, float* sums, int64_t spans) const {
    for (const AttentionBlock& query : team) {
      routines_.finish(query, sums, spans, teams_.sum_floats);
      sums += SpanSumFloats(query.value_depth);
    }
  }

  AttentionGeometry geometry_;
  StreamedTeams teams_;
  const StreamedAttentionRoutines& routines_;
};
static_assert(sizeof(StreamedAttentionKernel) <= AttentionKernel::kBytes);

}  // namespace

bool CanStreamAttention(const Operation& op) {
  const AttentionGeometry geometry(op);
  return !AllOutputsEmpty(op) && geometry.queries() <= kMostStreamedPerHead &&
         geometry.keys() > 0 && geometry.key.strides[3] == 1 && geometry.value.strides[3] == 1;
}

std::unique_ptr<Kernel> PrepareStreamedAttention(const Operation& op,
                                                 const PrepareOptions& options) {
  return Prepare<StreamedAttentionKernel>(op, options);
}

int64_t StreamedAttentionWorkspace(const Operation& op, const KernelSetup& setup) {
  const StreamedTeams teams{AttentionGeometry(op)};
  return Workspace::BytesFor<float>(
      CheckedAdd(teams.SharedFloats(), CheckedMul(teams.ThreadFloats(), setup.threads)));
}

}  // namespace lamina::cpu
