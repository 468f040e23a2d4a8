#include "runtime/vm/call_site.h"

#include <cstring>

#include "base/prefetch.h"

namespace lamina {
namespace {

// An entry is about a kilobyte. Outside loops a call meets one shape per run, and callers tend to
// use a few; inside a loop it may meet another on every trip.
constexpr size_t kShapesRemembered = 8;
constexpr size_t kShapesRememberedInLoops = 256;

// Under a plan a new shape must not allocate, so it takes the place of the last.
size_t ShapesRemembered(const ProgramDef& program, bool in_loop) {
  if (program.vm_plan) return 1;
  return in_loop ? kShapesRememberedInLoops : kShapesRemembered;
}

}  // namespace

CallSite::CallSite(const ProgramDef& program, const Call& call, bool in_loop)
    : call_(&call), capacity_(ShapesRemembered(program, in_loop)) {
  for (int index = 0; index < std::ssize(call.inputs); ++index) {
    if (call.inputs[index] == kNoTensor) continue;
    const TensorDef& tensor = program.tensors[call.inputs[index]];
    if (tensor.is_constant) {
      constants_.Add(index);
    } else if (!tensor.shape.is_static() || call.def->shape_inputs.Has(index)) {
      varying_inputs_.push_back(index);
    }
  }
  is_static_ = varying_inputs_.empty();
}

void CallSite::PrefetchPrepared() const {
  if (current_ == nullptr) return;
  PrefetchObject(current_);
  PrefetchElements(varying_inputs_);
  PrefetchElements(call_->inputs);
  PrefetchElements(call_->outputs);
}

void CallSite::PrefetchOperands(const Registers& registers) const {
  constexpr size_t kUsualKernelBytes = 192;
  if (current_ == nullptr) return;
  PrefetchElements(current_->key);
  PrefetchElements(current_->inputs);
  PrefetchElements(current_->outputs);
  PrefetchElements(current_->output_bytes);
  if (current_->has_work) PrefetchBytes(current_->kernel.get(), kUsualKernelBytes);
  for (const TensorId id : call_->inputs) {
    if (id != kNoTensor) PrefetchObject(&registers[id]);
  }
  for (const TensorId id : call_->outputs) registers.PrefetchOutput(id);
}

void CallSite::MakeKey(ShapeContext& context) const {
  std::vector<int64_t>& key = context.key;
  key.clear();
  for (const int index : varying_inputs_) {
    const TensorView& input = context.registers[call_->inputs[index]].view;
    key.push_back(input.rank());
    for (const int64_t dim : input.shape) key.push_back(dim);
    if (!call_->def->shape_inputs.Has(index)) continue;
    const int64_t size = input.size_bytes();
    const size_t start = key.size();
    key.resize(start + CeilDiv(size, sizeof(int64_t)));
    std::memcpy(key.data() + start, input.data, size);
  }
}

PreparedCall& CallSite::Find(ShapeContext& context) {
  MakeKey(context);
  // Shapes tend to repeat, or to come again in the same order.
  if (current_ != nullptr && current_->key == context.key) return *current_;
  for (size_t tried = 0; tried < entries_.size(); ++tried) {
    PreparedCall& entry = *entries_[latest_];
    if (entry.op.def != nullptr && entry.key == context.key) {
      current_ = &entry;
      return entry;
    }
    if (++latest_ == entries_.size()) latest_ = 0;
  }
  current_ = nullptr;
  PreparedCall& prepared = Vacancy();
  try {
    prepared.key = context.key;
    InferShapes(prepared, context);
    PrepareKernel(prepared, SetupOf(context.registers.program(), *call_, context.threads),
                  context.spare_memory);
  } catch (...) {
    prepared.op.def = nullptr;  // So that no key finds it.
    throw;
  }
  current_ = &prepared;
  return prepared;
}

PreparedCall& CallSite::Vacancy() {
  if (next_victim_ == entries_.size()) entries_.push_back(std::make_unique<PreparedCall>());
  latest_ = next_victim_;
  next_victim_ = (next_victim_ + 1) % capacity_;
  return *entries_[latest_];
}

void CallSite::InferShapes(PreparedCall& prepared, ShapeContext& context) const {
  const OpDef& def = *call_->def;
  prepared.inputs.assign(call_->inputs.size(), {});
  prepared.outputs.assign(call_->outputs.size(), {});
  for (int index = 0; index < std::ssize(call_->inputs); ++index) {
    if (call_->inputs[index] == kNoTensor) continue;
    TensorView& input = prepared.inputs[index];
    input = context.registers[call_->inputs[index]].view;
    if (constants_.Has(index)) {  // Its register may hold a device's handle instead of its values.
      input = DeclaredView(context.registers.program(), call_->inputs[index]);
    }
    // What is not in the key must not leak into what is remembered.
    if (!constants_.Has(index) && !def.shape_inputs.Has(index)) input.data = nullptr;
  }
  prepared.op = {&def, call_->opset, &call_->attrs, prepared.inputs, prepared.outputs, constants_};
  InferOutputs(prepared.op);
  CheckAgainstDeclared(prepared, context);
  if (def.bound != nullptr) def.bound(prepared.op);

  prepared.bounds.clear();
  prepared.output_bytes.clear();
  for (const TensorView& output : prepared.outputs) {
    prepared.output_bytes.push_back(output.size_bytes());
    if (def.bound != nullptr) prepared.bounds.push_back(output.shape);
  }
  if (call_->is_view() && prepared.output_bytes[0] != prepared.inputs[0].size_bytes()) {
    ThrowInvalid("a view cannot change the size of its input");
  }
}

// The kernel was chosen on the strength of the declared shapes, equal symbols included.
void CallSite::CheckAgainstDeclared(const PreparedCall& prepared, ShapeContext& context) const {
  const ProgramDef& program = context.registers.program();
  context.symbols.Clear();
  const auto check = [&](const std::vector<TensorId>& ids, const std::vector<TensorView>& views) {
    for (size_t index = 0; index < ids.size(); ++index) {
      if (ids[index] == kNoTensor) continue;
      const TensorDef& declared = program.tensors[ids[index]];
      const Shape& shape = views[index].shape;
      if (declared.dtype != views[index].dtype) {
        ThrowInvalid("'{}' is not of the type that it was compiled as", declared.name);
      }
      context.registers.CheckShape(ids[index], shape);
      if (shape.has_rank() && context.symbols.Bind(declared.shape, shape) >= 0) {
        ThrowInvalid("'{}' has the shape {}, which contradicts other operands that share {}",
                     declared.name, shape.ToString(), DescribeDims(program, declared.shape));
      }
    }
  };
  check(call_->inputs, prepared.inputs);
  check(call_->outputs, prepared.outputs);
}

void CallSite::PrepareKernel(PreparedCall& prepared, const KernelSetup& setup,
                             SpareKernelMemory& spare_memory) const {
  const Variant& variant = *call_->variant;
  prepared.has_work = !call_->is_view() && !AllOutputsEmpty(prepared.op);
  prepared.workspace_bytes = prepared.has_work ? WorkspaceBytes(variant, prepared.op, setup) : 0;
  // A reference kernel is the same for all shapes.
  const bool reusable = prepared.kernel != nullptr && &variant == &ReferenceVariant();
  if (!prepared.has_work || reusable) return;
  // The first kernel takes no spare block, which another call may need again. If it is going to be
  // replaced, doing so once now leaves all the spare blocks that this takes.
  if (prepared.kernel == nullptr) {
    prepared.kernel = variant.prepare(prepared.op, {setup});
    if (is_static_ || capacity_ > 1) return;
  }
  const SpareKernelMemory::Use recycling(spare_memory);
  prepared.kernel.reset();
  prepared.kernel = variant.prepare(prepared.op, {setup});
}

}  // namespace lamina
