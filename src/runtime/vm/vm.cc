#include "runtime/vm/vm.h"

#include <algorithm>
#include <cstring>

#include "platform/denormals.h"
#include "program/state.h"
#include "runtime/vm/call_site.h"
#include "runtime/vm/lookahead.h"
#include "runtime/vm/loop.h"
#include "runtime/vm/prefix_runner.h"

namespace lamina {
namespace {

class VirtualMachine final : public Executor {
 public:
  VirtualMachine(std::shared_ptr<const VerifiedProgram> program, ThreadPool& threads,
                 std::span<void* const> device_handles, std::span<std::byte> block)
      : verified_(std::move(program)),
        program_(verified_->def()),
        threads_(threads),
        registers_(program_, threads.threads(), device_handles, block),
        shapes_{registers_, threads.threads(), SymbolTable(program_.symbols.size())},
        sites_(program_.calls.size()),
        owners_(program_.tensors.size(), -1),
        stored_in_(StoredInInputs(program_)),
        appended_in_(AppendedInInputs(program_)),
        function_peaks_(program_.functions.size()) {
    Load(0, 1, false);
    if (Lookahead::IsWorthwhile(program_)) lookahead_.emplace(registers_, KernelSites());
    if (program_.vm_plan && program_.vm_plan->prefix) prefix_.emplace(registers_, threads);
    outputs_.reserve(program_.outputs.size());
  }

  ExecutorKind kind() const override { return ExecutorKind::kVm; }
  const ProgramDef& program() const override { return program_; }
  std::span<const TensorView> outputs() const override { return outputs_; }

  void SetNextRun(uint64_t number) override { next_run_ = number; }

  MemoryUse memory_use() const override {
    const int64_t planned = registers_.plan() != nullptr ? registers_.plan()->arena_bytes : 0;
    return {planned + registers_.pool().reserved_bytes(), function_peaks_[0], function_peaks_};
  }

  void Run(std::span<const TensorView> inputs, Probe* probe, const StopSignal& stop) override {
    platform::FlushDenormals flush;
    flush_ = &flush;
    registers_.SetInputs(inputs);
    for (Draw* draw : draws_) *draw = {draw->layer, next_run_};
    ++next_run_;
    const StopScope polled(stop);
    outputs_.clear();
    results_.clear();
    registers_.pool().BeginRun();
    registers_.output_pool().BeginRun();
    probe_ = probe;
    stop_ = &stop;
    try {
      Interpret(inputs);
      stop.Check();  // The time may have run out in the last kernel.
      CopyBorrowedResults();
    } catch (const Error& error) {
      const Call* call = CallAtFault();
      Abandon();
      if (call == nullptr) throw;
      RethrowWithContext(error, CallLabel(*call));
    } catch (...) {
      Abandon();
      throw;
    }
    registers_.pool().EndRun();
    registers_.output_pool().EndRun();
    for (const Register& result : results_) outputs_.push_back(result.view);
  }

 private:
  // What the VM keeps for one of the program's calls.
  struct Site {
    ControlKind control = ControlKind::kNone;
    std::unique_ptr<CallSite> kernel;
    std::unique_ptr<LoopState> loop;
    Draw next_draw;
  };

  struct Frame {
    FunctionId function = 0;
    const Instruction* call_instruction = nullptr;  // Null for the main function.
    int64_t caller_peak_bytes = 0;
  };

  [[gnu::cold]] void Load(FunctionId id, size_t depth, bool in_loop) {
    const Function& function = program_.functions[id];
    frames_.reserve(depth);
    results_.reserve(function.results().size());
    for (const TensorId parameter : function.parameters) owners_[parameter] = id;
    for (const Instruction& instruction : function.code) {
      if (instruction.opcode != Opcode::kShape && instruction.opcode != Opcode::kCall) continue;
      const Call& call = program_.calls[instruction.operands[0]];
      Site& site = sites_[instruction.operands[0]];
      for (const TensorId output : call.outputs) owners_[output] = id;
      site.control = ControlKindOf(call.op);
      if (site.control == ControlKind::kNone) {
        site.kernel = std::make_unique<CallSite>(program_, call, in_loop);
        site.next_draw.layer = call.provenance.name;
        if (!call.def->pure) draws_.push_back(&site.next_draw);
        continue;
      }
      const FunctionId callee = instruction.operands[1];
      if (site.control == ControlKind::kLoop || site.control == ControlKind::kScan) {
        site.loop = std::make_unique<LoopState>(call, program_.functions[callee], registers_);
      }
      Load(callee, depth + 1, in_loop || site.loop != nullptr);
    }
  }

