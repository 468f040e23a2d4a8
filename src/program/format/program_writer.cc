#include <map>

#include "lamina/version.h"
#include "program/format/file_header.h"
#include "program/format/plan_file.h"
#include "program/format/program_file.h"
#include "program_generated.h"

namespace lamina {
namespace {

using flatbuffers::Offset;

class ProgramWriter {
 public:
  void Write(const ProgramDef& program, FunctionRef<void(std::span<const std::byte>)> write) {
    builder_.Finish(Describe(program));
    ProgramFileHeader header;
    header.format_version = FormatVersionFor(program);
    header.description_bytes = builder_.GetSize();
    header.file_bytes = CheckedAdd(header.segments_offset(), segments_end_);

    int64_t position = 0;
    const auto append = [&](std::span<const std::byte> bytes) {
      if (!bytes.empty()) write(bytes);
      position += std::ssize(bytes);
    };
    const auto align = [&] {
      static constexpr std::array<std::byte, kAlignment> kZeros{};
      append(std::span(kZeros).first(RoundUp(position, kAlignment) - position));
    };
    append(std::as_bytes(std::span(&header, 1)));
    append(std::as_bytes(std::span(builder_.GetBufferPointer(), builder_.GetSize())));
    align();
    for (const std::span<const std::byte> bytes : segment_bytes_) {
      align();
      append(bytes);
    }
  }

 private:
  Offset<schema::Program> Describe(const ProgramDef& program) {
    const auto producer = builder_.CreateString(Version());
    const auto name = builder_.CreateString(program.model_name);
    const auto symbols = Texts(program.symbols);
    const auto inputs = DescribeAll(program.inputs);
    const auto outputs = DescribeAll(program.outputs);
    const auto states = program.states.empty() ? 0 : DescribeAll(program.states);
    const auto decoder = program.decoder ? Describe(*program.decoder) : 0;
    const auto tensors = DescribeAll(program.tensors);
    const auto calls = DescribeAll(program.calls);
    const auto functions = DescribeAll(program.functions);
    const auto plan = program.plan ? WritePlan(builder_, *program.plan) : Offset<schema::Plan>();
    const auto vm_plan =
        program.vm_plan ? WriteVmPlan(builder_, *program.vm_plan) : Offset<schema::VmPlan>();
    const auto layers = DescribeAll(program.layers);
    const auto removed_layers = DescribeAll(program.removed_layers);
    const auto declined = DescribeAll(program.declined);
    const Processor processor = program.processor;
    const int64_t features =
        processor == Processor::Usual(processor.target) ? -1 : int64_t{processor.features};
    return schema::CreateProgram(
        builder_, producer, name, static_cast<uint8_t>(processor.target),
        static_cast<uint8_t>(program.device), static_cast<uint8_t>(program.executor), symbols,
        inputs, outputs, tensors, calls, functions, plan, layers, removed_layers,
        builder_.CreateVectorOfStructs(segments_), program.half_textures, program.image_width_limit,
        program.image_height_limit, features, program.source_constant_bytes, declined,
        program.exact, vm_plan, states, static_cast<uint8_t>(program.precision), decoder);
  }

  Offset<schema::Port> Describe(const Port& port) {
    std::vector<schema::DimRange> dims;
    dims.reserve(port.ranges.size());
    for (const DimRange range : port.ranges) dims.emplace_back(range.least, range.most);
    const auto ranges = dims.empty() ? 0 : builder_.CreateVectorOfStructs(dims);
    const auto alias = port.alias.empty() ? 0 : builder_.CreateString(port.alias);
    return schema::CreatePort(builder_, builder_.CreateString(port.name), port.tensor,
                              port.index_limit, static_cast<uint8_t>(port.role),
                              port.default_tensor, ranges, alias);
  }

  Offset<schema::State> Describe(const State& state) {
    return schema::CreateState(builder_, state.output, state.input, state.is_automatic,
                               state.is_planned);
  }

  Offset<schema::Layer> Describe(const Layer& layer) {
    const auto id = builder_.CreateString(layer.id);
    const auto scope = layer.scope.empty() ? 0 : builder_.CreateString(layer.scope);
    return schema::CreateLayer(builder_, id, builder_.CreateString(layer.op_type), scope);
  }

