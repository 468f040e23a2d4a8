#include "runtime/graph/graph_executor.h"

#include <algorithm>
#include <cstring>

#include "base/memory.h"
#include "platform/denormals.h"
#include "program/plan/plan_account.h"
#include "program/plan/plan_arena.h"
#include "program/plan/strips.h"
#include "program/state.h"

namespace lamina {
namespace {

class GraphExecutor final : public Executor {
 public:
  // It runs once, so it is optimised for size.
  [[gnu::cold]] GraphExecutor(std::shared_ptr<const VerifiedProgram> program, ThreadPool& pool,
                              std::span<void* const> device_handles,
                              const LentMemory* lent = nullptr)
      : verified_(std::move(program)),
        program_(verified_->def()),
        pool_(pool),
        plan_(PlanForThreads(program_, pool.threads())),
        own_arena_(lent != nullptr ? nullptr : AllocateBytes(plan_.arena_bytes)),
        arena_(lent != nullptr ? lent->arena.data() : own_arena_.get()),
        output_storage_(program_.outputs.size()) {
    if (lent != nullptr) {
      if (std::ssize(lent->arena) < plan_.arena_bytes) ThrowInvalid("the arena is too small");
      lent_outputs_ = lent->outputs;
    }
    const MemoryAccount account = AccountMemory(program_, plan_);
    peak_bytes_ = account.lower_bound_bytes;
    calls_.reserve(plan_.steps.size());  // Views point into these, so they must not move.
    for (const Step& step : plan_.steps)
      PrepareCall(step, account.calls[step.call], device_handles);
    PrepareOutputs();
    auto chain = plan_.chains.begin();
    for (int32_t step = 0; step < std::ssize(calls_);) {
      if (chain != plan_.chains.end() && chain->first_step == step) {
        AddStripTasks(*chain);
        step += (chain++)->step_count;
      } else {
        tasks_.push_back({.call = &calls_[step++]});
      }
    }
  }

  ExecutorKind kind() const override { return ExecutorKind::kGraph; }
  const ProgramDef& program() const override { return program_; }
  std::span<const TensorView> outputs() const override { return outputs_; }
  MemoryUse memory_use() const override { return {plan_.arena_bytes, peak_bytes_, {peak_bytes_}}; }
  void SetNextRun(uint64_t number) override { next_run_ = number; }

  void Run(std::span<const TensorView> inputs, Probe* probe, const StopSignal& stop) override {
    BindInputs(inputs);
    for (const PortUse& use : output_uses_)
      use.view->data = lent_outputs_[use.port] + use.offset_bytes;
    for (Draw* draw : draws_) draw->run = next_run_;
    ++next_run_;
    const StopScope polled(stop);
    platform::FlushDenormals flush;
    for (const Task& task : tasks_) {
      stop.Check();
      flush.Set(task.call->flushes);
      if (task.window != nullptr) MoveViews(task);
      try {
        if (probe == nullptr) {
          Slide(task);
          RunKernel(task);
        } else {
          RunProbed(task, *probe);
        }
      } catch (const Error& error) {
        const std::string& name = program_.calls[task.call->id].provenance.name;
        RethrowWithContext(error, fmt::format("layer '{}'", name));
      }
    }
    stop.Check();  // The time may have run out in the last kernel.
    for (const OutputCopy& copy : output_copies_) {
      const TensorView& output = outputs_[copy.output];
      std::memcpy(output.data, copy.source.data, output.size_bytes());
    }
  }

 private:
  struct PreparedCall {
    CallId id = 0;
    CallOperands operands;
    Operation op;
    std::unique_ptr<Kernel> kernel;  // Null when every output is empty.
    ThreadPool* pool = nullptr;
    std::span<std::byte> workspace;
    int64_t live_bytes = 0;
    bool flushes = true;
  };

  // The rows of a tensor that exist, inside a chain.
  struct Window {
    std::byte* start = nullptr;
    std::vector<TensorView*> views;
  };

  // One kernel call: a whole step, or one strip of it.
  struct Task {
    PreparedCall* call = nullptr;
    std::optional<RowRange> rows;
    // Set when the output's window moves before this strip.
    const Window* window = nullptr;
    int64_t dropped_bytes = 0;  // Before the window's new start, counted from row 0.
    int64_t slide_bytes = 0;    // How far it moves.
    int64_t kept_bytes = 0;
  };

  // A view into an input or output whose place is known only when running.
  struct PortUse {
    TensorView* view = nullptr;
    int32_t port = 0;
    int64_t offset_bytes = 0;
  };

  // An output that lies in the caller's input is copied, since it must outlast that.
  struct OutputCopy {
    size_t output = 0;
    TensorView source;
  };

