#include "measure/ceilings.h"

#include <algorithm>

#include "base/memory.h"
#include "kernels/cpu/simd/peak.h"
#include "measure/clock.h"

namespace lamina {
namespace {

// Bursts of about 100 us: long beside waking the workers, and short beside a time slice.
constexpr int64_t kBurstInstructions = 500'000;
constexpr int64_t kBurstBytes = int64_t{8} << 20;
constexpr int kArithmeticBursts = 10;
constexpr int kTrafficBursts = 3;
constexpr int64_t kSmallestWorkingSet = int64_t{16} << 10;
constexpr int64_t kLargestWorkingSet = int64_t{64} << 20;

// The best rate, per microsecond, at which `tasks` threads do `work`, which returns its amount.
double BestRate(ThreadPool& pool, int tasks, int bursts, FunctionRef<double(int64_t task)> work) {
  double best = 0;
  for (int burst = 0; burst < bursts; ++burst) {
    double amount = 0;
    const int64_t start = SteadyNanoseconds();
    pool.ParallelFor(tasks, [&](int64_t task, int) {
      const double done = work(task);
      if (task == 0) amount = done * tasks;
    });
    const int64_t nanoseconds = std::max<int64_t>(SteadyNanoseconds() - start, 1);
    best = std::max(best, 1e3 * amount / static_cast<double>(nanoseconds));
  }
  return best;
}

using Traffic = void (*)(float* data, int64_t count);

double BestBandwidth(ThreadPool& pool, int tasks, std::span<const Traffic> kinds, float* data,
                     int64_t bytes) {
  const int64_t count = bytes / 4 / tasks / 1024 * 1024;
  const int64_t passes = std::max<int64_t>(kBurstBytes * tasks / bytes, 1);
  double best = 0;
  for (const Traffic traffic : kinds) {
    const auto work = [&](int64_t task) {
      for (int64_t pass = 0; pass < passes; ++pass) traffic(data + task * count, count);
      return static_cast<double>(passes * count * 4);
    };
    best = std::max(best, BestRate(pool, tasks, kTrafficBursts, work));
  }
  return best;
}

void RaiseBandwidth(ThreadPool& pool, double largest_bytes, std::span<const Traffic> kinds,
                    std::vector<BandwidthCeiling>& levels) {
  if (levels.empty()) {
    const int64_t limit = std::min(kLargestWorkingSet, MachineMemoryBytes() / 32);
    levels.push_back({kSmallestWorkingSet, 0});
    for (int64_t bytes = 4 * kSmallestWorkingSet;
         bytes <= limit && static_cast<double>(bytes) <= largest_bytes; bytes *= 4) {
      levels.push_back({bytes, 0});
    }
  }
  const std::shared_ptr<std::byte> memory = AllocateBytes(levels.back().working_set_bytes);
  auto* data = reinterpret_cast<float*>(memory.get());
  std::fill_n(data, levels.back().working_set_bytes / 4, 1.0F);
  double best = 0;  // A smaller working set is never slower.
  for (auto level = levels.rbegin(); level != levels.rend(); ++level) {
    const int64_t bytes = level->working_set_bytes;
    const auto tasks = static_cast<int>(std::min<int64_t>(pool.threads(), bytes / 4096));
    best = std::max({best, level->bytes_per_us, BestBandwidth(pool, tasks, kinds, data, bytes)});
    if (tasks > 1) best = std::max(best, BestBandwidth(pool, 1, kinds, data, bytes));
    level->bytes_per_us = best;
  }
}

}  // namespace

void RaiseCeilings(ThreadPool& pool, double largest_bytes, Ceilings& ceilings) {
  const auto raise = [&pool](double& ceiling, double (*loop)(int64_t)) {
    const auto work = [loop](int64_t) { return loop(kBurstInstructions); };
    ceiling = std::max(ceiling, BestRate(pool, pool.threads(), kArithmeticBursts, work));
  };
  const cpu::PeakRoutines& routines = cpu::SelectPeakRoutines(NativeTarget());
  raise(ceilings.float_ops_per_us, routines.float_arithmetic);
  raise(ceilings.int8_ops_per_us, routines.int8_arithmetic);
  // An integer kernel is free to compute in float where that is faster.
  ceilings.int8_ops_per_us = std::max(ceilings.int8_ops_per_us, ceilings.float_ops_per_us);
  RaiseBandwidth(pool, largest_bytes, routines.traffic, ceilings.bandwidth);
}

double MeasureBandwidth(ThreadPool& pool, double working_set_bytes) {
  const int64_t limit = std::min(4 * kLargestWorkingSet, MachineMemoryBytes() / 16);
  const int64_t bytes =
      std::max(static_cast<int64_t>(std::min(working_set_bytes, static_cast<double>(limit))),
               kSmallestWorkingSet);
  std::vector<BandwidthCeiling> level = {{bytes, 0}};
  const Traffic read = cpu::SelectPeakRoutines(NativeTarget()).traffic[cpu::PeakRoutines::kRead];
  RaiseBandwidth(pool, working_set_bytes, {&read, 1}, level);
  return level[0].bytes_per_us;
}

DeviceKind CallDevice(const Call& call) {
  return call.variant != nullptr ? call.variant->device : DeviceKind::kCpu;
}

DType ComputeDType(const ProgramDef& program, const Call& call) {
  if (call.variant != nullptr && call.variant->compute_dtype != DType::kUndefined) {
    return call.variant->compute_dtype;
  }
  for (const std::vector<TensorId>* operands : {&call.inputs, &call.outputs}) {
    for (const TensorId id : *operands) {
      if (id != kNoTensor) return program.tensors[id].dtype;
    }
  }
  return DType::kUndefined;
}

double ComputeFloorUs(const Ceilings& ceilings, const CallSamples& call, DType compute_dtype) {
  const bool narrow = compute_dtype == DType::kInt8 || compute_dtype == DType::kUint8 ||
                      compute_dtype == DType::kBool;
  // An instruction on 16 bits does two multiply-adds in each lane, and is no quicker than
  // float32's.
  const double floats = (IsStorageOnly(compute_dtype) ? 2 : 1) * ceilings.float_ops_per_us;
  const double ceiling = narrow ? ceilings.int8_ops_per_us : floats;
  return ceiling > 0 ? call.flops / ceiling : 0;
}

double MemoryFloorUs(const Ceilings& ceilings, const CallSamples& call) {
  // The level below the working set, since part of the data may still be in the nearer cache.
  const double working_set = call.moved_bytes / std::max(call.strips, 1.0);
  double ceiling = 0;
  for (const BandwidthCeiling& level : ceilings.bandwidth) {
    if (ceiling == 0 || static_cast<double>(level.working_set_bytes) <= working_set) {
      ceiling = level.bytes_per_us;
    }
  }
  return ceiling > 0 ? call.moved_bytes / ceiling : 0;
}

}  // namespace lamina
