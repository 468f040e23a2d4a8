#include "base/options/decode_options.h"

#include <algorithm>

#include "base/error.h"
#include "base/options/option_spelling.h"

namespace lamina {

DecodeOptions WithTokenCounts(DecodeOptions options, int64_t context) {
  CheckOptions(options);
  if (const int64_t given = std::ssize(options.prompt); given > 0) {
    if (options.prompt_tokens != 0 && options.prompt_tokens != given) {
      ThrowInvalid("the prompt has {} tokens, which contradicts {}", given,
                   SpellOption("prompt_tokens", std::to_string(options.prompt_tokens)));
    }
    options.prompt_tokens = given;
  }
  const int64_t room = context > 0 ? context : limits::kMaxContext;
  if (options.new_tokens == 0) {
    const int64_t left = options.prompt_tokens > 0 ? room - options.prompt_tokens : room / 2;
    options.new_tokens = std::clamp<int64_t>(left, 1, kUsualNewTokens);
  }
  if (options.prompt_tokens == 0) {
    options.prompt_tokens = std::clamp<int64_t>(room - options.new_tokens, 1, kUsualPromptTokens);
  }
  return options;
}

}  // namespace lamina
