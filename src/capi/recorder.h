#pragma once

#include <vector>

#include "lamina/report_data.h"
#include "measure/survey.h"
#include "runtime/executor.h"

namespace lamina::capi {

// Keeps each layer's times in the latest runs of a product. Unlike a profiler, it has no say in
// what runs, goes on without end, and allocates nothing once it is made.
class Recorder final : public Probe {
 public:
  Recorder(const ProgramDef& program, int threads, size_t runs);

  // A run that is not finished leaves no times.
  void BeginRun();
  void FinishRun();
  void OnCall(const CallEvent& event, FunctionRef<void()> run) override;
  void OnDeviceSpan(const DeviceSpan& span) override;

  // Without their times.
  const std::vector<ProfileRow>& rows() const { return described_.kernels; }

  // Both throw until a run has finished.
  double LatestUs(size_t row) const;
  ProfileReport Report(const MemoryUse& memory) const;

 private:
  struct Tally {
    int64_t host_ns = 0;
    int64_t device_ns = 0;
    int64_t events = 0;
  };
  struct Sample {
    float time_us = 0;
    float events = 0;
  };

  size_t KeptRuns() const;
  // The place of a kept run, counted from the oldest.
  size_t PlaceOf(size_t run) const { return (finished_ - KeptRuns() + run) % total_us_.size(); }
  void FillRow(CallId id, ProfileRow& row) const;

  const ProgramDef& program_;
  ProfileReport described_;
  std::vector<int32_t> row_of_call_;
  SurveyProbe survey_;

  // The run in progress.
  std::vector<Tally> tallies_;  // By row.
  int64_t start_ns_ = 0;
  int64_t survey_ns_ = 0;

  size_t finished_ = 0;
  std::vector<double> total_us_;  // A ring of runs.
  std::vector<Sample> samples_;   // The same, with all rows for each.
};

}  // namespace lamina::capi
