#pragma once

#include <string>
#include <vector>

#include "lamina/tensor.h"

namespace lamina {

// A cache as the model has it: the output is the input, followed by a row for each new token.
struct CachePorts {
  std::string past;
  std::string present;
  int length_axis = -2;  // Negative ones count from the end.
};

// How to compile a decoder, for a batch of one. Ports are given by name.
//
// The program takes `tokens` as [1, 1..chunk], and kCacheLengthInput. Masks and positions are no
// longer inputs: it makes them itself. Each cache is a planned state, with the names of its ports.
// Other ports stay as they are.
struct DecoderPlan {
  std::string tokens;
  std::string logits;
  std::vector<std::string> masks;      // Each becomes ones, [1, length].
  std::vector<std::string> positions;  // Each counts the new tokens' places, [1, new] or [new].
  std::vector<CachePorts> caches;
  int64_t context = 0;
  int64_t chunk = 0;                     // The most tokens of one run; at most `context`.
  DType cache_type = DType::kUndefined;  // float32, float16 or int8. Undefined: the model's.
  bool all_logits = false;               // Otherwise the logits are the last token's alone.
};

// An empty uint8 tensor of [1..context, 0]. Its first size is how many tokens the caches hold after
// the run, the new ones included. It is a shape so that every size that follows from it has a
// bound. The program keeps no count: a smaller length starts again, or steps back.
inline constexpr const char* kCacheLengthInput = "cache_length";

}  // namespace lamina
