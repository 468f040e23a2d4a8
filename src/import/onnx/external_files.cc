#include <set>

#include "base/error.h"
#include "import/onnx/import.h"
#include "import/onnx/proto.h"
#include "import/onnx/tensor_reader.h"

namespace lamina {
namespace {

class ExternalLocations {
 public:
  void Add(const onnx::GraphProto& graph) {
    for (const onnx::InitializerProto& initializer : graph.initializers) {
      if (!initializer.is_sparse) AddTensor(initializer.tensor);
    }
    for (const onnx::NodeProto& node : graph.nodes) Add(node.attributes);
  }

  void Add(const std::vector<onnx::AttributeProto>& attributes) {
    for (const onnx::AttributeProto& attribute : attributes) {
      AddTensor(attribute.tensor);
      for (const onnx::GraphProto& graph : attribute.graph) Add(graph);
    }
  }

  const std::set<std::string_view>& found() const { return found_; }

 private:
  void AddTensor(std::string_view encoded) {
    const onnx::TensorProto tensor = onnx::ParseTensor(encoded);
    if (tensor.is_external) found_.insert(tensor.location);
  }

  std::set<std::string_view> found_;
};

}  // namespace

std::vector<std::string> OnnxExternalFiles(const SharedBytes& file, const std::string& path) {
  const onnx::ModelProto model = onnx::ParseModel(file.text());
  ExternalLocations locations;
  if (model.graph) locations.Add(*model.graph);
  for (const onnx::FunctionProto& function : model.functions) {
    locations.Add(function.body);
    locations.Add(function.attribute_defaults);
  }
  const onnx::TensorReader reader(file, path);
  std::vector<std::string> files;
  for (const std::string_view location : locations.found()) {
    try {
      files.push_back(reader.ResolveLocation(location));
    } catch (const Error&) {
      continue;  // Importing says so, unless no node uses the tensor.
    }
  }
  return files;
}

}  // namespace lamina
