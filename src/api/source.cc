#include "api/source_impl.h"
#include "onnx/import.h"
#include "program/program_file.h"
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

}  // namespace

std::unique_ptr<Model> Source::Impl::Import() const {
  if (path.starts_with(kDemoPrefix)) return BuildDemoModel(path.substr(kDemoPrefix.size()));
  return ImportOnnx(file, path);
}

std::unique_ptr<Model> Source::Impl::TakeGraph() const {
  const std::lock_guard lock(mutex);
  return spare_graph ? std::move(spare_graph) : Import();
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
  if (impl_->program) return impl_->program->inputs();
  const std::lock_guard lock(impl_->mutex);
  if (!impl_->spare_graph) impl_->spare_graph = impl_->Import();
  const Model& model = *impl_->spare_graph;
  std::vector<PortInfo> inputs;
  inputs.reserve(model.main.inputs.size());
  for (const Value* input : model.main.inputs) {
    inputs.push_back(DescribePort(input->name, input->dtype, input->shape, model.symbols));
  }
  return inputs;
}

}  // namespace lamina
