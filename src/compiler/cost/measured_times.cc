#include "compiler/cost/measured_times.h"

#include <algorithm>
#include <cmath>

#include "compiler/keys.h"

namespace lamina {

std::string SignatureOf(const Operation& op) {
  std::string signature = fmt::format("{} {}", op.def->name, op.opset);
  for (int index = 0; index < op.input_count(); ++index) {
    const TensorView& input = op.input(index);
    signature += fmt::format(" {}{}[{}]", op.constant_inputs.Has(index) ? "constant " : "",
                             DTypeName(input.dtype), input.shape.ToString());
    // Axes, pads and the like decide the work as attributes do.
    if (op.def->shape_inputs.Has(index) && op.has_value(index)) {
      signature.append(input.as<const char>(), input.size_bytes());
    }
  }
  return signature + fmt::format(" {} ", op.output_count()) + AttributesKey(*op.attrs);
}

void MeasuredTimes::Record(const Operation& op, const KernelChoice& choice, double ns) {
  if (!std::isfinite(ns) || ns < 0) ThrowInvalid("{} ns is not a kernel's time", ns);
  CheckParameters(*choice.variant, choice.parameters);
  std::vector<Entry>& entries = entries_[SignatureOf(op)];
  const auto earlier = std::find_if(entries.begin(), entries.end(),
                                    [&](const Entry& entry) { return entry.choice == choice; });
  if (earlier != entries.end()) {
    earlier->ns = ns;
  } else {
    entries.push_back({choice, ns});
  }
}

std::span<const MeasuredTimes::Entry> MeasuredTimes::Find(const Operation& op) const {
  if (entries_.empty()) return {};
  const auto found = entries_.find(SignatureOf(op));
  return found != entries_.end() ? std::span(found->second) : std::span<const Entry>();
}

}  // namespace lamina
