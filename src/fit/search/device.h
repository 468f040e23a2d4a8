#pragma once

#include "fit/problem.h"
#include "lamina/decoder.h"

namespace lamina::fit {

struct Measurement {
  double latency_us = 0;
  int64_t total_bytes = 0;
  std::vector<ProfileRow> rows;  // If it was profiled.
};

// The machine that the program is for, which is this one or an agent's.
class Device {
 public:
  enum class Effort : uint8_t { kTime, kProfile, kProof };

  Device(const Problem& problem, const Host& host) : problem_(problem), host_(host) {}

  // A proof is a profile with a longer timing.
  Measurement Measure(const Program& program, Effort effort) const;
  int threads() const;

 private:
  Measurement MeasureRuns(Module& module, Effort effort) const;
  Measurement MeasureGenerations(Decoder& decoder, Effort effort) const;

  const Problem& problem_;
  const Host& host_;
};

}  // namespace lamina::fit
