#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace lamina::fit {

// How a layer stores its weights, and what it computes in.
enum class Form : uint8_t {
  kFloat,        // As the source has it.
  kHalfWeights,  // float16 or bfloat16, whichever holds them better.
  kByteWeights,
  kPerToken,    // int8 arithmetic, on inputs that are scaled while running.
  kInt8,        // int8 arithmetic, on inputs with a calibrated range.
  kByteBlocks,  // 8 bits, with a scale for each kBlockSize weights. Only decoders take it.
  kBlocks,      // The same with 4 bits.
};

inline constexpr std::array kAllForms = {Form::kFloat,    Form::kHalfWeights, Form::kByteWeights,
                                         Form::kPerToken, Form::kInt8,        Form::kByteBlocks,
                                         Form::kBlocks};
inline constexpr int64_t kBlockSize = 32;

constexpr std::string_view FormName(Form form) {
  constexpr std::array kNames = {"float", "16-bit weights", "int8 weights", "int8 per token",
                                 "int8",  "8-bit blocks",   "4-bit blocks"};
  return kNames[static_cast<size_t>(form)];
}

constexpr bool RoundsToIntegers(Form form) { return form > Form::kHalfWeights; }
constexpr bool ComputesInIntegers(Form form) { return form > Form::kByteWeights; }
constexpr bool HasBlocks(Form form) { return form > Form::kInt8; }
constexpr int IntegerBits(Form form) { return form == Form::kBlocks ? 4 : 8; }

// What becomes of the sums, pools and activations between int8 layers.
enum class Between : uint8_t { kFloats, kBytes };

// All that a search decides about the model.
struct Choice {
  std::vector<Form> forms;  // By layer.
  Between between = Between::kFloats;
  std::string precision;  // Of the float layers, if it is not the one that was asked for.

  bool operator==(const Choice&) const = default;
};

}  // namespace lamina::fit
