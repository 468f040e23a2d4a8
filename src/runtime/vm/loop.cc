#include "runtime/vm/loop.h"

#include <algorithm>
#include <cstring>
#include <limits>

namespace lamina {
namespace {

// What the model declares for one of the body's results. The attribute lists each one's rank, or
// -1, and then its dimensions.
Shape DeclaredResultShape(const Call& loop, size_t result) {
  std::span<const int64_t> list = loop.attrs.Ints("declared_shapes");
  for (size_t index = 0; !list.empty() && list[0] < std::ssize(list); ++index) {
    const int64_t rank = std::max<int64_t>(list[0], 0);
    if (index == result && list[0] >= 0) return Shape(list.subspan(1, rank));
    list = list.subspan(1 + rank);
  }
  return Shape::UnknownRank();
}

void CopyRuns(std::byte* to, int64_t to_stride, const std::byte* from, int64_t from_stride,
              int64_t runs, int64_t run_bytes) {
  for (int64_t run = 0; run < runs; ++run) {
    std::memcpy(to + run * to_stride, from + run * from_stride, run_bytes);
  }
}

}  // namespace

LoopState::LoopState(const Call& call, const Function& body, Registers& registers)
    : call_(call),
      body_(body),
      registers_(registers),
      signature_(ReadLoopSignature(call)),
      carried_(signature_.carried),
      stacks_(signature_.stacked.size()) {}

void LoopState::Begin() {
  trip_ = 0;
  trip_limit_ = std::numeric_limits<int64_t>::max();
  condition_ = true;
  if (signature_.is_scan) {
    trip_limit_ = ScanLength();
  } else {
    const TensorId trips = call_.inputs[0];
    const TensorId condition = call_.inputs[1];
    if (trips != kNoTensor) trip_limit_ = SoleValue(registers_[trips].view, "the trip count");
    if (condition != kNoTensor) {
      condition_ = SoleValue(registers_[condition].view, "the condition") != 0;
    }
  }
  for (size_t index = 0; index < carried_.size(); ++index) {
    carried_[index] = registers_[call_.inputs[signature_.first_carried_input() + index]];
  }
}

int64_t LoopState::ScanLength() {
  int64_t length = 0;
  for (size_t index = 0; index < signature_.scanned.size(); ++index) {
    const Shape& shape = registers_[scanned_input(index)].view.shape;
    const int64_t own = shape[NormalizeAxis(signature_.scanned[index].axis, shape.rank())];
    if (index > 0 && own != length) {
      ThrowInvalid("the inputs that it scans have different lengths, {} and {}", length, own);
    }
    length = own;
  }
  return length;
}

bool LoopState::StartTrip() {
  if (trip_ >= trip_limit_ || !condition_) return false;
  auto parameter = body_.parameters.begin();
  if (!signature_.is_scan) {
    SetCounter(*parameter++, trip_);
    SetCounter(*parameter++, 1);
  }
  for (Register& value : carried_) registers_.Set(*parameter++, std::move(value));
  for (size_t index = 0; index < signature_.scanned.size(); ++index) {
    registers_.Set(*parameter, SliceOfScanned(index, *parameter));
    ++parameter;
  }
  return true;
}

// Exporters declare the trip number and the condition both as scalars and as vectors of one.
void LoopState::SetCounter(TensorId parameter, int64_t value) {
  const TensorDef& declared = registers_.program().tensors[parameter];
  MemoryPool::Lease memory = registers_.Allocate(parameter, ElementSize(declared.dtype));
  const TensorView view{declared.dtype, FilledShape(declared.shape.rank(), 1), memory.data()};
  if (declared.dtype == DType::kBool) {
    *view.as<bool>() = value != 0;
  } else {
    *view.as<int64_t>() = value;
  }
  registers_.Set(parameter, {view, std::move(memory)});
}

Register LoopState::SliceOfScanned(size_t index, TensorId parameter) {
  const Register& whole = registers_[scanned_input(index)];
  const ScanAxis& scan = signature_.scanned[index];
  const int axis = NormalizeAxis(scan.axis, whole.view.rank());
  Register slice{{whole.view.dtype, WithAxisRemoved(whole.view.shape, axis), whole.view.data}};
  const int64_t slice_bytes = slice.view.size_bytes();
  if (slice_bytes == 0) return slice;

  const int64_t runs = DimProduct(whole.view.shape, 0, axis);
  const int64_t run_bytes = slice_bytes / runs;
  const int64_t position = scan.reversed ? trip_limit_ - 1 - trip_ : trip_;
  std::byte* first = whole.view.as<std::byte>() + position * run_bytes;
  if (runs == 1) {
    slice.memory = whole.memory;
    slice.view.data = first;
  } else {
    slice.memory = registers_.Allocate(parameter, slice_bytes);
    slice.view.data = slice.memory.data();
    CopyRuns(slice.memory.data(), run_bytes, first, trip_limit_ * run_bytes, runs, run_bytes);
  }
  return slice;
}

// Like ONNX Runtime, this heeds the body's condition even if the Loop was given none to start with.
void LoopState::FinishTrip(std::span<Register> results) {
  auto result = results.begin();
  if (!signature_.is_scan) condition_ = SoleValue(result++->view, "the body's condition") != 0;
  auto parameter = body_.parameters.begin() + signature_.first_carried_input();
  for (Register& value : carried_) value = InLoopsOwnSpace(*parameter++, std::move(*result++));
  for (size_t index = 0; index < stacks_.size(); ++index) Push(index, result++->view);
  ++trip_;
}

// Under a plan, the next trip writes where this one did, so a new carried value has to move out.
Register LoopState::InLoopsOwnSpace(TensorId parameter, Register value) {
  if (registers_.plan() == nullptr) return value;
  const int64_t size = value.view.size_bytes();
  if (value.view.data == registers_[parameter].view.data) return value;
  Register moved{value.view, registers_.AllocateNextTurn(parameter, size)};
  moved.view.data = std::memcpy(moved.memory.data(), value.view.data, size);
  return moved;
}

void LoopState::Push(size_t index, const TensorView& slice) {
  Stack& stack = stacks_[index];
  if (trip_ == 0) stack = {{}, slice.shape, slice.size_bytes(), 0};
  if (slice.shape != stack.slice_shape) {
    ThrowInvalid("the slices of '{}' change their shape from {} to {} on trip {}",
                 registers_.program().tensors[stacked_output(index)].name,
                 stack.slice_shape.ToString(), slice.shape.ToString(), trip_);
  }
  if (stack.slice_bytes == 0) return;
  if (trip_ == stack.capacity) Grow(index);
  const ScanAxis& scan = signature_.stacked[index];
  const int64_t runs = DimProduct(slice.shape, 0, NormalizeAxis(scan.axis, slice.rank() + 1));
  const int64_t run_bytes = stack.slice_bytes / runs;
  const int64_t position = scan.reversed ? trip_limit_ - 1 - trip_ : trip_;
  CopyRuns(stack.memory.data() + position * run_bytes, stack.capacity * run_bytes,
           slice.as<const std::byte>(), run_bytes, runs, run_bytes);
}

// A Scan knows its length. A Loop may stop long before its trip count, so its stacks double,
// unless a plan has room for them all.
void LoopState::Grow(size_t index) {
  Stack& stack = stacks_[index];
  const int64_t doubled = std::max<int64_t>(CheckedMul(stack.capacity, 2), 1);
  const VmPlan* plan = registers_.plan();
  const int64_t planned =
      plan != nullptr ? plan->tensors[stacked_output(index)].size_bytes / stack.slice_bytes : 0;
  const int64_t capacity =
      signature_.is_scan ? trip_limit_ : std::min(std::max(doubled, planned), trip_limit_);
  MemoryPool::Lease larger =
      registers_.Allocate(stacked_output(index), CheckedMul(capacity, stack.slice_bytes));
  std::memcpy(larger.data(), stack.memory.data(), stack.capacity * stack.slice_bytes);
  stack.memory = std::move(larger);
  stack.capacity = capacity;
}

Shape LoopState::StackedShape(size_t index) const {
  const Shape& slice = stacks_[index].slice_shape;
  const int axis = NormalizeAxis(signature_.stacked[index].axis, slice.rank() + 1);
  return WithAxisInserted(slice, axis, trip_);
}

// With no trip to look at, the slices' shape is what the compiler inferred, then what the model
// declares, and 0 where neither knows.
Shape LoopState::EmptyStackShape(size_t index) const {
  const size_t result = signature_.first_carried_result() + signature_.carried + index;
  const std::vector<TensorDef>& tensors = registers_.program().tensors;
  Shape slice = tensors[body_.results()[result]].shape;
  const Shape& whole = tensors[stacked_output(index)].shape;
  if (whole.rank() > 0) {
    slice = WithAxisRemoved(whole, NormalizeAxis(signature_.stacked[index].axis, whole.rank()));
  }
  const Shape declared = DeclaredResultShape(call_, result);
  if (!slice.has_rank() && !declared.has_rank()) return {0};
  if (!slice.has_rank()) slice = FilledShape(declared.rank(), kUnknownDim);
  for (int axis = 0; axis < slice.rank(); ++axis) {
    int64_t dim = registers_.input_symbols().Resolve(slice[axis]);
    if (!IsKnown(dim) && declared.rank() == slice.rank()) dim = declared[axis];
    slice[axis] = std::max<int64_t>(dim, 0);
  }
  return WithAxisInserted(slice, NormalizeAxis(signature_.stacked[index].axis, slice.rank() + 1),
                          0);
}

void LoopState::End() {
  for (size_t index = 0; index < carried_.size(); ++index) {
    registers_.Set(call_.outputs[index], std::move(carried_[index]));
  }
  for (size_t index = 0; index < stacks_.size(); ++index) {
    const TensorId output = stacked_output(index);
    const TensorView view{registers_.program().tensors[output].dtype,
                          trip_ > 0 ? StackedShape(index) : EmptyStackShape(index),
                          stacks_[index].memory.data()};
    registers_.Set(output, {view, std::move(stacks_[index].memory)});
  }
}

void LoopState::Abandon() {
  for (Register& value : carried_) value.memory.Reset();
  for (Stack& stack : stacks_) stack.memory.Reset();
}

}  // namespace lamina
