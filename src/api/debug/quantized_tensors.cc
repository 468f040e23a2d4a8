#include "api/debug/quantized_tensors.h"

#include <algorithm>

namespace lamina {
namespace {

std::optional<double> ScalarConstantInput(const ProgramDef& program, const Call& call,
                                          size_t input) {
  if (input >= call.inputs.size() || call.inputs[input] == kNoTensor) return 0.0;
  const TensorDef& tensor = program.tensors[call.inputs[input]];
  if (!tensor.is_constant || tensor.is_packed || tensor.shape.element_count() != 1)
    return std::nullopt;
  return LoadAsDouble(tensor.dtype, tensor.data.bytes.data(), 0);
}

}  // namespace

std::vector<std::optional<Quantization>> FindQuantizations(const ProgramDef& program) {
  std::vector<std::optional<Quantization>> found;
  found.reserve(program.tensors.size());
  for (const TensorDef& tensor : program.tensors) {
    found.push_back(IsInteger(tensor.dtype) ? tensor.quantization : std::nullopt);
  }
  for (const Call& call : program.calls) {
    const bool quantizes = call.op == "QuantizeLinear";
    if (!quantizes && call.op != "DequantizeLinear") continue;
    const TensorId integers = quantizes ? call.outputs[0] : call.inputs[0];
    const TensorId reals = quantizes ? call.inputs[0] : call.outputs[0];
    const std::optional<double> scale = ScalarConstantInput(program, call, 1);
    const std::optional<double> zero_point = ScalarConstantInput(program, call, 2);
    if (found[integers] || !scale || !zero_point) continue;
    found[integers] = {static_cast<float>(*scale), static_cast<int32_t>(*zero_point),
                       program.tensors[reals].name};
  }
  return found;
}

bool IsQuantizedModel(const ProgramDef& program) {
  return std::any_of(program.layers.begin(), program.layers.end(), [](const Layer& layer) {
    return layer.op_type.ends_with("uantizeLinear") || layer.op_type.ends_with("Integer") ||
           layer.op_type.find("QLinear") != std::string::npos;
  });
}

std::string WithoutQuantizerSuffix(std::string name) {
  for (const std::string_view suffix : {"_QuantizeLinear_Input", "_QuantizeLinear_Output",
                                        "_DequantizeLinear_Output", "_quantized", "_dequantized"}) {
    if (name.ends_with(suffix)) name.resize(name.size() - suffix.size());
  }
  return name;
}

}  // namespace lamina
