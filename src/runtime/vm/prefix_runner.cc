#include "runtime/vm/prefix_runner.h"

#include <cstring>

#include "runtime/graph/graph_executor.h"

namespace lamina {

PrefixRunner::PrefixRunner(Registers& registers, ThreadPool& threads)
    : registers_(registers),
      handover_(FindHandover(registers.program(), registers.plan()->prefix_calls())) {
  const StaticPrefix& prefix = *registers.plan()->prefix;
  const MemoryPool::Lease arena = TakeMemory();
  for (const TensorId id : handover_.tensors) outputs_.push_back(registers[id].memory.data());
  const LentMemory memory{{arena.data(), static_cast<size_t>(prefix.plan.arena_bytes)}, outputs_};
  executor_ =
      MakeGraphExecutorIn(memory, Verify(PrefixProgram(registers.program(), prefix)), threads);
  registers.FreeAll();
}

MemoryPool::Lease PrefixRunner::TakeMemory() {
  for (const TensorId id : handover_.tensors) {
    Register& value = registers_[id];
    value.memory = registers_.Allocate(id, value.view.size_bytes());
    value.view.data = value.memory.data();
  }
  return registers_.AllocateWorkspace(0, registers_.plan()->prefix->plan.arena_bytes);
}

size_t PrefixRunner::Run(std::span<const TensorView> inputs, uint64_t number, Probe* probe,
                         const StopSignal& stop) {
  const MemoryPool::Lease arena = TakeMemory();
  executor_->SetNextRun(number);
  executor_->Run(inputs, probe, stop);
  for (size_t index = 0; index < handover_.tensors.size(); ++index) {
    const TensorView& made = executor_->outputs()[index];
    void* own = registers_[handover_.tensors[index]].view.data;
    // An output may lie inside another, which the VM can free or overwrite before it.
    if (made.data != own && made.count() > 0) std::memcpy(own, made.data, made.size_bytes());
  }
  return handover_.position;
}

}  // namespace lamina
