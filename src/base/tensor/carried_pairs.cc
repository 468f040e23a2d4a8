#include "base/tensor/carried_pairs.h"

#include "base/error.h"
#include "base/options/option_spelling.h"
#include "base/tensor/dtype.h"
#include "base/tensor/ports.h"

namespace lamina {
namespace {

struct StateMark {
  std::string_view in_output;
  std::string_view in_input;
  bool only_at_end = false;
};

constexpr StateMark kStateMarks[] = {{"present", "past"}, {"present", "past_key_values"},
                                     {"next", "prev"},    {"_out", "_in"},
                                     {"_out", ""},        {"new_", ""},
                                     {"N", "", true}};

bool CanCarry(const PortInfo& output, const PortInfo& input) {
  return output.dtype == input.dtype && MayBeEqual(output.shape, input.shape);
}

// The one output that looks like the input's next value, or -1.
int32_t FindNextValue(const std::vector<PortInfo>& outputs, const PortInfo& input) {
  int32_t found = -1;
  for (int32_t index = 0; index < std::ssize(outputs); ++index) {
    const PortInfo& output = outputs[index];
    if (!AreNamedAsState(output.name, input.name) || !CanCarry(output, input)) continue;
    if (found >= 0) {
      ThrowInvalid("both '{}' and '{}' could be carried to input '{}'; name the pair with {}",
                   outputs[found].name, output.name, input.name, SpellOption("carry"));
    }
    found = index;
  }
  return found;
}

}  // namespace

bool AreNamedAsState(std::string_view output, std::string_view input) {
  for (const auto& [mark, replacement, only_at_end] : kStateMarks) {
    if (output.size() + replacement.size() != input.size() + mark.size()) continue;
    for (size_t at = output.find(mark); at != std::string_view::npos;
         at = output.find(mark, at + 1)) {
      const std::string_view rest = output.substr(at + mark.size());
      if (only_at_end && !rest.empty()) continue;
      if (input == fmt::format("{}{}{}", output.substr(0, at), replacement, rest)) return true;
    }
  }
  return false;
}

void CheckCanCarry(const PortInfo& output, const PortInfo& input) {
  if (CanCarry(output, input)) return;
  ThrowInvalid("output '{}' ({}) cannot be carried to input '{}' ({})", output.name,
               TypeAndShape(output.dtype, output.shape), input.name,
               TypeAndShape(input.dtype, input.shape));
}

std::vector<State> PairPorts(const std::vector<PortInfo>& outputs,
                             const std::vector<PortInfo>& inputs,
                             const std::multimap<std::string, std::string>& named, bool automatic) {
  std::vector<State> states;
  std::vector<bool> is_fed(inputs.size());
  for (const auto& [output, input] : named) {
    const State state{FindPort(outputs, output, "output"), FindPort(inputs, input, "input")};
    CheckCanCarry(outputs[state.output], inputs[state.input]);
    if (is_fed[state.input]) ThrowInvalid("{} feeds input '{}' twice", SpellOption("carry"), input);
    is_fed[state.input] = true;
    states.push_back(state);
  }
  if (!automatic) return states;
  for (int32_t input = 0; input < std::ssize(inputs); ++input) {
    const int32_t output = is_fed[input] ? -1 : FindNextValue(outputs, inputs[input]);
    if (output >= 0) states.push_back({output, input, /*is_automatic=*/true});
  }
  if (states.empty()) {
    ThrowInvalid(
        "found no state to carry: no output has an input's type and shape and a name like "
        "present for past, next for prev, x_out for x_in, or x_out, new_x or xN for x; name the "
        "pair with {}",
        SpellOption("carry"));
  }
  return states;
}

}  // namespace lamina
