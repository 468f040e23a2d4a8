#include "import/importers.h"

namespace lamina {
namespace {

constexpr std::string_view kDemoPrefix = "demo:";

}  // namespace

bool IsDemoPath(std::string_view path) { return path.starts_with(kDemoPrefix); }

std::unique_ptr<Model> ImportModel(const SharedBytes& file, const std::string& path,
                                   const Registry& registry, UnsupportedLayers* unsupported,
                                   const FileOpener& open) {
  if (IsDemoPath(path)) return BuildDemoModel(path.substr(kDemoPrefix.size()));
  // ONNX has no signature, so it takes whatever has no other, and names a file that it cannot
  // parse.
  return ImportOnnx(file, path, registry, unsupported, open);
}

std::vector<std::string> ExternalFiles(const SharedBytes& file, const std::string& path) {
  return OnnxExternalFiles(file, path);
}

}  // namespace lamina
