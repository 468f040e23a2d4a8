#include "base/tensor/dim_ranges.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/options/parse.h"

namespace lamina {
namespace {

void CheckDimRange(DimRange range, std::string_view role, std::string_view name) {
  if (0 <= range.least && range.least <= range.most) return;
  ThrowInvalid("{} '{}' cannot have the sizes {}..{}; give the smallest first, and none below 0",
               role, name, range.least, range.most);
}

std::vector<DimRange> AllowedRanges(const PortInfo& input) {
  return input.ranges.empty() ? RangesOf(input.shape) : input.ranges;
}

void Narrow(PortInfo& input, const std::vector<DimRange>& ranges) {
  const std::vector<DimRange> allowed = AllowedRanges(input);
  const auto contains = [](DimRange outer, DimRange inner) {
    return outer.least <= inner.least && inner.most <= outer.most;
  };
  if (input.shape.has_rank() &&
      !std::equal(allowed.begin(), allowed.end(), ranges.begin(), ranges.end(), contains)) {
    ThrowInvalid("input '{}' has the shape {}, but {} was given", input.name, DeclaredShape(input),
                 RangesText(ranges));
  }
  input.shape = {};
  for (const auto [least, most] : ranges) input.shape.push_back(least == most ? most : kUnknownDim);
  input.dim_names.resize(ranges.size());
  input.ranges = HasRange(ranges) ? ranges : std::vector<DimRange>();
}

// The ranges that the inputs named in `shapes` agree on for the names of their dimensions.
NamedDimRanges ImpliedDims(const std::vector<PortInfo>& inputs, const ShapeRanges& shapes) {
  NamedDimRanges dims;
  std::set<std::string> meaningless = {"", "?", "None", "-1"};
  for (const auto& [name, ranges] : shapes) {
    const std::vector<std::string>& names = inputs[FindPort(inputs, name, "input")].dim_names;
    for (size_t axis = 0; axis < names.size(); ++axis) {
      if (!ranges[axis].has_limit()) continue;
      if (dims.emplace(names[axis], ranges[axis]).first->second != ranges[axis]) {
        meaningless.insert(names[axis]);
      }
    }
  }
  for (const std::string& name : meaningless) dims.erase(name);
  return dims;
}

void CheckDimNames(const std::vector<PortInfo>& inputs, const NamedDimRanges& dims) {
  std::set<std::string> names;
  for (const PortInfo& input : inputs) names.insert(input.dim_names.begin(), input.dim_names.end());
  names.erase("");
  for (const auto& [name, range] : dims) {
    CheckDimRange(range, "the dimension", name);
    if (names.contains(name)) continue;
    std::vector<std::string> quoted;
    quoted.reserve(names.size());
    for (const std::string& other : names) quoted.push_back(fmt::format("'{}'", other));
    ThrowInvalid("no input has an open dimension called '{}'; the model names {}", name,
                 quoted.empty() ? "none" : Join(quoted, ", "));
  }
}

}  // namespace

std::optional<DimRange> ParseDimRange(std::string_view text) {
  const size_t dots = text.find("..");
  const std::optional<int64_t> least = ParseInteger(Trimmed(text.substr(0, dots)));
  const std::optional<int64_t> most =
      dots == std::string_view::npos ? least : ParseInteger(Trimmed(text.substr(dots + 2)));
  if (!least || !most || *least < 0 || *most < 0) return std::nullopt;
  return DimRange(*least, *most);
}

std::string DimRangeText(DimRange range) {
  if (!range.has_limit()) return "?";
  if (range.least == range.most) return std::to_string(range.most);
  return fmt::format("{}..{}", range.least, range.most);
}

std::string RangesText(std::span<const DimRange> ranges) {
  std::vector<std::string> dims;
  for (const DimRange range : ranges) dims.push_back(DimRangeText(range));
  return dims.empty() ? Shape().ToString() : Join(dims, "x");
}

std::vector<DimRange> RangesOf(const Shape& shape) {
  std::vector<DimRange> ranges;
  for (const int64_t dim : shape) ranges.push_back(IsKnown(dim) ? DimRange(dim) : DimRange());
  return ranges;
}

bool HasRange(std::span<const DimRange> ranges) {
  return std::any_of(ranges.begin(), ranges.end(),
                     [](DimRange range) { return range.has_limit() && range.least < range.most; });
}

bool IsInRanges(std::span<const DimRange> ranges, const Shape& shape) {
  const auto holds = [](DimRange range, int64_t dim) {
    return !IsKnown(dim) || (range.least <= dim && dim <= range.most);
  };
  return ranges.empty() ||
         std::equal(ranges.begin(), ranges.end(), shape.begin(), shape.end(), holds);
}

Shape WithEndsOfRanges(const PortInfo& port, Shape shape, int64_t DimRange::*end) {
  for (int axis = 0; axis < std::min<int64_t>(shape.rank(), std::ssize(port.ranges)); ++axis) {
    if (!IsKnown(shape[axis]) && port.ranges[axis].has_limit())
      shape[axis] = port.ranges[axis].*end;
  }
  return shape;
}

std::vector<PortInfo> ApplyRanges(std::vector<PortInfo> inputs, const ShapeRanges& shapes,
                                  const NamedDimRanges& dims) {
  CheckDimNames(inputs, dims);
  for (const auto& [name, ranges] : shapes) {
    for (const DimRange range : ranges) CheckDimRange(range, "a dimension of input", name);
    Narrow(inputs[FindPort(inputs, name, "input")], ranges);
  }
  NamedDimRanges by_name = dims;
  by_name.merge(ImpliedDims(inputs, shapes));
  for (PortInfo& input : inputs) {
    if (shapes.contains(input.name) || !input.shape.has_rank()) continue;
    std::vector<DimRange> ranges = AllowedRanges(input);
    for (size_t axis = 0; axis < ranges.size(); ++axis) {
      const auto named = by_name.find(input.dim_names[axis]);
      if (named != by_name.end()) ranges[axis] = named->second;
    }
    Narrow(input, ranges);
  }
  return inputs;
}

}  // namespace lamina
