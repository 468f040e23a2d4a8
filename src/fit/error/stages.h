#pragma once

// Running a model a layer at a time, on a few samples at once. Trying another form for one layer
// then costs compiling that layer, and running only what follows it.

#include <optional>
#include <set>

#include "base/function_ref.h"
#include "fit/host.h"
#include "fit/rounding/apply_choice.h"

namespace lamina::fit {

using Names = std::set<std::string>;
using Batch = std::vector<Tensors>;  // For each sample, the tensors that are alive.

// The model, cut before each node of the main graph that is or holds a layer.
struct Stage {
  std::vector<int> layers;  // None for the first, which has what comes before any layer.
  Names alive_after;
};

// `results` are alive from when they are made to the end.
std::vector<Stage> CutIntoStages(const RewrittenModel& rewritten, const Names& results);

// The part of a model that computes some of its tensors from others.
class Piece {
 public:
  // Of `wanted`, it computes those that the batch lacks.
  Piece(const Model& model, const Batch& known, const Names& wanted, Host& host);

  // For each sample, the tensors that it computes. `take` is called on several threads at once.
  void Run(const Batch& batch, FunctionRef<void(size_t sample, Tensors computed)> take) const;
  // Leaves just the wanted tensors in the batch.
  void Advance(Batch& batch) const;

 private:
  Host& host_;
  Names wanted_;
  std::optional<Program> program_;  // None if there is nothing to compute.
};

}  // namespace lamina::fit
