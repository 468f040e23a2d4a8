#include "import/onnx/proto.h"

#include <protozero/pbf_reader.hpp>

#include "base/error.h"
#include "base/limits.h"

namespace lamina::onnx {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

// Reads the fields of one message. Unlike pbf_reader it checks each field's wire type, and takes
// repeated numbers packed or not.
class Fields {
 public:
  explicit Fields(std::string_view bytes) : reader_(bytes.data(), bytes.size()) {}

  bool Next() { return reader_.next(); }
  uint32_t number() const { return reader_.tag(); }
  void Skip() { reader_.skip(); }

  int64_t Int() {
    Expect(pbf_wire_type::varint);
    return reader_.get_int64();
  }
  float Float() {
    Expect(pbf_wire_type::fixed32);
    return reader_.get_float();
  }
  std::string_view Bytes() {
    Expect(pbf_wire_type::length_delimited);
    const protozero::data_view view = reader_.get_view();
    return {view.data(), view.size()};
  }
  std::string_view Domain() {
    const std::string_view domain = Bytes();
    return domain == "ai.onnx" ? "" : domain;
  }

  void AppendTo(std::vector<int64_t>& list) {
    if (!is_packed()) return list.push_back(Int());
    for (const int64_t value : reader_.get_packed_int64()) list.push_back(value);
  }
  void AppendTo(std::vector<float>& list) {
    if (!is_packed()) return list.push_back(Float());
    const auto values = reader_.get_packed_float();
    list.insert(list.end(), values.begin(), values.end());
  }
  void AppendTo(std::vector<double>& list) {
    if (!is_packed()) {
      Expect(pbf_wire_type::fixed64);
      return list.push_back(reader_.get_double());
    }
    const auto values = reader_.get_packed_double();
    list.insert(list.end(), values.begin(), values.end());
  }

 private:
  bool is_packed() const { return reader_.wire_type() == pbf_wire_type::length_delimited; }
  void Expect(pbf_wire_type type) const {
    if (reader_.wire_type() != type) throw protozero::unknown_pbf_wire_type_exception();
  }

