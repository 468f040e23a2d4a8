#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lamina::onnx {

// If `bytes` are one of the things that people mistake for an ONNX model: what it is, and what to
// do about it, as the end of a sentence that begins "this is".
std::optional<std::string> DescribeForeignFile(std::string_view bytes);

}  // namespace lamina::onnx
