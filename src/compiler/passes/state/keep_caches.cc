#include "compiler/passes/state/keep_caches.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/passes/passes.h"
#include "compiler/passes/state/decoder_inputs.h"
#include "compiler/rewrite.h"
#include "ops/forms/cache.h"
#include "ops/fused.h"

namespace lamina {
namespace {

constexpr std::string_view kAppendInPlace = "append to a cache in place";
constexpr std::string_view kReadInPlace = "read a cache in place";

// Steps back over changes of float type, and over joins with nothing.
Value* SameNumbersEarlier(Value* value) {
  const auto is_empty = [](const Value* part) {
    return part->shape.is_static() && part->shape.element_count() == 0;
  };
  while (const Node* node = value->producer()) {
    std::vector<Value*> parts = node->inputs();
    if (node->op == "Concat") std::erase_if(parts, is_empty);
    const bool passes = node->op == "Concat" || node->op == "Identity" || node->op == "Cast";
    if (!passes || parts.size() != 1 || !IsFloat(parts[0]->dtype)) break;
    value = parts[0];
  }
  return value;
}

class CacheKeeper {
 public:
  CacheKeeper(Model& model, const DecoderPlan& plan, Value* cache_length)
      : model_(model),
        plan_(plan),
        first_nodes_(DecoderNodes::AtStart(model, "the length of a decoder's caches")),
        counts_(first_nodes_, model.main.inputs[DecoderInputIndex(model, plan.tokens)],
                cache_length) {}

  void Run(std::vector<State>& states) {
    std::vector<Cache> caches;
    caches.reserve(plan_.caches.size());
    for (const CachePorts& ports : plan_.caches) caches.push_back(Find(ports));
    // Nothing but their sizes may keep the past and the present from vanishing.
    model_.ForEachNode([this](Node& node) {
      if (node.op == "Shape") ComputeFromCounts(node);
    });
    for (const Cache& cache : caches) {
      Keep(cache);
      states.push_back({.output = cache.output, .input = cache.input});
    }
    model_.main.ForEachNode([this](Node& node) {
      if (node.op == fused::kAttention) ReadInPlace(node);
    });
    RemoveDeadNodes(model_, "folded");
    MergeDuplicates(model_);
    for (const Node& node : model_.main.nodes()) {
      if (node.op == fused::kCacheRead) {
        const Node& reader = *node.output()->uses()[0].node;
        model_.Decline(reader, kReadInPlace, "only fused attention can");
      }
    }
  }

 private:
  struct Cache {
    int input = 0;
    int output = 0;
    int axis = 0;
    Value* past = nullptr;
    Value* present = nullptr;
    Node* append = nullptr;  // Concat(past, new rows), if that is how the present is made.
  };

  Cache Find(const CachePorts& ports) {
    Cache cache = {.input = DecoderInputIndex(model_, ports.past),
                   .output = DecoderOutputIndex(model_, ports.present)};
    cache.past = model_.main.inputs[cache.input];
    cache.present = SameNumbersEarlier(model_.main.outputs()[cache.output]);
    cache.axis = NormalizeAxis(ports.length_axis, cache.past->shape.rank());
    if (ComputeType(cache.past->dtype) != DType::kFloat32) {
      ThrowUnsupported("the cache '{}' is of {}, and only floats of up to 32 bits can be kept",
                       ports.past, DTypeName(cache.past->dtype));
    }
    counts_by_dim_.emplace(cache.past->shape[cache.axis], counts_.past);
    Node* concat = ProducerIf(cache.present, "Concat");
    if (concat != nullptr && concat->input_count() == 2 &&
        cache.present->dtype == DType::kFloat32 &&
        SameNumbersEarlier(concat->input(0)) == cache.past &&
        NormalizeAxis(concat->attrs.Int("axis"), cache.past->shape.rank()) == cache.axis) {
      cache.append = concat;
      const int64_t length = cache.present->shape[cache.axis];
      if (IsSymbol(length)) counts_by_dim_.emplace(length, counts_.total);
    }
    return cache;
  }

