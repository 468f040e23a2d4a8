#include "data/tensor_file.h"

#include "base/error.h"
#include "base/tensor/mapped_tensors.h"
#include "import/onnx/import.h"
#include "lamina/compiler.h"
#include "session/npy.h"
#include "session/tensor_conversion.h"

namespace lamina {
namespace {

Tensor ParseTensorBytes(const SharedBytes& file, std::string_view path) {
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
    ThrowInvalid(
        "it is neither a .npy file nor an ONNX tensor ({}); images must be PNG or JPEG, and sounds "
        "WAV",
        error.what());
  }
}

Tensor ReadTensorFile(const std::string& path, bool copies) {
  const std::shared_ptr<const WatchedFile> file = OpenTensorFile(path);
  try {
    Tensor tensor = ParseTensorFile(file, path);
    if (copies) tensor = DenseCopy(ViewOf(tensor));
    file->RequireUnchanged();
    return tensor;
  } catch (const Error& error) {
    RethrowWithContext(error, path);
  }
}

}  // namespace

Tensor ParseTensorFile(const std::shared_ptr<const WatchedFile>& file, std::string_view path) {
  Tensor tensor;
  WhileUnchanged([&] { file->RequireUnchanged(); },
                 [&] {
                   tensor = ParseTensorBytes({file->contents().bytes, file}, path);
                 });
  return tensor;
}

Tensor MapTensorFile(const std::string& path) { return ReadTensorFile(path, /*copies=*/false); }

Tensor ReadTensor(const std::string& path) { return ReadTensorFile(path, /*copies=*/true); }

}  // namespace lamina
