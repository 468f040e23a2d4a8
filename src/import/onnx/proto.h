#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

// The parts of ONNX's messages that Lamina reads. Strings and bulk data point into the file.
namespace lamina::onnx {

struct GraphProto;

struct TensorProto {
  std::string_view name;
  int64_t data_type = 0;
  std::vector<int64_t> dims;
  std::optional<std::string_view> raw_data;
  std::vector<float> float_data;
  std::vector<double> double_data;
  std::vector<int64_t> integer_data;  // int32_data, int64_data and uint64_data alike.
  std::vector<std::string_view> string_data;
  bool is_external = false;
  std::string_view location;
  std::string_view offset;
  std::string_view length;
};

struct DimensionProto {
  int64_t value = -1;
  std::string_view name;
};

// A tensor's type, within any containers.
struct TypeProto {
  bool is_optional = false;
  bool is_sequence = false;
  int64_t key_type = 0;    // Of a map.
  bool is_tensor = false;  // Whether a dense tensor lies within those, nested in that order.
  int64_t element_type = 0;
  std::optional<std::vector<DimensionProto>> shape;
};

struct AttributeProto {
  enum Type {
    kUndefined = 0,
    kFloat = 1,
    kInt = 2,
    kString = 3,
    kTensor = 4,
    kGraph = 5,
    kFloats = 6,
    kInts = 7,
    kStrings = 8,
    kType = 13,
  };

  std::string_view name;
  std::string_view reference;  // Inside a function: the caller's attribute to use.
  int64_t type = kUndefined;
  float float_value = 0;
  int64_t int_value = 0;
  std::string_view string_value;
  std::string_view tensor;        // An encoded TensorProto.
  std::vector<GraphProto> graph;  // None or one.
  std::vector<float> floats;
  std::vector<int64_t> ints;
  std::vector<std::string_view> strings;
  TypeProto type_value;
};

struct NodeProto {
  std::string_view name;
  std::string_view op_type;
  std::string_view domain;
  std::string_view overload;
  std::string_view name_scopes;  // From the metadata that PyTorch writes.
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> attributes;
};

struct ValueInfoProto : TypeProto {
  std::string_view name;
  bool has_type = false;
};

struct InitializerProto {
  std::string_view name;
  std::string_view tensor;  // Decoded only if some node uses it.
  bool is_sparse = false;
};

struct GraphProto {
  std::string_view name;
  std::vector<NodeProto> nodes;
  std::vector<InitializerProto> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
};

struct OpsetProto {
  std::string_view domain;
  int64_t version = 0;
};

struct FunctionProto {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  GraphProto body;
  std::vector<AttributeProto> attribute_defaults;
  std::vector<OpsetProto> opsets;
};

struct ModelProto {
  int64_t ir_version = 0;
  std::optional<GraphProto> graph;
  std::vector<OpsetProto> opsets;
  std::vector<FunctionProto> functions;
  std::vector<std::pair<std::string_view, std::string_view>> metadata;
};

// The default domain is always given as "", however the file spells it.
ModelProto ParseModel(std::string_view bytes);
TensorProto ParseTensor(std::string_view bytes);

}  // namespace lamina::onnx
