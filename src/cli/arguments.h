#pragma once

#include <optional>

#include "cli/parser.h"
#include "lamina/program.h"

namespace lamina::cli {

// The values of a command's options, by type. A value that does not parse is an error that names
// its option. Nothing here depends on the locale.
class Arguments {
 public:
  explicit Arguments(CommandLine line) : values_(std::move(line.values)) {}

  bool Has(std::string_view option) const { return values_.contains(option); }
  std::vector<std::string> All(std::string_view option) const;
  std::string Text(std::string_view option) const;  // Empty if it was not given.

  std::optional<int64_t> Integer(std::string_view option, int64_t min,
                                 int64_t max = INT32_MAX) const;
  std::optional<double> Amount(std::string_view option) const;    // Finite, and not negative.
  std::optional<int64_t> Bytes(std::string_view option) const;    // "1.5MiB", "64k", "1048576"
  std::optional<double> Percent(std::string_view option) const;   // "5%" or "5", giving 0.05.
  std::optional<double> Duration(std::string_view option) const;  // "10ms", in microseconds.
  std::vector<int> Cores(std::string_view option) const;          // "0,2,4-7"

 private:
  [[noreturn]] void Reject(std::string_view option, std::string_view expected) const;

  std::map<std::string, std::vector<std::string>, std::less<>> values_;
};

// "1x3x224x224", "1,3,224,224", "[1, 3]" or "scalar".
// Any dimension may be a range, such as 1..512.
std::optional<std::vector<DimRange>> ParseShapeRange(std::string_view text);

}  // namespace lamina::cli
