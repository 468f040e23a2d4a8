#include "program/bounded/shape_run.h"

#include <algorithm>
#include <cstring>

#include "base/memory.h"

namespace lamina {
namespace {

// Shapes are computed from tensors of a few elements. Larger ones are not followed.
constexpr int64_t kMostFollowedElements = 64;
constexpr int64_t kMostWorkInOneRun = 100'000;
constexpr int kSettledCallsPerWork = 32;

bool HasWorkspaceRule(const Call& call, const Variant& variant) {
  return &variant == &ReferenceVariant() ? call.def->workspace_bytes != nullptr
                                         : variant.workspace_bytes != nullptr;
}

bool ReadsOnlyShapes(const Call& call) { return call.op == "Shape" || call.op == "Size"; }

Unbounded DependsOnValues(const Call& call) {
  return {fmt::format("the output shape of {} depends on data, with no limit", CallLabel(call))};
}

}  // namespace

ShapeRun::ShapeRun(const ProgramDef& program, int threads,
                   const std::vector<std::vector<KernelChoice>>& kernels)
    : program_(program),
      threads_(threads),
      kernels_(kernels),
      values_(program.tensors.size()),
      has_run_(program.calls.size()) {
  bounds_.tensor_bytes.resize(program.tensors.size());
  bounds_.unlike_output.resize(program.calls.size());
  for (const std::vector<KernelChoice>& choices : kernels) {
    bounds_.workspace_bytes.emplace_back(choices.size());
  }
  for (size_t id = 0; id < values_.size(); ++id) {
    const TensorDef& tensor = program.tensors[id];
    values_[id].shape = tensor.shape;
    if (tensor.is_constant && !tensor.is_packed && !tensor.data.bytes.empty()) {
      values_[id].contents = Tensor::Borrow(tensor.dtype, tensor.shape, tensor.data.bytes.data());
    }
  }
}

void ShapeRun::Run(std::span<const Shape> inputs, const Picker& pick) {
  pick_ = &pick;
  work_ = 0;
  needs_exact_shapes_ = false;
  Values arguments;
  for (const Shape& shape : inputs) arguments.push_back({shape});
  RunFunction(0, std::move(arguments));
}

void ShapeRun::Reserve(TensorId id, int64_t bytes) {
  bounds_.tensor_bytes[id] = std::max(bounds_.tensor_bytes[id], bytes);
}

void ShapeRun::Set(TensorId id, Value value) {
  Reserve(id, ByteSize(program_.tensors[id].dtype, value.shape));
  values_[id] = std::move(value);
}

ShapeRun::Values ShapeRun::RunFunction(FunctionId id, Values arguments) {
  const Function& function = program_.functions[id];
  for (size_t index = 0; index < arguments.size(); ++index) {
    Set(function.parameters[index], std::move(arguments[index]));
  }
  work_ += 1 + std::ssize(function.code) / kSettledCallsPerWork;
  if (id != 0 && work_ > kMostWorkInOneRun) {
    throw Unbounded{fmt::format("'{}' runs too often to follow its shapes", function.name)};
  }
  // Instructions come in the fixed groups that bytecode.h lists.
  for (const Instruction* at = function.code.data(); at->opcode != Opcode::kReturn; ++at) {
    if (!NamesCall(at->opcode)) continue;
    const Call& call = program_.calls[at->operands[0]];
    Values results;
    if (at->opcode == Opcode::kShape) {
      RunKernel(at->operands[0]);
    } else if (at->opcode == Opcode::kBranch) {
      results = RunIf(call, at[1].operands[1], at[3].operands[1]);
      at += 3;
    } else if (at->opcode == Opcode::kLoopBegin) {
      results = RunLoop(call, at[2].operands[1]);
      at += 4;
    } else if (at->opcode == Opcode::kCall) {
      for (const TensorId input : call.inputs) results.push_back(values_[input]);
      results = RunFunction(at->operands[1], std::move(results));
    }
    for (size_t index = 0; index < results.size(); ++index) {
      Set(call.outputs[index], std::move(results[index]));
    }
  }
  Values results;
  for (const TensorId result : function.results()) results.push_back(values_[result]);
  return results;
}

ShapeRun::Values ShapeRun::RunIf(const Call& call, FunctionId then_branch, FunctionId else_branch) {
  if (const Tensor& condition = values_[call.inputs[0]].contents;
      condition.defined() && condition.size_bytes() == 1) {
    return RunFunction(ViewOf(condition).IntAt(0) != 0 ? then_branch : else_branch, {});
  }
  std::vector<Values> outcomes;
  for (const FunctionId branch : {then_branch, else_branch}) {
    try {
      outcomes.push_back(RunFunction(branch, {}));
    } catch (const Error&) {  // A branch may suit only other sizes.
      if (branch == else_branch && outcomes.empty()) throw;
    }
  }
  const auto same = [](const Value& a, const Value& b) {
    if (a.shape != b.shape || a.contents.defined() != b.contents.defined()) return false;
    return !a.contents.defined() || a.contents.data() == b.contents.data() ||
           std::memcmp(a.contents.data(), b.contents.data(), a.contents.size_bytes()) == 0;
  };
  if (std::equal(outcomes.front().begin(), outcomes.front().end(), outcomes.back().begin(), same)) {
    return outcomes.front();
  }
  const auto elements = [](const Values& results) {
    int64_t count = 0;
    for (const Value& result : results) count = CheckedAdd(count, result.shape.element_count());
    return count;
  };
  if (elements(outcomes[0]) > elements(outcomes[1])) std::swap(outcomes[0], outcomes[1]);
  return outcomes[(*pick_)(0, 1)];
}

// Whether all its shapes are fixed, and its outputs cannot be known: one visit then says it all.
bool ShapeRun::IsSettled(CallId id) const {
  const Call& call = program_.calls[id];
  if (!has_run_[id] || call.def->bound != nullptr) return false;
  bool reads_data = false;
  for (int index = 0; index < std::ssize(call.inputs); ++index) {
    const TensorId input = call.inputs[index];
    if (input == kNoTensor || program_.tensors[input].is_constant) continue;
    if (!program_.tensors[input].shape.is_static() || call.def->shape_inputs.Has(index)) {
      return false;
    }
    reads_data = reads_data || !values_[input].contents.defined();
  }
  return reads_data && std::none_of(call.outputs.begin(), call.outputs.end(), [&](TensorId output) {
           return values_[output].contents.defined();
         });
}

void ShapeRun::RunKernel(CallId id) {
  if (IsSettled(id)) return;
  const Call& call = program_.calls[id];
  ++work_;
  // Under a plan each append would copy the whole sequence.
  if (call.def->extends_input != nullptr && call.function != 0) {
    throw Unbounded{fmt::format("{} grows a sequence", CallLabel(call))};
  }
  last_count_ = {-1, -1};
  const bool knows_inputs = ReadInputs(call);
  outputs_.assign(call.outputs.size(), {});
  Operation op{call.def, call.opset, &call.attrs, inputs_, outputs_};
  bool knows_shape_inputs = true;
  for (int index = 0; index < op.input_count(); ++index) {
    if (!op.has_input(index)) continue;
    if (program_.tensors[call.inputs[index]].is_constant) op.constant_inputs.Add(index);
    const bool is_missing = call.def->shape_inputs.Has(index) && !op.has_value(index);
    knows_shape_inputs = knows_shape_inputs && !is_missing;
  }
  if (!knows_shape_inputs && needs_exact_shapes_) throw DependsOnValues(call);

  try {
    InferOutputs(op);
  } catch (const Error& error) {
    RethrowWithContext(error, CallLabel(call));
  }
  std::vector<Shape> inferred;
  for (const TensorView& output : outputs_) inferred.push_back(output.shape);
  if (!knows_shape_inputs) StandInForUnknownShapeInputs(call, op);
  if (call.def->bound != nullptr) call.def->bound(op);
  NoteNeeds(id, op, knows_shape_inputs);
  has_run_[id] = true;
  if (call.op == "lamina.Fail") ThrowInvalid("{}", call.attrs.String("message"));
  if (EvaluateOutputs(call, op, knows_inputs)) return;

  for (size_t index = 0; index < outputs_.size(); ++index) {
    const Shape& declared = program_.tensors[call.outputs[index]].shape;
    if (!declared.is_static()) PickOpenDims(inferred[index], outputs_[index].shape);
    values_[call.outputs[index]] = {declared.is_static() ? declared : outputs_[index].shape};
  }
}

// Gives whether the contents of all are known.
bool ShapeRun::ReadInputs(const Call& call) {
  static constexpr int64_t kNoElements = 0;
  inputs_.clear();
  bool knows_all = true;
  for (const TensorId id : call.inputs) {
    TensorView& input = inputs_.emplace_back(DeclaredView(program_, id));
    if (id == kNoTensor) continue;
    Value& value = values_[id];
    input.shape = value.shape;
    if (value.contents.defined()) {
      input.data = value.contents.data();
    } else if (input.count() == 0) {
      input.data = const_cast<int64_t*>(&kNoElements);
    } else {
      knows_all = false;
    }
  }
  return knows_all;
}

// Sets the largest output shapes of a call that reads a size from the data.
void ShapeRun::StandInForUnknownShapeInputs(const Call& call, const Operation& op) {
  if (call.op == "NonMaxSuppression") return;  // Without its limit, its bound is every box.
  const bool takes_part_of_input = call.op == "TopK" || call.op == "Slice";
  for (int index = 0; index < op.output_count(); ++index) {
    const Shape& declared = program_.tensors[call.outputs[index]].shape;
    Shape& shape = op.output(index).shape;
    if (declared.is_static()) shape = declared;
    if (shape.is_static()) continue;
    if (!takes_part_of_input) throw DependsOnValues(call);
    if (!shape.has_rank()) shape = op.input(0).shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (!IsKnown(shape[axis])) shape[axis] = op.input(0).shape[axis];
    }
  }
}

