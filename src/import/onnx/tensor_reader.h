#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/file.h"
#include "import/onnx/import.h"
#include "import/onnx/nibbles.h"
#include "import/onnx/proto.h"
#include "lamina/tensor.h"

namespace lamina::onnx {

// Decodes the tensors of one file, leaving them in the mapping where they are aligned.
class TensorReader {
 public:
  // External data is looked for beside `path`, and refused if that is empty.
  TensorReader(SharedBytes file, std::string path, FileOpener open = MapFile)
      : file_(std::move(file)), path_(std::move(path)), open_(std::move(open)) {}

  Tensor Read(std::string_view encoded) { return Read(ParseTensor(encoded)); }
  Tensor Read(const TensorProto& proto);
  // The type of an int4 or uint4 tensor, and its bytes. Nothing for any other.
  std::optional<std::pair<NibbleType, Tensor>> ReadNibbles(const TensorProto& proto);
  // The file that external data names. Throws if it is missing, or outside the model's folder.
  std::string ResolveLocation(std::string_view location) const;

 private:
  SharedBytes ExternalBytes(const TensorProto& proto, int64_t size);

  SharedBytes file_;
  std::string path_;
  FileOpener open_;
  std::map<std::string_view, SharedBytes> external_files_;
};

}  // namespace lamina::onnx
