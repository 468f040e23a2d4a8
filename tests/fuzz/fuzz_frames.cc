#include "fuzzing.h"
#include "remote/frame.h"

void Fuzz(std::string_view input) {
  for (const auto& message : lamina::remote::DecodeFrames(std::as_bytes(std::span(input)))) {
    lamina::remote::Encode(message);
  }
}
