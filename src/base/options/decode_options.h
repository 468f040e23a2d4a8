#pragma once

#include "base/limits.h"
#include "base/options/option_row.h"
#include "lamina/decoding.h"

namespace lamina {

inline constexpr int64_t kUsualPromptTokens = 128;
inline constexpr int64_t kUsualNewTokens = 32;
inline constexpr int64_t kUsualContext = 2048;

template <>
struct OptionTable<DecodeOptions> {
  static constexpr std::tuple kRows{
      OptionRow{&DecodeOptions::prompt_tokens,
                {.name = "prompt_tokens",
                 .value = "N",
                 .help = "The length of a seeded prompt (default: 128)",
                 .least = 1,
                 .most = limits::kMaxContext}},
      OptionRow{&DecodeOptions::new_tokens,
                {.name = "new_tokens",
                 .value = "N",
                 .help = "Tokens to generate, greedily (default: 32)",
                 .least = 1,
                 .most = limits::kMaxContext}},
  };
};

// The same options with both counts set, for a cache of `context` tokens, or of any length if that
// is 0. Throws if they contradict each other.
DecodeOptions WithTokenCounts(DecodeOptions options, int64_t context);

}  // namespace lamina
