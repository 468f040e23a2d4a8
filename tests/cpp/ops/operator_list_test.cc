// Writes the table in docs/operators.md from the definitions, and checks that it is current.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

#include "base/file.h"
#include "ops/op.h"

namespace lamina {
namespace {

constexpr std::string_view kTableHeading =
    "| Operator | From opset | Inputs | Outputs | Attributes | Output shape depends on |\n"
    "|---|---|---|---|---|---|\n";

std::string DescribeArity(Arity arity) {
  if (arity.max == Arity::kAny) return fmt::format("{} or more", arity.min);
  if (arity.min == arity.max) return std::to_string(arity.min);
  return fmt::format("{} to {}", arity.min, arity.max);
}

std::string DescribeShapeSources(const OpDef& def) {
  if (def.bound != nullptr) return "the data";
  std::vector<std::string> inputs;
  for (int input = 0; input < std::min(def.inputs.max, 64); ++input) {
    if (def.shape_inputs.Has(input)) inputs.push_back(std::to_string(input));
  }
  if (inputs.empty()) return "";
  return fmt::format("input{} {}", inputs.size() > 1 ? "s" : "", Join(inputs, ", "));
}

std::string OperatorTable() {
  std::string table(kTableHeading);
  for (const OpDef* def : AllOps()) {
    if (def->name.starts_with("lamina.")) continue;
    const bool in_default_domain = def->name.find('.') == std::string_view::npos;
    table += fmt::format("| {} | {} | {} | {} | {} | {} |\n", def->name,
                         std::max(def->since_opset, in_default_domain ? kOldestOpset : 1),
                         DescribeArity(def->inputs), DescribeArity(def->outputs), def->attributes,
                         DescribeShapeSources(*def));
  }
  return table;
}

TEST(OperatorList, IsCurrent) {
  const std::string page(MapFile(LAMINA_OPERATOR_LIST).text());
  const std::string current = page.substr(0, page.find("| Operator | From")) + OperatorTable();
  if (std::getenv("LAMINA_UPDATE_DOCS") != nullptr) return WriteFile(LAMINA_OPERATOR_LIST, current);
  EXPECT_TRUE(page == current) << "Run this test with LAMINA_UPDATE_DOCS=1 to update the page.";
}

TEST(OperatorList, HasCompleteDefinitionsWithDistinctNames) {
  for (const OpDef* def : AllOps()) {
    EXPECT_EQ(FindOp(def->name), def) << def->name << " is defined twice";
    EXPECT_TRUE(def->infer != nullptr && def->run != nullptr) << def->name;
  }
}

}  // namespace
}  // namespace lamina