  void ComputeFromCounts(Node& node) {
    const Shape& shape = node.input(0)->shape;
    if (!shape.has_rank()) return;
    const auto bound = [&](std::string_view name, int64_t fallback) {
      const int64_t axis = node.attrs.Int(name, fallback);
      return static_cast<int>(
          std::clamp<int64_t>(axis < 0 ? axis + shape.rank() : axis, 0, shape.rank()));
    };
    std::vector<Value*> sizes;
    for (int axis = bound("start", 0); axis < bound("end", shape.rank()); ++axis) {
      if (IsKnown(shape[axis])) {
        sizes.push_back(first_nodes_.Ints(node.output()->name + ":size", {shape[axis]}));
      } else if (counts_by_dim_.contains(shape[axis])) {
        sizes.push_back(counts_by_dim_.at(shape[axis]));
      } else {
        return;
      }
    }
    if (sizes.size() == 1) return Bypass(model_, node, sizes[0]);
    if (sizes.empty()) return;
    node.SetOp("Concat", {{"axis", int64_t{0}}});
    node.SetInputs(sizes);
  }

  Value* NewStorage(const Cache& cache) const {
    DType dtype = plan_.cache_type != DType::kUndefined ? plan_.cache_type : cache.past->dtype;
    if (!kCacheTypes.Has(dtype)) dtype = DType::kFloat32;
    Shape shape = cache.past->shape;
    // A model may leave sizes open that its attention fixes.
    for (int axis = 0; axis < shape.rank() && cache.present->shape.rank() == shape.rank(); ++axis) {
      if (!IsKnown(shape[axis])) shape[axis] = cache.present->shape[axis];
    }
    shape[cache.axis] = plan_.context;
    if (!shape.is_static()) {
      ThrowUnsupported("the size of the cache '{}' does not follow from the model: its shape is {}",
                       cache.past->name, cache.past->shape.ToString());
    }
    if (dtype == DType::kInt8 && cache.axis + 1 == shape.rank()) {
      ThrowUnsupported("the cache '{}' cannot be of int8, since its length is its last axis",
                       cache.past->name);
    }
    shape[shape.rank() - 1] = CacheWidth(dtype, shape.back());
    Value* storage = model_.NewValue(cache.past->name, dtype, shape);
    storage->in_source = true;
    return storage;
  }

  void Keep(const Cache& cache) {
    Value* storage = NewStorage(cache);
    model_.main.inputs[cache.input] = storage;
    Value* written = cache.append != nullptr ? Append(cache, storage) : Overwrite(cache, storage);
    model_.main.sink().SetInput(cache.output, written);

    // The past is read as late as can be, so that only one copy exists at a time.
    Node* first_reader = nullptr;
    for (Node& node : model_.main.nodes()) {
      const std::vector<Value*> inputs = node.subgraphs.empty() ? node.inputs() : AllInputs(node);
      first_reader = &node;
      if (&node == written->producer() || std::count(inputs.begin(), inputs.end(), cache.past) > 0)
        break;
    }
    DecoderNodes nodes(model_, first_reader, "a copy of a cache");
    Value* past = nodes.Add(cache.past->name + ":rows", fused::kCacheRead, {storage, counts_.past},
                            {{"axis", int64_t{cache.axis}}});
    cache.past->ReplaceAllUsesWith(CastTo(nodes, past, cache.past->dtype));
  }

  static std::vector<Value*> AllInputs(const Node& node) {
    std::vector<Value*> inputs = CapturedValues(node);
    inputs.insert(inputs.end(), node.inputs().begin(), node.inputs().end());
    return inputs;
  }

  static Value* CastTo(DecoderNodes& nodes, Value* value, DType dtype) {
    if (value->dtype == dtype) return value;
    return nodes.Add(fmt::format("{}:{}", value->name, DTypeName(dtype)), "Cast", {value},
                     {{"to", static_cast<int64_t>(dtype)}});
  }

