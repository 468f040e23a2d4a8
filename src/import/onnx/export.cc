#include "import/onnx/export.h"

#include <protozero/pbf_writer.hpp>
#include <set>

#include "base/error.h"
#include "import/onnx/one_opset.h"
#include "import/onnx/proto.h"
#include "lamina/version.h"

namespace lamina {
namespace {

using protozero::pbf_writer;
using AttributeType = onnx::AttributeProto::Type;

constexpr int64_t kMostProtobufBytes = (int64_t{1} << 31) - (16 << 20);

// Numbers in the calls below are those of the fields in onnx.proto.
class OnnxWriter {
 public:
  explicit OnnxWriter(Model& model) : model_(model) {}

  std::string Write() {
    const int opset = onnx::MoveToOneOpset(model_);
    opsets_[""] = opset;
    NameOutputs();
    std::string bytes;
    pbf_writer file(bytes);
    file.add_int64(1, opset < 19 ? 8 : 10);
    file.add_string(2, "Lamina");
    file.add_string(3, std::string(Version()));
    WriteGraph({file, 7}, model_.main, model_.name);
    for (const auto& [domain, version] : opsets_) {
      pbf_writer entry(file, 8);
      entry.add_string(1, domain);
      entry.add_int64(2, version);
    }
    return bytes;
  }

 private:
  // Every result gets a node of its own in its graph, and the model's results their names.
  void NameOutputs() {
    model_.ForEachGraph([this](Graph& graph) {
      const bool is_main = &graph == &model_.main;
      for (int index = 0; index < graph.sink().input_count(); ++index) {
        Value* result = graph.outputs()[index];
        const std::string name =
            is_main ? model_.output_names[index] : fmt::format("{}:result_{}", graph.name, index);
        if (result->name == name) continue;
        Value* copy = model_.NewValue(name, result->dtype, result->shape);
        graph.Insert(nullptr, "Identity", {result}, {copy})->provenance.name = name + ":copy";
        graph.sink().SetInput(index, copy);
      }
    });
    model_.ForEachNode([this](Node& node) { NoteConstants(node); });
    NoteConstants(model_.main.sink());
  }

  void NoteConstants(const Node& node) {
    for (Value* input : node.inputs()) {
      if (input == nullptr || !input->is_constant() || !seen_constants_.insert(input).second)
        continue;
      constants_.push_back(input);
      constant_bytes_ += input->constant.size_bytes();
      if (constant_bytes_ > kMostProtobufBytes) {
        ThrowOverLimit("the weights pass the 2 GiB that one ONNX file can hold");
      }
    }
  }

  void WriteGraph(pbf_writer message, const Graph& graph, const std::string& name) {
    const bool is_main = &graph == &model_.main;
    for (const Node& node : graph.nodes()) WriteNode({message, 1}, node);
    message.add_string(2, name);
    if (is_main) {
      for (const Value* weight : constants_)
        WriteTensor({message, 5}, weight->name, weight->constant);
    }
    for (const Value* input : graph.inputs) {
      if (input->default_value.defined())
        WriteTensor({message, 5}, input->name, input->default_value);
      WritePort({message, 11}, *input);
    }
    for (const Value* output : graph.outputs()) WritePort({message, 12}, *output);
  }

