#include "api/port_names.h"

#include <algorithm>

#include "api/source_impl.h"

namespace lamina {
namespace {

std::string OwnName(const std::vector<PortInfo>& ports, const std::string& name) {
  const auto has = [&](std::string PortInfo::*member) {
    return std::find_if(ports.begin(), ports.end(),
                        [&](const PortInfo& port) { return port.*member == name; });
  };
  const auto aliased = has(&PortInfo::alias);
  const bool is_alias =
      !name.empty() && aliased != ports.end() && has(&PortInfo::name) == ports.end();
  return is_alias ? aliased->name : name;
}

template <typename Entry>
void RenameInputs(const std::vector<PortInfo>& inputs, std::map<std::string, Entry>& by_name) {
  std::map<std::string, Entry> renamed;
  for (auto& [name, entry] : by_name) {
    if (!renamed.emplace(OwnName(inputs, name), std::move(entry)).second) {
      ThrowInvalid("input '{}' is given under both its names", OwnName(inputs, name));
    }
  }
  by_name = std::move(renamed);
}

}  // namespace

BuildOptions WithOwnPortNames(const Source& source, BuildOptions options) {
  if (options.shapes.empty() && options.shape_ranges.empty() && options.constants.empty() &&
      options.carry.empty() && options.outputs.empty()) {
    return options;
  }
  const std::vector<PortInfo> inputs = source.inputs();
  const std::vector<PortInfo> outputs =
      source.is_compiled() ? source.impl().program->outputs() : source.impl().Survey().outputs;
  RenameInputs(inputs, options.shapes);
  RenameInputs(inputs, options.shape_ranges);
  RenameInputs(inputs, options.constants);
  for (std::string& name : options.outputs) name = OwnName(outputs, name);
  std::multimap<std::string, std::string> carry;
  for (const auto& [output, input] : options.carry) {
    carry.emplace(OwnName(outputs, output), OwnName(inputs, input));
  }
  options.carry = std::move(carry);
  return options;
}

}  // namespace lamina
