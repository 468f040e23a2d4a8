#include <algorithm>
#include <cstring>
#include <set>

#include "lamina/version.h"
#include "program/bytecode/control.h"
#include "program/format/file_header.h"
#include "program/format/plan_file.h"
#include "program/format/program_file.h"
#include "program/format/stored_kernels.h"
#include "program_generated.h"

namespace lamina {
namespace {

// Above any operator's count. Attributes are kept sorted, which would be slow for a huge number.
constexpr size_t kMaxStoredAttributes = 256;

ProgramFileHeader ReadFileHeader(std::span<const std::byte> image) {
  ProgramFileHeader header;
  if (!LooksLikeProgram(image)) ThrowInvalid("this is not a compiled Lamina program");
  if (image.size() < sizeof(header)) ThrowInvalid("the program is truncated inside its header");
  std::memcpy(&header, image.data(), sizeof(header));
  if (header.format_version < 1) ThrowInvalid("the program's header is damaged");
  if (header.format_version > kProgramFormatVersion) {
    ThrowUnsupported(
        "the program has format version {}, and Lamina {} reads up to version {}: upgrade Lamina, "
        "or compile the model again",
        header.format_version, Version(), kProgramFormatVersion);
  }
  if (header.file_bytes != std::ssize(image)) {
    ThrowInvalid("the program is {}: it has {} bytes, and should have {}",
                 header.file_bytes > std::ssize(image) ? "truncated" : "damaged", image.size(),
                 header.file_bytes);
  }
  if (header.description_bytes < 0 || header.description_bytes > header.file_bytes ||
      header.segments_offset() > header.file_bytes) {
    ThrowInvalid("the program's header is damaged");
  }
  return header;
}

const schema::Program& ReadDescription(std::span<const std::byte> image,
                                       const ProgramFileHeader& header) {
  const auto description = image.subspan(sizeof(header), header.description_bytes);
  if (!IsWellFormedTable<schema::Program>(description)) {
    ThrowInvalid("the program's description is damaged");
  }
  return *schema::GetProgram(description.data());
}

std::vector<Instruction> DecodeInstructions(std::span<const int32_t> words) {
  std::vector<Instruction> code;
  while (!words.empty()) {
    if (words.size() < 2 || words[1] < 0 || words[1] > std::ssize(words) - 2) {
      ThrowInvalid("an instruction is cut short");
    }
    const std::span<const int32_t> operands = words.subspan(2, words[1]);
    code.push_back(
        {TableReader::EnumUpTo(static_cast<Opcode>(kOpcodeCount - 1), words[0], "opcode"),
         {operands.begin(), operands.end()}});
    words = words.subspan(2 + operands.size());
  }
  return code;
}

template <typename T>
T OnlyElement(std::vector<T> values) {
  if (values.size() != 1) ThrowInvalid("an attribute has {} values in place of one", values.size());
  return std::move(values[0]);
}

class ProgramReader {
 public:
  ProgramReader(SharedBytes weights, size_t description_bytes,
                std::shared_ptr<const Registry> registry)
      : weights_(std::move(weights)), reader_(description_bytes), registry_(std::move(registry)) {}

  ProgramDef Read(const schema::Program& stored) {
    producer_ = reader_.String(stored.producer());
    ReadSegments(stored);
    ProgramDef program;
    program.model_name = reader_.String(stored.model_name());
    program.registry = registry_;
    program.processor =
        Processor::Usual(TableReader::EnumUpTo(Target::kAarch64, stored.target(), "target"));
    if (stored.features() >= 0)
      program.processor.features = static_cast<uint32_t>(stored.features());
    program.device = TableReader::EnumUpTo(DeviceKind::kOpenCl, stored.device(), "device");
    program.executor = TableReader::EnumUpTo(ExecutorKind::kVm, stored.executor(), "executor");
    program.source_constant_bytes = stored.source_constant_bytes();
    program.half_textures = stored.half_textures();
    program.image_width_limit = stored.image_width_limit();
    program.image_height_limit = stored.image_height_limit();
    program.symbols = ReadAll(stored.symbols());
    program.inputs = ReadAll(stored.inputs());
    program.outputs = ReadAll(stored.outputs());
    program.states = ReadAll(stored.states());
    if (stored.decoder() != nullptr) program.decoder = Read(*stored.decoder());
    program.tensors = ReadAll(stored.tensors());
    program.calls = ReadAll(stored.calls());
    program.functions = ReadAll(stored.functions());
    if (stored.plan() != nullptr) program.plan = ReadPlan(reader_, *stored.plan());
    if (stored.vm_plan() != nullptr) program.vm_plan = ReadVmPlan(reader_, *stored.vm_plan());
    program.layers = ReadAll(stored.layers());
    program.removed_layers = ReadAll(stored.removed_layers());
    program.declined = ReadAll(stored.declined());
    program.exact = stored.exact();
    program.precision = DTypeFromOnnx(stored.precision());
    return program;
  }

