#include <utility>

#include "api/source_impl.h"
#include "import/importers.h"
#include "program/format/program_file.h"
#include "session/program_impl.h"

namespace lamina {
namespace {

std::unique_ptr<Model> ImportSource(const Source::Impl& source, UnsupportedLayers* unsupported) {
  const auto open = [&source](const std::string& path) {
    return source.files->Open(path)->contents();
  };
  std::unique_ptr<Model> model;
  source.files->WhileUnchanged([&] {
    model = ImportModel(source.file, source.path, *source.registry, unsupported, open,
                        source.signature);
  });
  return model;
}

}  // namespace

Source Source::Impl::OfGraph(std::unique_ptr<Model> model,
                             std::shared_ptr<const Registry> operators) {
  auto impl = std::make_shared<Impl>();
  impl->registry = std::move(operators);
  impl->graph = std::move(model);
  impl->was_built = true;  // There is no file to import again.
  return Source(std::move(impl));
}

std::unique_ptr<Model> Source::Impl::TakeGraph() const {
  const std::lock_guard lock(mutex);
  // A graph with unsupported operators is only for surveys: importing again throws their list.
  if (!graph || !unsupported.empty()) graph = ImportSource(*this, nullptr);
  return std::exchange(was_built, true) ? graph->Clone() : std::move(graph);
}

const Model& Source::Impl::SurveyedGraph() const {
  if (!graph) graph = ImportSource(*this, &unsupported);
  return *graph;
}

InspectReport Source::Impl::Survey() const {
  const std::lock_guard lock(mutex);
  const Model& model = SurveyedGraph();
  InspectReport report{.model = model.name};
  for (const Value* input : model.main.inputs) {
    report.inputs.push_back(DescribePort(input->name, input->dtype, input->shape, model.symbols));
    report.inputs.back().role = model.RoleOf(input->name);
    report.inputs.back().alias = model.InputAlias(input->name);
  }
  for (const std::string& name : model.output_names) {
    report.outputs.push_back({name, DType::kUndefined, Shape::UnknownRank()});
    report.outputs.back().alias = model.OutputAlias(name);
  }
  for (const auto& [cause, layers] : unsupported) {
    report.blockers.push_back({Blocker::Kind::kUnsupported, cause + " is not supported", layers});
  }
  return report;
}

Source Source::Open(const std::string& path, const OperatorRegistry& operators) {
  auto impl = std::make_shared<Impl>();
  impl->path = path;
  impl->registry = operators.impl();
  if (!IsDemoPath(path)) {
    const std::shared_ptr<const WatchedFile> file = impl->files->Open(path);
    impl->file = file->contents();
    if (LooksLikeProgram(impl->file.bytes)) impl->program = LoadProgram(file, path, operators);
  }
  return Source(std::move(impl));
}

Source Source::FromBytes(std::string_view bytes, const OperatorRegistry& operators) {
  auto impl = std::make_shared<Impl>();
  impl->registry = operators.impl();
  if (LooksLikeProgram(std::as_bytes(std::span(bytes)))) {
    impl->program = Program::FromBytes(bytes, operators);
  } else {
    impl->file = CopyBytes(bytes);
  }
  return Source(std::move(impl));
}

Source Source::WithSignature(const std::string& key) const {
  if (key.empty() || key == impl_->signature) return *this;
  if (is_compiled()) ThrowInvalid("a compiled program has one signature, so none can be chosen");
  auto impl = std::make_shared<Impl>();
  impl->path = impl_->path;
  impl->file = impl_->file;
  impl->signature = key;
  impl->files = impl_->files;
  impl->registry = impl_->registry;
  return Source(std::move(impl));
}

std::vector<std::string> Source::files() const {
  if (impl_->path.empty() || IsDemoPath(impl_->path)) return {};
  std::vector<std::string> files;
  if (!is_compiled()) files = ExternalFiles(impl_->file, impl_->path);
  files.insert(files.begin(), impl_->path);
  return files;
}

bool Source::is_compiled() const { return impl_->program.has_value(); }

std::vector<PortInfo> Source::inputs() const {
  return impl_->program ? impl_->program->inputs() : impl_->Survey().inputs;
}

std::vector<std::string> Source::output_names() const {
  std::vector<std::string> names;
  for (const PortInfo& output :
       impl_->program ? impl_->program->outputs() : impl_->Survey().outputs) {
    names.push_back(output.name);
  }
  return names;
}

std::vector<PortInfo> Source::inputs_with_defaults() const {
  if (impl_->program) return {};
  const std::lock_guard lock(impl_->mutex);
  return impl_->SurveyedGraph().inputs_with_defaults;
}

}  // namespace lamina
