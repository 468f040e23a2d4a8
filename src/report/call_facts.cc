#include "report/call_facts.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "base/error.h"
#include "session/tensor_conversion.h"
#include "text/text.h"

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

DeviceKind DeviceOfCall(const Call& call) {
  return call.variant != nullptr ? call.variant->device : DeviceKind::kCpu;
}

std::string OutputShapeText(const ProgramDef& program, const Call& call) {
  if (call.outputs.empty()) return "";
  const TensorDef& output = program.tensors[call.outputs.front()];
  return OnnxShape(output.shape, output.layout).ToString();
}

std::vector<AbsentLayer> AbsentLayers(const ProgramDef& program) {
  std::vector<AbsentLayer> layers;
  layers.reserve(program.removed_layers.size());
  for (const RemovedLayer& layer : program.removed_layers)
    layers.push_back({layer.id, layer.reason});
  return layers;
}

std::string TerminalLines(std::string_view text) {
  std::string lines;
  do {
    const size_t end = std::min(text.find('\n'), text.size());
    lines += TerminalText(text.substr(0, end)) + "\n";
    text.remove_prefix(std::min(end + 1, text.size()));
  } while (!text.empty());
  return lines;
}

std::vector<size_t> TopPositions(const std::vector<double>& keys, int top) {
  std::vector<size_t> positions(keys.size());
  std::iota(positions.begin(), positions.end(), 0);
  if (top <= 0) return positions;
  std::stable_sort(positions.begin(), positions.end(),
                   [&](size_t a, size_t b) { return keys[a] > keys[b]; });
  positions.resize(std::min<size_t>(top, positions.size()));
  return positions;
}

}  // namespace lamina
