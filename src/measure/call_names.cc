#include "measure/call_names.h"

#include <unordered_map>

namespace lamina {

std::vector<std::string> DistinctCallNames(const ProgramDef& program) {
  std::unordered_map<std::string, int> uses{{std::string(kWholeModelName), 1}};
  std::vector<std::string> names;
  names.reserve(program.calls.size());
  for (const Call& call : program.calls) {
    std::string name = call.provenance.name;
    for (int count = ++uses[name]; count > 1; count = ++uses[name]) {
      name += fmt::format("#{}", count);
    }
    names.push_back(std::move(name));
  }
  return names;
}

std::string KernelLabel(const Call& call, bool is_alias) {
  if (is_alias) return "alias";
  if (call.def != nullptr && call.def->is_view && call.outputs.size() == 1) return "view";
  return call.variant != nullptr ? std::string(call.variant->id) : call.op;
}

std::vector<AbsentLayer> AbsentLayers(const ProgramDef& program) {
  std::vector<AbsentLayer> layers;
  layers.reserve(program.removed_layers.size());
  for (const RemovedLayer& layer : program.removed_layers)
    layers.push_back({layer.id, layer.reason});
  return layers;
}

}  // namespace lamina
