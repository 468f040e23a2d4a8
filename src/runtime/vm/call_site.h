#pragma once

#include <memory>
#include <vector>

#include "runtime/vm/registers.h"

namespace lamina {

// A call made ready for one set of input shapes and shape-input values.
struct PreparedCall {
  std::vector<int64_t> key;
  std::vector<TensorView> inputs;
  std::vector<TensorView> outputs;
  std::vector<Shape> bounds;  // Only where the kernel lowers its output shapes.
  std::vector<int64_t> output_bytes;
  int64_t workspace_bytes = 0;
  bool has_work = false;  // Not for a view, nor when every output is empty.
  std::unique_ptr<Kernel> kernel;
  Operation op;
};

// What all of a VM's call sites share.
struct ShapeContext {
  Registers& registers;
  int threads = 1;
  SymbolTable symbols;
  std::vector<int64_t> key;
  SpareKernelMemory spare_memory;
};

// One kernel call, which remembers the shapes that it has met.
class CallSite {
 public:
  CallSite(const ProgramDef& program, const Call& call, bool in_loop);

  // For the inputs that the registers hold now. Only new shapes cost more than a comparison.
  PreparedCall& Prepare(ShapeContext& context) {
    return is_static_ && current_ != nullptr ? *current_ : Find(context);
  }

  // These ask for what the next run will read. The second follows pointers that the first fetched.
  void PrefetchPrepared() const;
  void PrefetchOperands(const Registers& registers) const;

 private:
  PreparedCall& Find(ShapeContext& context);
  void MakeKey(ShapeContext& context) const;
  PreparedCall& Vacancy();
  void InferShapes(PreparedCall& prepared, ShapeContext& context) const;
  void CheckAgainstDeclared(const PreparedCall& prepared, ShapeContext& context) const;
  void PrepareKernel(PreparedCall& prepared, const KernelSetup& setup,
                     SpareKernelMemory& spare_memory) const;

  const Call* call_;
  std::vector<int> varying_inputs_;  // Those whose shape, or value as a shape input, can change.
  InputSet constants_;
  bool is_static_ = false;
  size_t capacity_;
  std::vector<std::unique_ptr<PreparedCall>> entries_;
  size_t latest_ = 0;
  size_t next_victim_ = 0;
  PreparedCall* current_ = nullptr;
};

}  // namespace lamina
