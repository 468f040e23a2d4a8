#include "import/tflite/import.h"

#include "import/tflite/graph_builder.h"

namespace lamina {
namespace {

// Without a key, the one that describes the first subgraph, if there is such a one.
const tflite::schema::Signature* FindSignature(tflite::ModelFile& file, std::string_view key) {
  const auto* signatures = file.model().signatures();
  std::vector<std::string> keys;
  for (int64_t index = 0; index < tflite::SizeOf(signatures); ++index) {
    const tflite::schema::Signature& signature = tflite::At(signatures, index, "signature");
    keys.push_back(file.Text(signature.key()));
    if (key.empty() ? signature.subgraph() == 0 : key == keys.back()) return &signature;
  }
  if (key.empty()) return nullptr;
  ThrowInvalid("the model has no signature called '{}'; it has {}", key,
               keys.empty() ? "none" : "'" + Join(keys, "', '") + "'");
}

std::unique_ptr<Model> ReadTfliteModel(const SharedBytes& bytes, const std::string& path,
                                       std::string_view signature, UnsupportedLayers* listed) {
  tflite::ModelFile file(bytes);
  auto model = std::make_unique<Model>();
  model->name = path.empty() ? "model" : path.substr(path.rfind('/') + 1);
  if (model->name.ends_with(".tflite")) model->name.resize(model->name.rfind('.'));
  UnsupportedLayers unsupported =
      tflite::GraphBuilder(file, *model).Build(FindSignature(file, signature));
  if (unsupported.empty()) return model;
  if (listed == nullptr) RefuseUnsupported(unsupported);
  *listed = std::move(unsupported);
  return model;
}

}  // namespace

bool LooksLikeTflite(std::span<const std::byte> bytes) {
  return bytes.size() >= 8 && tflite::schema::ModelBufferHasIdentifier(bytes.data());
}

std::unique_ptr<Model> ImportTflite(const SharedBytes& file, const std::string& path,
                                    std::string_view signature, UnsupportedLayers* unsupported) {
  try {
    return ReadTfliteModel(file, path, signature, unsupported);
  } catch (const Error& error) {
    if (path.empty()) throw;
    RethrowWithContext(error, path);
  }
}

}  // namespace lamina
