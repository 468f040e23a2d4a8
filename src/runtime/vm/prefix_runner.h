#pragma once

#include "program/bounded/static_prefix.h"
#include "runtime/executor.h"
#include "runtime/vm/registers.h"

namespace lamina {

// Has the graph executor run a plan's static prefix, inside the VM's block.
class PrefixRunner {
 public:
  // The registers must have a plan with a prefix, and hold nothing.
  PrefixRunner(Registers& registers, ThreadPool& threads);

  // Sets the registers that are handed over, and gives the position at which the VM goes on.
  size_t Run(std::span<const TensorView> inputs, uint64_t number, Probe* probe,
             const StopSignal& stop);

 private:
  // Takes the same planned space every time. Gives the prefix's arena.
  MemoryPool::Lease TakeMemory();

  Registers& registers_;
  Handover handover_;
  std::vector<std::byte*> outputs_;
  std::unique_ptr<Executor> executor_;
};

}  // namespace lamina