  void WriteNode(pbf_writer message, const Node& node) {
    if (node.op.starts_with("lamina.")) {
      ThrowUnsupported("the model cannot be written as ONNX: {} is an operator of Lamina's own",
                       Describe(node));
    }
    for (const Value* input : node.inputs())
      message.add_string(1, input != nullptr ? input->name : "");
    for (const Value* output : node.outputs()) message.add_string(2, output->name);
    std::string name = node.provenance.name;
    while (!node_names_.insert(name).second) name += fmt::format("#{}", node_names_.size());
    message.add_string(3, name);
    const size_t dot = node.op.rfind('.');
    message.add_string(4, node.op.substr(dot + 1));
    for (const Attribute& attribute : node.attrs.entries()) {
      if (attribute.name != "declared_shapes") WriteAttribute({message, 5}, attribute);
    }
    for (size_t index = 0; index < node.subgraphs.size(); ++index) {
      pbf_writer attribute(message, 5);
      attribute.add_string(
          1, node.op != kIfOp ? "body" : (index == 0 ? "then_branch" : "else_branch"));
      WriteGraph({attribute, 6}, *node.subgraphs[index], node.subgraphs[index]->name);
      attribute.add_int64(20, AttributeType::kGraph);
    }
    if (dot == std::string::npos) return;
    const std::string domain = node.op.substr(0, dot);
    message.add_string(7, domain);
    opsets_[domain] = domain == "ai.onnx.ml" ? 3 : 1;
  }

  static void WriteAttribute(pbf_writer message, const Attribute& attribute) {
    message.add_string(1, attribute.name);
    const AttributeValue& value = attribute.value;
    AttributeType type = AttributeType::kTensor;
    if (const auto* real = std::get_if<float>(&value)) {
      type = AttributeType::kFloat;
      message.add_float(2, *real);
    } else if (const auto* integer = std::get_if<int64_t>(&value)) {
      type = AttributeType::kInt;
      message.add_int64(3, *integer);
    } else if (const auto* text = std::get_if<std::string>(&value)) {
      type = AttributeType::kString;
      message.add_string(4, *text);
    } else if (const auto* reals = std::get_if<std::vector<float>>(&value)) {
      type = AttributeType::kFloats;
      for (const float element : *reals) message.add_float(7, element);
    } else if (const auto* integers = std::get_if<std::vector<int64_t>>(&value)) {
      type = AttributeType::kInts;
      for (const int64_t element : *integers) message.add_int64(8, element);
    } else if (const auto* texts = std::get_if<std::vector<std::string>>(&value)) {
      type = AttributeType::kStrings;
      for (const std::string& element : *texts) message.add_string(9, element);
    } else {
      WriteTensor({message, 5}, "", std::get<Tensor>(value));
    }
    message.add_int64(20, type);
  }

  static void WriteTensor(pbf_writer message, const std::string& name, const Tensor& tensor) {
    for (const int64_t size : tensor.shape()) message.add_int64(1, size);
    message.add_int64(2, static_cast<int64_t>(tensor.dtype()));
    message.add_string(8, name);
    if (tensor.dtype() == DType::kString) {
      for (const std::string& text : tensor.strings()) message.add_string(6, text);
    } else {
      message.add_bytes(9, static_cast<const char*>(tensor.data()), tensor.size_bytes());
    }
  }

  void WritePort(pbf_writer message, const Value& value) const {
    message.add_string(1, value.name);
    if (value.dtype == DType::kUndefined) return;  // A result that its reader must infer.
    pbf_writer type(message, 2);
    pbf_writer tensor(type, 1);
    tensor.add_int64(1, static_cast<int64_t>(value.dtype));
    if (!value.shape.has_rank()) return;
    // Built apart, since a nested writer drops a message that is empty, as a scalar's shape is.
    std::string dims;
    for (const int64_t size : value.shape) {
      std::string dim;
      if (IsKnown(size)) {
        pbf_writer(dim).add_int64(1, size);
      } else if (size != kUnknownDim && !model_.symbols[SymbolIndex(size)].empty()) {
        pbf_writer(dim).add_string(2, model_.symbols[SymbolIndex(size)]);
      }
      pbf_writer(dims).add_message(1, dim);
    }
    tensor.add_message(2, dims);
  }

  Model& model_;
  std::map<std::string, int> opsets_;
  std::vector<const Value*> constants_;
  std::set<const Value*> seen_constants_;
  int64_t constant_bytes_ = 0;
  std::set<std::string> node_names_;
};

}  // namespace

std::string ExportOnnx(const Model& model) {
  const std::unique_ptr<Model> copy = model.Clone();
  return OnnxWriter(*copy).Write();
}

}  // namespace lamina
