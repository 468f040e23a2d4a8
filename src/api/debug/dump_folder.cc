#include "api/debug/dump_folder.h"

#include <algorithm>
#include <set>

#include "api/debug/matching.h"
#include "api/folders.h"
#include "base/error.h"
#include "base/text/json_writer.h"
#include "lamina/compiler.h"
#include "lamina/runtime.h"
#include "report/call_facts.h"
#include "report/documents.h"
#include "session/npy.h"
#include "session/tensor_conversion.h"
#include "text/json_reader.h"
#include "text/text.h"

namespace lamina {
namespace {

constexpr std::string_view kDumpIndexName = "index.json";

bool IsAsciiLetterOrDigit(char c) {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

DumpEntry ReadDumpEntry(const JsonReader& read) {
  if (!read.Has("name") || !read.Has("file")) ThrowInvalid("a tensor has no name or no file");
  DumpEntry entry{read.Get<std::string>("name"), read.Get<std::string>("file")};
  if (entry.file.find('/') != std::string::npos) {
    ThrowInvalid("the file '{}' is not inside the folder", entry.file);
  }
  if (read.Has("scale") && read.Has("zero_point")) {
    entry.quantization = {read.AnyNumber().Get<float>("scale"),
                          read.AnyNumber().Get<int32_t>("zero_point"),
                          read.Get<std::string>("float_name")};
  }
  return entry;
}

}  // namespace

std::string SafeFileStem(std::string_view name) {
  constexpr size_t kLongest = 120;  // The end of a long path says more than its start.
  std::string stem;
  for (const char c : name.substr(name.size() - std::min(name.size(), kLongest))) {
    if (IsAsciiLetterOrDigit(c)) {
      stem += c;
    } else if (!stem.empty()) {
      stem += c == '-' || (c == '.' && stem.back() != '.') ? c : '_';
    }
  }
  if (stem.ends_with('.')) stem.back() = '_';
  return stem.empty() ? "tensor" : stem;
}

std::string FrameFolder(const std::string& root, int64_t frame, int64_t frame_count) {
  return frame_count == 1 ? root : JoinPath(root, fmt::format("frame_{:04}", frame));
}

DumpWriter::DumpWriter(const ProgramDef& program, std::string folder)
    : program_(program), folder_(std::move(folder)) {
  MakeFolders(folder_);
}

std::string DumpWriter::NewFileName(const std::string& tensor_name) {
  const std::string stem = SafeFileStem(tensor_name);
  const int64_t use = ++stem_uses_[LowerCaseAscii(stem)];
  // No stem holds a '@', so these never collide.
  return use == 1 ? stem + ".npy" : fmt::format("{}@{}.npy", stem, use);
}

std::string DumpWriter::Add(CallId call, TensorId tensor, const Tensor& stored) {
  const TensorDef& def = program_.tensors[tensor];
  const Tensor value = InOnnxLayout(stored, def.layout);
  records_.push_back({call, tensor, value.shape(), NewFileName(NameInDumps(def))});
  std::string path = JoinPath(folder_, records_.back().file);
  WriteNpy(files_.Add(path), value);
  return path;
}

void DumpWriter::Finish() {
  const std::vector<std::string> names = DistinctCallNames(program_);
  const std::vector<std::optional<Quantization>> quantizations = FindQuantizations(program_);
  JsonWriter json;
  json.BeginObject().Field("schema", kReportSchema).Field("model", program_.model_name);
  json.Field("quantized", IsQuantizedModel(program_)).Key("tensors").BeginArray();
  for (const Record& record : records_) {
    const TensorDef& tensor = program_.tensors[record.tensor];
    const Call& call = program_.calls[record.call];
    json.BeginObject(JsonWriter::kOneLine)
        .Field("name", NameInDumps(tensor))
        .Field("file", record.file);
    json.Field("dtype", DTypeName(tensor.dtype)).Field("shape", record.shape);
    json.Field("in_model", tensor.in_source).Field("row", names[record.call]);
    json.Field("kernel", KernelLabel(call, false)).Field("layers", call.provenance.layers);
    if (const std::optional<Quantization>& quantization = quantizations[record.tensor]) {
      json.Field("scale", quantization->scale).Field("zero_point", quantization->zero_point);
      json.Field("float_name", quantization->float_name);
    }
    json.End();
  }
  files_.Add(JoinPath(folder_, kDumpIndexName)).Write(json.Finish());
  files_.Commit();
}

DumpReader::DumpReader(const std::string& folder, const ProgramDef& program) : folder_(folder) {
  if (!IsFolder(folder)) ThrowInvalid("the dump has no folder {}", folder);
  const std::string index = JoinPath(folder, kDumpIndexName);
  if (PathExists(index)) {
    const SharedBytes file = MapFile(index);
    try {
      ReadIndex(file.text());
    } catch (const Error& error) {
      RethrowWithContext(error, index);
    }
    return;
  }
  std::set<std::string> names;
  for (const TensorDef& tensor : program.tensors) {
    if (tensor.in_source) names.insert({tensor.name, WithoutQuantizerSuffix(tensor.name)});
  }
  for (const std::string& name : names) {
    const std::string file = SafeFileStem(name) + ".npy";
    if (PathExists(JoinPath(folder, file))) entries_.push_back({name, file});
  }
}

void DumpReader::ReadIndex(std::string_view json) {
  const JsonReader index = JsonReader::Parse(json);
  if (!index.Has("tensors")) ThrowInvalid("it is not the index of a dump");
  is_quantized_ = index.Get<bool>("quantized");
  index.ReadList("tensors",
                 [&](const JsonReader& read) { entries_.push_back(ReadDumpEntry(read)); });
}

RealTensor DumpReader::Read(const DumpEntry& entry) const {
  return {MapTensorFile(JoinPath(folder_, entry.file)), entry.quantization};
}

}  // namespace lamina
