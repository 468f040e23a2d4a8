#include "base/tensor/decoder_ports.h"

#include <algorithm>

#include "base/tensor/carried_pairs.h"
#include "base/tensor/dtype.h"
#include "base/tensor/shape.h"

namespace lamina {
namespace {

bool Mentions(std::string_view name, std::initializer_list<std::string_view> words) {
  return std::any_of(words.begin(), words.end(), [name](std::string_view word) {
    return name.find(word) != std::string_view::npos;
  });
}

std::string_view NameOfAxis(const PortInfo& port, int axis) {
  return axis < std::ssize(port.dim_names) ? port.dim_names[axis] : std::string_view();
}

// An encoder's mask, and its keys and values, stay the same from token to token.
bool IsFromEncoder(const PortInfo& input) { return Mentions(input.name, {"encoder", "cross"}); }

bool IsMaskPort(const PortInfo& input) {
  return input.shape.rank() == 2 && Mentions(input.name, {"mask"}) && !IsFromEncoder(input);
}

bool IsPositionsPort(const PortInfo& input) {
  return IsInteger(input.dtype) && (input.shape.rank() == 1 || input.shape.rank() == 2) &&
         Mentions(input.name, {"pos"});
}

bool MayBeTokens(const PortInfo& input) {
  const Shape& shape = input.shape;
  return (input.dtype == DType::kInt64 || input.dtype == DType::kInt32) && shape.rank() == 2 &&
         MayBeEqual(shape[0], 1) && MayBeEqual(shape[1], 1) &&
         !Mentions(input.name, {"mask", "pos", "type", "encoder"});
}

const PortInfo* FindTokensPort(const std::vector<PortInfo>& inputs) {
  std::vector<const PortInfo*> candidates;
  for (const PortInfo& input : inputs) {
    if (MayBeTokens(input)) candidates.push_back(&input);
  }
  for (const std::string_view name : {"decoder_input_ids", "input_ids"}) {
    for (const PortInfo* candidate : candidates) {
      if (candidate->name == name) return candidate;
    }
  }
  return candidates.size() == 1 ? candidates[0] : nullptr;
}

// The builder leaves the size of a head open too, so a name decides where there is one.
int FindLengthAxis(const PortInfo& past, const PortInfo& tokens) {
  std::vector<int> open;
  for (int axis = 0; axis < past.shape.rank(); ++axis) {
    if (IsKnown(past.shape[axis]) || IsBatchAxis(past, axis, tokens)) continue;
    if (Mentions(NameOfAxis(past, axis), {"past", "seq", "len"})) return axis;
    open.push_back(axis);
  }
  if (open.size() > 1 && open.back() == past.shape.rank() - 1) open.pop_back();
  return open.empty() ? -1 : open.back();
}

bool MayBeCache(const PortInfo& input) {
  return IsFloat(input.dtype) && input.shape.rank() >= 3 && !IsFromEncoder(input);
}

std::vector<DecoderPorts::Pair> FindStatePairs(const std::vector<PortInfo>& inputs,
                                               const std::vector<std::string>& outputs,
                                               const PortInfo& tokens) {
  std::vector<DecoderPorts::Pair> named;
  std::vector<DecoderPorts::Pair> all;
  for (const PortInfo& input : inputs) {
    if (!MayBeCache(input)) continue;
    const auto present = std::find_if(outputs.begin(), outputs.end(), [&](const std::string& name) {
      return AreNamedAsState(name, input.name);
    });
    all.push_back({input, present != outputs.end() ? *present : "", FindLengthAxis(input, tokens)});
    if (present != outputs.end()) named.push_back(all.back());
  }
  // Without names from the author, PyTorch gives the logits, and then the caches in their order.
  const bool pairs_by_order = named.empty() && all.size() >= 2 && outputs.size() == all.size() + 1;
  if (!pairs_by_order) return named;
  for (size_t index = 0; index < all.size(); ++index) all[index].present = outputs[index + 1];
  return all;
}

std::optional<std::string> FindLogitsPort(std::vector<std::string> outputs,
                                          const std::vector<DecoderPorts::Pair>& states) {
  for (const DecoderPorts::Pair& state : states) std::erase(outputs, state.present);
  for (const std::string& name : outputs) {
    if (Mentions(name, {"logit"})) return name;
  }
  // A model without its head gives features, whose largest is no token.
  const bool is_sole_result = outputs.size() == 1 && !Mentions(outputs[0], {"hidden", "embed"});
  return is_sole_result ? std::optional(outputs[0]) : std::nullopt;
}

}  // namespace

bool IsBatchAxis(const PortInfo& input, int axis, const PortInfo& tokens) {
  if (IsKnown(input.shape[axis])) return false;
  const std::string_view name = NameOfAxis(input, axis);
  // A length or a count of heads may be folded into the first axis, but then the name says so.
  if (name.empty() || NameOfAxis(tokens, 0).empty()) return axis == 0;
  return name == NameOfAxis(tokens, 0);
}

std::vector<std::string> DecoderPorts::supplied_inputs() const {
  std::vector<std::string> names = {tokens.name};
  names.insert(names.end(), masks.begin(), masks.end());
  names.insert(names.end(), positions.begin(), positions.end());
  for (const Pair& state : states) names.push_back(state.past.name);
  if (cache_switch) names.push_back(cache_switch->name);
  if (kept_logits) names.push_back(kept_logits->name);
  return names;
}

std::optional<DecoderPorts> FindDecoderPorts(const std::vector<PortInfo>& inputs,
                                             const std::vector<std::string>& outputs) {
  const PortInfo* tokens = FindTokensPort(inputs);
  if (tokens == nullptr) return std::nullopt;
  DecoderPorts ports{.tokens = *tokens, .states = FindStatePairs(inputs, outputs, *tokens)};
  const std::optional<std::string> logits = FindLogitsPort(outputs, ports.states);
  const auto grows = [](const DecoderPorts::Pair& state) { return state.length_axis >= 0; };
  if (!logits || std::none_of(ports.states.begin(), ports.states.end(), grows)) return std::nullopt;
  ports.logits = *logits;

  for (const PortInfo& input : inputs) {
    const auto is_this = [&](const auto& state) { return state.past.name == input.name; };
    if (&input == tokens || std::any_of(ports.states.begin(), ports.states.end(), is_this))
      continue;
    if (IsMaskPort(input)) {
      ports.masks.push_back(input.name);
    } else if (IsPositionsPort(input)) {
      ports.positions.push_back(input.name);
    } else if (input.name == "use_cache_branch" && input.dtype == DType::kBool) {
      ports.cache_switch = input;
    } else if (input.name.ends_with("logits_to_keep") && IsInteger(input.dtype)) {
      ports.kept_logits = input;
    } else {
      ports.others.push_back(input);
    }
  }
  return ports;
}

}  // namespace lamina
