#pragma once

#include <string>
#include <vector>

#include "base/function_ref.h"
#include "program/bytecode/control.h"

namespace lamina {

// The largest sizes that a program's runs reach.
struct SizeBounds {
  std::vector<int64_t> tensor_bytes;                  // By TensorId; 0 for a constant.
  std::vector<std::vector<int64_t>> workspace_bytes;  // By CallId, then by kernel.
  std::vector<InputSet> unlike_output;  // By CallId: inputs that can differ from output 0 in form.
};

// Thrown, in the place of an Error, where a size has no bound.
struct Unbounded {
  std::string reason;
};

// Runs a program on shapes alone, and on the small tensors that shapes are computed from. Whatever
// a real run would take from its data, such as a branch or a count of boxes, is picked instead.
class ShapeRun {
 public:
  using Picker = FunctionRef<int64_t(int64_t least, int64_t most)>;

  // `kernels` has, for each call, those whose workspace is wanted. Both must outlive this.
  ShapeRun(const ProgramDef& program, int threads,
           const std::vector<std::vector<KernelChoice>>& kernels);

  // Raises the bounds. Throws an Error where a real run with these sizes would.
  void Run(std::span<const Shape> inputs, const Picker& pick);

  const SizeBounds& bounds() const { return bounds_; }
  int64_t work() const { return work_; }  // Of the last run: about the shape rules that it applied.

 private:
  struct Value {
    Shape shape;
    Tensor contents;  // Undefined unless they are known.
  };
  using Values = std::vector<Value>;
  struct Loop;

  void Set(TensorId id, Value value);
  void Reserve(TensorId id, int64_t bytes);
  Values RunFunction(FunctionId id, Values arguments);
  Values RunIf(const Call& call, FunctionId then_branch, FunctionId else_branch);

  void RunKernel(CallId id);
  bool IsSettled(CallId id) const;
  bool ReadInputs(const Call& call);
  void StandInForUnknownShapeInputs(const Call& call, const Operation& op);
  void NoteNeeds(CallId id, const Operation& op, bool knows_shape_inputs);
  bool EvaluateOutputs(const Call& call, const Operation& op, bool knows_inputs);
  void PickOpenDims(const Shape& inferred, Shape& largest);

  Values RunLoop(const Call& call, FunctionId body);
  Loop StartLoop(const Call& call, FunctionId body);
  void RunTrip(Loop& loop, std::optional<int64_t> trip);
  bool RunAllTripsAsOne(Loop& loop);
  void RunTripByTrip(Loop& loop);
  Values EndLoop(Loop& loop);

  const ProgramDef& program_;
  int threads_;
  const std::vector<std::vector<KernelChoice>>& kernels_;
  SizeBounds bounds_;
  Values values_;
  std::vector<bool> has_run_;  // By CallId.

  const Picker* pick_ = nullptr;
  int64_t work_ = 0;
  bool needs_exact_shapes_ = false;  // While one trip stands for all of a loop that can be counted.
  std::vector<TensorView> inputs_;   // Of the call at hand.
  std::vector<TensorView> outputs_;
  DimRange last_count_;  // The bound and the pick for that call, if it has made one.
};

}  // namespace lamina
