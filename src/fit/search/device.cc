#include "fit/search/device.h"
#include "fit/decoders.h"

#include <algorithm>
#include <unordered_map>

namespace lamina::fit {
namespace {

constexpr double kTimingUs = 3e5;
constexpr double kProofUs = 1e6;
constexpr int64_t kLeastRuns = 7;
constexpr int64_t kMostRuns = 300;

int64_t RunsWithin(double time_us, double latency_us) {
  return std::clamp(static_cast<int64_t>(time_us / std::max(latency_us, 1.0)), kLeastRuns,
                    kMostRuns);
}

// One row for each call, with its time for the prompt and for all later tokens.
std::vector<ProfileRow> RowsOfGeneration(const std::vector<ProfileRow>& both_phases,
                                         double later_tokens) {
  std::vector<ProfileRow> rows;
  std::unordered_map<std::string, size_t> places;
  for (const ProfileRow& row : both_phases) {
    const auto [place, is_new] = places.emplace(row.name, rows.size());
    if (is_new) {
      rows.push_back(row);
      rows.back().time.reset();
      rows.back().time_us = 0;
    }
    rows[place->second].time_us +=
        (row.time ? row.time->p10_us : row.time_us) * (row.phase == "decode" ? later_tokens : 1);
  }
  return rows;
}

}  // namespace

int Device::threads() const {
  const BuildOptions& build = problem_.options.build;
  return build.threads > 0 ? build.threads : build.machine.threads();
}

Measurement Device::Measure(const Program& program, Effort effort) const {
  Module module(program, {.machine = problem_.options.build.machine,
                          .threads = threads(),
                          .cores = problem_.options.build.cores,
                          .control = {.timeout_seconds = host_.control().timeout_seconds,
                                      .interrupted = host_.control().interrupted}});
  if (effort == Effort::kTime && !program.has_plan()) effort = Effort::kProfile;  // For its total.
  Measurement measurement;
  if (problem_.is_decoder()) {
    Decoder decoder(std::move(module));
    measurement = MeasureGenerations(decoder, effort);
  } else {
    measurement = MeasureRuns(module, effort);
  }
  if (program.has_plan()) {
    measurement.total_bytes = PlannedMemory(program, threads()).data<MemoryReport>().total_bytes();
  }
  return measurement;
}

Measurement Device::MeasureRuns(Module& module, Effort effort) const {
  SetInputs(module, problem_.timing_inputs);
  const double first_us = module.Benchmark({.repeat = 2, .number = 1}).min_us;
  // Spans of a tenth of a millisecond or more, so that reading the clock does not count.
  const auto number = static_cast<int64_t>(100 / std::max(first_us, 0.1)) + 1;
  const int64_t spans = RunsWithin(effort == Effort::kProof ? kProofUs : kTimingUs, first_us);
  Measurement measurement{module.Benchmark({.repeat = spans, .number = number}).median_us};
  if (effort == Effort::kTime) return measurement;
  const Report report = Profile(module, {.runs = RunsWithin(kTimingUs / 2, first_us)});
  measurement.rows = report.data<ProfileReport>().kernels;
  measurement.total_bytes = report.data<ProfileReport>().total_bytes();
  return measurement;
}

// A run is a whole generation, as for `bench`. It is long, and has many tokens to average over.
Measurement Device::MeasureGenerations(Decoder& decoder, Effort effort) const {
  SetOtherInputs(decoder, problem_.timing_inputs);
  const DecodeOptions& work = problem_.options.decode;
  const int64_t runs = effort == Effort::kProof ? kLeastRuns : 2;
  const DecodingTimes times = decoder.Benchmark(work, {.repeat = runs, .number = 1});
  const auto later_tokens = static_cast<double>(times.new_tokens - 1);
  Measurement measurement{times.prefill_us + later_tokens * times.token_us};
  if (effort == Effort::kTime) return measurement;
  const Report report = Profile(decoder, work, {.runs = 2});
  measurement.rows = RowsOfGeneration(report.data<ProfileReport>().kernels, later_tokens);
  measurement.total_bytes = report.data<ProfileReport>().total_bytes();
  return measurement;
}

}  // namespace lamina::fit
