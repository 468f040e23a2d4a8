#include <unordered_map>

#include "compiler/passes/passes.h"

namespace lamina {
namespace {

// Exporters write a Constant node for every use of a scalar or a list of axes.
constexpr int64_t kLargestSharedConstantBytes = 128;

template <typename T>
void AppendBytes(std::string& key, std::span<const T> values) {
  key += fmt::format("[{}]", values.size());
  key.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
}

void AppendTensor(std::string& key, const Tensor& tensor) {
  key += DTypeName(tensor.dtype());
  AppendBytes(key, tensor.shape().dims());
  AppendBytes(key, std::span(static_cast<const char*>(tensor.data()), tensor.size_bytes()));
}

void AppendAttribute(std::string& key, const Attribute& attribute) {
  key += fmt::format(" {}:{}=", attribute.name, attribute.value.index());
  const auto append = [&key]<typename T>(const T& value) {
    if constexpr (std::is_same_v<T, Tensor>) {
      AppendTensor(key, value);
    } else if constexpr (std::is_arithmetic_v<T>) {
      AppendBytes(key, std::span(&value, 1));
    } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
      for (const std::string& text : value) AppendBytes<char>(key, text);
    } else {
      AppendBytes<typename T::value_type>(key, value);
    }
  };
  std::visit(append, attribute.value);
}

// Equal for nodes that compute the same thing.
std::string ComputationKey(const Node& node) {
  std::string key = fmt::format("{} {} {}", node.op, node.opset, node.outputs().size());
  for (const Value* input : node.inputs()) {
    if (input != nullptr && input->is_constant() &&
        input->constant.size_bytes() <= kLargestSharedConstantBytes) {
      AppendTensor(key, input->constant);
    } else {
      key += fmt::format(" {}", static_cast<const void*>(input));
    }
  }
  for (const Attribute& attribute : node.attrs.entries()) AppendAttribute(key, attribute);
  return key;
}

}  // namespace

void MergeDuplicates(Model& model) {
  model.ForEachGraph([&](Graph& graph) {
    std::unordered_map<std::string, Node*> first_by_key;
    graph.ForEachNode([&](Node& node) {
      if (node.def == nullptr) return;
      Node* first = first_by_key.emplace(ComputationKey(node), &node).first->second;
      if (first == &node) return;
      for (size_t index = 0; index < node.outputs().size(); ++index) {
        node.outputs()[index]->ReplaceAllUsesWith(first->outputs()[index]);
      }
      if (first->provenance.layers.empty()) {
        model.Absorb(first, &node);
      } else {
        model.Drop(&node, "same as " + first->provenance.name);
      }
    });
  });
}

}  // namespace lamina
