#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/numerics.h"
#include "base/placement.h"
#include "base/provenance.h"
#include "base/tensor/carried_pairs.h"
#include "kernels/registry.h"
#include "lamina/program.h"
#include "ops/op.h"
#include "program/bounded/vm_plan.h"
#include "program/bytecode/bytecode.h"
#include "program/plan/plan.h"

namespace lamina {

// Tensors, calls and functions are numbered across the whole program.
using TensorId = int32_t;
using CallId = int32_t;
using FunctionId = int32_t;
inline constexpr TensorId kNoTensor = -1;  // An omitted optional input.

struct TensorDef {
  std::string name;       // The ONNX tensor that it holds, or a name that the compiler made.
  bool in_source = true;  // Whether `name` is a tensor of the user's model.
  DType dtype = DType::kUndefined;
  Shape shape;  // As stored, and as far as it is known before running.
  Layout layout = Layout::kPlain;
  DeviceKind device = DeviceKind::kCpu;
  std::optional<Quantization> quantization;

  bool is_constant = false;
  bool is_packed = false;  // `data` is in the packing of the calls that read it.
  SharedBytes data;        // A constant's bytes.
};

// One kernel call, which is one row of a profile. If, Loop, Scan and function calls are calls
// too, so that they have rows, but with neither a definition nor a variant.
struct Call {
  std::string op;
  const OpDef* def = nullptr;
  int opset = 0;
  Attributes attrs;
  const Variant* variant = nullptr;
  KernelParameters parameters;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  FunctionId function = 0;
  Provenance provenance;
  CallNumerics numerics;

  // Whether sharing its input's memory is all that there is to do. Dropout may have a mask to
  // write.
  bool is_view() const { return def != nullptr && def->is_view && outputs.size() == 1; }
};

// The model itself, a branch or loop body, or one call site's copy of a model-local function.
struct Function {
  std::string name;
  std::vector<TensorId> parameters;
  std::vector<Instruction> code;  // Ends with its only return.

  const std::vector<TensorId>& results() const { return code.back().operands; }
};

// A model input or output. An output's tensor may be an input, a constant or another output's.
struct Port {
  std::string name;
  TensorId tensor = kNoTensor;
  // For integer inputs that index a table: the table's length, so that made-up data can be valid.
  int64_t index_limit = 0;
  PortRole role = PortRole::kValues;
  TensorId default_tensor = kNoTensor;  // The constant that an input holds unless it is set.
  std::vector<DimRange> ranges;  // Of an input's dimensions. Empty if only its shape limits them.
  std::string alias;
};

// The ports through which a decoder is stepped, by position. program/decoder.h says more.
struct DecoderDef {
  int32_t tokens = 0;       // An input: [1, new tokens].
  int32_t length = 0;       // An empty input: [tokens in the cache after the run, 0].
  int32_t logits = 0;       // An output: [1, positions, vocabulary].
  bool all_logits = false;  // Otherwise the only position is the last.
  // The inputs of states that are no cache, such as a convolution's. A sequence starts from zeros.
  std::vector<int32_t> recurrent_inputs;
};

// A compiled model, as plain data. Every program has bytecode for the VM; a static one also has a
// plan for the graph executor, and one whose sizes have bounds a plan for the VM. Executors take it
// only as a VerifiedProgram.
struct ProgramDef {
  std::string model_name;
  // What the calls' definitions and variants belong to, and so what keeps them alive.
  std::shared_ptr<const Registry> registry;
  Processor processor;
  DeviceKind device = DeviceKind::kCpu;
  ExecutorKind executor = ExecutorKind::kGraph;  // The compiler's choice.
  std::vector<std::string> symbols;              // Names of symbolic dimensions, by SymbolIndex.
  bool half_textures = false;                    // Textures hold float16.
  // The largest image that the program was compiled to need. 0: no limit was given.
  int64_t image_width_limit = 0;
  int64_t image_height_limit = 0;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<State> states;
  std::optional<DecoderDef> decoder;
  std::vector<TensorDef> tensors;
  std::vector<Call> calls;          // Each function's are in the order in which they run.
  std::vector<Function> functions;  // The first is "__main__".
  std::optional<StaticPlan> plan;
  std::optional<VmPlan> vm_plan;  // Never beside `plan`.
  bool lacks_weights = false;     // Not stored. Its packed tensors have sizes, but no contents.
  std::optional<int64_t> source_constant_bytes;  // The first release did not record it.
  std::vector<Layer> layers;                     // In the model's order.
  std::vector<RemovedLayer> removed_layers;
  std::vector<DeclinedRewrite> declined;
  bool exact = false;                 // It was compiled without whatever is not exact to rounding.
  DType precision = DType::kFloat32;  // What its products were allowed to round their factors to.
};

// Throws for a program that lacks them, before it is run or written.
void RequireWeights(const ProgramDef& program);

bool HasInputRanges(const ProgramDef& program);

// Lets go of the bytes of constants that no call reads and no function returns.
void DropUnreadConstants(ProgramDef& program);

// It refers to the call, which must outlive it.
KernelSetup SetupOf(const ProgramDef& program, const Call& call, int threads);

// "layer 'NAME' (OP)", to put in front of a message.
std::string CallLabel(const Call& call);

// As Shape::ToString, but with the names of symbols: "batch x 3 x ?".
std::string DescribeDims(const ProgramDef& program, const Shape& shape);

// A tensor with the type, the shape and, for a constant, the data that the program declares.
TensorView DeclaredView(const ProgramDef& program, TensorId id);

// A call as an Operation, with the types and constants that the program declares. It refers to
// the program, which must outlive it.
class CallOperands {
 public:
  CallOperands(const ProgramDef& program, const Call& call);

  Operation operation() {
    return {call_->def, call_->opset, &call_->attrs, inputs_, outputs_, constants_};
  }
  std::span<TensorView> inputs() { return inputs_; }
  std::span<TensorView> outputs() { return outputs_; }

 private:
  const Call* call_;
  std::vector<TensorView> inputs_;
  std::vector<TensorView> outputs_;
  InputSet constants_;
};

}  // namespace lamina
