#include "fit/search/knapsack.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/stop_signal.h"

namespace lamina::fit {
namespace {

// Smaller gains could be rounding errors, and chasing those might never end.
constexpr double kLeastGain = 1e-9;
constexpr size_t kMostMovesToPair = 2000;

KnapsackOption Sum(const KnapsackOption& a, const KnapsackOption& b, double sign = 1) {
  return {a.cost + sign * b.cost, {a.uses[0] + sign * b.uses[0], a.uses[1] + sign * b.uses[1]}};
}

// Starts from the cheapest options, and buys the missing room where it costs least. Then changes
// one or two items at a time for as long as that helps, which spends what is left over.
class KnapsackSolver {
 public:
  KnapsackSolver(const std::vector<std::vector<KnapsackOption>>& items,
                 std::array<double, 2> budgets)
      : items_(items), budgets_(budgets) {
    for (const std::vector<KnapsackOption>& options : items) {
      const auto cheapest = std::min_element(
          options.begin(), options.end(),
          [](const KnapsackOption& a, const KnapsackOption& b) { return a.cost < b.cost; });
      picks_.push_back(cheapest - options.begin());
      total_ = Sum(total_, *cheapest);
    }
    for (size_t resource = 0; resource < 2; ++resource) {
      units_[resource] = budgets[resource] > 0 ? budgets[resource] : total_.uses[resource];
    }
  }

  std::vector<size_t> Solve() {
    while (BuyRoom()) PollStop();
    while (Improve()) PollStop();
    return picks_;
  }

 private:
  struct Move {
    size_t item = 0;
    size_t option = 0;
    KnapsackOption change;
  };

  double Excess(const KnapsackOption& total) const {
    double excess = 0;
    for (size_t resource = 0; resource < 2; ++resource) {
      const double over = total.uses[resource] - budgets_[resource];
      if (over > 0 && units_[resource] > 0) excess += over / units_[resource];
    }
    return excess;
  }

  std::vector<Move> Moves() const {
    std::vector<Move> moves;
    for (size_t item = 0; item < items_.size(); ++item) {
      for (size_t option = 0; option < items_[item].size(); ++option) {
        if (option == picks_[item]) continue;
        moves.push_back({item, option, Sum(items_[item][option], items_[item][picks_[item]], -1)});
      }
    }
    return moves;
  }

  void Make(const Move& move) {
    picks_[move.item] = move.option;
    total_ = {};
    for (size_t item = 0; item < items_.size(); ++item) {
      total_ = Sum(total_, items_[item][picks_[item]]);
    }
  }

  bool BuyRoom() {
    std::optional<Move> best;
    double best_price = 0;
    for (const Move& move : Moves()) {
      const double room = Excess(total_) - Excess(Sum(total_, move.change));
      if (room <= kLeastGain || (best && move.change.cost / room >= best_price)) continue;
      best = move;
      best_price = move.change.cost / room;
    }
    if (best) Make(*best);
    return best.has_value();
  }

  bool IsBetter(const KnapsackOption& a, const KnapsackOption& b) const {
    const double relief = Excess(b) - Excess(a);
    return relief > kLeastGain || (relief >= 0 && a.cost < b.cost - kLeastGain * std::abs(b.cost));
  }

  bool Improve() {
    const std::vector<Move> moves = Moves();
    KnapsackOption best = total_;
    std::vector<Move> chosen;
    for (size_t first = 0; first < moves.size(); ++first) {
      const KnapsackOption after_one = Sum(total_, moves[first].change);
      if (IsBetter(after_one, best)) {
        best = after_one;
        chosen = {moves[first]};
      }
      for (size_t second = 0; second < first && moves.size() <= kMostMovesToPair; ++second) {
        const KnapsackOption after_two = Sum(after_one, moves[second].change);
        if (moves[second].item == moves[first].item || !IsBetter(after_two, best)) continue;
        best = after_two;
        chosen = {moves[first], moves[second]};
      }
    }
    for (const Move& move : chosen) Make(move);
    return !chosen.empty();
  }

  const std::vector<std::vector<KnapsackOption>>& items_;
  std::array<double, 2> budgets_;
  std::array<double, 2> units_{};  // What makes the excesses of the two resources comparable.
  std::vector<size_t> picks_;
  KnapsackOption total_;
};

}  // namespace

std::vector<size_t> SolveKnapsack(const std::vector<std::vector<KnapsackOption>>& items,
                                  std::array<double, 2> budgets) {
  return KnapsackSolver(items, budgets).Solve();
}

}  // namespace lamina::fit