  Value* Append(const Cache& cache, Value* storage) {
    Node& write = *cache.append;
    Value* rows = write.input(1);
    Value* written =
        model_.NewValue(cache.present->name + ":cache", storage->dtype, storage->shape);
    write.SetOp(fused::kCacheWrite, {{"axis", int64_t{cache.axis}}});
    write.SetInputs({storage, rows, counts_.total});
    write.SetOutputs({written});
    if (Node* transpose = ExclusiveProducerIf(rows, "Transpose", write)) {
      const IntVector permutation = PermutationOf(*transpose);
      if (!permutation.empty() && permutation.back() + 1 == std::ssize(permutation)) {
        write.attrs.Set("perm", permutation);
        write.SetInput(fused::kWrittenRows, transpose->input(0));
        model_.Absorb(&write, transpose);
      }
    }
    Node* read = model_.main.InsertAfter(&write, fused::kCacheRead, {written, counts_.total},
                                         {cache.present}, {{"axis", int64_t{cache.axis}}});
    read->provenance = {.name = cache.present->name + ":rows", .cause = "a copy of a cache"};
    return written;
  }

  Value* Overwrite(const Cache& cache, Value* storage) {
    Node* producer = cache.present->producer();
    if (producer == nullptr)
      ThrowUnsupported("the model adds nothing to the cache '{}'", storage->name);
    model_.Decline(*producer, kAppendInPlace, "the present is not plainly the past and new rows");
    const auto next = std::next(std::find_if(model_.main.nodes().begin(), model_.main.nodes().end(),
                                             [&](const Node& node) { return &node == producer; }));
    DecoderNodes nodes(model_, next != model_.main.nodes().end() ? &*next : nullptr,
                       "a copy into a cache");
    return nodes.Add(model_.output_names[cache.output] + ":cache", fused::kCacheWrite,
                     {storage, CastTo(nodes, cache.present, DType::kFloat32), counts_.total},
                     {{"axis", int64_t{cache.axis}}, {"whole", int64_t{1}}});
  }

  // The cache whose filled rows are the keys or the values, or null.
  Value* CacheBehind(const Node& attention, int input, std::string_view order_name) const {
    const Node* read = ProducerIf(attention.input(input), fused::kCacheRead);
    if (read == nullptr || read->input(1) != counts_.total) return nullptr;
    const std::span<const int64_t> given = attention.attrs.Ints(order_name);
    const IntVector order =
        given.empty() ? IdentityPermutation(4) : IntVector(given.begin(), given.end());
    Value* cache = read->input(0);
    const bool fits =
        order[2] == read->attrs.Int("axis") && (order[3] == 3 || cache->dtype == DType::kFloat32);
    return fits ? cache : nullptr;
  }

  void ReadInPlace(Node& attention) {
    Value* keys = CacheBehind(attention, fused::kKey, "k_perm");
    Value* values = CacheBehind(attention, fused::kValue, "v_perm");
    if (keys == nullptr || values == nullptr) return;
    Value* count = counts_.total;
    if (Value* given = attention.input(fused::kKeyCounts)) {
      count = Emit(model_, attention, attention.provenance.name + ":keys", "Min", {given, count});
    }
    attention.attrs.Erase("weighs_later");  // Looking for NaNs would read all of the cache.
    attention.SetInput(fused::kKey, keys);
    attention.SetInput(fused::kValue, values);
    attention.SetInput(fused::kKeyCounts, count);
  }

  Model& model_;
  const DecoderPlan& plan_;
  DecoderNodes first_nodes_;
  TokenCounts counts_;
  std::unordered_map<int64_t, Value*> counts_by_dim_;
};

}  // namespace

void KeepCaches(Model& model, const DecoderPlan& plan, Value* cache_length,
                std::vector<State>& states) {
  // Cutting the model drops the inputs that nothing reads yet.
  std::vector<Value*>& inputs = model.main.inputs;
  if (std::count(inputs.begin(), inputs.end(), cache_length) == 0) inputs.push_back(cache_length);
  CacheKeeper(model, plan, cache_length).Run(states);
}

}  // namespace lamina
