#pragma once

// Turning models into programs. This header, report.h and debug.h need Lamina::compiler.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/runtime.h"

namespace lamina {

// A model as the user has it. It is immutable and cheap to copy.
class Source {
 public:
  struct Impl;

  // An .onnx, .tflite or .lam file, or "demo:resnet18". The contents decide, not the extension.
  static Source Open(const std::string& path, const OperatorRegistry& operators = {});
  // An ONNX model without external data, a TFLite model, or a program. The bytes are copied.
  static Source FromBytes(std::string_view bytes, const OperatorRegistry& operators = {});

  // One signature of a TFLite model, which the queries below then describe. "" changes nothing.
  Source WithSignature(const std::string& key) const;

  bool is_compiled() const;
  // The inputs as the model declares them.
  std::vector<PortInfo> inputs() const;
  std::vector<std::string> output_names() const;
  // The file that it was opened from, and then those of its external data.
  std::vector<std::string> files() const;
  // Those that have a default, which inputs() leaves out. It is compiled in like any weight, unless
  // BuildOptions::shapes names the input.
  std::vector<PortInfo> inputs_with_defaults() const;
  // If it can run as a decoder, the inputs that Lamina then supplies, starting with the tokens.
  std::vector<std::string> decoder_inputs() const;

  const Impl& impl() const { return *impl_; }

 private:
  explicit Source(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<const Impl> impl_;
};

// An empty or zero field leaves the choice to the compiler.
struct BuildOptions {
  // native, x86-64-v3, x86-64-v4, aarch64, generic, or TVM's spelling of one of them. Features may
  // follow, as in aarch64+i8mm or x86-64-v4+noavx512vnni.
  std::string target;
  std::string device;                   // "cpu" or "opencl".
  bool float16_storage = false;         // For textures, with OpenCL.
  std::string executor;                 // "graph" or "vm".
  std::map<std::string, Shape> shapes;  // By input name. They are compiled in.
  int threads = 0;                      // To plan memory for. A module may use another count.
  std::optional<int64_t> memory_budget_bytes;  // For the arena. Missing it throws BudgetError.
  Machine machine;     // Where it will run, which gives the default target, threads and GPU limits.
  bool exact = false;  // Leaves out every optimisation that is not exact to rounding.
  // For weights, arena, inputs, outputs and all else. Missing it throws BudgetError.
  std::optional<int64_t> total_memory_bytes;
  std::string prefer;  // "speed", or "size", under which the weights never outgrow the source's.
  // Leaves out the weights, to save time and memory. Reports that need no run take such a program,
  // but it cannot be run or saved.
  bool describe_only = false;
  // From Module::assumed_shapes. They are compiled in too, and reports say that they were assumed.
  std::map<std::string, Shape> assumed_shapes;
  Control control;  // Its timeout, or an interruption, ends the build.
  // Like `shapes`, but a dimension may be a range, as in {{"ids", {1, {1, 512}}}}. The program is
  // planned for the whole range, and refuses what lies outside. If the input is in `shapes` too,
  // that fixes only the dimensions that have no limit here.
  std::map<std::string, std::vector<DimRange>> shape_ranges;
  // A size or a range for every input dimension with that name, unless a shape gives another.
  std::map<std::string, DimRange> dims;
  // Outputs that become state, each with the input that it feeds in the next run.
  std::multimap<std::string, std::string> carry;
  // Also pairs those of one type and shape whose names differ by a usual mark, such as past and
  // present. Program::states says which.
  bool carry_auto = false;
  // Tensors to give in place of the model's outputs. Layers and inputs that they do not need go.
  std::vector<std::string> outputs;
  std::map<std::string, Tensor> constants;  // Inputs to compile in, with their values.
  // "float32", or "bfloat16", to which products and convolutions may then round what they multiply.
  std::string precision;
  // Compiles a model with tokens, logits and a cache for lamina/decoder.h. The three options after
  // this one imply it.
  bool decoder = false;
  int64_t context = 0;      // The most tokens in the cache. 0: 2,048, or all that the model takes.
  std::string cache_type;   // "float32", "float16" or "int8". Empty: the model's.
  bool all_logits = false;  // Computes the logits of every position, not only of the last.
  // Chooses kernels by timing them on `machine`, if that makes the whole program faster. Times are
  // cached, and `control` gets the progress and a note of the outcome.
  bool tune = false;
  // That it will run on. Tuning uses them, and `threads` defaults to their count.
  std::vector<int> cores;
  std::string signature;  // Of a TFLite model. By default its first subgraph runs.
};

// Compiles the model. A source that is already compiled is checked against the options instead.
Program Build(const Source& source, const BuildOptions& options = {});

// Reads a .npy file or a serialised ONNX TensorProto.
Tensor ReadTensor(const std::string& path);
// The same, but the elements may stay in the mapped file, and so must not be written.
Tensor MapTensorFile(const std::string& path);

struct ConnectOptions {
  std::string key_file;  // For tcp://: the file that holds the agent's key,
  std::string key;       // or that file's text.
  Control control;
};

// `address` is tcp://HOST:PORT, ssh://[USER@]HOST[:PORT], adb://[SERIAL] or exec:COMMAND.
Machine Connect(const std::string& address, const ConnectOptions& options = {});

// Writes a new random key for an agent, readable by its owner alone. Never replaces a file.
void WriteNewKey(const std::string& path);

}  // namespace lamina