  Offset<schema::Decoder> Describe(const DecoderDef& decoder) {
    return schema::CreateDecoder(builder_, decoder.tokens, decoder.length, decoder.logits,
                                 decoder.all_logits, Vector<int32_t>(decoder.recurrent_inputs));
  }

  Offset<schema::DeclinedRewrite> Describe(const DeclinedRewrite& declined) {
    const auto layer = builder_.CreateString(declined.layer);
    const auto rewrite = builder_.CreateString(declined.rewrite);
    return schema::CreateDeclinedRewrite(builder_, layer, rewrite,
                                         builder_.CreateString(declined.reason));
  }

  Offset<schema::RemovedLayer> Describe(const RemovedLayer& layer) {
    const auto id = builder_.CreateString(layer.id);
    return schema::CreateRemovedLayer(builder_, id, builder_.CreateString(layer.reason));
  }

  Offset<schema::Tensor> Describe(const TensorDef& tensor) {
    const auto name = builder_.CreateString(tensor.name);
    Offset<flatbuffers::Vector<int64_t>> dims;
    if (tensor.shape.has_rank()) dims = Vector(tensor.shape.dims());
    Offset<schema::Quantization> quantization;
    if (const std::optional<Quantization>& given = tensor.quantization) {
      quantization = schema::CreateQuantization(builder_, given->scale, given->zero_point,
                                                builder_.CreateString(given->float_name));
    }
    return schema::CreateTensor(
        builder_, name, tensor.in_source, static_cast<uint8_t>(tensor.dtype), dims,
        static_cast<uint8_t>(tensor.layout), static_cast<uint8_t>(tensor.device), quantization,
        tensor.is_constant, tensor.is_packed, SegmentOf(tensor.data.bytes));
  }

  Offset<schema::Attribute> Describe(const Attribute& attribute) {
    const auto name = builder_.CreateString(attribute.name);
    const AttributeValue& value = attribute.value;
    Offset<flatbuffers::Vector<int64_t>> ints;
    Offset<flatbuffers::Vector<float>> floats;
    Offset<flatbuffers::Vector<Offset<schema::Text>>> strings;
    Offset<flatbuffers::Vector<uint8_t>> tensor_data;
    DType tensor_dtype = DType::kUndefined;
    auto type = schema::AttributeType::Tensor;
    // NOLINTBEGIN(bugprone-branch-clone): it overlooks that the types differ.
    if (const auto* one_int = std::get_if<int64_t>(&value)) {
      type = schema::AttributeType::Int;
      ints = Vector<int64_t>({one_int, 1});
    } else if (const auto* one_float = std::get_if<float>(&value)) {
      type = schema::AttributeType::Float;
      floats = Vector<float>({one_float, 1});
    } else if (const auto* one_string = std::get_if<std::string>(&value)) {
      type = schema::AttributeType::String;
      strings = Texts({one_string, 1});
    } else if (const auto* int_list = std::get_if<std::vector<int64_t>>(&value)) {
      type = schema::AttributeType::Ints;
      ints = Vector<int64_t>(*int_list);
    } else if (const auto* float_list = std::get_if<std::vector<float>>(&value)) {
      type = schema::AttributeType::Floats;
      floats = Vector<float>(*float_list);
    } else if (const auto* string_list = std::get_if<std::vector<std::string>>(&value)) {
      type = schema::AttributeType::Strings;
      strings = Texts(*string_list);
    } else {
      const auto& tensor = std::get<Tensor>(value);
      tensor_dtype = tensor.dtype();
      ints = Vector(tensor.shape().dims());
      tensor_data = Vector<uint8_t>(
          {static_cast<const uint8_t*>(tensor.data()), static_cast<size_t>(tensor.size_bytes())});
    }
    // NOLINTEND(bugprone-branch-clone)
    return schema::CreateAttribute(builder_, name, type, ints, floats, strings,
                                   static_cast<uint8_t>(tensor_dtype), tensor_data);
  }

