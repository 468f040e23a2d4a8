#pragma once

// Looking at the values inside a model. Tensors come in ONNX's layout and under ONNX's names.
// Nothing here changes a module's kernels, or any bit of its results.

#include <optional>
#include <string>
#include <string_view>

#include "lamina/report.h"

namespace lamina {

struct DumpOptions {
  bool tvm_files = false;  // Also write the three files of TVM's debug executor.
};

// Module::Run, which also writes each kernel's outputs to `folder` as .npy files, listed in
// index.json. The folder is made if need be, and nothing in it is ever deleted.
void RunAndDump(Module& module, const std::string& folder, const DumpOptions& options = {});

struct RunOptions {
  std::string output_dir;  // Gets output_0.npy, output_1.npy and so on. Empty: nothing is written.
  std::string dump_root;   // Gets what RunAndDump writes. Empty: there is no dump.
  DumpOptions dump;
  double period_ms = 0;  // Starts a run this often.
  int64_t top_k = 0;     // Lists this many of each output's largest elements.
};

// Runs once, or once for each slice of the input sequences, and describes the outputs.
Report RunAndReport(Module& module, const RunOptions& options = {});
// Generates a new sequence. `output_dir`, unless it is empty, gets tokens.npy and logits.npy.
Report RunAndReport(Decoder& decoder, const DecodeOptions& work = {},
                    const std::string& output_dir = "");

// Runs on the current inputs, without advancing a sequence, and returns the tensor called `name`
// or the first output of the layer called `name`. If it was fused away, it comes from a separate
// unfused compilation, with a note; a program that was loaded from a file cannot do that.
Tensor DebugGetOutput(Module& module, std::string_view name);

struct CompareOptions {
  // Another model or a dump folder, whose tensors are matched by name. Empty: the reference
  // kernels, which a program that was loaded from a file cannot offer.
  std::string against;
  // The largest error that passes, as a share of the tensor's largest value. Unset: 1e-3, or no
  // limit for a quantised model against a float one.
  std::optional<double> tolerance;
};

// Error layer by layer, over the whole input sequence.
Report Compare(Module& module, const CompareOptions& options = {});

}  // namespace lamina
