#pragma once

#include <string_view>

#include "base/error.h"
#include "runtime/executor.h"

// Defined by each target. Any input must give a result or a lamina::Error.
void Fuzz(std::string_view input);

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    Fuzz({reinterpret_cast<const char*>(data), size});
  } catch (const lamina::Error&) {
    // A clear refusal.
  }
  return 0;
}

namespace lamina {

// Ends runs that are legitimate but would be slow, so that a time-out always means a hang.
class WorkLimit final : public Probe {
 public:
  static constexpr int64_t kMostBytes = 1 << 20;

  void OnCall(const CallEvent& event, FunctionRef<void()> run) override {
    work_ += 1000;
    if (event.op != nullptr && !AllOutputsEmpty(*event.op)) {
      if (event.op->def->flops != nullptr) work_ += event.op->def->flops(*event.op);
      for (const TensorView& output : event.op->outputs)
        work_ += static_cast<double>(output.size_bytes());
    }
    if (work_ > 4e6) ThrowOverLimit("too much work to fuzz");
    run();
  }

 private:
  double work_ = 0;
};

// Small numbers of both signs, with 2 for each dimension that the program leaves open.
inline Tensor FuzzInput(const TensorDef& declared) {
  Shape shape;
  for (const int64_t dim : declared.shape) shape.push_back(IsKnown(dim) ? dim : 2);
  if (ByteSize(declared.dtype, shape) > WorkLimit::kMostBytes) ThrowOverLimit("too large to fuzz");
  Tensor tensor = Tensor::Uninitialized(declared.dtype, shape);
  for (int64_t index = 0, count = shape.element_count(); index < count; ++index) {
    StoreFromDouble(declared.dtype, tensor.data(), index, static_cast<double>((index + 2) % 4 - 1));
  }
  return tensor;
}

inline void VerifyAndRun(ProgramDef def) {
  const std::shared_ptr<const VerifiedProgram> program = Verify(std::move(def));
  if (program->def().device != DeviceKind::kCpu) return;  // A driver's faults are not ours to find.
  std::vector<Tensor> inputs;
  std::vector<TensorView> views;
  for (const Port& port : program->def().inputs) {
    views.push_back(ViewOf(inputs.emplace_back(FuzzInput(program->def().tensors[port.tensor]))));
  }
  ThreadPool pool(1);
  for (const ExecutorKind kind : {ExecutorKind::kVm, ExecutorKind::kGraph}) {
    WorkLimit limit;
    MakeExecutor(program, kind, pool)->Run(views, &limit, StopSignal(1));
  }
}

}  // namespace lamina
