#pragma once

#include <array>
#include <cstddef>
#include <vector>

namespace lamina::fit {

// One of the ways to have an item.
struct KnapsackOption {
  double cost = 0;
  std::array<double, 2> uses{};  // Of each resource.
};

// Picks an option for each item, so that the uses stay within `budgets` at a low summed cost. If
// they cannot, they come as near as it finds. A budget may be infinite.
std::vector<size_t> SolveKnapsack(const std::vector<std::vector<KnapsackOption>>& items,
                                  std::array<double, 2> budgets);

}  // namespace lamina::fit
