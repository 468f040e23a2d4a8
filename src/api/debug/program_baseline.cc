// The baseline runs twice on each input. The free run gives the total error. In the guided run,
// each matched tensor is overwritten with the model's value as soon as it has been compared, so the
// baseline computes every layer from the model's own inputs to it: what then differs is that
// layer's own error, however differently the two programs are fused.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "api/debug/baseline.h"
#include "base/cpu_limits.h"
#include "base/error.h"
#include "session/module_impl.h"
#include "session/tensor_conversion.h"

namespace lamina {
namespace {

// The position in `to` of the port `from[index]`: by name or, failing that, by position.
int CounterpartPort(const std::vector<Port>& from, size_t index, const std::vector<Port>& to) {
  for (int i = 0; i < std::ssize(to); ++i) {
    if (to[i].name == from[index].name) return i;
  }
  return from.size() == to.size() ? static_cast<int>(index) : -1;
}

FeedSpec CounterpartFeed(const ProgramDef& model, const FeedSpec& feed,
                         const ProgramDef& baseline) {
  FeedSpec spec;
  for (int input = 0; input < std::ssize(baseline.inputs); ++input) {
    const int source = CounterpartPort(baseline.inputs, input, model.inputs);
    if (source < 0)
      ThrowInvalid("its input '{}' is not among the model's", baseline.inputs[input].name);
    const Tensor& value = feed.inputs[source];
    const DType dtype = baseline.tensors[baseline.inputs[input].tensor].dtype;
    spec.inputs.push_back(
        WithValidBools(IsFloat(dtype) == IsFloat(value.dtype()) ? Converted(value, dtype) : value));
    if (std::count(feed.sequences.begin(), feed.sequences.end(), source) > 0) {
      spec.sequences.push_back(input);
    }
    for (const Carry& carry : feed.carries) {
      if (carry.input != source) continue;
      spec.carries.push_back(
          {CounterpartPort(model.outputs, carry.output, baseline.outputs), input});
    }
  }
  return spec;
}

// `value` as the baseline would store it in `tensor`.
Tensor AsStoredIn(const RealTensor& value, const TensorDef& tensor,
                  const std::optional<Quantization>& quantization) {
  Tensor plain = value.tensor;
  const bool same_scale = !value.quantization || !quantization ||
                          (value.quantization->scale == quantization->scale &&
                           value.quantization->zero_point == quantization->zero_point);
  if (plain.dtype() != tensor.dtype || !same_scale) {
    plain = Tensor::Uninitialized(tensor.dtype, value.tensor.shape());
    const int64_t count = plain.shape().element_count();
    for (int64_t i = 0; i < count; ++i) {
      const double real = value.At(i);
      StoreFromDouble(tensor.dtype, plain.data(), i,
                      quantization
                          ? std::nearbyint(real / quantization->scale) + quantization->zero_point
                          : real);
    }
  }
  return InStoredLayout(plain, tensor.layout);
}

// The VM then works neither in place nor in strips, so overwriting one tensor spoils no other.
std::shared_ptr<const VerifiedProgram> WithoutVmPlan(const Program& program) {
  if (!program.impl().def().vm_plan) return program.impl().verified;
  ProgramDef unplanned = program.impl().def();
  unplanned.vm_plan.reset();
  return Verify(std::move(unplanned));
}

class ProgramBaseline final : public Baseline, private Probe {
 public:
  ProgramBaseline(Module& module, const Program& program, bool is_twin)
      : module_(module.impl()),
        model_(module_.def()),
        baseline_(program),
        control_(module.control()),
        pool_(DefaultThreadCount()),
        executor_(MakeExecutor(WithoutVmPlan(program), ExecutorKind::kVm, pool_)),
        program_(executor_->program()),
        tensors_(BaselineTensorsOf(program_, is_twin)),
        quantizations_(FindQuantizations(program_)),
        free_feed_(program_, CounterpartFeed(model_, module.impl().inputs().feed(), program_)),
        guided_feed_(program_, CounterpartFeed(model_, module.impl().inputs().feed(), program_)) {
    if (program_.device != DeviceKind::kCpu) ThrowUnsupported("it must be compiled for the CPU");
  }

  bool is_quantized() const override { return IsQuantizedModel(program_); }
  const std::vector<BaselineTensor>& tensors() const override { return tensors_; }

