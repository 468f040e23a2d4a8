#pragma once

// The ranges of sizes that users give to open dimensions.

#include <optional>

#include "base/tensor/ports.h"

namespace lamina {

using ShapeRanges = std::map<std::string, std::vector<DimRange>>;  // By input.
using NamedDimRanges = std::map<std::string, DimRange>;            // By a dimension's name.

// "128" or "1..512".
std::optional<DimRange> ParseDimRange(std::string_view text);
std::string DimRangeText(DimRange range);                  // "?" if it has no limit.
std::string RangesText(std::span<const DimRange> ranges);  // "1x1..512".

std::vector<DimRange> RangesOf(const Shape& shape);  // Any size, for an open dimension.
// Whether some dimension has a limit, but more than one size.
bool HasRange(std::span<const DimRange> ranges);
// Whether the known dimensions of `shape` lie in `ranges`. No ranges allow everything.
bool IsInRanges(std::span<const DimRange> ranges, const Shape& shape);

// `shape`, with the top or the bottom of the port's range for each dimension that is open.
Shape WithEndsOfRanges(const PortInfo& port, Shape shape, int64_t DimRange::*end);

// The inputs with their open dimensions fixed or limited: by `shapes`, else by `dims`, else like
// the dimensions of that name in `shapes`, if those agree. Throws if the inputs do not allow that.
std::vector<PortInfo> ApplyRanges(std::vector<PortInfo> inputs, const ShapeRanges& shapes,
                                  const NamedDimRanges& dims);

}  // namespace lamina
