#include "import/importers.h"

#include "import/tflite/import.h"

namespace lamina {
namespace {

constexpr std::string_view kDemoPrefix = "demo:";

}  // namespace

bool IsDemoPath(std::string_view path) { return path.starts_with(kDemoPrefix); }

std::unique_ptr<Model> ImportModel(const SharedBytes& file, const std::string& path,
                                   const Registry& registry, UnsupportedLayers* unsupported,
                                   const FileOpener& open, std::string_view signature) {
  if (LooksLikeTflite(file.bytes)) return ImportTflite(file, path, signature, unsupported);
  if (!signature.empty()) ThrowInvalid("only TFLite models have signatures");
  if (IsDemoPath(path)) return BuildDemoModel(path.substr(kDemoPrefix.size()));
  // ONNX has no signature, so it takes whatever has no other, and names a file that it cannot
  // parse.
  return ImportOnnx(file, path, registry, unsupported, open);
}

std::vector<std::string> ExternalFiles(const SharedBytes& file, const std::string& path) {
  if (LooksLikeTflite(file.bytes)) return {};
  return OnnxExternalFiles(file, path);
}

}  // namespace lamina
