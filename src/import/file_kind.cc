#include "import/file_kind.h"
#include "base/options/option_spelling.h"
#include "base/options/parse.h"

namespace lamina::onnx {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view magic;
  std::string_view description;
};

constexpr std::string_view kPyTorch =
    "a PyTorch file, not ONNX; export the model with torch.onnx.export";
constexpr std::string_view kWebPage = "a web page, not ONNX; download the raw file instead";

constexpr Signature kSignatures[] = {
    {0, "version https://git-lfs",
     "a Git LFS pointer, not the model itself; fetch it with `git lfs pull`"},
    {0, "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46", kPyTorch},
    {4, "ORTM", "a model in ONNX Runtime's own format; give the .onnx file that it was made from"},
    {0, "\xb7\x9c\x04\x05\x4f\x8d\xe5\xf7",
     "a TVM parameter file, not ONNX; give the .onnx file that TVM imported"},
    {0, "\177ELF",
     "native code, such as a library compiled by TVM; give the .onnx file that it was made from"},
    {257, "ustar",
     "a tar archive, such as a TVM model package; give the .onnx file in it or behind it"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model, not ONNX; convert it with tf2onnx"},
    {0, "GGUF",
     "a GGUF model, which holds weights but no graph; export the model that it was made from to "
     "ONNX"},
    {0, "\x1f\x8b", "a gzip archive; unpack it first"},
    {6, "\0\0{\""sv,
     "a safetensors file, which holds weights but no graph; export the model to ONNX"},
};

bool Contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool IsWebPage(std::string_view head) {
  const std::string_view text = Trimmed(head, "\xef\xbb\xbf \t\r\n");  // After a byte order mark.
  return text.starts_with("<!DOCTYPE") || text.starts_with("<!doctype") ||
         text.starts_with("<html") || text.starts_with("<HTML");
}

}  // namespace

std::optional<std::string> DescribeForeignFile(std::string_view bytes) {
  if (bytes.empty()) return "an empty file, not an ONNX model";
  if (bytes.starts_with("\x93NUMPY")) {
    return "a NumPy array, not a model; pass arrays with " + SpellOption("input", "NAME=FILE");
  }
  for (const Signature& signature : kSignatures) {
    if (bytes.size() > signature.offset &&
        bytes.substr(signature.offset).starts_with(signature.magic)) {
      return std::string(signature.description);
    }
  }
  const std::string_view head = bytes.substr(0, 1 << 20);
  if (IsWebPage(head)) return std::string(kWebPage);
  // The attribute that gives a TensorFlow constant or placeholder its type.
  if (Contains(head,
               "\x0a\x05"
               "dtype\x12\x02\x30")) {
    return "a TensorFlow graph or SavedModel, not ONNX; convert it with tf2onnx";
  }
  if (head.starts_with("PK\x03\x04")) {
    const bool from_torch = Contains(head, ".pkl") || Contains(head, "/data/");
    return std::string(from_torch ? kPyTorch
                                  : "a zip archive, such as a PyTorch or Keras file, not ONNX");
  }
  if (head.size() > 1 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5) {
    return "a Python pickle, such as a PyTorch checkpoint, not ONNX; export the model to ONNX";
  }
  if (head.starts_with('{')) {
    const bool from_tvm = Contains(head, "\"tvm_op\"") || Contains(head, "\"arg_nodes\"");
    return from_tvm ? "TVM's graph JSON, not ONNX; give the .onnx file that TVM imported"
                    : "a JSON file, not an ONNX model";
  }
  return std::nullopt;
}

}  // namespace lamina::onnx
