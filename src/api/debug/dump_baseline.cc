#include <map>

#include "api/debug/baseline.h"
#include "api/debug/dump_folder.h"
#include "session/module_impl.h"

namespace lamina {
namespace {

class DumpBaseline final : public Baseline {
 public:
  DumpBaseline(Module& module, std::string root)
      : program_(module.impl().def()),
        root_(std::move(root)),
        frame_count_(module.sequence_length()) {
    // Another frame may take another branch, and so have other tensors.
    for (int64_t frame = 0; frame < frame_count_; ++frame) {
      const DumpReader dump(FrameFolder(root_, frame, frame_count_), program_);
      is_quantized_ = dump.is_quantized();
      for (const DumpEntry& entry : dump.entries()) {
        if (positions_.emplace(NameOf(entry), tensors_.size()).second)
          tensors_.push_back({NameOf(entry)});
      }
    }
  }

  bool is_quantized() const override { return is_quantized_; }
  const std::vector<BaselineTensor>& tensors() const override { return tensors_; }

  void CompareRun(const std::vector<TensorMatch>& matches, std::vector<ObservedValues>& matched,
                  std::vector<ObservedValues>& /*outputs*/) override {
    const DumpReader dump(FrameFolder(root_, frame_++, frame_count_), program_);
    std::vector<std::vector<const DumpEntry*>> entries(tensors_.size());
    for (const DumpEntry& entry : dump.entries()) {
      const auto position = positions_.find(NameOf(entry));
      if (position != positions_.end()) entries[position->second].push_back(&entry);
    }
    for (size_t i = 0; i < matches.size(); ++i) {
      const std::vector<const DumpEntry*>& expected = entries[matches[i].baseline];
      for (size_t use = 0; use < std::min(expected.size(), matched[i].values.size()); ++use) {
        const RealTensor& value = matched[i].values[use];
        RealTensor stored = dump.Read(*expected[use]);
        // Files from another tool say nothing of scales, so their integers are the model's own.
        if (!stored.quantization && IsInteger(stored.tensor.dtype()))
          stored.quantization = value.quantization;
        AddDiscrepancy(value, stored, matched[i].tally.cumulative);
      }
    }
  }

 private:
  // A float model knows a quantised tensor only by the name of the float one.
  std::string NameOf(const DumpEntry& entry) const {
    if (!entry.quantization || model_is_quantized_) return entry.name;
    return WithoutQuantizerSuffix(entry.quantization->float_name);
  }

  const ProgramDef& program_;
  bool model_is_quantized_ = IsQuantizedModel(program_);
  std::string root_;
  int64_t frame_count_;
  int64_t frame_ = 0;
  bool is_quantized_ = false;
  std::vector<BaselineTensor> tensors_;
  std::map<std::string, size_t> positions_;
};

}  // namespace

std::unique_ptr<Baseline> MakeDumpBaseline(Module& module, const std::string& folder) {
  return std::make_unique<DumpBaseline>(module, folder);
}

}  // namespace lamina