  void LocateInOutput(int32_t index, int64_t offset_bytes, TensorView& view) {
    if (!lent_outputs_.empty()) return output_uses_.push_back({&view, index, offset_bytes});
    if (output_storage_[index] == nullptr) {
      output_storage_[index] =
          AllocateBytes(TensorBytes(program_.tensors[program_.outputs[index].tensor]));
    }
    view.data = output_storage_[index].get() + offset_bytes;
  }

  std::byte* BufferStart(int32_t index) const { return arena_ + plan_.buffers[index].offset_bytes; }

  void Locate(TensorId id, TensorView& view) {
    const Placement& placement = plan_.placements[id];
    view.pitch = placement.pitch;
    if (placement.region == Region::kArena) {
      view.data = BufferStart(placement.index) + placement.offset_bytes;
    } else if (placement.region == Region::kOutput) {
      LocateInOutput(placement.index, placement.offset_bytes, view);
    } else if (placement.region == Region::kInput) {
      input_uses_.push_back({&view, placement.index, placement.offset_bytes});
    } else if (view.data == nullptr) {
      view.data = arena_;  // An empty tensor still needs a pointer that is not null.
    }
  }

  void PrepareCall(const Step& step, const CallMemory& memory,
                   std::span<void* const> device_handles) {
    const Call& call = program_.calls[step.call];
    calls_.push_back({.id = step.call, .operands = CallOperands(program_, call)});
    PreparedCall& prepared = calls_.back();
    prepared.op = prepared.operands.operation();
    if (!call.def->pure) {
      prepared.op.draw.layer = call.provenance.name;
      draws_.push_back(&prepared.op.draw);
    }
    prepared.live_bytes = memory.live_bytes;
    prepared.flushes = call.numerics.flushes();
    prepared.pool = step.single_threaded ? &calling_thread_ : &pool_;
    if (step.workspace_buffer >= 0) {
      prepared.workspace = {BufferStart(step.workspace_buffer),
                            static_cast<size_t>(memory.workspace_bytes)};
    }
    const auto for_each_operand = [&](FunctionRef<void(TensorId, TensorView&)> visit) {
      for (size_t index = 0; index < call.inputs.size(); ++index) {
        if (call.inputs[index] != kNoTensor)
          visit(call.inputs[index], prepared.operands.inputs()[index]);
      }
      for (size_t index = 0; index < call.outputs.size(); ++index) {
        visit(call.outputs[index], prepared.operands.outputs()[index]);
      }
    };
    // Pointers come after preparing, since a pointer there means that the value is known.
    for_each_operand(
        [&](TensorId id, TensorView& view) { view.pitch = plan_.placements[id].pitch; });
    try {
      if (!AllOutputsEmpty(prepared.op)) {
        prepared.kernel =
            call.variant->prepare(prepared.op, {SetupOf(program_, call, plan_.threads_of(step))});
      }
    } catch (const Error& error) {
      RethrowWithContext(error, fmt::format("layer '{}'", call.provenance.name));
    }
    for_each_operand([&](TensorId id, TensorView& view) {
      if (program_.tensors[id].device == DeviceKind::kCpu) return Locate(id, view);
      if (id >= std::ssize(device_handles)) {
        ThrowDevice("'{}' lives on a device that is not open", program_.tensors[id].name);
      }
      view.data = device_handles[id];
    });
  }

  void PrepareOutputs() {
    const std::vector<bool> is_state = PlannedStateOutputs(program_);
    outputs_.reserve(program_.outputs.size());
    output_copies_.reserve(program_.outputs.size());
    for (size_t index = 0; index < program_.outputs.size(); ++index) {
      const TensorId id = program_.outputs[index].tensor;
      const TensorDef& tensor = program_.tensors[id];
      outputs_.push_back({tensor.dtype, tensor.shape});
      TensorView& output = outputs_.back();
      if (tensor.is_constant) output.data = const_cast<std::byte*>(tensor.data.bytes.data());
      if (plan_.placements[id].region == Region::kInput && !is_state[index]) {
        output_copies_.push_back({index, output});
        Locate(id, output_copies_.back().source);
        LocateInOutput(static_cast<int32_t>(index), 0, output);
      } else {
        Locate(id, output);
      }
    }
  }

  const Window* MakeWindow(const Chain& chain, int32_t stage) {
    PreparedCall& producer = calls_[chain.first_step + stage];
    const TensorId id = program_.calls[producer.id].outputs[0];
    if (plan_.placements[id].window_rows == 0) return nullptr;
    auto window = std::make_unique<Window>();
    window->start = producer.op.output(0).as<std::byte>();
    window->views.push_back(&producer.op.output(0));
    for (int32_t later = stage + 1; later < chain.step_count; ++later) {
      PreparedCall& reader = calls_[chain.first_step + later];
      const std::vector<TensorId>& inputs = program_.calls[reader.id].inputs;
      for (size_t index = 0; index < inputs.size(); ++index) {
        if (inputs[index] == id) window->views.push_back(&reader.operands.inputs()[index]);
      }
    }
    return windows_.emplace_back(std::move(window)).get();
  }