  Offset<schema::Call> Describe(const Call& call) {
    const auto op = builder_.CreateString(call.op);
    const auto attributes = WriteTables(builder_, call.attrs.entries(),
                                        [this](const Attribute& entry) { return Describe(entry); });
    Offset<flatbuffers::String> variant;
    if (call.variant != nullptr) variant = builder_.CreateString(call.variant->id);
    const int packing_version = call.variant != nullptr ? call.variant->packing_version : 1;
    const auto inputs = Vector<int32_t>(call.inputs);
    const auto outputs = Vector<int32_t>(call.outputs);
    const auto name = builder_.CreateString(call.provenance.name);
    const auto layers = Texts(call.provenance.layers);
    const auto shared_layers = Texts(call.provenance.shared_layers);
    const auto parameters = Parameters(call.parameters);
    return schema::CreateCall(builder_, op, call.opset, attributes, variant, packing_version,
                              inputs, outputs, call.function, name, layers, shared_layers,
                              builder_.CreateString(call.provenance.cause), parameters,
                              static_cast<uint8_t>(call.numerics.denormals));
  }

  Offset<schema::Function> Describe(const Function& function) {
    std::vector<int32_t> words;
    for (const Instruction& instruction : function.code) {
      words.push_back(static_cast<int32_t>(instruction.opcode));
      words.push_back(static_cast<int32_t>(instruction.operands.size()));
      words.insert(words.end(), instruction.operands.begin(), instruction.operands.end());
    }
    const auto name = builder_.CreateString(function.name);
    const auto parameters = Vector<int32_t>(function.parameters);
    return schema::CreateFunction(builder_, name, parameters, Vector<int32_t>(words));
  }

  template <typename T>
  auto DescribeAll(const std::vector<T>& values)
      -> Offset<flatbuffers::Vector<decltype(Describe(values[0]))>> {
    return WriteTables(builder_, values, [this](const T& value) { return Describe(value); });
  }

  template <typename T>
  Offset<flatbuffers::Vector<T>> Vector(std::span<const T> values) {
    // The builder only asserts its limit. Half of it leaves room for names.
    if (builder_.GetSize() + values.size_bytes() > FLATBUFFERS_MAX_BUFFER_SIZE / 2) {
      ThrowOverLimit("the program's description, without its weights, is larger than 1 GiB");
    }
    static constexpr T kNone{};
    return builder_.CreateVector(values.empty() ? &kNone : values.data(), values.size());
  }

  Offset<flatbuffers::Vector<Offset<schema::Text>>> Texts(std::span<const std::string> texts) {
    if (texts.empty()) return {};
    return WriteTables(builder_, texts, [this](const std::string& text) {
      return schema::CreateText(builder_, builder_.CreateString(text));
    });
  }

  Offset<flatbuffers::Vector<Offset<schema::Parameter>>> Parameters(
      const KernelParameters& parameters) {
    if (parameters.empty()) return {};
    std::vector<Offset<schema::Parameter>> tables;
    for (const auto& [name, value] : parameters) {
      tables.push_back(schema::CreateParameter(builder_, builder_.CreateString(name), value));
    }
    return builder_.CreateVector(tables);
  }

  // Tensors that share their bytes in memory share them in the file.
  int32_t SegmentOf(std::span<const std::byte> bytes) {
    if (bytes.empty()) return -1;
    const auto [place, is_new] = segment_ids_.try_emplace({bytes.data(), bytes.size()},
                                                          static_cast<int32_t>(segments_.size()));
    if (is_new) {
      const int64_t offset = RoundUp(segments_end_, kAlignment);
      segments_.emplace_back(offset, std::ssize(bytes));
      segment_bytes_.push_back(bytes);
      segments_end_ = CheckedAdd(offset, std::ssize(bytes));
    }
    return place->second;
  }

  flatbuffers::FlatBufferBuilder builder_;
  std::map<std::pair<const std::byte*, size_t>, int32_t> segment_ids_;
  std::vector<schema::Segment> segments_;
  std::vector<std::span<const std::byte>> segment_bytes_;
  int64_t segments_end_ = 0;
};

}  // namespace

void WriteProgram(const ProgramDef& program, FunctionRef<void(std::span<const std::byte>)> write) {
  RequireWeights(program);
  ProgramWriter().Write(program, write);
}

}  // namespace lamina
