#include "api/seeded_inputs.h"

#include "base/options/option_spelling.h"
#include "session/input_influence.h"
#include "session/module_impl.h"

namespace lamina {
namespace {

std::string FirstFew(std::vector<std::string> names) {
  constexpr size_t kMost = 4;
  if (names.size() <= kMost) return Join(names, ", ");
  const size_t rest = names.size() - kMost;
  names.resize(kMost);
  return fmt::format("{} and {} more", Join(names, ", "), rest);
}

}  // namespace

void DescribeAssumptions(const std::string& options, std::vector<std::string>& notes) {
  if (!options.empty()) notes.push_back("Assumed " + options);
}

void DescribeSeededInputs(Module& module, std::vector<std::string>& notes,
                          std::vector<std::string>& warnings) {
  const ModelInputs& inputs = module.impl().inputs();
  const std::vector<int> seeded = inputs.seeded_inputs();
  if (seeded.empty()) return;
  const ProgramDef& program = module.impl().def();
  std::vector<std::string> names;
  names.reserve(seeded.size());
  for (const int input : seeded) names.push_back(fmt::format("'{}'", program.inputs[input].name));
  notes.push_back(fmt::format("Seeded random data was used for input {}; {} gives real data.",
                              FirstFew(names), SpellOption("input")));
  if (program.plan) return;

  const InputInfluence influence(program, seeded, inputs.feed().carries,
                                 InputInfluence::Of::kValues);
  std::vector<std::string> branches;
  std::vector<std::string> sizes;
  for (CallId id = 0; id < std::ssize(program.calls); ++id) {
    const Call& call = program.calls[id];
    if (influence.Decides(id))
      (call.def == nullptr ? branches : sizes).push_back(call.provenance.name);
  }
  const auto warn = [&](std::string_view what, const std::vector<std::string>& layers) {
    if (layers.empty()) return;
    warnings.push_back(
        fmt::format("Seeded data decided {} in {}, so real inputs may behave differently.", what,
                    FirstFew(layers)));
  };
  warn("the branch taken", branches);
  warn("the size of the result", sizes);
}

}  // namespace lamina
