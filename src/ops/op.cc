#include "ops/op.h"

#include <algorithm>

#include "base/memory.h"
#include "base/options/parse.h"

namespace lamina {
namespace {

void CheckCount(std::string_view what, int count, Arity arity) {
  if (count < arity.min)
    ThrowInvalid("it has {} {}, and needs at least {}", count, what, arity.min);
  if (count > arity.max) ThrowInvalid("it has {} {}, and takes at most {}", count, what, arity.max);
}

}  // namespace

std::byte* Workspace::TakeBytes(int64_t size) {
  if (size < 0 || size > std::ssize(free_)) {
    ThrowOverLimit("a kernel needs more workspace than it declared");
  }
  std::byte* taken = free_.data();
  free_ = free_.subspan(size);
  return taken;
}

void InferOutputs(const Operation& op) {
  const OpDef& def = *op.def;
  CheckCount("inputs", op.input_count(), def.inputs);
  CheckCount("outputs", op.output_count(), def.outputs);
  const int required = def.inputs.max == Arity::kAny ? op.input_count() : def.inputs.min;
  for (int index = 0; index < required; ++index) {
    if (!op.has_input(index)) ThrowInvalid("input {} is required", index);
  }
  for (const Attribute& attribute : op.attrs->entries()) {
    if (!ListsWord(def.attributes, attribute.name)) {
      ThrowUnsupported("the attribute '{}' is not supported", attribute.name);
    }
  }
  for (TensorView& output : op.outputs) {
    output.dtype = DType::kUndefined;
    output.shape = Shape::UnknownRank();
  }
  def.infer(op);
  for (const TensorView& output : op.outputs) {
    if (!output.present()) ThrowInvalid("it has more outputs than its attributes allow");
    if (output.shape.is_static()) output.size_bytes();  // Throws if the size overflows.
  }
}

bool KnowsAllShapes(const Operation& op) {
  for (int index = 0; index < op.input_count(); ++index) {
    if (!op.has_input(index)) continue;
    if (!op.input(index).shape.is_static()) return false;
    if (op.def->shape_inputs.Has(index) && !op.has_value(index)) return false;
  }
  return std::all_of(op.outputs.begin(), op.outputs.end(),
                     [](const TensorView& output) { return output.shape.is_static(); });
}

bool AllOutputsEmpty(const Operation& op) {
  return std::all_of(op.outputs.begin(), op.outputs.end(),
                     [](const TensorView& output) { return output.count() == 0; });
}

int64_t ReferenceWorkspaceBytes(const Operation& op) {
  return op.def->workspace_bytes != nullptr ? op.def->workspace_bytes(op) : 0;
}

std::vector<Tensor> Evaluate(const OpDef& def, int opset, const Attributes& attributes,
                             std::span<const Tensor> inputs, int output_count) {
  std::vector<TensorView> input_views;
  for (const Tensor& input : inputs) input_views.push_back(ViewOf(input));
  std::vector<TensorView> output_views(output_count);
  const Operation op{&def, opset, &attributes, input_views, output_views, InputSet::All()};
  InferOutputs(op);
  if (def.bound != nullptr) def.bound(op);

  std::vector<Tensor> outputs;
  for (TensorView& view : output_views) {
    view.data = outputs.emplace_back(Tensor::Uninitialized(view.dtype, view.shape)).data();
  }
  if (AllOutputsEmpty(op)) return outputs;
  const int64_t workspace_bytes = ReferenceWorkspaceBytes(op);
  const std::shared_ptr<std::byte> workspace = AllocateBytes(workspace_bytes);
  def.run(op, Workspace({workspace.get(), static_cast<size_t>(workspace_bytes)}));
  for (int index = 0; index < output_count; ++index) {
    const TensorView& view = output_views[index];
    if (view.shape != outputs[index].shape()) {
      outputs[index] = Tensor::Copy(view.dtype, view.shape, view.data);
    }
  }
  return outputs;
}

}  // namespace lamina
