#include "fit/search/layer_costs.h"

#include <algorithm>
#include <unordered_map>

#include "fit/search/knapsack.h"

namespace lamina::fit {
namespace {

constexpr double kNoLimit = std::numeric_limits<double>::infinity();

int64_t LeastBytes(const WeightedLayer& layer, Form form) {
  const int64_t count = layer.weights.shape().element_count();
  if (form == Form::kFloat) return count * ElementSize(layer.source_dtype);
  if (form == Form::kHalfWeights) return 2 * count;
  return form == Form::kBlocks ? count / 2 : count;
}

}  // namespace

std::vector<LayerShare> ShareOut(const Layers& layers, const Choice& choice,
                                 const std::vector<ProfileRow>& rows) {
  std::unordered_map<std::string_view, size_t> by_name;
  for (size_t index = 0; index < layers.size(); ++index) by_name.emplace(layers[index].name, index);
  const auto first_among = [&](const std::vector<std::string>& names) -> std::optional<size_t> {
    for (const std::string& name : names) {
      if (by_name.contains(name)) return by_name.at(name);
    }
    return std::nullopt;
  };
  std::vector<LayerShare> shares(layers.size());
  size_t current = 0;
  for (const ProfileRow& row : rows) {
    const std::optional<size_t> own = first_among(row.layers);
    const std::optional<size_t> owner = own ? own : first_among(row.shared_layers);
    if (own) shares[current = *own].row = &row;
    if (shares.empty()) break;
    LayerShare& share = shares[owner.value_or(current)];
    // Whatever else the machine does can only add time, so the low end compares best.
    share.time_us += row.time ? row.time->p10_us : row.time_us;
    if (owner) share.bytes += row.constant_bytes;
  }
  // The row that reads a table's codes may name no layer.
  for (size_t index = 0; index < layers.size(); ++index) {
    shares[index].bytes =
        std::max(shares[index].bytes, LeastBytes(layers[index], choice.forms[index]));
  }
  return shares;
}

CostTable::Key CostTable::KeyOf(Form form, Between between) {
  return {form, form == Form::kInt8 ? between : Between::kFloats};
}

void CostTable::Record(const Choice& choice, const Measurement& measurement) {
  const std::vector<LayerShare> shares = ShareOut(layers_, choice, measurement.rows);
  std::map<int, Costs> groups;
  for (size_t index = 0; index < layers_.size(); ++index) {
    Costs& group = groups[layers_[index].leader];
    const auto bytes = static_cast<double>(shares[index].bytes);
    group.time_us += shares[index].time_us;
    group.bytes =
        layers_[index].shares_weights ? std::max(group.bytes, bytes) : group.bytes + bytes;
  }
  auto others = static_cast<double>(measurement.total_bytes);
  for (const auto& [leader, costs] : groups) {
    entries_[leader].emplace(KeyOf(choice.forms[leader], choice.between), costs);
    others -= costs.bytes;
  }
  other_bytes_ = std::min(other_bytes_, std::max(others, 0.0));
}

bool CostTable::IsUseful(int layer, Form form) const {
  const int leader = layers_[layer].leader;
  return form == Form::kFloat || ComputesInIntegers(form) ||
         Of(leader, form, Between::kFloats).bytes <
             Of(leader, Form::kFloat, Between::kFloats).bytes;
}

Costs CostTable::Of(int leader, Form form, Between between) const {
  Costs costs = entries_[leader].at(KeyOf(form, between));
  // The arithmetic is the same as in float, so a small gain is noise.
  const double float_us = entries_[leader].at(KeyOf(Form::kFloat, between)).time_us;
  if (!ComputesInIntegers(form) && costs.time_us > 0.8 * float_us) {
    costs.time_us = std::max(costs.time_us, float_us);
  }
  for (size_t index = leader; index < errors_.size(); ++index) {
    if (layers_[index].leader == leader) costs.error += errors_[index].at(form);
  }
  return costs;
}

Costs CostTable::Of(const Choice& choice) const {
  Costs sum;
  for (int index = 0; index < std::ssize(layers_); ++index) {
    if (layers_[index].leader != index) continue;
    const Costs costs = Of(index, choice.forms[index], choice.between);
    sum = {sum.time_us + costs.time_us, sum.bytes + costs.bytes, sum.error + costs.error};
  }
  return sum;
}

Choice CostTable::LeastError(Between between, double time_us, double bytes) const {
  return Solve(between, &Costs::error, {time_us, bytes, kNoLimit});
}

Choice CostTable::Fastest(Between between, double error) const {
  return Solve(between, &Costs::time_us, {kNoLimit, kNoLimit, error});
}

Choice CostTable::Solve(Between between, double Costs::*objective, const Costs& limits) const {
  double Costs::*const other = objective == &Costs::error ? &Costs::time_us : &Costs::error;
  std::vector<std::vector<KnapsackOption>> items;
  for (int index = 0; index < std::ssize(layers_); ++index) {
    if (layers_[index].leader != index) continue;
    std::vector<KnapsackOption>& options = items.emplace_back();
    for (const Form form : layers_[index].forms) {
      const Costs costs = Of(index, form, between);
      options.push_back({costs.*objective, {costs.*other, costs.bytes}});
    }
  }
  const std::vector<size_t> picks = SolveKnapsack(items, {limits.*other, limits.bytes});
  Choice choice;
  auto pick = picks.begin();
  for (int index = 0; index < std::ssize(layers_); ++index) {
    const int leader = layers_[index].leader;
    choice.forms.push_back(leader == index ? layers_[index].forms[*pick++] : choice.forms[leader]);
    if (choice.forms.back() == Form::kInt8) choice.between = between;
  }
  return choice;
}

}  // namespace lamina::fit
