#include "runtime/vm/registers.h"

#include "base/prefetch.h"
#include "program/bytecode/control.h"
#include "program/state.h"
#include "runtime/executor.h"

namespace lamina {
namespace {

// Rules take a null pointer to mean an unknown value, which an empty tensor's is not.
TensorView WithNonNullData(TensorView view) {
  if (view.data == nullptr) view.data = MemoryPool::Lease().data();
  return view;
}

}  // namespace

int SymbolTable::Bind(const Shape& declared, const Shape& actual) {
  for (int axis = 0; axis < declared.rank(); ++axis) {
    if (!IsSymbol(declared[axis]) || !IsKnown(actual[axis])) continue;
    int64_t& value = values_[SymbolIndex(declared[axis])];
    if (value == kUnknownDim) {
      value = actual[axis];
      bound_.push_back(SymbolIndex(declared[axis]));
    }
    if (value != actual[axis]) return axis;
  }
  return -1;
}

void SymbolTable::Clear() {
  for (const int64_t symbol : bound_) values_[symbol] = kUnknownDim;
  bound_.clear();
}

[[gnu::cold]] Registers::Registers(const ProgramDef& program, int threads,
                                   std::span<void* const> device_handles,
                                   std::span<std::byte> block)
    : program_(program),
      registers_(program.tensors.size()),
      device_handles_(device_handles.begin(), device_handles.end()),
      leaves_model_(program.tensors.size()),
      input_symbols_(program.symbols.size()) {
  if (program.vm_plan) planned_.emplace(program, threads, pool_, output_pool_, block);
  device_handles_.resize(registers_.size());
  for (TensorId id = 0; id < std::ssize(registers_); ++id) {
    registers_[id].view = WithNonNullData(DeclaredView(program, id));
    if (device_handles_[id] != nullptr) registers_[id].view.data = device_handles_[id];
  }
  const std::vector<int32_t> stored_in = StoredInInputs(program);
  for (const Port& output : program.outputs)
    leaves_model_[output.tensor] = stored_in[output.tensor] < 0;
  MarkWhatLeaves(program.functions[0]);
}

void Registers::MarkWhatLeaves(const Function& function) {
  for (auto step = function.code.rbegin(); step != function.code.rend(); ++step) {
    if (step->opcode != Opcode::kView && step->opcode != Opcode::kCall) continue;
    const Call& call = program_.calls[step->operands[0]];
    if (step->opcode == Opcode::kView) {
      if (leaves_model_[call.outputs[0]]) leaves_model_[call.inputs[0]] = true;
      continue;
    }
    const ControlKind kind = ControlKindOf(call.op);
    if (kind != ControlKind::kIf && kind != ControlKind::kFunction) continue;
    const Function& callee = program_.functions[step->operands[1]];
    for (size_t index = 0; index < call.outputs.size(); ++index) {
      if (leaves_model_[call.outputs[index]]) leaves_model_[callee.results()[index]] = true;
    }
    MarkWhatLeaves(callee);
  }
}

void Registers::PrefetchOutput(TensorId id) const {
  PrefetchObject(&registers_[id]);
  PrefetchObject(&device_handles_[id]);
  if (planned_) PrefetchObject(&plan()->tensors[id]);
}

void Registers::SetInputs(std::span<const TensorView> inputs) {
  if (inputs.size() != program_.inputs.size()) {
    ThrowInvalid("the model takes {} inputs, not {}", program_.inputs.size(), inputs.size());
  }
  input_symbols_.Clear();
  for (int index = 0; index < std::ssize(inputs); ++index) {
    const Port& port = program_.inputs[index];
    const Shape& declared = program_.tensors[port.tensor].shape;
    CheckInput(program_, index, inputs[index]);
    const int axis = input_symbols_.Bind(declared, inputs[index].shape);
    if (axis >= 0) {
      ThrowInvalid("input '{}' has the shape {}, but its axis {} is '{}', which is {} elsewhere",
                   port.name, inputs[index].shape.ToString(), axis,
                   program_.symbols[SymbolIndex(declared[axis])],
                   input_symbols_.Resolve(declared[axis]));
    }
    registers_[port.tensor].view = WithNonNullData(inputs[index]);
  }
}

void Registers::Set(TensorId id, Register value) {
  CheckShape(id, value.view.shape);
  registers_[id] = std::move(value);
}

void Registers::CheckShape(TensorId id, const Shape& shape) const {
  const TensorDef& declared = program_.tensors[id];
  if (!MayBeEqual(declared.shape, shape)) {
    ThrowInvalid("'{}' has the shape {}, but was compiled as {}", declared.name, shape.ToString(),
                 DescribeDims(program_, declared.shape));
  }
}

MemoryPool::Lease Registers::Allocate(TensorId id, int64_t size) {
  if (planned_) {
    if (auto lease = planned_->Take(plan()->tensors[id], size)) return *std::move(lease);
    planned_->AllowExcess(program_.tensors[id].name, size);
  }
  return PoolFor(id).Allocate(size);
}

MemoryPool::Lease Registers::AllocateWorkspace(CallId call, int64_t size) {
  if (planned_) {
    if (auto lease = planned_->TakeWorkspace(call, size)) return *std::move(lease);
    planned_->AllowExcess("workspace", size);
  }
  return pool_.Allocate(size);
}

MemoryPool::Lease Registers::AllocateResult(size_t output, int64_t size) {
  if (planned_) {
    if (auto lease = planned_->Take(plan()->results[output], size)) return *std::move(lease);
    planned_->AllowExcess(program_.outputs[output].name, size);
  }
  return output_pool_.Allocate(size);
}

MemoryPool::Lease Registers::AllocateNextTurn(TensorId parameter, int64_t size) {
  const Slot& slot = plan()->tensors[parameter];
  const int turn = planned_->IsFirstTurn(slot, registers_[parameter].view.data) ? 1 : 0;
  if (auto lease = planned_->Take(slot, size, turn)) return *std::move(lease);
  planned_->AllowExcess(program_.tensors[parameter].name, size);
  return pool_.Allocate(size);
}

void Registers::FreeAll() {
  for (Register& value : registers_) value.memory.Reset();
}

int64_t SoleValue(const TensorView& view, std::string_view what) {
  if (view.count() != 1) {
    ThrowInvalid("{} must be one value, not {}", what, view.shape.ToString());
  }
  return view.IntAt(0);
}

}  // namespace lamina
