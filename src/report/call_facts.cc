#include "report/call_facts.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "session/tensor_conversion.h"
#include "text/text.h"

namespace lamina {

DeviceKind DeviceOfCall(const Call& call) {
  return call.variant != nullptr ? call.variant->device : DeviceKind::kCpu;
}

std::string OutputShapeText(const ProgramDef& program, const Call& call) {
  if (call.outputs.empty()) return "";
  const TensorDef& output = program.tensors[call.outputs.front()];
  return OnnxShape(output.shape, output.layout).ToString();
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
