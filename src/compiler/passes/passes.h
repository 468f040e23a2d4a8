#pragma once

#include <map>
#include <string>

#include "base/tensor/dim_ranges.h"
#include "graph/graph.h"

// Each pass is a file below this folder, and compile.cc gives their order. All keep every value's
// type and shape current, account for each layer that they remove, keep the rules of
// docs/numerics.md, and say why they decline a pattern that they found.
namespace lamina {

// Makes an input, after the others, of one whose default would be compiled in. Any other name is
// ignored.
void KeepAsInput(Model& model, const std::string& name);
// Fixes the shapes of the named inputs, and of the other inputs' dimensions that share a name.
void BindInputShapes(Model& model, const std::map<std::string, Shape>& shapes);
// The same where dimensions may be ranges, or given by name. Returns the ranges of the inputs that
// are left with one.
ShapeRanges BindInputRanges(Model& model, const std::map<std::string, Shape>& shapes,
                            ShapeRanges shape_ranges, const NamedDimRanges& dims);

struct SimplifyOptions {
  bool keep_dequantized_weights = false;  // Leave DequantizeLinear for FuseQuantized to find.
  bool keep_aliases = false;
  bool keep_transposed_weights = true;  // Leave a Transpose that products can take in.
};
// Infers types and shapes, folds constants and decided branches, and removes aliases.
void Simplify(Model& model, const SimplifyOptions& options);

void RemoveDeadNodes(Model& model, std::string_view reason);
void MergeDuplicates(Model& model);
// These two return whether they changed anything. Simplify must then run again.
bool InlineCalls(Model& model);
bool PromoteFloat16(Model& model);

// Of sequences, optionals or maps, which no call may take or give once Simplify runs.
bool UsesContainers(Model& model);
// After Simplify, which must run again if this returns true.
bool LowerContainers(Model& model);

// Merges and cancels transposes and reshapes, and leaves it to broadcasting to expand constants.
void SimplifyMovement(Model& model);
// The same, but the transposes that an importer put around a channels-last layer stay for
// UseChannelsLast to cancel, so that the tensors between such layers keep their names.
void SimplifyOwnMovement(Model& model);
void FoldPads(Model& model);
void FoldPadBefore(Model& model, Node& node);  // Its input must still be channels-first.

// Forms that have no tuned kernel become several operators that have. Returns whether any did.
bool RestateOperators(Model& model);

// Subgraphs of ONNX operators become single fused ones.
void FuseBlockWeights(Model& model, bool has_kernels);
void FuseQuantized(Model& model);
enum class AttentionForms : uint8_t { kFirstRelease, kAll };  // Those that the runtime has.
void RecognizeAttention(Model& model, AttentionForms forms);
void RecognizeRotations(Model& model);
void RecognizeLayerNorms(Model& model);
void RecognizeActivations(Model& model);

// Single ONNX operators become the fused ones that have tuned kernels.
void ExpandBatchNorms(Model& model);
void LowerMatMuls(Model& model);
void LowerElementwise(Model& model);
void UseChannelsLast(Model& model);

// Moves a reshape after a product past the elementwise steps that follow, so that they can join it.
void DelayReshapes(Model& model);
// Elementwise work joins a neighbouring convolution, product or norm, or else other such work.
void FuseEpilogues(Model& model);
void FuseElementwiseChains(Model& model);

// Decides which nodes may flush denormals, and which shortcuts their kernels may take.
void ChooseNumerics(Model& model);

// Goes back to the narrow forms of the weights that run on the CPU. No pass may fold after it.
void KeepWeightsNarrow(Model& model);
// Merges equal small constants, and turns lists into attributes. It comes last.
void ShedDerivedConstants(Model& model);

}  // namespace lamina
