#pragma once

#include <string_view>

// The operators that the compiler adds when it puts work on a GPU. On the CPU each is a plain copy.
namespace lamina {

inline constexpr std::string_view kUploadOp = "lamina.Upload";
inline constexpr std::string_view kDownloadOp = "lamina.Download";
// A reshape to the attribute `shape`. Unlike Reshape it is no view, since texels have to move.
inline constexpr std::string_view kRegroupOp = "lamina.Regroup";

}  // namespace lamina
