#pragma once

#include <vector>

#include "program/bytecode/control.h"
#include "runtime/vm/registers.h"

namespace lamina {

// The state of one Loop or Scan from trip to trip.
class LoopState {
 public:
  LoopState(const Call& call, const Function& body, Registers& registers);

  // Takes the call's inputs. Calling it again starts afresh.
  void Begin();
  // Whether there is another trip. If so, it sets the body's parameters.
  bool StartTrip();
  // Moves from the body's results.
  void FinishTrip(std::span<Register> results);
  // Sets the call's outputs.
  void End();
  // Lets go of all memory, after a run that failed.
  void Abandon();

 private:
  // The slices of one output, so far.
  struct Stack {
    MemoryPool::Lease memory;
    Shape slice_shape;
    int64_t slice_bytes = 0;
    int64_t capacity = 0;  // In slices.
  };

  TensorId scanned_input(size_t index) const { return call_.inputs[signature_.carried + index]; }
  TensorId stacked_output(size_t index) const { return call_.outputs[signature_.carried + index]; }

  int64_t ScanLength();
  void SetCounter(TensorId parameter, int64_t value);
  Register SliceOfScanned(size_t index, TensorId parameter);
  Register InLoopsOwnSpace(TensorId parameter, Register value);
  void Push(size_t index, const TensorView& slice);
  void Grow(size_t index);
  Shape StackedShape(size_t index) const;
  Shape EmptyStackShape(size_t index) const;

  const Call& call_;
  const Function& body_;
  Registers& registers_;
  LoopSignature signature_;
  std::vector<Register> carried_;
  std::vector<Stack> stacks_;
  int64_t trip_ = 0;
  int64_t trip_limit_ = 0;
  bool condition_ = true;
};

}  // namespace lamina
