#include "runtime/executor.h"

#include <cstring>

#include "base/tensor/dim_ranges.h"
#include "runtime/device_executor.h"
#include "runtime/graph/graph_executor.h"
#include "runtime/vm/vm.h"

namespace lamina {
namespace {

// A mask is checked in every run, so this takes a cache line at a time.
bool AreZerosAndOnes(const uint8_t* bytes, int64_t size) {
  using Quarter = uint64_t __attribute__((vector_size(16)));
  Quarter all = {};
  for (; size >= kAlignment; size -= kAlignment, bytes += kAlignment) {
    Quarter line[kAlignment / sizeof(Quarter)];
    std::memcpy(line, bytes, sizeof(line));
    all |= (line[0] | line[1]) | (line[2] | line[3]);
  }
  uint64_t bits = all[0] | all[1];
  for (; size > 0; --size) bits |= *bytes++;
  return (bits & ~uint64_t{0x0101010101010101}) == 0;
}

}  // namespace

std::unique_ptr<Executor> MakeExecutor(std::shared_ptr<const VerifiedProgram> program,
                                       ExecutorKind kind, ThreadPool& pool) {
  RequireWeights(program->def());
  const ProgramDef& def = program->def();
  if (kind == ExecutorKind::kGraph && !def.plan) {
    ThrowInvalid(
        "the graph executor needs static shapes and no control flow, and this program was not "
        "compiled that way; run it on the VM");
  }
  const auto make_host = [&](std::span<void* const> device_handles) {
    return kind == ExecutorKind::kVm ? MakeVirtualMachine(program, pool, device_handles)
                                     : MakeGraphExecutor(program, pool, device_handles);
  };
  return def.device == DeviceKind::kCpu ? make_host({}) : MakeDeviceExecutor(def, make_host);
}

void CheckInputShape(const ProgramDef& program, int index, const Shape& shape) {
  const Port& port = program.inputs[index];
  const Shape& declared = program.tensors[port.tensor].shape;
  if (!shape.is_static() || !MayBeEqual(declared, shape)) {
    ThrowInvalid("input '{}' must have the shape {}, not {}", port.name,
                 DescribeDims(program, declared), shape.ToString());
  }
  if (!IsInRanges(port.ranges, shape)) {
    ThrowInvalid(
        "input '{}' has the shape {}, outside the range {} that the program was compiled for",
        port.name, shape.ToString(), RangesText(port.ranges));
  }
}

void CheckInput(const ProgramDef& program, int index, const TensorView& value) {
  const Port& port = program.inputs[index];
  const TensorDef& declared = program.tensors[port.tensor];
  if (!value.present()) ThrowInvalid("input '{}' has not been given", port.name);
  if (value.dtype != declared.dtype) {
    ThrowInvalid("input '{}' must be {}, not {}", port.name, DTypeName(declared.dtype),
                 DTypeName(value.dtype));
  }
  CheckInputShape(program, index, value.shape);
  const int64_t size = value.size_bytes();
  if (size == 0) return;
  if (value.data == nullptr || value.pitch != 0 ||
      reinterpret_cast<uintptr_t>(value.data) % ElementAlignment(value.dtype) != 0) {
    ThrowInvalid("input '{}' must be dense, and aligned for its type", port.name);
  }
  if (value.dtype == DType::kBool && !AreZerosAndOnes(value.as<const uint8_t>(), size)) {
    ThrowInvalid("input '{}' is bool, but holds values other than 0 and 1", port.name);
  }
}

}  // namespace lamina
