#pragma once

// The folder that a dump is: one .npy file for each tensor, and index.json.

#include <map>
#include <string>
#include <vector>

#include "api/debug/quantized_tensors.h"
#include "base/file.h"

namespace lamina {

struct DumpEntry {
  std::string name;
  std::string file;  // Inside the folder.
  std::optional<Quantization> quantization;
};

// A file name without extension that stays inside its folder and is harmless in a shell.
std::string SafeFileStem(std::string_view name);

// Where the dump of one run of a sequence goes.
std::string FrameFolder(const std::string& root, int64_t frame, int64_t frame_count);

class DumpWriter {
 public:
  DumpWriter(const ProgramDef& program, std::string folder);

  // `stored` is as the program holds it. Returns the path that the file will have.
  std::string Add(CallId call, TensorId tensor, const Tensor& stored);
  // Adds the index, and only then puts the files in place.
  void Finish();

 private:
  struct Record {
    CallId call;
    TensorId tensor;
    Shape shape;
    std::string file;
  };

  std::string NewFileName(const std::string& tensor_name);

  const ProgramDef& program_;
  std::string folder_;
  FileSet files_;
  std::vector<Record> records_;
  std::map<std::string, int64_t> stem_uses_;  // In lower case, which some file systems ignore.
};

class DumpReader {
 public:
  // A folder without an index is read as NAME.npy for each of `program`'s tensors that has one.
  DumpReader(const std::string& folder, const ProgramDef& program);

  bool is_quantized() const { return is_quantized_; }
  // In the order in which they were computed. A tensor inside a loop has several.
  const std::vector<DumpEntry>& entries() const { return entries_; }
  RealTensor Read(const DumpEntry& entry) const;

 private:
  void ReadIndex(std::string_view json);

  std::string folder_;
  bool is_quantized_ = false;
  std::vector<DumpEntry> entries_;
};

}  // namespace lamina
