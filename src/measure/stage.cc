#include "measure/stage.h"

#include <algorithm>
#include <thread>

#include "base/cpu_limits.h"
#include "base/error.h"
#include "kernels/cpu/simd/peak.h"
#include "measure/clock.h"
#include "platform/board.h"
#include "platform/cgroups.h"
#include "platform/threads.h"

namespace lamina {
namespace {

// Profiles from all releases are compared through this amount of work, so it never changes.
constexpr int64_t kCalibrationInstructions = 96'000;
constexpr int64_t kFirstCalibrationIntervalNs = 2'000'000;
constexpr size_t kMostCalibrations = 2048;
constexpr int64_t kProgressIntervalNs = 100'000'000;
constexpr int64_t kLongestSleepNs = 50'000'000;  // So that an interrupt is soon noticed.

void KeepEverySecond(std::vector<float>& values) {
  for (size_t i = 0; i < values.size() / 2; ++i) values[i] = values[2 * i];
  values.resize(values.size() / 2);
}

}  // namespace

MeasureStage::MeasureStage(const Workload& workload, double period_ms)
    : workload_(workload),
      last_progress_ns_(SteadyNanoseconds()),
      calibration_interval_ns_(kFirstCalibrationIntervalNs) {
  period_ns_ = static_cast<int64_t>(period_ms * 1e6);
  workload.feed.Rewind();
  if (workload.cores.empty()) return;
  callers_cores_ = platform::AllowedCores();
  PinThread(std::span(workload.cores).first(1));
}

MeasureStage::~MeasureStage() {
  try {
    if (!callers_cores_.empty()) PinThread(callers_cores_);
  } catch (const Error&) {
    // The cores were taken away meanwhile, and then the kernel has chosen others.
  }
}

void MeasureStage::RunUntimed(Probe* probe) const {
  workload_.stop.Check();
  workload_.executor.Run(workload_.feed.inputs(), probe, workload_.stop);
  workload_.feed.Advance(workload_.executor.outputs());
}

MeasureStage::Hindrances MeasureStage::ReadHindrances() {
  Hindrances hindrances{platform::ThrottledMicroseconds(), platform::ThreadWaitedMicroseconds()};
  for (const int core : platform::AllowedCores()) {
    hindrances.thermal_events += platform::ThermalThrottleCount(core);
  }
  return hindrances;
}

void MeasureStage::Open() {
  hindrances_ = ReadHindrances();
  opened_ns_ = SteadyNanoseconds();
  deadline_ns_ = opened_ns_ + period_ns_;  // Even the first paced run follows a pause.
}

Conditions MeasureStage::Close() {
  Conditions conditions;
  conditions.elapsed_us = static_cast<double>(SteadyNanoseconds() - opened_ns_) / 1e3;
  const Hindrances now = ReadHindrances();
  conditions.threads = workload_.pool.threads();
  conditions.pinned_cores = workload_.cores;
  conditions.throttled_us = std::max(0.0, now.throttled_us - hindrances_.throttled_us);
  conditions.waited_us = std::max(0.0, now.waited_us - hindrances_.waited_us);
  conditions.thermal_events =
      now.thermal_events - hindrances_.thermal_events + platform::ActiveCpuCoolers();
  conditions.calibration_us = std::move(calibration_us_);
  conditions.load_calibration_us = std::move(load_calibration_us_);
  return conditions;
}

void MeasureStage::BeforeSpan() {
  workload_.stop.Check();
  if (period_ns_ == 0) return;
  // A late run delays the later ones. Catching up would run them back to back, with warm caches.
  const int64_t start = std::max(deadline_ns_, SteadyNanoseconds());
  SleepUntil(start);
  deadline_ns_ = start + period_ns_;
}

bool MeasureStage::AfterSpan() {
  const int64_t now = SteadyNanoseconds();
  if (now - last_calibration_ns_ >= calibration_interval_ns_) Calibrate();
  return period_ns_ != 0 && now > deadline_ns_;
}

// The loops leave the model's data in the caches.
void MeasureStage::Calibrate() {
  if (calibration_us_.size() == kMostCalibrations) {
    KeepEverySecond(calibration_us_);
    KeepEverySecond(load_calibration_us_);
    calibration_interval_ns_ *= 2;
  }
  const cpu::PeakRoutines& loops = cpu::SelectPeakRoutines(NativeTarget());
  loops.float_arithmetic(kCalibrationInstructions);  // Wakes the vector units.
  const int64_t start = SteadyNanoseconds();
  const double operations = loops.float_arithmetic(kCalibrationInstructions);
  const int64_t middle = SteadyNanoseconds();
  loops.loads(kCalibrationInstructions);
  last_calibration_ns_ = SteadyNanoseconds();

  const double time_us = static_cast<double>(middle - start) / 1e3;
  calibration_us_.push_back(static_cast<float>(time_us));
  load_calibration_us_.push_back(static_cast<float>(last_calibration_ns_ - middle) / 1e3F);
  if (time_us > 0) best_float_ops_per_us_ = std::max(best_float_ops_per_us_, operations / time_us);
}

void MeasureStage::Sleep(double milliseconds) const {
  SleepUntil(SteadyNanoseconds() + static_cast<int64_t>(milliseconds * 1e6));
}

void MeasureStage::SleepUntil(int64_t nanoseconds) const {
  for (int64_t now = SteadyNanoseconds(); now < nanoseconds; now = SteadyNanoseconds()) {
    workload_.stop.Check();
    std::this_thread::sleep_for(
        std::chrono::nanoseconds(std::min(nanoseconds - now, kLongestSleepNs)));
  }
}

void MeasureStage::ShowProgress(std::string_view what, int64_t done, int64_t total) {
  if (!workload_.progress || SteadyNanoseconds() - last_progress_ns_ < kProgressIntervalNs) return;
  workload_.progress(what, done, total);
  last_progress_ns_ = SteadyNanoseconds();
}

}  // namespace lamina
