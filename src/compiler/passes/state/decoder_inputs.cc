#include "compiler/passes/state/decoder_inputs.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/rewrite.h"

namespace lamina {
namespace {

Value* DecoderInput(const Model& model, const std::string& name, int least_rank, int most_rank) {
  Value* input = model.main.inputs[DecoderInputIndex(model, name)];
  if (input->shape.rank() < least_rank || input->shape.rank() > most_rank) {
    ThrowUnsupported("a decoder cannot supply input '{}', of the shape {}", name,
                     input->shape.ToString());
  }
  return input;
}

int64_t NewSymbol(Model& model, std::string name) {
  model.symbols.push_back(std::move(name));
  return SymbolDim(std::ssize(model.symbols) - 1);
}

void SetBatchToOne(Model& model, Value& tokens) {
  const auto name_of = [&](int64_t dim) {
    return IsSymbol(dim) ? model.symbols[SymbolIndex(dim)] : std::string();
  };
  if (!MayBeEqual(tokens.shape[0], 1)) {
    ThrowUnsupported("a decoder runs a batch of 1, but '{}' has {}", tokens.name, tokens.shape[0]);
  }
  const std::string batch = name_of(std::exchange(tokens.shape[0], 1));
  for (Value* input : model.main.inputs) {
    for (int axis = 0; axis < input->shape.rank() && !batch.empty(); ++axis) {
      if (name_of(input->shape[axis]) == batch) input->shape[axis] = 1;
    }
  }
}

// Every past has the same length, and all of its rows are valid.
void BindPasts(Model& model, const DecoderPlan& plan, ShapeRanges& ranges) {
  const int64_t length = NewSymbol(model, "");
  std::unordered_set<const Value*> pasts;
  for (const CachePorts& cache : plan.caches) {
    Value* past = DecoderInput(model, cache.past, 2, Shape::kMaxRank);
    const int axis = NormalizeAxis(cache.length_axis, past->shape.rank());
    if (past->shape.rank() == 4 && !IsKnown(past->shape[0])) past->shape[0] = 1;
    past->shape[axis] = length;
    pasts.insert(past);
    ranges.erase(cache.past);
  }
  model.ForEachNode([&](Node& node) {
    constexpr int kPastKey = 3;
    constexpr int kLastPositions = 5;
    if (node.op != "com.microsoft.GroupQueryAttention" || !pasts.contains(node.input(kPastKey)))
      return;
    node.SetInput(kLastPositions, nullptr);
    node.SetInput(kLastPositions + 1, nullptr);
  });
}

Value* OnesLike(DecoderNodes& nodes, const Value& mask, const TokenCounts& counts) {
  Tensor one = Tensor::Uninitialized(mask.dtype, {1});
  StoreFromDouble(mask.dtype, one.data(), 0, 1);
  Value* shape =
      nodes.Add(mask.name + ":shape", "Concat",
                {nodes.Ints(mask.name + ":batch", {1}), counts.total}, {{"axis", int64_t{0}}});
  return nodes.Add(mask.name, "ConstantOfShape", {shape}, {{"value", one}});
}

// Counting from zero, and then adding, shows that there are as many positions as tokens.
Value* PositionsLike(Model& model, DecoderNodes& nodes, const Value& input,
                     const TokenCounts& counts) {
  const auto scalar = [&](int64_t number) {
    return model.NewConstant(fmt::format("{}:{}", input.name, number),
                             Tensor::Copy(DType::kInt64, {}, &number));
  };
  Value* count = nodes.Add(input.name + ":count", "Squeeze", {counts.fresh});
  Value* places = nodes.Add(input.name + ":steps", "Range", {scalar(0), count, scalar(1)});
  places = nodes.Add(input.name + ":places", "Add", {places, counts.past});
  if (input.shape.rank() == 2) {
    places = nodes.Add(input.name + ":row", "Unsqueeze",
                       {places, nodes.Ints(input.name + ":axes", {0})});
  }
  return nodes.Add(input.name, "Cast", {places}, {{"to", static_cast<int64_t>(input.dtype)}});
}

}  // namespace

int DecoderInputIndex(const Model& model, const std::string& name) {
  const std::vector<Value*>& inputs = model.main.inputs;
  const auto found = std::find_if(inputs.begin(), inputs.end(),
                                  [&](const Value* input) { return input->name == name; });
  if (found == inputs.end()) ThrowInvalid("the decoder needs its input '{}'", name);
  return static_cast<int>(found - inputs.begin());
}

int DecoderOutputIndex(const Model& model, const std::string& name) {
  const auto found = std::find(model.output_names.begin(), model.output_names.end(), name);
  if (found == model.output_names.end()) ThrowInvalid("the decoder needs its output '{}'", name);
  return static_cast<int>(found - model.output_names.begin());
}

DecoderNodes DecoderNodes::AtStart(Model& model, std::string cause) {
  std::list<Node>& nodes = model.main.nodes();
  return {model, nodes.empty() ? nullptr : &nodes.front(), std::move(cause)};
}

Value* DecoderNodes::Add(const std::string& name, std::string_view op,
                         const std::vector<Value*>& inputs, Attributes attributes) {
  Node* node =
      model_.main.Insert(before_, op, inputs, {model_.NewValue(name)}, std::move(attributes));
  node->provenance = {.name = name, .cause = cause_};
  InferNode(*node);
  return node->output();
}

Value* DecoderNodes::Ints(const std::string& name, const std::vector<int64_t>& values) {
  return IntsConstant(model_, name, values);
}

Value* DecoderNodes::Size(const std::string& name, Value* tensor, int axis) {
  return Add(name, "Shape", {tensor}, {{"start", int64_t{axis}}, {"end", int64_t{axis + 1}}});
}

TokenCounts::TokenCounts(DecoderNodes& nodes, Value* tokens, Value* cache_length)
    : fresh(nodes.Size(tokens->name + ":count", tokens, 1)),
      total(nodes.Size(cache_length->name + ":total", cache_length, 0)),
      past(nodes.Add(cache_length->name + ":past", "Sub", {total, fresh})) {}

Value* BindDecoderInputs(Model& model, const DecoderPlan& plan, ShapeRanges& ranges) {
  if (plan.chunk < 1 || plan.chunk > plan.context) {
    ThrowInvalid("a context of {} tokens cannot be fed {} at a time", plan.context, plan.chunk);
  }
  Value* tokens = DecoderInput(model, plan.tokens, 2, 2);
  SetBatchToOne(model, *tokens);
  if (plan.chunk == 1 && !IsKnown(tokens->shape[1])) tokens->shape[1] = 1;
  ranges.erase(plan.tokens);
  if (!IsKnown(tokens->shape[1])) ranges[plan.tokens] = {1, {1, plan.chunk}};
  BindPasts(model, plan, ranges);

  Value* cache_length =
      model.NewValue(kCacheLengthInput, DType::kUint8, {NewSymbol(model, kCacheLengthInput), 0});
  model.main.inputs.push_back(cache_length);
  ranges[kCacheLengthInput] = {{1, plan.context}, 0};

  DecoderNodes nodes = DecoderNodes::AtStart(model, "a decoder's masks and positions");
  const TokenCounts counts(nodes, tokens, cache_length);
  const auto supply = [&](Value* input, Value* made) {
    input->ReplaceAllUsesWith(made);
    std::erase(model.main.inputs, input);
  };
  for (const std::string& name : plan.masks) {
    Value* mask = DecoderInput(model, name, 2, 2);
    supply(mask, OnesLike(nodes, *mask, counts));
  }
  for (const std::string& name : plan.positions) {
    Value* positions = DecoderInput(model, name, 1, 2);
    supply(positions, PositionsLike(model, nodes, *positions, counts));
  }
  return cache_length;
}

}  // namespace lamina