  void AddStripTasks(const Chain& chain) {
    std::vector<const Window*> windows;
    windows.reserve(chain.step_count);
    for (int32_t stage = 0; stage < chain.step_count; ++stage) {
      windows.push_back(MakeWindow(chain, stage));
    }
    std::vector<int64_t> first_rows(chain.step_count);
    const StripSchedule schedule = ScheduleStrips(program_, plan_, chain).value();
    for (const Strip& strip : schedule.strips) {
      Task task{.call = &calls_[chain.first_step + strip.stage], .rows = strip.rows};
      const TensorId id = program_.calls[task.call->id].outputs[0];
      int64_t& first_row = first_rows[strip.stage];
      // The first strip also moves the window: back from where the last run left it.
      if (strip.rows.begin == 0 || strip.rows.end - first_row > plan_.placements[id].window_rows) {
        task.window = windows[strip.stage];
      }
      if (task.window != nullptr) {
        const int64_t row_bytes = RowBytes(program_.tensors[id]);
        task.dropped_bytes = strip.keep_from * row_bytes;
        task.slide_bytes = (strip.keep_from - first_row) * row_bytes;
        task.kept_bytes = (strip.rows.begin - strip.keep_from) * row_bytes;
        first_row = strip.keep_from;
      }
      tasks_.push_back(task);
    }
  }

  void BindInputs(std::span<const TensorView> inputs) {
    if (inputs.size() != program_.inputs.size()) {
      ThrowInvalid("the model has {} inputs, and {} were given", program_.inputs.size(),
                   inputs.size());
    }
    for (int index = 0; index < std::ssize(inputs); ++index) {
      CheckInput(program_, index, inputs[index]);
    }
    for (const PortUse& use : input_uses_) {
      use.view->data = inputs[use.port].as<std::byte>() + use.offset_bytes;
    }
  }

  // Kernels address rows from row 0, which may now lie before the arena.
  static void MoveViews(const Task& task) {
    const uintptr_t row_zero = reinterpret_cast<uintptr_t>(task.window->start) - task.dropped_bytes;
    for (TensorView* view : task.window->views) view->data = reinterpret_cast<void*>(row_zero);
  }

  static void Slide(const Task& task) {
    if (task.kept_bytes == 0) return;
    std::memmove(task.window->start, task.window->start + task.slide_bytes, task.kept_bytes);
  }

  void RunKernel(const Task& task) const {
    const PreparedCall& call = *task.call;
    if (call.kernel != nullptr) call.kernel->Run(call.op, {*call.pool, call.workspace, task.rows});
  }

  // Sliding is charged to the layer that needs the room, and is done once however often the probe
  // repeats the kernel.
  void RunProbed(const Task& task, Probe& probe) const {
    const PreparedCall& call = *task.call;
    bool slid = false;
    probe.OnCall({call.id, &call.op, task.rows, call.workspace, call.live_bytes}, [&] {
      if (!std::exchange(slid, true)) Slide(task);
      RunKernel(task);
    });
  }

  std::shared_ptr<const VerifiedProgram> verified_;
  const ProgramDef& program_;
  ThreadPool& pool_;
  ThreadPool calling_thread_{1};
  StaticPlan plan_;
  int64_t peak_bytes_ = 0;
  std::shared_ptr<std::byte> own_arena_;
  std::byte* arena_;
  std::vector<std::shared_ptr<std::byte>> output_storage_;
  std::span<std::byte* const> lent_outputs_;

  std::vector<PreparedCall> calls_;  // By step.
  std::vector<std::unique_ptr<Window>> windows_;
  std::vector<Task> tasks_;
  std::vector<PortUse> input_uses_;
  std::vector<PortUse> output_uses_;
  std::vector<OutputCopy> output_copies_;
  std::vector<TensorView> outputs_;
  std::vector<Draw*> draws_;  // Of the calls that are not pure.
  uint64_t next_run_ = 0;
};

}  // namespace

std::unique_ptr<Executor> MakeGraphExecutor(std::shared_ptr<const VerifiedProgram> program,
                                            ThreadPool& pool,
                                            std::span<void* const> device_handles) {
  return std::make_unique<GraphExecutor>(std::move(program), pool, device_handles);
}

std::unique_ptr<Executor> MakeGraphExecutorIn(const LentMemory& memory,
                                              std::shared_ptr<const VerifiedProgram> program,
                                              ThreadPool& pool,
                                              std::span<void* const> device_handles) {
  return std::make_unique<GraphExecutor>(std::move(program), pool, device_handles, &memory);
}

}  // namespace lamina
