#pragma once

#include <optional>
#include <vector>

#include "measure/measure.h"
#include "runtime/decoder/stepper.h"

namespace lamina {

struct DecodingWork {
  std::vector<int64_t> prompt;
  int64_t new_tokens = 1;
  bool by_layer = false;  // Chooses between the two sets of options.
  BenchOptions bench;
  ProfileOptions profile;
};

struct LengthSamples {
  int64_t length = 0;  // Of the cache, with the token.
  std::vector<double> token_us;
};

struct DecodingSamples {
  // Without a probe: the whole prompt up to the first token, and each later token.
  std::vector<double> prefill_us;
  std::vector<double> token_us;
  BenchSamples generations;  // Unless by layer.
  // By layer. The ceiling of a token's bandwidth is that for all the memory that it goes through.
  ProfileSamples prefill;
  ProfileSamples token;
  std::vector<LengthSamples> by_length;
};

// The stepper is that of the workload's executor, and ends up reset. The feed is not used.
DecodingSamples MeasureDecoding(const Workload& workload, DecoderStepper& stepper,
                                const DecodingWork& work);

}  // namespace lamina
