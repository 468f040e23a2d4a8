#include "import/onnx/import.h"

#include <algorithm>

#include "base/options/parse.h"
#include "import/file_kind.h"
#include "import/onnx/graph_builder.h"
#include "import/onnx/model_inputs.h"
#include "import/onnx/naming.h"
#include "import/onnx/old_forms.h"

namespace lamina {
namespace {

UnsupportedLayers GroupByCause(Model& model, const onnx::UnsupportedNodes& unsupported) {
  UnsupportedLayers ids_by_cause;
  model.ForEachNode([&](Node& node) {
    const auto found = unsupported.find(&node);
    if (found == unsupported.end()) return;
    const std::string& reason = found->second;
    const std::string cause = reason.empty() ? node.op : fmt::format("{} ({})", node.op, reason);
    ids_by_cause[cause].push_back(node.provenance.name);
  });
  return ids_by_cause;
}

Tensor ValueOfConstantNode(const Node& node) {
  if (node.attrs.entries().size() != 1 || node.outputs().size() != 1) {
    ThrowInvalid("it needs exactly one value and one output");
  }
  const Attributes& attrs = node.attrs;
  const std::string& name = attrs.entries()[0].name;
  if (name == "value") return attrs.TensorValue(name);
  if (name == "value_float") {
    const float value = attrs.Float(name);
    return Tensor::Copy(DType::kFloat32, {}, &value);
  }
  if (name == "value_int") {
    const int64_t value = attrs.Int(name);
    return Tensor::Copy(DType::kInt64, {}, &value);
  }
  if (name == "value_floats") {
    return Tensor::Copy(DType::kFloat32, {std::ssize(attrs.Floats(name))},
                        attrs.Floats(name).data());
  }
  if (name == "value_ints") {
    return Tensor::Copy(DType::kInt64, {std::ssize(attrs.Ints(name))}, attrs.Ints(name).data());
  }
  if (name == "value_string") {
    const std::string value(attrs.String(name));
    return Tensor::FromStrings({}, {&value, 1});
  }
  if (name == "value_strings") {
    return Tensor::FromStrings({std::ssize(attrs.Strings(name))}, attrs.Strings(name));
  }
  ThrowUnsupported("the attribute '{}' is not supported", name);
}

void FoldConstantNodes(Model& model) {
  model.ForEachNode([&](Node& node) {
    if (node.op != "Constant") return;
    try {
      Tensor value = ValueOfConstantNode(node);
      node.output()->SetConstant(std::move(value));
    } catch (const Error& error) {
      RethrowWithContext(error, Describe(node));
    }
    model.Drop(&node, "folded");
  });
}

std::string ModelNameFrom(const std::string& path, std::string_view graph_name) {
  if (path.empty()) return std::string(graph_name.empty() ? "model" : graph_name);
  std::string name = path.substr(path.rfind('/') + 1);
  if (name.ends_with(".onnx")) name.resize(name.rfind('.'));
  return name;
}

// Such as "640" or "[480, 640]". It is only a hint, so any other text is passed over.
std::vector<int64_t> ImageSizeInMetadata(const onnx::ModelProto& proto) {
  constexpr int64_t kLongestSide = 8192;
  for (const auto& [key, text] : proto.metadata) {
    if (key != "imgsz" && key != "img_size" && key != "image_size" && key != "input_size") continue;
    const std::string_view sides = Trimmed(text, " []()");
    const size_t comma = sides.find(',');
    const int64_t height = ParseInteger(Trimmed(sides.substr(0, comma))).value_or(0);
    const int64_t width = ParseInteger(Trimmed(sides.substr(comma + 1))).value_or(0);
    if (std::min(height, width) > 0 && std::max(height, width) <= kLongestSide)
      return {height, width};
  }
  return {};
}

onnx::ModelProto ParseOrExplain(std::string_view bytes) {
  try {
    onnx::ModelProto proto = onnx::ParseModel(bytes);
    if (!proto.graph)
      ThrowInvalid("the file is not an ONNX model, or is truncated: it has no graph");
    return proto;
  } catch (const Error&) {
    if (const auto description = onnx::DescribeForeignFile(bytes)) {
      ThrowInvalid("this is {}", *description);
    }
    throw;
  }
}

std::unique_ptr<Model> ReadOnnxModel(const SharedBytes& file, const std::string& path,
                                     const Registry& registry, UnsupportedLayers* listed,
                                     const FileOpener& open) {
  const onnx::ModelProto proto = ParseOrExplain(file.text());
  // Opsets follow the graph in the file, and are required from IR version 3 on.
  if (proto.opsets.empty() && proto.ir_version >= 3) {
    ThrowInvalid("the file is truncated or damaged: it declares no opset");
  }
  auto model = std::make_unique<Model>();
  model->name = ModelNameFrom(path, proto.graph->name);
  model->image_size = ImageSizeInMetadata(proto);
  onnx::TensorReader tensors(file, path, open);
  onnx::GraphBuilder builder(proto, tensors, registry, *model);
  const onnx::UnsupportedNodes unsupported = builder.Build();
  onnx::AssignIds(*model);
  onnx::SplitContainerInputs(*proto.graph, *model);
  if (!unsupported.empty()) {
    if (listed == nullptr) RefuseUnsupported(GroupByCause(*model, unsupported));
    *listed = GroupByCause(*model, unsupported);
    return model;
  }
  onnx::AlignOldBroadcasts(*model);
  onnx::NestBatchedScans(*model);
  onnx::UnpackNibbleInputs(*model, builder.nibble_weights());
  FoldConstantNodes(*model);
  return model;
}

}  // namespace

std::unique_ptr<Model> ImportOnnx(const SharedBytes& file, const std::string& path,
                                  const Registry& registry, UnsupportedLayers* unsupported,
                                  const FileOpener& open) {
  try {
    return ReadOnnxModel(file, path, registry, unsupported, open);
  } catch (const Error& error) {
    if (path.empty()) throw;
    RethrowWithContext(error, path);
  }
}

Tensor ImportOnnxTensor(const SharedBytes& file) {
  return onnx::TensorReader(file, "").Read(file.text());
}

}  // namespace lamina
