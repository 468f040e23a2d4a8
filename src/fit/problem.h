#pragma once

#include <optional>

#include "fit/error/sample_split.h"
#include "lamina/fit.h"

namespace lamina::fit {

// What the user asked for, checked, and with the shapes that follow from the samples.
struct Problem {
  FitOptions options;
  std::optional<SampleSplit> samples;  // Each has a value for every input but the state.
  Tensors timing_inputs;               // Those of the largest sample. Others are seeded.
  // For a decoder, how the host builds it. `options` then say how the device steps it.
  std::optional<BuildOptions> whole_sequences;

  bool is_decoder() const { return whole_sequences.has_value(); }
  bool limits_cost() const { return options.max_latency_us || options.build.total_memory_bytes; }
  bool limits_error() const { return options.min_agreement || options.max_error; }
};

Problem PoseProblem(const Source& source, const FitOptions& options, const Host& host);

// The options for a graph that is already normalised: `program` was built with `options`.
BuildOptions OptionsForRewrites(BuildOptions options, const Program& program);

}  // namespace lamina::fit