  std::vector<const CallSite*> KernelSites() const {
    std::vector<const CallSite*> kernels;
    kernels.reserve(sites_.size());
    for (const Site& site : sites_) kernels.push_back(site.kernel.get());
    return kernels;
  }

  void Interpret(std::span<const TensorView> inputs) {
    const bool traced = probe_ != nullptr && probe_->wants_instructions();
    current_ = nullptr;
    const Instruction* next = Enter(0);
    if (prefix_) {
      if (traced) probe_->OnInstruction(Opcode::kInvoke);
      next += prefix_->Run(inputs, next_run_ - 1, probe_, *stop_);
    }
    while (next != nullptr) {
      current_ = next;
      if (traced) probe_->OnInstruction(next->opcode);
      next = Execute(*next);
    }
  }

  // Gives the next instruction, or null when the main function has returned.
  const Instruction* Execute(const Instruction& instruction) {
    const std::vector<int32_t>& operands = instruction.operands;
    switch (instruction.opcode) {
      case Opcode::kShape:
        if (lookahead_ && frames_.size() == 1) lookahead_->Pass(instruction);
        prepared_ = &sites_[operands[0]].kernel->Prepare(shapes_);
        break;
      case Opcode::kAllocate:
        Allocate(operands[0]);
        break;
      case Opcode::kInvoke:
        Invoke(operands[0]);
        break;
      case Opcode::kView:
        View(operands[0]);
        break;
      case Opcode::kFree:
        for (const TensorId id : operands) registers_[id].memory.Reset();
        break;
      case Opcode::kCall:
        PassArguments(operands[0], operands[1]);
        return Enter(operands[1]);
      case Opcode::kReturn:
        return Return(operands);
      case Opcode::kBranch:
        if (!Condition(operands[0])) return Target(operands[1]);
        break;
      case Opcode::kJump:
        return Target(operands[0]);
      case Opcode::kLoopBegin:
        Report(operands[0], nullptr, [&] { sites_[operands[0]].loop->Begin(); });
        break;
      case Opcode::kLoopTest:
        stop_->Check();
        if (!sites_[operands[0]].loop->StartTrip()) return Target(operands[1]);
        break;
      case Opcode::kLoopNext:
        sites_[operands[0]].loop->FinishTrip(results_);
        results_.clear();
        return Target(operands[1]);
      case Opcode::kLoopEnd:
        sites_[operands[0]].loop->End();
        break;
    }
    return &instruction + 1;
  }

  const Instruction* Target(int32_t position) const {
    return &program_.functions[frames_.back().function].code[position];
  }

  // Does a call's work, through the probe if there is one.
  template <typename Work>
  void Report(CallId id, const Operation* op, const Work& work) {
    if (probe_ == nullptr) return work();
    probe_->OnCall({id, op, std::nullopt, workspace_, registers_.pool().live_bytes()}, work);
  }

  void Allocate(CallId call_id) {
    const Call& call = program_.calls[call_id];
    for (size_t index = 0; index < call.outputs.size(); ++index) {
      const TensorId id = call.outputs[index];
      Register& output = registers_[id];
      void* data = registers_.device_handle(id);
      if (appended_in_[id] >= 0)
        data = registers_[program_.inputs[appended_in_[id]].tensor].view.data;
      if (data == nullptr) {
        output.memory = MemoryForOutput(call_id, index);
        data = output.memory.data();
      }
      prepared_->outputs[index].data = data;
      output.view = prepared_->outputs[index];
    }
    workspace_memory_ = registers_.AllocateWorkspace(call_id, prepared_->workspace_bytes);
    workspace_ = {workspace_memory_.data(), static_cast<size_t>(prepared_->workspace_bytes)};
  }