 private:
  void ReadSegments(const schema::Program& stored) {
    const int64_t available = std::ssize(weights_.bytes);
    int64_t end = 0;
    for (const schema::Segment& segment : reader_.Values(stored.segments())) {
      if (segment.offset() < end || segment.offset() % kAlignment != 0 || segment.size() < 0 ||
          segment.size() > available - segment.offset()) {
        ThrowInvalid("the program's weights overlap, or lie outside the file");
      }
      end = segment.offset() + segment.size();
      segments_.push_back(weights_.bytes.subspan(segment.offset(), segment.size()));
    }
  }

  std::string Read(const schema::Text& text) { return reader_.String(text.value()); }

  State Read(const schema::State& state) {
    return {state.output(), state.input(), state.is_automatic(), state.is_planned()};
  }

  Port Read(const schema::Port& port) {
    std::vector<DimRange> ranges;
    for (const schema::DimRange& range : reader_.Values(port.ranges())) {
      ranges.emplace_back(range.least(), range.most());
    }
    return {reader_.String(port.name()),        port.tensor(),         port.index_limit(),
            static_cast<PortRole>(port.role()), port.default_tensor(), std::move(ranges),
            reader_.String(port.alias())};
  }

  std::pair<std::string, int64_t> Read(const schema::Parameter& parameter) {
    return {reader_.String(parameter.name()), parameter.value()};
  }

  Layer Read(const schema::Layer& layer) {
    return {reader_.String(layer.id()), reader_.String(layer.op_type()),
            reader_.String(layer.scope())};
  }

  DecoderDef Read(const schema::Decoder& decoder) {
    return {decoder.tokens(), decoder.length(), decoder.logits(), decoder.all_logits(),
            reader_.Values(decoder.recurrent_inputs())};
  }

  DeclinedRewrite Read(const schema::DeclinedRewrite& declined) {
    return {reader_.String(declined.layer()), reader_.String(declined.rewrite()),
            reader_.String(declined.reason())};
  }

  RemovedLayer Read(const schema::RemovedLayer& layer) {
    return {reader_.String(layer.id()), reader_.String(layer.reason())};
  }

  Function Read(const schema::Function& function) {
    return {reader_.String(function.name()), reader_.Values(function.parameters()),
            DecodeInstructions(reader_.Values(function.code()))};
  }

  TensorDef Read(const schema::Tensor& stored) {
    TensorDef tensor;
    tensor.name = reader_.String(stored.name());
    tensor.in_source = stored.in_source();
    if (stored.dtype() != 0) tensor.dtype = DTypeFromOnnx(stored.dtype());
    tensor.shape =
        stored.dims() != nullptr ? Shape(reader_.Values(stored.dims())) : Shape::UnknownRank();
    tensor.layout = TableReader::EnumUpTo(Layout::kChannelsLast, stored.layout(), "layout");
    tensor.device = TableReader::EnumUpTo(DeviceKind::kOpenCl, stored.device(), "device");
    if (const schema::Quantization* given = stored.quantization()) {
      tensor.quantization = {given->scale(), given->zero_point(),
                             reader_.String(given->float_name())};
    }
    tensor.is_constant = stored.is_constant();
    tensor.is_packed = stored.is_packed();
    if (stored.segment() < -1 || stored.segment() >= std::ssize(segments_)) {
      ThrowInvalid("the data of '{}' is not in the file", tensor.name);
    }
    if (tensor.is_constant) {
      // Even an empty constant has an address, which is how rules tell that its value is known.
      const bool has_data = stored.segment() >= 0;
      tensor.data = {has_data ? segments_[stored.segment()] : weights_.bytes.first(0),
                     weights_.owner};
    }
    return tensor;
  }

  AttributeValue ReadValue(const schema::Attribute& stored) {
    using Type = schema::AttributeType;
    switch (TableReader::EnumUpTo(Type::MAX, static_cast<int>(stored.type()), "attribute type")) {
      case Type::Int:
        return OnlyElement(reader_.Values(stored.ints()));
      case Type::Float:
        return OnlyElement(reader_.Values(stored.floats()));
      case Type::String:
        return OnlyElement(ReadAll(stored.strings()));
      case Type::Ints:
        return reader_.Values(stored.ints());
      case Type::Floats:
        return reader_.Values(stored.floats());
      case Type::Strings:
        return ReadAll(stored.strings());
      case Type::Tensor:
        break;
    }
    const DType dtype = DTypeFromOnnx(stored.tensor_dtype());
    const Shape shape(reader_.Values(stored.ints()));
    const std::vector<uint8_t> data = reader_.Values(stored.tensor_data());
    if (std::ssize(data) != ByteSize(dtype, shape)) {
      ThrowInvalid("a tensor attribute's data does not fit its shape");
    }
    return Tensor::Copy(dtype, shape, data.data());
  }

