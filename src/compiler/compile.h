#pragma once

// Compiling has stages, so that a search can repeat only the later ones. To try other weights or
// types it copies the model, with Model::Clone; to try other kernels, the lowered program. Neither
// copies a weight.

#include <memory>

#include "compiler/compile_options.h"
#include "graph/graph.h"

namespace lamina {

// Calls and tensors, with neither kernels nor a memory plan.
struct LoweredProgram {
  ProgramDef program;
  std::optional<std::string> why_dynamic;  // Nothing if the graph executor can run it.
};

// Only the first passes, which bind the inputs and leave ONNX's operators, with all that can be
// known before running known. For rewriting a model before it is compiled.
void BindAndNormalize(Model& model, const CompileOptions& options);

// Runs the passes. Threads, the budget, measurements and overrides may change after this stage.
LoweredProgram OptimizeAndLower(std::unique_ptr<Model> model, const CompileOptions& options);
// Chooses kernels and plans memory. It is quick, since weights are not touched.
ProgramDef ChooseAndPlan(LoweredProgram lowered, const CompileOptions& options);
// Packs weights and assigns textures. The result still needs Verify.
ProgramDef Finish(ProgramDef planned, const CompileOptions& options);

// All three.
ProgramDef Compile(std::unique_ptr<Model> model, const CompileOptions& options);

}  // namespace lamina