  MemoryPool::Lease MemoryForOutput(CallId id, size_t index) {
    const Call& call = program_.calls[id];
    const TensorId output = call.outputs[index];
    const int64_t size = prepared_->output_bytes[index];
    if (index > 0) return registers_.Allocate(output, size);
    if (const Register* overwritten = OverwrittenInput(id)) return overwritten->memory;
    if (call.def->extends_input == nullptr || registers_.plan() != nullptr) {
      return registers_.Allocate(output, size);
    }
    PointAtInputs(call);
    if (!call.def->extends_input(prepared_->op)) return registers_.Allocate(output, size);
    const Register& start = registers_[call.inputs[0]];
    return registers_.PoolFor(output).Extend(start.memory, start.view.data, start.view.size_bytes(),
                                             size);
  }

  // The input that the plan has the call overwrite, if this run's shapes allow it.
  const Register* OverwrittenInput(CallId id) {
    const int index = registers_.plan() != nullptr ? registers_.plan()->overwritten_inputs[id] : -1;
    if (index < 0) return nullptr;
    const Register& input = registers_[program_.calls[id].inputs[index]];
    const bool fits = input.view.shape == prepared_->outputs[0].shape &&
                      input.view.size_bytes() == prepared_->output_bytes[0];
    const bool is_whole = input.memory.is_only_one() && input.memory.data() == input.view.data;
    return fits && is_whole ? &input : nullptr;
  }

  void PointAtInputs(const Call& call) {
    for (size_t index = 0; index < call.inputs.size(); ++index) {
      const TensorId id = call.inputs[index];
      if (id != kNoTensor) prepared_->inputs[index].data = registers_[id].view.data;
    }
  }

  void Invoke(CallId id) {
    stop_->Check();
    const Call& call = program_.calls[id];
    PreparedCall& prepared = *prepared_;
    PointAtInputs(call);
    if (!call.def->pure) {
      prepared.op.draw = sites_[id].next_draw;
      ++sites_[id].next_draw.use;
    }
    flush_->Set(call.numerics.flushes());
    const RunContext context{threads_, workspace_};
    Report(id, &prepared.op, [&] {
      for (size_t index = 0; index < prepared.bounds.size(); ++index) {
        prepared.outputs[index].shape = prepared.bounds[index];
      }
      if (prepared.has_work) prepared.kernel->Run(prepared.op, context);
    });
    for (size_t index = 0; index < prepared.bounds.size(); ++index) {
      registers_.CheckShape(call.outputs[index], prepared.outputs[index].shape);
      registers_[call.outputs[index]].view.shape = prepared.outputs[index].shape;
    }
    workspace_memory_.Reset();
    workspace_ = {};
  }

  void View(CallId id) {
    const Call& call = program_.calls[id];
    PointAtInputs(call);
    if (stored_in_[call.outputs[0]] >= 0) return Store(id);
    const Register& input = registers_[call.inputs[0]];
    prepared_->outputs[0].data = input.view.data;
    Report(id, &prepared_->op, [&] {
      registers_[call.outputs[0]] = {prepared_->outputs[0], input.memory};
    });
  }

  // Copies a state's new value over the old.
  void Store(CallId id) {
    const Call& call = program_.calls[id];
    const TensorView& value = registers_[call.inputs[0]].view;
    const TensorView& state = registers_[program_.inputs[stored_in_[call.outputs[0]]].tensor].view;
    registers_.CheckShape(call.outputs[0], value.shape);
    prepared_->outputs[0].data = state.data;
    Report(id, &prepared_->op, [&] {
      if (state.data != value.data) std::memmove(state.data, value.data, state.size_bytes());
    });
    registers_[call.outputs[0]] = {state};
  }

  bool Condition(CallId id) {
    const TensorView& condition = registers_[program_.calls[id].inputs[0]].view;
    bool holds = false;
    Report(id, nullptr, [&] { holds = SoleValue(condition, "the condition") != 0; });
    return holds;
  }

  // A branch has no parameters, and a loop has set its body's already.
  void PassArguments(CallId id, FunctionId callee) {
    if (sites_[id].control != ControlKind::kFunction) return;
    const std::vector<TensorId>& arguments = program_.calls[id].inputs;
    const std::vector<TensorId>& parameters = program_.functions[callee].parameters;
    Report(id, nullptr, [&] {
      for (size_t index = 0; index < arguments.size(); ++index) {
        registers_.Set(parameters[index], registers_[arguments[index]]);
      }
    });
  }

