#include "api/debug/matching.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "session/tensor_conversion.h"

namespace lamina {
namespace {

class TensorMatcher {
 public:
  TensorMatcher(const ProgramDef& model, const std::vector<BaselineTensor>& baseline)
      : model_(model), baseline_(baseline) {
    for (int32_t i = 0; i < std::ssize(baseline); ++i) {
      if (!baseline[i].name.empty()) by_name_[baseline[i].name].push_back(i);
    }
    for (CallId call = 0; call < std::ssize(model.calls); ++call) {
      if (model.calls[call].def == nullptr) continue;
      for (const TensorId tensor : model.calls[call].outputs) {
        computed_.push_back({tensor, 0, call});
        producers_[tensor] = call;
      }
    }
  }

  // Subgraphs may reuse a name. The two sides then pair up in order.
  void MatchEqualNames() {
    std::unordered_map<std::string, size_t> uses;
    for (const TensorMatch& computed : computed_) {
      const std::string name = NameInDumps(model_.tensors[computed.tensor]);
      const auto found = by_name_.find(name);
      const size_t use = uses[name]++;
      if (found != by_name_.end() && use < found->second.size()) Pair(computed, found->second[use]);
    }
  }

  // A quantised tensor takes the place of the float one before it, since its rounding is part of
  // the error of the layer that made it.
  void MatchQuantized() {
    const std::vector<std::optional<Quantization>> quantizations = FindQuantizations(model_);
    for (const TensorMatch& computed : computed_) {
      const std::optional<Quantization>& quantization = quantizations[computed.tensor];
      const TensorDef& tensor = model_.tensors[computed.tensor];
      if (!quantization) {
        const int32_t partner = Find(WithoutQuantizerSuffix(tensor.name));
        if (IsFloat(tensor.dtype) && tensor.in_source && !matches_.contains(partner)) {
          Pair(computed, partner);
        }
        continue;
      }
      int32_t partner = Find(quantization->float_name);
      if (partner < 0) partner = Find(WithoutQuantizerSuffix(quantization->float_name));
      if (partner < 0) partner = Find(WithoutQuantizerSuffix(tensor.name));
      if (!Pair({computed.tensor, 0, CallBehind(computed.blamed_call)}, partner)) continue;
      const int32_t lowest_code = tensor.dtype == DType::kInt8 ? INT8_MIN : 0;
      if (quantization->zero_point == lowest_code) folded_clips_.push_back(partner);
    }
  }

  // A range that starts at zero does a following ReLU's work, so it is compared after that ReLU.
  void SkipFoldedClips() {
    for (const int32_t before : folded_clips_) {
      const int32_t after = baseline_[before].clipped;
      const auto match = matches_.find(before);
      if (after < 0 || match == matches_.end()) continue;
      matches_.emplace(after, TensorMatch{match->second.tensor, after, match->second.blamed_call});
      matches_.erase(match);
    }
  }

  std::vector<TensorMatch> Result() const {
    std::vector<TensorMatch> result;
    result.reserve(matches_.size());
    for (const auto& [baseline, match] : matches_) result.push_back(match);
    std::stable_sort(result.begin(), result.end(), [](const TensorMatch& a, const TensorMatch& b) {
      return a.blamed_call < b.blamed_call;
    });
    return result;
  }

 private:
  // The call that made what a QuantizeLinear rounds, or for any other call, itself.
  CallId CallBehind(CallId id) const {
    const Call& call = model_.calls[id];
    const auto producer =
        call.op == "QuantizeLinear" ? producers_.find(call.inputs[0]) : producers_.end();
    return producer == producers_.end() ? id : producer->second;
  }

  int32_t Find(const std::string& name) const {
    const auto found = by_name_.find(name);
    return found == by_name_.end() ? -1 : found->second.front();
  }

  // A later tensor replaces an earlier one for the same partner, but the earlier call keeps the
  // blame.
  bool Pair(TensorMatch match, int32_t partner) {
    const TensorDef& tensor = model_.tensors[match.tensor];
    if (partner < 0 ||
        !MayBeEqual(OnnxShape(tensor.shape, tensor.layout), baseline_[partner].shape)) {
      return false;
    }
    match.baseline = partner;
    const auto [known, is_new] = matches_.emplace(partner, match);
    known->second.tensor = match.tensor;
    known->second.blamed_call = std::min(known->second.blamed_call, match.blamed_call);
    return true;
  }

  const ProgramDef& model_;
  const std::vector<BaselineTensor>& baseline_;
  std::unordered_map<std::string_view, std::vector<int32_t>> by_name_;
  std::vector<TensorMatch> computed_;       // Every kernel output, as yet without a partner.
  std::map<int32_t, TensorMatch> matches_;  // By the baseline's tensor.
  std::unordered_map<TensorId, CallId> producers_;
  std::vector<int32_t> folded_clips_;
};

void FindClippedTensors(const ProgramDef& program, std::vector<BaselineTensor>& tensors) {
  std::unordered_map<std::string_view, std::string_view> op_of_layer;
  for (const Layer& layer : program.layers) op_of_layer[layer.id] = layer.op_type;
  std::vector<int> readers(program.tensors.size());
  for (const Call& call : program.calls) {
    for (const TensorId input : call.inputs) {
      if (input != kNoTensor) ++readers[input];
    }
  }
  for (const Call& call : program.calls) {
    if (call.provenance.layers.size() != 1 || call.def == nullptr || call.inputs.empty()) continue;
    const std::string_view op = op_of_layer[call.provenance.layers[0]];
    if ((op == "Relu" || op == "Clip") && readers[call.inputs[0]] == 1) {
      tensors[call.inputs[0]].clipped = call.outputs[0];
    }
  }
}

}  // namespace

std::string NameInDumps(const TensorDef& tensor) {
  return tensor.in_source ? tensor.name : tensor.name + ":internal";
}

std::vector<TensorMatch> MatchTensors(const ProgramDef& model,
                                      const std::vector<BaselineTensor>& baseline,
                                      bool dequantize) {
  TensorMatcher matcher(model, baseline);
  matcher.MatchEqualNames();
  if (dequantize) {
    matcher.MatchQuantized();
    matcher.SkipFoldedClips();
  }
  return matcher.Result();
}

std::vector<BaselineTensor> BaselineTensorsOf(const ProgramDef& program, bool with_made_up_names) {
  std::vector<BaselineTensor> tensors(program.tensors.size());
  const auto describe = [&](TensorId id) {
    const TensorDef& tensor = program.tensors[id];
    if (!tensor.in_source && !with_made_up_names) return;
    tensors[id] = {NameInDumps(tensor), OnnxShape(tensor.shape, tensor.layout)};
  };
  for (const Port& input : program.inputs) describe(input.tensor);
  for (const Call& call : program.calls) {
    if (call.def != nullptr) std::for_each(call.outputs.begin(), call.outputs.end(), describe);
  }
  FindClippedTensors(program, tensors);
  return tensors;
}

}  // namespace lamina
