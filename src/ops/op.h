#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "base/tensor/tensor_view.h"
#include "ops/attributes.h"

namespace lamina {

struct OpDef;

// A set of input positions. Positions past 63 are never members.
class InputSet {
 public:
  constexpr InputSet() = default;
  constexpr InputSet(std::initializer_list<int> positions) {
    for (const int position : positions) Add(position);
  }
  static constexpr InputSet All() {
    InputSet all;
    all.bits_ = ~uint64_t{0};
    return all;
  }

  constexpr void Add(int position) { bits_ |= position < 64 ? uint64_t{1} << position : 0; }
  constexpr bool Has(int position) const { return position < 64 && ((bits_ >> position) & 1) != 0; }
  constexpr bool empty() const { return bits_ == 0; }

 private:
  uint64_t bits_ = 0;
};

// What sets one execution of an operator that is not pure apart from all others.
struct Draw {
  std::string_view layer;
  uint64_t run = 0;
  uint64_t use = 0;  // How often the layer has already run in this run.
};

// One use of an operator. Shape rules, cost rules and kernels all see it in this form.
struct Operation {
  const OpDef* def = nullptr;
  int opset = 0;  // The version of the operator's domain that the model imports.
  const Attributes* attrs = nullptr;
  std::span<const TensorView> inputs;
  // An optional output that nobody asked for is either past the end, or has a type and a shape
  // like any other and must be written.
  std::span<TensorView> outputs;
  InputSet constant_inputs;  // Those with the same value in every run.
  Draw draw;                 // Set by the executor, unless the operator is pure.

  int input_count() const { return static_cast<int>(inputs.size()); }
  int output_count() const { return static_cast<int>(outputs.size()); }
  bool has_input(int index) const { return index < input_count() && inputs[index].present(); }
  bool has_output(int index) const { return index < output_count(); }
  bool has_value(int index) const { return has_input(index) && inputs[index].data != nullptr; }
  const TensorView& input(int index) const { return inputs[index]; }
  TensorView& output(int index) const { return outputs[index]; }
};

// Hands out parts of a kernel's workspace, which starts aligned to kAlignment.
class Workspace {
 public:
  Workspace() = default;
  explicit Workspace(std::span<std::byte> bytes) : free_(bytes) {}

  // What Take<T>(count) uses. Workspace rules add these up.
  template <typename T>
  static int64_t BytesFor(int64_t count) {
    return RoundUp(CheckedMul(count, sizeof(T)), kAlignment);
  }

  // Uninitialised. Throws if the workspace rule asked for too little.
  template <typename T>
  std::span<T> Take(int64_t count) {
    return {reinterpret_cast<T*>(TakeBytes(BytesFor<T>(count))), static_cast<size_t>(count)};
  }

 private:
  std::byte* TakeBytes(int64_t size);

  std::span<std::byte> free_;
};

struct Arity {
  static constexpr int kAny = 1 << 20;

  int min = 1;  // The first `min` must be present, and all of them when `max` is kAny.
  int max = 1;
};

// How input 0 keeps pace with the output: for every `output_rows`, it advances by `input_rows`
// along `input_axis`.
struct RowPace {
  int64_t input_rows = 1;
  int64_t output_rows = 1;
  int input_axis = 1;
};

// Everything that Lamina knows about an operator. Import, constant folding, the verifier, the VM
// and the roofline all read it from here. One definition serves every opset, and looks at
// Operation::opset where versions differ.
struct OpDef {
  // "Conv" in the default domain; otherwise qualified, as in "com.microsoft.QGemm" or
  // "lamina.Conv".
  std::string_view name;
  int since_opset = 1;
  Arity inputs;
  Arity outputs;
  std::string_view attributes;  // The names that it understands, separated by spaces.

  // The shape rule. It sets each output's type and, as far as it can, its shape, which starts out
  // of unknown rank. Input shapes may be partly or wholly unknown. It is also the only validation:
  // when it accepts static shapes, no kernel may be able to step outside its operands. It must
  // accept float16 wherever it accepts float32, although kernels then see float32.
  void (*infer)(const Operation& op) = nullptr;
  // The inputs whose values the shape rule reads when they are known. It reads no others.
  InputSet shape_inputs;
  // Only for operators whose output shapes depend on the data, which `infer` leaves unknown: sets
  // the largest shapes possible. The kernel then writes densely, and lowers the shapes in place.
  void (*bound)(const Operation& op) = nullptr;

  // The reference kernel: plain, single-threaded, on dense tensors, and free of allocation. It is
  // not called when every output is empty. Indices that come from data are checked here.
  void (*run)(const Operation& op, Workspace workspace) = nullptr;
  int64_t (*workspace_bytes)(const Operation& op) = nullptr;  // Null: none.
  double (*flops)(const Operation& op) = nullptr;             // Null: no arithmetic.

  // The bytes that a call reads and writes, where that is far less than its operands.
  std::optional<int64_t> (*traffic_bytes)(const Operation& op) = nullptr;

  // Whether output 0 will start with all of input 0, given the operands' values. The VM then lets
  // the two share memory where it can, so that appending in a loop takes linear time.
  bool (*extends_input)(const Operation& op) = nullptr;
  // Output 0 is input 0 with another shape, so it may share its memory.
  bool is_view = false;
  // Each element of its one output depends only on the broadcast inputs' elements at that place.
  bool pointwise = false;
  // Equal inputs give equal outputs. Only such operators are folded or merged.
  bool pure = true;
  // Only for operators that can compute any range of rows of a [1, H, W, C] output: the rows of
  // `input` that those need, or nothing if that input is needed whole.
  std::optional<RowRange> (*input_rows)(const Operation& op, int input, RowRange rows) = nullptr;
  RowPace (*row_pace)(const Operation& op) = nullptr;  // Null: row for row.
};

// Lamina's own definitions, sorted by name, from which the compiler takes those that it makes.
// Whatever names an operator in a file looks in a Registry instead.
std::span<const OpDef* const> AllOps();
const OpDef* FindOp(std::string_view name);  // Null if there is none.
const OpDef& GetOp(std::string_view name);   // Throws if there is none.

// Checks the operand counts and attribute names, then applies the shape rule.
void InferOutputs(const Operation& op);

// Whether sizes can be worked out: all shapes are static, and all shape inputs have their values.
bool KnowsAllShapes(const Operation& op);
bool AllOutputsEmpty(const Operation& op);
int64_t ReferenceWorkspaceBytes(const Operation& op);

// Runs the reference kernel into new tensors. An undefined input is an omitted one.
std::vector<Tensor> Evaluate(const OpDef& def, int opset, const Attributes& attributes,
                             std::span<const Tensor> inputs, int output_count = 1);

// The default domain's versions that Lamina implements.
inline constexpr int kOldestOpset = 7;
inline constexpr int kNewestOpset = 27;

}  // namespace lamina
