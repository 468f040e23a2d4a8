#pragma once

#include "fit/error/sensitivity.h"
#include "fit/search/device.h"

namespace lamina::fit {

// A layer's part of a profile: its own row, and those that follow up to the next layer's.
struct LayerShare {
  const ProfileRow* row = nullptr;
  double time_us = 0;
  int64_t bytes = 0;
};
std::vector<LayerShare> ShareOut(const Layers& layers, const Choice& choice,
                                 const std::vector<ProfileRow>& rows);

struct Costs {
  double time_us = 0;
  double bytes = 0;
  double error = 0;  // Squared.
};

// What each form costs each group of layers, as far as programs with that form have shown.
class CostTable {
 public:
  explicit CostTable(const Layers& layers) : layers_(layers), entries_(layers.size()) {}

  void Record(const Choice& choice, const Measurement& measurement);
  void SetErrors(Sensitivities errors) { errors_ = std::move(errors); }

  // Whether the compiler makes use of the form, where it might also widen the weights again.
  bool IsUseful(int layer, Form form) const;

  // For the group of which `leader` is the first.
  Costs Of(int leader, Form form, Between between) const;
  Costs Of(const Choice& choice) const;
  // The least memory that any program took besides its layers' weights.
  double other_bytes() const { return other_bytes_; }

  // The choice with the least error within the limits on time and bytes, or with the least time
  // within that on error. Limits are infinite where there are none.
  Choice LeastError(Between between, double time_us, double bytes) const;
  Choice Fastest(Between between, double error) const;

 private:
  using Key = std::pair<Form, Between>;
  static Key KeyOf(Form form, Between between);
  Choice Solve(Between between, double Costs::*objective, const Costs& limits) const;

  const Layers& layers_;
  std::vector<std::map<Key, Costs>> entries_;  // By leader.
  Sensitivities errors_;
  double other_bytes_ = std::numeric_limits<double>::infinity();
};

}  // namespace lamina::fit