void ShapeRun::NoteNeeds(CallId id, const Operation& op, bool knows_shape_inputs) {
  const Call& call = program_.calls[id];
  for (int index = 0; index < op.output_count(); ++index) {
    if (!op.output(index).shape.is_static()) throw DependsOnValues(call);
    Reserve(call.outputs[index], op.output(index).size_bytes());
  }
  if (call.is_view() || AllOutputsEmpty(op)) return;
  for (int index = 0; index < op.input_count(); ++index) {
    const TensorView& input = op.input(index);
    if (!input.present() || input.shape != op.output(0).shape ||
        ElementSize(input.dtype) != ElementSize(op.output(0).dtype)) {
      bounds_.unlike_output[id].Add(index);
    }
  }
  // A workspace rule may read shape inputs. These two are known to do without.
  const bool can_ask = knows_shape_inputs || call.op == "TopK" || call.op == "NonMaxSuppression";
  for (size_t index = 0; index < kernels_[id].size(); ++index) {
    const auto& [variant, parameters] = kernels_[id][index];
    if (!HasWorkspaceRule(call, *variant)) continue;
    if (!can_ask) throw DependsOnValues(call);
    const KernelSetup setup{threads_, program_.processor.target, &parameters};
    int64_t& most = bounds_.workspace_bytes[id][index];
    most = std::max(most, WorkspaceBytes(*variant, op, setup));
  }
}

