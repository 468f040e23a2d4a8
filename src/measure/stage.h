#pragma once

#include <string_view>
#include <vector>

#include "measure/measure.h"

namespace lamina {

// All that goes on around timed runs: pinning, pacing, progress, and watching the machine.
class MeasureStage {
 public:
  MeasureStage(const Workload& workload, double period_ms);
  ~MeasureStage();
  MeasureStage(const MeasureStage&) = delete;
  MeasureStage& operator=(const MeasureStage&) = delete;

  // One run that is not timed, after which the feed advances.
  void RunUntimed(Probe* probe) const;

  // Marks the start and the end of the timed runs.
  void Open();
  Conditions Close();

  // These go around every timed span. When runs are paced, the first waits for the next start,
  // and the second returns whether the deadline was missed.
  void BeforeSpan();
  bool AfterSpan();

  // The best that one core did in the calibration loop.
  double best_float_ops_per_us() const { return best_float_ops_per_us_; }

  void Sleep(double milliseconds) const;
  void ShowProgress(std::string_view what, int64_t done, int64_t total);

 private:
  struct Hindrances {
    double throttled_us = 0;
    double waited_us = 0;
    int64_t thermal_events = 0;
  };

  static Hindrances ReadHindrances();
  void SleepUntil(int64_t nanoseconds) const;
  void Calibrate();

  const Workload& workload_;
  std::vector<int> callers_cores_;
  int64_t period_ns_;
  int64_t deadline_ns_ = 0;
  int64_t opened_ns_ = 0;
  int64_t last_progress_ns_;
  Hindrances hindrances_;
  int64_t last_calibration_ns_ = 0;
  int64_t calibration_interval_ns_;
  std::vector<float> calibration_us_;
  std::vector<float> load_calibration_us_;
  double best_float_ops_per_us_ = 0;
};

}  // namespace lamina
