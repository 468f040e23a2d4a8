#pragma once

#include <cstdint>
#include <vector>

namespace lamina {

// What a decoder is run or measured on: a prompt, and then tokens that it chooses greedily.
struct DecodeOptions {
  // 0: 128 and 32, or fewer in a context that has no room for those.
  int64_t prompt_tokens = 0;
  int64_t new_tokens = 0;
  std::vector<int64_t> prompt;  // Empty: seeded tokens.
};

struct DecodingTimes {
  int64_t prompt_tokens = 0;
  int64_t new_tokens = 0;
  double prefill_us = 0;  // The median for the whole prompt, up to the first new token.
  double token_us = 0;    // The median of the later tokens, or 0 if there were none.

  double tokens_per_s() const { return token_us > 0 ? 1e6 / token_us : 0; }
};

}  // namespace lamina
