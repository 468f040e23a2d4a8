#include "tune/time_kernels.h"

#include <algorithm>
#include <cstring>

#include "compiler/compile.h"
#include "measure/statistics.h"
#include "program/plan/total_memory.h"
#include "session/module_impl.h"

namespace lamina {
namespace {

constexpr double kNoise = 0.03;
constexpr double kHeatNs = 100e6;  // By estimate, so a slow board takes as many runs.
constexpr double kFewestRuns = 9;
constexpr double kMostRuns = 50;
constexpr int64_t kSmallestHeatBytes = 4 << 20;

bool LoadTimes(const CacheEntry& entry, Contest& contest) {
  const std::string stored = entry.Load();
  if (stored.size() != contest.entrants.size() * sizeof(double)) return false;
  contest.measured_ns.resize(contest.entrants.size());
  std::memcpy(contest.measured_ns.data(), stored.data(), stored.size());
  return true;
}

void StoreTimes(const CacheEntry& entry, const Contest& contest) {
  entry.Store({reinterpret_cast<const char*>(contest.measured_ns.data()),
               contest.measured_ns.size() * sizeof(double)});
}

// About as much as the model itself, so that the caches are as crowded, and the board has room.
int64_t HeatBytes(const ProgramDef& lowered, const CompileOptions& options) {
  return std::min(std::max(ConstantBytes(lowered), kSmallestHeatBytes),
                  options.total_memory_bytes.value_or(INT64_MAX));
}

void RunHeat(const ProgramDef& lowered, std::span<Contest* const> contests,
             const CompileOptions& options, const TuningDevice& device) {
  double estimated_ns = 1;
  for (Contest* contest : contests) {
    estimated_ns += contest->estimated_ns / options.threads;
    contest->measured_ns.assign(contest->entrants.size(), 0);
  }
  HeatProgram heat = MakeHeatProgram(lowered, contests, options);
  Module module = device.Load(Finish(std::move(heat.program), options));
  const double runs = std::clamp(kHeatNs / estimated_ns, kFewestRuns, kMostRuns);
  const ProfileSamples samples = module.impl().Profile({.runs = static_cast<int64_t>(runs)});
  if (samples.calls.size() != heat.entrants.size()) ThrowDevice("the device left kernels untimed");
  for (size_t call = 0; call < heat.entrants.size(); ++call) {
    const auto [contest, entrant] = heat.entrants[call];
    // Whatever disturbs a run only slows it.
    contests[contest]->measured_ns[entrant] = 1e3 * Summarize(samples.calls[call].time_us).p10_us;
  }
  for (const Contest* contest : contests) StoreTimes(device.Cached(contest->key), *contest);
}

}  // namespace

int64_t TimeContests(const ProgramDef& lowered, std::vector<Contest>& contests,
                     const CompileOptions& options, const TuningDevice& device) {
  std::vector<Contest*> waiting;
  for (Contest& contest : contests) {
    if (!LoadTimes(device.Cached(contest.key), contest)) waiting.push_back(&contest);
  }
  const int64_t most_bytes = HeatBytes(lowered, options);
  for (std::span<Contest* const> rest = waiting; !rest.empty();) {
    device.ShowProgress("Timing kernels", std::ssize(waiting) - std::ssize(rest),
                        std::ssize(waiting));
    size_t count = 1;
    for (int64_t bytes = rest[0]->bytes; count < rest.size(); ++count) {
      bytes = CheckedAdd(bytes, rest[count]->bytes);
      if (bytes > most_bytes) break;
    }
    RunHeat(lowered, rest.first(count), options, device);
    rest = rest.subspan(count);
  }
  return std::ssize(waiting);
}

MeasuredTimes TableOfTimes(const ProgramDef& lowered, const std::vector<Contest>& contests,
                           int threads) {
  MeasuredTimes table;
  for (const Contest& contest : contests) {
    CallOperands operands(lowered, *contest.call);
    for (size_t entrant = 0; entrant < contest.entrants.size(); ++entrant) {
      const double handicap = entrant == 0 ? 1 : 1 + kNoise;
      table.Record(operands.operation(), contest.entrants[entrant],
                   contest.measured_ns[entrant] * handicap * threads);
    }
  }
  return table;
}

}  // namespace lamina
