
#include "base/error.h"
#include "import/onnx/import.h"
#include "lamina/compiler.h"
#include "session/npy.h"
#include "session/tensor_conversion.h"

namespace lamina {
namespace {

Tensor ParseTensorFile(const SharedBytes& file, std::string_view path) {
  const std::string_view contents = file.text();
  if (contents.empty()) ThrowInvalid("it is empty");
  if (contents.starts_with("version https://git-lfs")) {
    ThrowInvalid("it is a Git LFS pointer; fetch the real file with 'git lfs pull'");
  }
  if (LooksLikeNpy(contents) || path.ends_with(".npy") || contents.starts_with("PK\3\4")) {
    return ParseNpy(file);
  }
  try {
    return WithValidBools(ImportOnnxTensor(file));
  } catch (const Error& error) {
    if (path.ends_with(".pb")) throw;
    ThrowInvalid("it is neither a .npy file nor an ONNX tensor ({})", error.what());
  }
}

}  // namespace

Tensor MapTensorFile(const std::string& path) {
  const SharedBytes file = MapFile(path);
  try {
    return ParseTensorFile(file, path);
  } catch (const Error& error) {
    RethrowWithContext(error, path);
  }
}

Tensor ReadTensor(const std::string& path) {
  const Tensor mapped = MapTensorFile(path);
  return DenseCopy(ViewOf(mapped));
}

}  // namespace lamina
