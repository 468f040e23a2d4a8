#include "api/source_impl.h"
#include "import/onnx/import.h"
#include "program/format/program_file.h"
#include "session/program_impl.h"

namespace lamina {
namespace {

constexpr std::string_view kDemoPrefix = "demo:";

std::shared_ptr<const Source::Impl> MakeSourceImpl(const std::string& path, SharedBytes file) {
  auto impl = std::make_shared<Source::Impl>();
  impl->path = path;
  impl->file = std::move(file);
  if (LooksLikeProgram(impl->file.bytes)) impl->program = LoadProgram(impl->file, path);
  return impl;
}

std::unique_ptr<Model> ImportSource(const Source::Impl& source, UnsupportedLayers* unsupported) {
  if (source.path.starts_with(kDemoPrefix))
    return BuildDemoModel(source.path.substr(kDemoPrefix.size()));
  return ImportOnnx(source.file, source.path, unsupported);
}

}  // namespace

std::unique_ptr<Model> Source::Impl::TakeGraph() const {
  const std::lock_guard lock(mutex);
  return spare_graph && unsupported.empty() ? std::move(spare_graph) : ImportSource(*this, nullptr);
}

InspectReport Source::Impl::Survey() const {
  const std::lock_guard lock(mutex);
  if (!spare_graph) spare_graph = ImportSource(*this, &unsupported);
  const Model& model = *spare_graph;
  InspectReport report{.model = model.name};
  for (const Value* input : model.main.inputs) {
    report.inputs.push_back(DescribePort(input->name, input->dtype, input->shape, model.symbols));
  }
  for (const std::string& name : model.output_names) {
    report.outputs.push_back({name, DType::kUndefined, Shape::UnknownRank()});
  }
  for (const auto& [cause, layers] : unsupported) {
    report.blockers.push_back({Blocker::Kind::kUnsupported, cause + " is not supported", layers});
  }
  return report;
}

Source Source::Open(const std::string& path) {
  return Source(
      MakeSourceImpl(path, path.starts_with(kDemoPrefix) ? SharedBytes() : MapFile(path)));
}

Source Source::FromBytes(std::string_view bytes) {
  return Source(MakeSourceImpl("", CopyBytes(bytes)));
}

bool Source::is_compiled() const { return impl_->program.has_value(); }

std::vector<PortInfo> Source::inputs() const {
  return impl_->program ? impl_->program->inputs() : impl_->Survey().inputs;
}

}  // namespace lamina
