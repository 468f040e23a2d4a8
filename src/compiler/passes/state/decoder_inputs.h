#pragma once

#include "base/tensor/dim_ranges.h"
#include "compiler/passes/state/decoder_plan.h"
#include "graph/graph.h"

namespace lamina {

// Gives a decoder's inputs their shapes and `ranges`, and makes its masks and positions out of a
// new input, kCacheLengthInput, which it returns. It comes before all other passes.
Value* BindDecoderInputs(Model& model, const DecoderPlan& plan, ShapeRanges& ranges);

// These throw if the model has no such port.
int DecoderInputIndex(const Model& model, const std::string& name);
int DecoderOutputIndex(const Model& model, const std::string& name);

// Adds the nodes that a decoder needs and its model lacks, to the main graph.
class DecoderNodes {
 public:
  // They go before `before`, or last if that is null.
  DecoderNodes(Model& model, Node* before, std::string cause)
      : model_(model), before_(before), cause_(std::move(cause)) {}
  static DecoderNodes AtStart(Model& model, std::string cause);

  Value* Add(const std::string& name, std::string_view op, const std::vector<Value*>& inputs,
             Attributes attributes = {});
  Value* Ints(const std::string& name, const std::vector<int64_t>& values);
  // One size of a tensor, as a vector.
  Value* Size(const std::string& name, Value* tensor, int axis);

 private:
  Model& model_;
  Node* before_;
  std::string cause_;
};

// How many tokens a run is given, and how many the caches hold before and after it. Each is [1].
struct TokenCounts {
  TokenCounts(DecoderNodes& nodes, Value* tokens, Value* cache_length);

  Value* fresh;
  Value* total;
  Value* past;
};

}  // namespace lamina
