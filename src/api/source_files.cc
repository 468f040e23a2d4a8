#include "api/source_files.h"

#include <algorithm>

#include "base/stop_signal.h"
#include "compiler/passes/narrow/narrow_form.h"

namespace lamina {
namespace {

// These are small, or else rare.
void CopyTensorAttributes(Attributes& attributes) {
  for (const Attribute& attribute : attributes.entries()) {
    if (const auto* tensor = std::get_if<Tensor>(&attribute.value)) {
      attributes.Set(attribute.name,
                     Tensor::Copy(tensor->dtype(), tensor->shape(), tensor->data()));
    }
  }
}

}  // namespace

std::shared_ptr<const WatchedFile> SourceFiles::Open(const std::string& path) {
  const std::lock_guard lock(mutex_);
  if (!files_.contains(path)) files_.emplace(path, std::make_shared<WatchedFile>(path));
  return files_.at(path);
}

std::vector<std::shared_ptr<const WatchedFile>> SourceFiles::opened() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<const WatchedFile>> files;
  files.reserve(files_.size());
  for (const auto& [path, file] : files_) files.push_back(file);
  return files;
}

void SourceFiles::WhileUnchanged(FunctionRef<void()> work) const {
  const auto require_unchanged = [this] {
    for (const auto& file : opened()) file->RequireUnchanged();
  };
  lamina::WhileUnchanged(require_unchanged, work);
}

void SourceFiles::Detach(Model& model) const {
  const std::vector<std::shared_ptr<const WatchedFile>> files = opened();
  const auto own_copy = [&files](const Tensor& tensor) {
    const std::span bytes(static_cast<const std::byte*>(tensor.data()), tensor.size_bytes());
    const auto maps = [bytes](const auto& file) { return file->Maps(bytes); };
    if (std::none_of(files.begin(), files.end(), maps)) return tensor;
    return Tensor::Copy(tensor.dtype(), tensor.shape(), bytes.data());
  };
  const auto detach = [&own_copy](const std::vector<Value*>& values) {
    for (Value* value : values) {
      if (value == nullptr) continue;
      if (value->default_value.defined()) value->default_value = own_copy(value->default_value);
      if (value->is_constant()) value->constant = own_copy(value->constant.ToTensor());
      if (value->narrow == nullptr) continue;
      NarrowForm form = *value->narrow;
      form.codes = own_copy(form.codes);
      value->narrow = std::make_shared<const NarrowForm>(std::move(form));
    }
  };
  model.ForEachGraph([&](Graph& graph) {
    detach(graph.inputs);
    detach(graph.outputs());
    for (Node& node : graph.nodes()) {
      CopyTensorAttributes(node.attrs);
      detach(node.inputs());
    }
  });
  for (const auto& file : files) file->Evict();
}

void SourceFiles::Detach(ProgramDef& program) const {
  for (Call& call : program.calls) CopyTensorAttributes(call.attrs);
  for (const auto& file : opened()) {
    file->Evict();
    // Views of one weight go on sharing it.
    std::map<std::pair<const std::byte*, size_t>, SharedBytes> copies;
    for (TensorDef& tensor : program.tensors) {
      const std::span<const std::byte> bytes = tensor.data.bytes;
      if (!file->Maps(bytes)) continue;
      PollStop();
      const auto [copy, is_new] = copies.try_emplace({bytes.data(), bytes.size()});
      if (is_new) copy->second = file->CopyOf(bytes);
      tensor.data = copy->second;
    }
  }
}

}  // namespace lamina
