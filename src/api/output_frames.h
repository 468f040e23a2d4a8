#pragma once

#include <string>
#include <vector>

#include "base/file.h"
#include "base/tensor/tensor_view.h"
#include "report/documents.h"

namespace lamina {

// What `lamina run` reports and writes of each output, over all the runs of a sequence. It keeps
// only figures in memory: elements that are to be written wait in a file without a name.
class OutputFrames {
 public:
  // With an empty `folder`, nothing is written.
  OutputFrames(std::vector<std::string> names, std::string folder, bool is_sequence, int64_t top_k);

  void Add(int output, const TensorView& view);

  // Writes all the files or none. Frames of one shape are stacked, and others have a file each.
  std::vector<RunReport::Output> Finish();

 private:
  struct Series {
    std::string name;
    std::vector<RunReport::Output> frames;
    std::vector<int64_t> offsets;  // Of each frame in the scratch file.
    std::string first_elements;    // Enough for a preview.
    Tensor only_frame;             // Without a sequence.
    std::vector<RunReport::Ranked> top;
  };

  Tensor ReadFrame(const Series& series, size_t frame) const;
  RunReport::Output FinishWhole(int output, FileSet& files) const;
  RunReport::Output FinishFrame(int output, size_t frame, FileSet& files) const;
  void Require(std::error_code error) const;

  std::vector<Series> outputs_;
  std::string folder_;
  bool is_sequence_;
  int64_t top_k_;
  platform::Descriptor scratch_;
  int64_t scratch_bytes_ = 0;
};

}  // namespace lamina