// Runs the reference kernel, if the call can be part of a shape's computation.
bool ShapeRun::EvaluateOutputs(const Call& call, const Operation& op, bool knows_inputs) {
  const auto is_half = [](const TensorView& view) { return view.dtype == DType::kFloat16; };
  const auto is_large = [](const TensorView& view) { return view.count() > kMostFollowedElements; };
  const bool computable = knows_inputs && call.def->pure && call.def->run != nullptr &&
                          std::none_of(inputs_.begin(), inputs_.end(), is_half) &&
                          std::none_of(outputs_.begin(), outputs_.end(), is_half);
  if (!computable && !ReadsOnlyShapes(call)) return false;
  if (std::any_of(outputs_.begin(), outputs_.end(), is_large)) return false;

  std::vector<Tensor> results;
  for (TensorView& output : outputs_) {
    output.data = results.emplace_back(Tensor::Zeros(output.dtype, output.shape)).data();
  }
  if (!AllOutputsEmpty(op)) {
    const int64_t size = ReferenceWorkspaceBytes(op);
    const std::shared_ptr<std::byte> workspace = size > 0 ? AllocateBytes(size) : nullptr;
    call.def->run(op, Workspace({workspace.get(), static_cast<size_t>(size)}));
  }
  for (size_t index = 0; index < results.size(); ++index) {
    const TensorView& output = outputs_[index];
    if (output.shape != results[index].shape()) {  // The kernel has lowered it.
      results[index] = Tensor::Copy(output.dtype, output.shape, output.data);
    }
    values_[call.outputs[index]] = {output.shape, std::move(results[index])};
  }
  return true;
}

// Lowers the dimensions that the shape rule left open. A call's outputs share their count.
void ShapeRun::PickOpenDims(const Shape& inferred, Shape& largest) {
  for (int axis = 0; axis < largest.rank(); ++axis) {
    if (inferred.has_rank() && IsKnown(inferred[axis])) continue;
    if (last_count_.most != largest[axis])
      last_count_ = {(*pick_)(0, largest[axis]), largest[axis]};
    largest[axis] = last_count_.least;
  }
}

}  // namespace lamina
