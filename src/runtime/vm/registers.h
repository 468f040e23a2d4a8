#pragma once

#include <vector>

#include "program/program.h"
#include "runtime/vm/planned_block.h"

namespace lamina {

// A tensor while the VM runs. Copies share the elements.
struct Register {
  TensorView view;
  MemoryPool::Lease memory;  // Empty for a model input or a constant.
};

// The values of symbolic dimensions, among tensors that are compared with their declared shapes.
class SymbolTable {
 public:
  explicit SymbolTable(size_t symbol_count) : values_(symbol_count, kUnknownDim) {
    bound_.reserve(symbol_count);
  }

  // Gives the first axis at which `actual` contradicts an earlier value of a symbol, or -1.
  int Bind(const Shape& declared, const Shape& actual);
  // A known dimension as it is, a symbol's value, or kUnknownDim.
  int64_t Resolve(int64_t dim) const { return IsSymbol(dim) ? values_[SymbolIndex(dim)] : dim; }
  void Clear();

 private:
  std::vector<int64_t> values_;
  std::vector<int64_t> bound_;
};

// One register for each of the program's tensors. No function is recursive, so one set serves all.
// A register's shape always fits the declared one, which is what kernels were chosen for.
class Registers {
 public:
  Registers(const ProgramDef& program, int threads, std::span<void* const> device_handles,
            std::span<std::byte> block);

  const ProgramDef& program() const { return program_; }
  Register& operator[](TensorId id) { return registers_[id]; }
  const Register& operator[](TensorId id) const { return registers_[id]; }
  // Asks the processor for all that allocating the tensor will read.
  void PrefetchOutput(TensorId id) const;

  // Null for a tensor in the host's memory.
  void* device_handle(TensorId id) const { return device_handles_[id]; }

  void SetInputs(std::span<const TensorView> inputs);
  // Throws if the value's shape contradicts the declared one.
  void Set(TensorId id, Register value);
  void CheckShape(TensorId id, const Shape& shape) const;
  void FreeAll();

  // Null unless the program has a plan for the VM.
  const VmPlan* plan() const { return planned_ ? &planned_->plan() : nullptr; }
  // These give what the plan has set aside or, failing that, memory from a pool.
  MemoryPool::Lease Allocate(TensorId id, int64_t size);
  MemoryPool::Lease AllocateWorkspace(CallId call, int64_t size);
  MemoryPool::Lease AllocateResult(size_t output, int64_t size);
  // For the value that a loop's parameter will have next. Only with a plan.
  MemoryPool::Lease AllocateNextTurn(TensorId parameter, int64_t size);

  // The pool for a tensor. The model's outputs have their own, as they are not intermediates.
  MemoryPool& PoolFor(TensorId id) { return leaves_model_[id] ? output_pool_ : pool_; }
  MemoryPool& pool() { return pool_; }
  const MemoryPool& pool() const { return pool_; }
  MemoryPool& output_pool() { return output_pool_; }

  const SymbolTable& input_symbols() const { return input_symbols_; }

 private:
  void MarkWhatLeaves(const Function& function);

  const ProgramDef& program_;
  MemoryPool pool_;
  MemoryPool output_pool_;
  std::optional<PlannedBlock> planned_;
  std::vector<Register> registers_;
  std::vector<void*> device_handles_;
  std::vector<bool> leaves_model_;
  SymbolTable input_symbols_;
};

// The value of a bool or int64 tensor that must have one element.
int64_t SoleValue(const TensorView& view, std::string_view what);

}  // namespace lamina
