#pragma once

#include <vector>

#include "lamina/control.h"
#include "runtime/decoder/stepper.h"

namespace lamina {

struct DecodeRequest {
  int64_t start = 0;  // How many of the tokens in the cache to go on from.
  std::vector<int64_t> tokens;
  // To choose greedily after those. The last one is not fed, but the context must have room for it.
  int64_t new_tokens = 0;
  std::vector<int64_t> stop_tokens;
  // Asks for the logits of every token that is fed or, with new tokens, that those were chosen by.
  bool all_logits = false;
};

struct Decoded {
  Tensor tokens;  // int64 [new tokens]
  // float32 [rows, vocabulary]. Without `all_logits` it has the last token's row or, with new
  // tokens, none.
  Tensor logits;
};

// Checks the request, so it may come from anywhere.
Decoded Decode(const ProgramDef& program, DecoderStepper& stepper, const DecodeRequest& request,
               const Control& control);

// Throws unless `decoded`, which another machine sent, can be the answer.
void CheckDecoded(const ProgramDef& program, const DecodeRequest& request, const Decoded& decoded);

}  // namespace lamina