  pbf_reader reader_;
};

// The last occurrence of a string or message field.
std::optional<std::string_view> FindField(std::string_view bytes, uint32_t number) {
  std::optional<std::string_view> found;
  for (Fields fields(bytes); fields.Next();) {
    if (fields.number() == number) {
      found = fields.Bytes();
    } else {
      fields.Skip();
    }
  }
  return found;
}

template <typename Parser>
auto WithClearErrors(const Parser& parse) {
  try {
    return parse();
  } catch (const protozero::end_of_buffer_exception&) {
    ThrowInvalid("the file is truncated, or is not ONNX: it ends in the middle of a field");
  } catch (const protozero::exception&) {
    ThrowInvalid("the file is not ONNX, or is damaged: it is not a valid protobuf message");
  }
}

// The numbers in the switches below are the field numbers of onnx.proto.

void ParseExternalEntry(std::string_view bytes, TensorProto& tensor) {
  const std::string_view key = FindField(bytes, 1).value_or("");
  const std::string_view value = FindField(bytes, 2).value_or("");
  if (key == "location") tensor.location = value;
  if (key == "offset") tensor.offset = value;
  if (key == "length") tensor.length = value;
}

TensorProto ParseTensorFields(std::string_view bytes) {
  TensorProto tensor;
  for (Fields fields(bytes); fields.Next();) {
    switch (fields.number()) {
      case 1:
        fields.AppendTo(tensor.dims);
        break;
      case 2:
        tensor.data_type = fields.Int();
        break;
      case 4:
        fields.AppendTo(tensor.float_data);
        break;
      case 5:
      case 7:
      case 11:
        fields.AppendTo(tensor.integer_data);
        break;
      case 6:
        tensor.string_data.push_back(fields.Bytes());
        break;
      case 8:
        tensor.name = fields.Bytes();
        break;
      case 9:
        tensor.raw_data = fields.Bytes();
        break;
      case 10:
        fields.AppendTo(tensor.double_data);
        break;
      case 13:
        ParseExternalEntry(fields.Bytes(), tensor);
        break;
      case 14:
        tensor.is_external = fields.Int() == 1;
        break;
      default:
        fields.Skip();
    }
  }
  return tensor;
}

DimensionProto ParseDimension(std::string_view bytes) {
  DimensionProto dimension;
  for (Fields fields(bytes); fields.Next();) {
    switch (fields.number()) {
      case 1:
        dimension.value = fields.Int();
        break;
      case 2:
        dimension.name = fields.Bytes();
        break;
      default:
        fields.Skip();
    }
  }
  return dimension;
}

std::vector<DimensionProto> ParseShape(std::string_view bytes) {
  std::vector<DimensionProto> shape;
  for (Fields fields(bytes); fields.Next();) {
    if (fields.number() == 1) {
      shape.push_back(ParseDimension(fields.Bytes()));
    } else {
      fields.Skip();
    }
  }
  return shape;
}

TypeProto ParseType(std::string_view type) {
  TypeProto info;
  const auto unwrap = [&type](uint32_t container) {
    const std::optional<std::string_view> found = FindField(type, container);
    if (found) type = FindField(*found, 1).value_or("");
    return found.has_value();
  };
  info.is_optional = unwrap(9);
  info.is_sequence = unwrap(4);
  if (const std::optional<std::string_view> map = FindField(type, 5)) {
    for (Fields fields(*map); fields.Next();) {
      if (fields.number() == 1) {
        info.key_type = fields.Int();
      } else {
        fields.Skip();
      }
    }
    type = FindField(*map, 2).value_or("");
  }
  const std::optional<std::string_view> tensor_type = FindField(type, 1);
  info.is_tensor = tensor_type.has_value();
  for (Fields fields(tensor_type.value_or("")); fields.Next();) {
    switch (fields.number()) {
      case 1:
        info.element_type = fields.Int();
        break;
      case 2:
        info.shape = ParseShape(fields.Bytes());
        break;
      default:
        fields.Skip();
    }
  }
  return info;
}

ValueInfoProto ParseValueInfo(std::string_view bytes) {
  const std::string_view type = FindField(bytes, 2).value_or("");
  return {ParseType(type), FindField(bytes, 1).value_or(""), !type.empty()};
}

InitializerProto ParseInitializer(std::string_view tensor, bool is_sparse) {
  const std::string_view values = is_sparse ? FindField(tensor, 1).value_or("") : tensor;
  return {FindField(values, 8).value_or(""), tensor, is_sparse};
}

GraphProto ParseGraph(std::string_view bytes, int depth);

AttributeProto ParseAttribute(std::string_view bytes, int depth) {
  AttributeProto attribute;
  int64_t type_of_content = AttributeProto::kUndefined;  // Old exporters leave the type out.
  for (Fields fields(bytes); fields.Next();) {
    const uint32_t number = fields.number();
    if (number >= 2 && number <= 9) type_of_content = number - 1;
    switch (number) {
      case 1:
        attribute.name = fields.Bytes();
        break;
      case 2:
        attribute.float_value = fields.Float();
        break;
      case 3:
        attribute.int_value = fields.Int();
        break;
      case 4:
        attribute.string_value = fields.Bytes();
        break;
      case 5:
        attribute.tensor = fields.Bytes();
        break;
      case 6:
        attribute.graph.clear();
        attribute.graph.push_back(ParseGraph(fields.Bytes(), depth + 1));
        break;
      case 7:
        fields.AppendTo(attribute.floats);
        break;
      case 8:
        fields.AppendTo(attribute.ints);
        break;
      case 9:
        attribute.strings.push_back(fields.Bytes());
        break;
      case 14:
        attribute.type_value = ParseType(fields.Bytes());
        break;
      case 20:
        attribute.type = fields.Int();
        break;
      case 21:
        attribute.reference = fields.Bytes();
        break;
      default:
        fields.Skip();
    }
  }
  if (attribute.type == AttributeProto::kUndefined) attribute.type = type_of_content;
  return attribute;
}

NodeProto ParseNode(std::string_view bytes, int depth) {
  NodeProto node;
  for (Fields fields(bytes); fields.Next();) {
    switch (fields.number()) {
      case 1:
        node.inputs.push_back(fields.Bytes());
        break;
      case 2:
        node.outputs.push_back(fields.Bytes());
        break;
      case 3:
        node.name = fields.Bytes();
        break;
      case 4:
        node.op_type = fields.Bytes();
        break;
      case 5:
        node.attributes.push_back(ParseAttribute(fields.Bytes(), depth));
        break;
      case 7:
        node.domain = fields.Domain();
        break;
      case 8:
        node.overload = fields.Bytes();
        break;
      case 9: {
        const std::string_view entry = fields.Bytes();
        if (FindField(entry, 1) == "pkg.torch.onnx.name_scopes") {
          node.name_scopes = FindField(entry, 2).value_or("");
        }
        break;
      }
      default:
        fields.Skip();
    }
  }
  if (node.op_type.empty()) ThrowInvalid("the node '{}' has no operator", node.name);
  return node;
}

GraphProto ParseGraph(std::string_view bytes, int depth) {
  if (depth > limits::kMaxNesting) {
    ThrowOverLimit("subgraphs are nested more than {} deep", limits::kMaxNesting);
  }
  GraphProto graph;
  for (Fields fields(bytes); fields.Next();) {
    switch (fields.number()) {
      case 1:
        graph.nodes.push_back(ParseNode(fields.Bytes(), depth));
        break;
      case 2:
        graph.name = fields.Bytes();
        break;
      case 5:
        graph.initializers.push_back(ParseInitializer(fields.Bytes(), false));
        break;
      case 11:
        graph.inputs.push_back(ParseValueInfo(fields.Bytes()));
        break;
      case 12:
        graph.outputs.push_back(ParseValueInfo(fields.Bytes()));
        break;
      case 15:
        graph.initializers.push_back(ParseInitializer(fields.Bytes(), true));
        break;
      default:
        fields.Skip();
    }
    if (std::ssize(graph.nodes) > limits::kMaxNodes) {
      ThrowOverLimit("the model has more than {} nodes", limits::kMaxNodes);
    }
  }
  return graph;
}

OpsetProto ParseOpset(std::string_view bytes) {
  OpsetProto opset;
  for (Fields fields(bytes); fields.Next();) {
    switch (fields.number()) {
      case 1:
        opset.domain = fields.Domain();
        break;
      case 2:
        opset.version = fields.Int();
        break;
      default:
        fields.Skip();
    }
  }
  return opset;
}

FunctionProto ParseFunction(std::string_view bytes) {
  FunctionProto function;
  for (Fields fields(bytes); fields.Next();) {
    switch (fields.number()) {
      case 1:
        function.name = fields.Bytes();
        break;
      case 4:
        function.body.inputs.emplace_back().name = fields.Bytes();
        break;
      case 5:
        function.body.outputs.emplace_back().name = fields.Bytes();
        break;
      case 7:
        function.body.nodes.push_back(ParseNode(fields.Bytes(), 1));
        break;
      case 9:
        function.opsets.push_back(ParseOpset(fields.Bytes()));
        break;
      case 10:
        function.domain = fields.Domain();
        break;
      case 11:
        function.attribute_defaults.push_back(ParseAttribute(fields.Bytes(), 1));
        break;
      case 13:
        function.overload = fields.Bytes();
        break;
      default:
        fields.Skip();
    }
  }
  function.body.name = function.name;
  return function;
}

ModelProto ParseModelFields(std::string_view bytes) {
  ModelProto model;
  for (Fields fields(bytes); fields.Next();) {
    switch (fields.number()) {
      case 1:
        model.ir_version = fields.Int();
        break;
      case 7:
        model.graph = ParseGraph(fields.Bytes(), 0);
        break;
      case 8:
        model.opsets.push_back(ParseOpset(fields.Bytes()));
        break;
      case 14: {
        const std::string_view entry = fields.Bytes();
        model.metadata.emplace_back(FindField(entry, 1).value_or(""),
                                    FindField(entry, 2).value_or(""));
        break;
      }
      case 25:
        model.functions.push_back(ParseFunction(fields.Bytes()));
        break;
      default:
        fields.Skip();
    }
  }
  return model;
}

}  // namespace

ModelProto ParseModel(std::string_view bytes) {
  return WithClearErrors([bytes] { return ParseModelFields(bytes); });
}

TensorProto ParseTensor(std::string_view bytes) {
  return WithClearErrors([bytes] { return ParseTensorFields(bytes); });
}

}  // namespace lamina::onnx
