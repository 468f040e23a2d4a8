#include "api/decoder/fit_context.h"

#include <algorithm>

#include "api/decoder/build_decoder.h"
#include "base/limits.h"
#include "base/options/option_spelling.h"
#include "base/stop_signal.h"
#include "compiler/memory/meet_budgets.h"
#include "program/decoder.h"
#include "session/program_impl.h"

namespace lamina {
namespace {

// Builds of one decoder for other contexts.
class ContextTrials {
 public:
  ContextTrials(const Source& source, const CompileOptions& options, SourceCompiler compile)
      : source_(source),
        options_(options),
        compile_(compile),
        ports_(FindDecoderPorts(source.inputs(), source.output_names()).value()) {
    // Some masks suit a first prompt and single tokens, but not several tokens after a past.
    constexpr int64_t kLeastContextWithChunks = 3;
    if (Describe(kLeastContextWithChunks)) return;
    takes_chunks_ = false;
    takes_chunks_ = !Describe(kLeastContextWithChunks);  // Then the fault lies elsewhere.
  }

  bool takes_chunks() const { return takes_chunks_; }

  CompileOptions OptionsFor(int64_t context) const {
    CompileOptions options = options_;
    options.decoder->context = context;
    options.decoder->chunk = takes_chunks_ ? UsualChunk(ports_, context) : 1;
    return options;
  }

  // Without weights or budgets. Nothing if the model does not take that context.
  std::optional<Program> Describe(int64_t context) const {
    CompileOptions options = OptionsFor(context);
    options.packed_sizes_only = true;
    options.memory_budget_bytes = options.total_memory_bytes = std::nullopt;
    try {
      return compile_(source_, options);
    } catch (const Error&) {
      PollStop();
      return std::nullopt;
    }
  }

  // A table of positions may limit it. Gives 0 if there is none in [1, limit].
  int64_t LongestThatModelTakes(int64_t limit) const {
    if (!Describe(1)) return 0;
    int64_t good = 1;
    for (int64_t bad = limit + 1; bad - good > 1;) {
      const int64_t context = (good + bad) / 2;
      (Describe(context) ? good : bad) = context;
    }
    return good;
  }

  // Nothing if no total budget is enough.
  std::optional<int64_t> SmallestTotal(int64_t context) const;

 private:
  const Source& source_;
  const CompileOptions& options_;
  SourceCompiler compile_;
  DecoderPorts ports_;
  bool takes_chunks_ = true;
};

Program CompileInChunksThatFit(const Source& source, CompileOptions options,
                               SourceCompiler compile) {
  for (int64_t& chunk = options.decoder->chunk;; chunk = CeilDiv(chunk, 4)) {
    try {
      return compile(source, options);
    } catch (const TotalBudgetError&) {
      throw;
    } catch (const BudgetError&) {
      if (chunk == 1) throw;
    }
  }
}

std::optional<int64_t> ContextTrials::SmallestTotal(int64_t context) const {
  CompileOptions options = OptionsFor(context);
  options.packed_sizes_only = true;
  options.total_memory_bytes = 0;
  try {
    CompileInChunksThatFit(source_, options, compile_);
  } catch (const TotalBudgetError& error) {
    return error.least_bytes;
  } catch (const Error&) {
    PollStop();
  }
  return std::nullopt;
}

std::string LongestContextRemark(const Source& source, const CompileOptions& options,
                                 SourceCompiler compile, int64_t smallest_total) {
  const int64_t context = options.decoder->context;
  const std::optional<Program> program = ContextTrials(source, options, compile).Describe(context);
  if (!program) return "";
  const int64_t per_token = std::max<int64_t>(CacheBytesPerToken(program->impl().def()), 1);
  const int64_t estimate =
      context - CeilDiv(smallest_total - *options.total_memory_bytes, per_token);
  const int64_t longest = FindLongestContext(source, options, compile, estimate, per_token);
  if (longest == 0) return "; no context is short enough";
  return "; the longest context that fits is " + SpellOption("context", std::to_string(longest));
}

}  // namespace

Program CompileDecoder(const Source& source, const CompileOptions& options,
                       SourceCompiler compile) {
  try {
    return CompileInChunksThatFit(source, options, compile);
  } catch (const TotalBudgetError& error) {
    throw TotalBudgetError(
        error.what() + LongestContextRemark(source, options, compile, error.least_bytes),
        error.least_bytes);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kInvalid) throw;
    const ContextTrials trials(source, options, compile);
    const int64_t context = options.decoder->context;
    if (!trials.takes_chunks() && options.decoder->chunk > 1) {
      return CompileDecoder(source, trials.OptionsFor(context), compile);
    }
    const int64_t longest =
        trials.Describe(context) ? 0 : trials.LongestThatModelTakes(context - 1);
    if (longest == 0) throw;
    if (options.asked.context == 0)
      return CompileDecoder(source, trials.OptionsFor(longest), compile);
    ThrowInvalid("the model takes a context of at most {} tokens, not {}: {}", longest, context,
                 error.what());
  }
}

// The total grows almost in a line, and by at least the cache, so the secant method needs few
// builds.
int64_t FindLongestContext(const Source& source, const CompileOptions& options,
                           SourceCompiler compile, int64_t estimate,
                           int64_t cache_bytes_per_token) {
  const ContextTrials trials(source, options, compile);
  const int64_t least_slope = std::max<int64_t>(cache_bytes_per_token, 1);
  int64_t good = 0;
  int64_t bad = limits::kMaxContext + 1;
  std::optional<std::pair<int64_t, int64_t>> last;  // A context and its total.
  while (bad - good > 1) {
    const int64_t context = std::clamp(estimate, good + 1, bad - 1);
    const std::optional<int64_t> total = trials.SmallestTotal(context);
    if (!total) {
      const bool is_too_long = !trials.Describe(context);
      bad = is_too_long ? trials.LongestThatModelTakes(context - 1) + 1 : context;
      estimate = is_too_long ? bad : (good + bad) / 2;
      continue;
    }
    const int64_t spare = *options.total_memory_bytes - *total;
    if (spare >= 0) good = context;
    bad = spare >= 0 ? std::min(bad, context + std::min(spare / least_slope, bad) + 1) : context;
    const int64_t slope =
        last ? std::max((*total - last->second) / (context - last->first), least_slope)
             : least_slope;
    estimate = context + (spare >= 0 ? std::min(spare / slope, bad) : -CeilDiv(-spare, slope));
    last = {context, *total};
  }
  return good;
}

}  // namespace lamina