  const Instruction* Enter(FunctionId id) {
    MemoryPool& pool = registers_.pool();
    frames_.push_back({id, current_, pool.ExchangePeak(pool.live_bytes())});
    if (probe_ != nullptr) probe_->OnEnterFunction(id);
    return program_.functions[id].code.data();
  }

  const Instruction* Return(const std::vector<TensorId>& results) {
    const Frame frame = frames_.back();
    for (const TensorId id : results) results_.push_back(registers_[id]);
    for (const TensorId id : results) {
      if (owners_[id] == frame.function) registers_[id].memory.Reset();
    }
    MemoryPool& pool = registers_.pool();
    function_peaks_[frame.function] = std::max(function_peaks_[frame.function], pool.peak_bytes());
    pool.ExchangePeak(std::max(frame.caller_peak_bytes, pool.peak_bytes()));
    frames_.pop_back();
    if (probe_ != nullptr) probe_->OnLeaveFunction(frame.function);
    if (frame.call_instruction == nullptr) return nullptr;

    current_ = frame.call_instruction;
    const CallId caller = current_->operands[0];
    if (sites_[caller].loop == nullptr) {
      for (size_t index = 0; index < results_.size(); ++index) {
        registers_.Set(program_.calls[caller].outputs[index], std::move(results_[index]));
      }
      results_.clear();
    }
    return current_ + 1;
  }

  // A result may be an input, passed through, and has to outlive it.
  void CopyBorrowedResults() {
    for (size_t index = 0; index < results_.size(); ++index) {
      Register& result = results_[index];
      const TensorId id = program_.outputs[index].tensor;
      if (!result.memory.empty() || program_.tensors[id].is_constant || stored_in_[id] >= 0) {
        continue;
      }
      const int64_t size = result.view.size_bytes();
      result.memory = registers_.AllocateResult(index, size);
      result.view.data = std::memcpy(result.memory.data(), result.view.data, size);
    }
  }

  const Call* CallAtFault() const {
    if (current_ == nullptr || !NamesCall(current_->opcode)) return nullptr;
    return &program_.calls[current_->operands[0]];
  }

  void Abandon() {
    frames_.clear();
    results_.clear();
    workspace_memory_.Reset();
    workspace_ = {};
    registers_.FreeAll();
    for (const Site& site : sites_) {
      if (site.loop != nullptr) site.loop->Abandon();
    }
  }

  std::shared_ptr<const VerifiedProgram> verified_;
  const ProgramDef& program_;
  ThreadPool& threads_;
  Registers registers_;  // Holds the pools, so it comes before everything with a lease.
  std::optional<PrefixRunner> prefix_;
  ShapeContext shapes_;
  std::vector<Site> sites_;
  std::optional<Lookahead> lookahead_;
  std::vector<FunctionId> owners_;  // The function that sets each tensor.
  std::vector<int32_t> stored_in_;
  std::vector<int32_t> appended_in_;
  std::vector<int64_t> function_peaks_;
  std::vector<TensorView> outputs_;
  std::vector<Draw*> draws_;  // Of the sites that are not pure.
  uint64_t next_run_ = 0;

  // The run in progress.
  Probe* probe_ = nullptr;
  const StopSignal* stop_ = nullptr;
  platform::FlushDenormals* flush_ = nullptr;
  const Instruction* current_ = nullptr;
  std::vector<Frame> frames_;
  std::vector<Register> results_;  // Of the function that returned last.
  PreparedCall* prepared_ = nullptr;
  MemoryPool::Lease workspace_memory_;
  std::span<std::byte> workspace_;
};

}  // namespace

std::unique_ptr<Executor> MakeVirtualMachine(std::shared_ptr<const VerifiedProgram> program,
                                             ThreadPool& pool,
                                             std::span<void* const> device_handles,
                                             std::span<std::byte> block) {
  return std::make_unique<VirtualMachine>(std::move(program), pool, device_handles, block);
}

}  // namespace lamina