  void CompareRun(const std::vector<TensorMatch>& matches, std::vector<ObservedValues>& matched,
                  std::vector<ObservedValues>& outputs) override {
    slots_.assign(program_.tensors.size(), {});
    for (size_t i = 0; i < matches.size(); ++i) slots_[matches[i].baseline].observed = &matched[i];
    output_slots_.assign(outputs.size(), {});
    for (size_t i = 0; i < outputs.size(); ++i) output_slots_[i].observed = &outputs[i];
    WhileUnchanged([this] { baseline_.impl().RequireUnchanged(); },
                   [this] {
                     RunOnce(free_feed_, /*guided=*/false);
                     RunOnce(guided_feed_, /*guided=*/true);
                   });
  }

 private:
  struct Slot {
    ObservedValues* observed = nullptr;
    std::vector<RealTensor> free_values;
    size_t guided_uses = 0;
    bool writable = false;  // Not a view of a constant or an input.
  };

  void RunOnce(Feed& feed, bool guided) {
    guided_ = guided;
    std::vector<TensorView> inputs(feed.inputs().begin(), feed.inputs().end());
    std::vector<Tensor> replaced(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      replaced[i] = Visit(program_.inputs[i].tensor, slots_[program_.inputs[i].tensor], inputs[i]);
      if (!replaced[i].defined()) continue;
      if (feed.is_planned_state(static_cast<int32_t>(i))) {
        std::memcpy(inputs[i].data, replaced[i].data(), inputs[i].size_bytes());
      } else {
        inputs[i] = ViewOf(replaced[i]);
      }
    }
    executor_->SetNextRun(module_.finished_runs() - 1);  // To draw what the model has just drawn.
    executor_->Run(inputs, this, StopSignal(control_.timeout_seconds, control_.interrupted));
    for (size_t i = 0; i < output_slots_.size(); ++i) {
      const int output = CounterpartPort(model_.outputs, i, program_.outputs);
      if (output < 0) continue;
      Visit(program_.outputs[output].tensor, output_slots_[i], executor_->outputs()[output]);
    }
    feed.Advance(executor_->outputs());
  }

  void OnCall(const CallEvent& event, FunctionRef<void()> run) override {
    run();
    if (event.op == nullptr) return;
    const Call& call = program_.calls[event.call];
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      Slot& slot = slots_[call.outputs[i]];
      slot.writable = !call.def->is_view || slots_[call.inputs[0]].writable;
      const TensorView& output = event.op->outputs[i];
      const Tensor replacement = Visit(call.outputs[i], slot, output);
      if (replacement.defined() && slot.writable && replacement.size_bytes() > 0) {
        std::memcpy(output.data, replacement.data(), replacement.size_bytes());
      }
    }
    if (control_.progress) {
      const int64_t calls = std::ssize(program_.calls);
      control_.progress("Comparing", event.call + (guided_ ? calls : 0), 2 * calls);
    }
  }

  // Compares one value. In the guided run, returns what should take its place, if anything.
  Tensor Visit(TensorId id, Slot& slot, const TensorView& view) {
    const size_t use = guided_ ? slot.guided_uses++ : slot.free_values.size();
    if (slot.observed == nullptr || use >= slot.observed->values.size()) return {};
    const TensorDef& tensor = program_.tensors[id];
    const RealTensor& observed = slot.observed->values[use];
    RealTensor value{InOnnxLayout(DenseCopy(view), tensor.layout), quantizations_[id]};
    if (!value.quantization && IsInteger(tensor.dtype)) value.quantization = observed.quantization;
    RowTally& tally = slot.observed->tally;
    if (!guided_) {
      AddDiscrepancy(observed, value, tally.cumulative);
      slot.free_values.push_back(std::move(value));
      return {};
    }
    AddDiscrepancy(observed, value, tally.own);
    if (use < slot.free_values.size())
      AddDiscrepancy(value, slot.free_values[use], tally.inherited);
    if (observed.tensor.shape() != value.tensor.shape()) return {};
    return AsStoredIn(observed, tensor, quantizations_[id]);
  }

  const Module::Impl& module_;
  const ProgramDef& model_;
  Program baseline_;
  const Control& control_;
  ThreadPool pool_;
  std::unique_ptr<Executor> executor_;
  const ProgramDef& program_;
  std::vector<BaselineTensor> tensors_;
  std::vector<std::optional<Quantization>> quantizations_;
  Feed free_feed_;
  Feed guided_feed_;

  bool guided_ = false;
  std::vector<Slot> slots_;  // By TensorId.
  std::vector<Slot> output_slots_;
};

}  // namespace

std::unique_ptr<Baseline> MakeProgramBaseline(Module& module, const Program& program,
                                              bool is_twin) {
  return std::make_unique<ProgramBaseline>(module, program, is_twin);
}

}  // namespace lamina
