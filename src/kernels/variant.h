#pragma once

#include <map>
#include <memory>
#include <new>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/numerics.h"
#include "base/processor.h"
#include "base/thread_pool.h"
#include "kernels/kernel_memory.h"
#include "ops/op.h"

namespace lamina {

struct RunContext {
  ThreadPool& pool;
  std::span<std::byte> workspace;  // As large as the variant asked for; aligned; uninitialised.
  // Set only for variants with `computes_rows`: the output rows to compute. The kernel then touches
  // no other output row, and only the input rows that OpDef::input_rows names. Data pointers are
  // still those of row 0, although only the touched rows may exist.
  std::optional<RowRange> rows;
};

// A variant made ready for one set of shapes. It owns no tensor memory, and Run never allocates
// nor touches a byte outside its operands and workspace, not even to read.
class Kernel {
 public:
  virtual ~Kernel() = default;

  // A kernel may ask for no more alignment than malloc gives.
  // NOLINTNEXTLINE(misc-new-delete-overloads,cert-dcl54-cpp): its `delete` is the sized one.
  static void* operator new(size_t size) { return SpareKernelMemory::Allocate(size); }
  static void* operator new(size_t size, std::align_val_t alignment) = delete;
  static void operator delete(void* kernel, size_t size) { SpareKernelMemory::Free(kernel, size); }

  // `op` has the shapes and pitches that the kernel was prepared for; its pointers may differ from
  // run to run, and are aligned only for their element type. It is not called when every output is
  // empty, but an input may be.
  virtual void Run(const Operation& op, const RunContext& context) const = 0;
};

// Something about a variant that can be tuned for one call, without changing its packing.
struct TunableParameter {
  std::string_view name;
  std::span<const int64_t> values;  // The only ones allowed.
};

// By name. A variant follows its own rule for any that is absent.
using KernelParameters = std::map<std::string, int64_t, std::less<>>;

// Besides the operation, all that a workspace may depend on. None of it comes from this machine.
struct KernelSetup {
  int threads = 1;
  Target target = Target::kGeneric;  // The program's.
  const KernelParameters* parameters = nullptr;

  std::optional<int64_t> Parameter(const TunableParameter& parameter) const;
};

struct PrepareOptions : KernelSetup {
  Target isa = NativeTarget();  // The instruction set to run with; tests choose older ones.
};

// One way of computing an operator. Everything but `prepare` is plain code that gives the same
// answer on every machine, so any host can compile and plan for any target.
//
// The rules are called only on operations that the shape rule has accepted. They may read the
// values of shape inputs, and those of constant inputs that are not packed.
struct Variant {
  std::string_view id;  // Stored in programs and shown in reports, such as "conv.winograd4".
  std::string_view op;  // Empty for the reference variant, which serves every operator.
  DeviceKind device = DeviceKind::kCpu;
  DType compute_dtype = DType::kUndefined;  // Undefined: that of input 0.

  // The compiler bars it from calls whose weights or readers would make this show.
  Shortcut shortcut = Shortcut::kNone;

  // Whether it is correct for `op`, for every value that unknown dimensions may take.
  bool (*applies)(const Operation& op) = nullptr;
  // Roughly how many nanoseconds one core would take. It is required, and dimensions may be
  // unknown.
  double (*estimate_ns)(const Operation& op, Processor processor) = nullptr;
  int64_t (*workspace_bytes)(const Operation& op,
                             const KernelSetup& setup) = nullptr;  // Null: none.
  double (*flops)(const Operation& op) = nullptr;  // Really done. Null: the operator's own count.
  std::span<const TunableParameter> parameters;

  // Constant inputs that the compiler rearranges. At run time such an input keeps its type and
  // shape, but points at the packed bytes, aligned to kAlignment. A packing depends only on the
  // packed inputs, the attributes and which other inputs are present, and `pack` writes every byte.
  // It may take in another packed input, such as block scales, whose own packing then has no bytes.
  InputSet packed_inputs;
  // A released packing never changes. The next one is another variant with the same id and a higher
  // version, and the old one is retired: stored programs still load it, but it is never chosen.
  int packing_version = 1;
  bool retired = false;
  int64_t (*packed_bytes)(const Operation& op, int input) = nullptr;
  void (*pack)(const Operation& op, int input, std::span<std::byte> packed,
               Workspace scratch) = nullptr;
  int64_t (*pack_scratch_bytes)(const Operation& op) = nullptr;  // Null: none.
  // If set, the packing depends on only these attributes, separated by spaces, and on no other
  // input's presence. Layers that differ in the rest then share their weights.
  std::optional<std::string_view> packing_attributes;

  // What the memory planner may do with it.
  InputSet
      in_place_inputs;      // Output 0 may be one of these, given equal shape, pitch and type size.
  InputSet pitched_inputs;  // These may have a TensorView::pitch.
  bool pitched_output = false;
  bool computes_rows = false;

  std::unique_ptr<Kernel> (*prepare)(const Operation& op, const PrepareOptions& options) = nullptr;
};

// One way to run one call, which is what a program records.
struct KernelChoice {
  const Variant* variant = nullptr;
  KernelParameters parameters;

  bool operator==(const KernelChoice&) const = default;
};

const Variant& ReferenceVariant();  // Its id is "reference".

// Variant::applies, which no tuned variant is asked about strings.
bool CanCompute(const Variant& variant, const Operation& op);

// Throws unless the variant has each of these parameters, and allows its value.
void CheckParameters(const Variant& variant, const KernelParameters& parameters);

// These fill in the defaults. Shapes must be static.
int64_t WorkspaceBytes(const Variant& variant, const Operation& op, const KernelSetup& setup);
int64_t PackScratchBytes(const Variant& variant, const Operation& op);
double Flops(const Variant& variant, const Operation& op);

// The usual `prepare`, for a kernel that is built from the same two arguments.
template <typename KernelType>
std::unique_ptr<Kernel> Prepare(const Operation& op, const PrepareOptions& options) {
  return std::make_unique<KernelType>(op, options);
}

}  // namespace lamina
