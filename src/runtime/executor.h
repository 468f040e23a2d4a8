#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/stop_signal.h"
#include "base/thread_pool.h"
#include "program/verify/verify.h"
#include "runtime/probe.h"

namespace lamina {

// Memory that an executor has used: its arena, and whatever the VM took beyond a plan.
struct MemoryUse {
  int64_t reserved_bytes = 0;                // The arena, or all that the VM's pool holds.
  int64_t peak_bytes = 0;                    // The most that was alive at once.
  std::vector<int64_t> function_peak_bytes;  // The same while each function ran, by FunctionId.
  int64_t texture_bytes = 0;                 // On the GPU, as its driver reports them.
};

// Runs one program, on one thread at a time.
class Executor {
 public:
  virtual ~Executor() = default;

  virtual ExecutorKind kind() const = 0;
  virtual const ProgramDef& program() const = 0;

  // Reads `inputs` in place, in the program's order, after checking their types and shapes. They
  // must not be this executor's own outputs. Once warm, a run on repeated shapes never allocates.
  // The input of a planned state is written too, and its output lies there afterwards.
  // After an exception the executor can run again.
  virtual void Run(std::span<const TensorView> inputs, Probe* probe, const StopSignal& stop) = 0;

  // Dense, in the ONNX layout, and valid until the next run.
  virtual std::span<const TensorView> outputs() const = 0;

  virtual MemoryUse memory_use() const = 0;

  // Random operators draw by the number of the run, which otherwise counts up from 0.
  virtual void SetNextRun(uint64_t number) = 0;

  // The time that building a device's programs took, before any run.
  virtual double device_build_us() const { return 0; }
};

// The pool must outlive the executor. Throws if the graph executor is asked to run a program that
// has no plan, or if a plan for the pool's thread count breaks the stored budget.
std::unique_ptr<Executor> MakeExecutor(std::shared_ptr<const VerifiedProgram> program,
                                       ExecutorKind kind, ThreadPool& pool);

// Throws, naming the input and what was expected, unless `value` fits input `index`.
void CheckInput(const ProgramDef& program, int index, const TensorView& value);
void CheckInputShape(const ProgramDef& program, int index, const Shape& shape);

}  // namespace lamina
