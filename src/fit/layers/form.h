#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

namespace lamina::fit {

// How a layer stores its weights, and what it computes in.
enum class Form : uint8_t {
  kFloat,        // As the source has it.
  kHalfWeights,  // float16 or bfloat16, whichever holds them better.
  kByteWeights,
  kPerToken,  // int8 arithmetic, on inputs that are scaled while running.
  kInt8,      // int8 arithmetic, on inputs with a calibrated range.
  kBlocks,    // 4 bits, with a scale for each kBlockSize weights.
};

inline constexpr std::array kAllForms = {Form::kFloat,    Form::kHalfWeights, Form::kByteWeights,
                                         Form::kPerToken, Form::kInt8,        Form::kBlocks};
inline constexpr int64_t kBlockSize = 32;

constexpr std::string_view FormName(Form form) {
  constexpr std::array kNames = {"float",          "16-bit weights", "int8 weights",
                                 "int8 per token", "int8",           "4-bit blocks"};
  return kNames[static_cast<size_t>(form)];
}

constexpr bool RoundsToIntegers(Form form) { return form > Form::kHalfWeights; }
constexpr bool ComputesInIntegers(Form form) { return form > Form::kByteWeights; }

// What becomes of the sums, pools and activations between int8 layers.
enum class Between : uint8_t { kFloats, kBytes };

// All that a search decides about the model.
struct Choice {
  std::vector<Form> forms;  // By layer.
  Between between = Between::kFloats;

  bool operator==(const Choice&) const = default;
};

}  // namespace lamina::fit