  Call Read(const schema::Call& stored) {
    Call call;
    call.op = reader_.String(stored.op());
    call.opset = stored.opset();
    call.inputs = reader_.Values(stored.inputs());
    call.outputs = reader_.Values(stored.outputs());
    call.function = stored.function();
    call.numerics.denormals =
        TableReader::EnumUpTo(Denormals::kNeeded, stored.denormals(), "treatment of denormals");
    call.provenance = {reader_.String(stored.name()), ReadAll(stored.layers()),
                       ReadAll(stored.shared_layers()), reader_.String(stored.cause())};
    if (const auto* attributes = stored.attributes()) {
      if (attributes->size() > kMaxStoredAttributes) {
        ThrowOverLimit("{} has more than {} attributes", CallLabel(call), kMaxStoredAttributes);
      }
      for (const schema::Attribute* attribute : *attributes) {
        call.attrs.Set(reader_.String(attribute->name()), ReadValue(*attribute));
      }
    }
    if (ControlKindOf(call.op) == ControlKind::kNone) FindKernel(stored, call);
    return call;
  }

  void FindKernel(const schema::Call& stored, Call& call) {
    const std::string id = reader_.String(stored.variant());
    call.def = registry_->FindOp(call.op);
    if (call.def == nullptr) RefuseCall(call, "an operator");
    if (call.opset > kNewestOpset) RefuseCall(call, fmt::format("opset {}, a version", call.opset));
    const int version = stored.packing_version();
    call.variant = registry_->FindVariant(id, call.op, version);
    if (call.variant == nullptr) {
      const std::vector<const Variant*>& known = registry_->variants();
      const auto has_id = [&](const Variant* variant) { return variant->id == id; };
      if (id != ReferenceVariant().id && std::none_of(known.begin(), known.end(), has_id)) {
        RefuseCall(call, fmt::format("'{}', a kernel", id));
      }
      RefuseCall(call,
                 fmt::format("version {} of the weight packing of '{}', a version", version, id));
    }
    for (auto& parameter : ReadAll(stored.parameters()))
      call.parameters.insert(std::move(parameter));
  }

  [[noreturn]] void RefuseCall(const Call& call, std::string_view need) const {
    ThrowUnsupported(
        "{} needs {} that Lamina {} does not have; the program was compiled by Lamina {}: use that "
        "release, or compile the model again",
        CallLabel(call), need, Version(), producer_);
  }

  template <typename Table>
  auto ReadAll(const flatbuffers::Vector<flatbuffers::Offset<Table>>* tables)
      -> std::vector<decltype(Read(std::declval<const Table&>()))> {
    return reader_.Tables(tables, [this](const Table& table) { return Read(table); });
  }

  SharedBytes weights_;
  TableReader reader_;
  std::shared_ptr<const Registry> registry_;
  std::string producer_;
  std::vector<std::span<const std::byte>> segments_;
};

}  // namespace

bool LooksLikeProgram(std::span<const std::byte> image) {
  return image.size() >= kProgramMagic.size() &&
         std::memcmp(image.data(), kProgramMagic.data(), kProgramMagic.size()) == 0;
}

ProgramDef ReadProgram(const SharedBytes& image, std::shared_ptr<const Registry> registry) {
  const ProgramFileHeader header = ReadFileHeader(image.bytes);
  const bool aligned = reinterpret_cast<uintptr_t>(image.bytes.data()) % kAlignment == 0;
  const SharedBytes file = aligned ? image : CopyBytes(image.text());
  const schema::Program& stored = ReadDescription(file.bytes, header);
  ProgramReader reader({file.bytes.subspan(header.segments_offset()), file.owner},
                       header.description_bytes, std::move(registry));
  return reader.Read(stored);
}

StoredNeeds ReadStoredNeeds(std::span<const std::byte> image) {
  constexpr size_t kLongestName = 256;
  const ProgramFileHeader header = ReadFileHeader(image);
  const schema::Program& stored = ReadDescription(image, header);
  StoredNeeds needs = {.vm = stored.plan() == nullptr,
                       .gpu = stored.device() != static_cast<uint8_t>(DeviceKind::kCpu)};
  if (stored.calls() == nullptr) return needs;
  // Calls may share a huge name, which would be slow to compare. None of Lamina's is that long.
  const auto name = [](const flatbuffers::String* text) {
    return text != nullptr ? std::string_view(text->c_str(), text->size()).substr(0, kLongestName)
                           : std::string_view();
  };
  std::set<std::pair<std::string_view, std::string_view>> distinct;
  for (const schema::Call* call : *stored.calls()) {
    if (ControlKindOf(name(call->op())) != ControlKind::kNone) continue;
    distinct.emplace(name(call->op()), name(call->variant()));
  }
  for (const auto& [op, variant] : distinct) needs.kernels.push_back({op, variant});
  return needs;
}

}  // namespace lamina
