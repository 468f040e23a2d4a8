#include "compiler/compile.h"

#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>

#include "base/limits.h"
#include "base/options/option_spelling.h"
#include "base/tensor/ports.h"
#include "compiler/cost/cost_model.h"
#include "compiler/lower.h"
#include "compiler/memory/meet_budgets.h"
#include "compiler/memory/plan_memory.h"
#include "compiler/pack_weights.h"
#include "compiler/passes/normalize/constant_folder.h"
#include "compiler/passes/normalize/cut_model.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/place/place_on_gpu.h"
#include "compiler/passes/state/carry_state.h"
#include "compiler/passes/state/decoder_inputs.h"
#include "compiler/passes/state/keep_caches.h"
#include "compiler/passes/state/last_position.h"
#include "ops/forms/blocks.h"
#include "ops/forms/narrow.h"
#include "ops/fused.h"
#include "program/format/program_file.h"
#include "program/plan/textures.h"
#include "program/plan/total_memory.h"

namespace lamina {
namespace {

bool HasControlFlow(Model& model) {
  bool found = false;
  model.ForEachNode(
      [&found](Node& node) { found |= !node.subgraphs.empty() && node.op != kCallOp; });
  return found;
}

ShapeRanges BindInputs(Model& model, const CompileOptions& options) {
  const BuildOptions& asked = options.asked;
  for (const auto& [name, shape] : options.shapes) KeepAsInput(model, name);
  for (const auto& [name, ranges] : asked.shape_ranges) KeepAsInput(model, name);
  for (const std::string& name : options.fed_defaults) KeepAsInput(model, name);
  for (const auto& [output, input] : asked.carry) KeepAsInput(model, input);
  if (!asked.shape_ranges.empty() || !asked.dims.empty()) {
    return BindInputRanges(model, options.shapes, asked.shape_ranges, asked.dims);
  }
  BindInputShapes(model, options.shapes);
  return {};
}

// Leaves a graph of ONNX operators in which all that can be known before running is known.
void Normalize(Model& model, const CompileOptions& options) {
  const SimplifyOptions simplify{.keep_dequantized_weights = options.fuse,
                                 .keep_aliases = !options.fuse,
                                 .keep_transposed_weights = options.fuse};
  CompileInputsIn(model, options.asked.constants);
  if (!options.asked.outputs.empty()) CutToOutputs(model, options.asked.outputs);
  RemoveDeadNodes(model, "dead");
  const bool uses_containers = UsesContainers(model);
  if (uses_containers) InlineCalls(model);
  Simplify(model, simplify);
  if (uses_containers && LowerContainers(model)) Simplify(model, simplify);
  // Calls are kept where the VM runs anyway, so that its profile can be read by function.
  const bool keep_calls = options.executor == ExecutorKind::kVm || HasControlFlow(model);
  if (!keep_calls && InlineCalls(model)) Simplify(model, simplify);
  if (PromoteFloat16(model)) Simplify(model, simplify);
}

void Optimize(Model& model, const Registry& registry) {
  model.LimitNewConstants(limits::GrownWeightBytes(WeightBytes(model)));
  MergeDuplicates(model);
  SimplifyOwnMovement(model);
  FuseBlockWeights(model, registry.FindOp(fused::kBlockMatMul) != nullptr &&
                              registry.FindOp(fused::kBlockGather) != nullptr);
  if (!model.exact) {
    FoldPads(model);
    FuseQuantized(model);
    if (RestateOperators(model)) {
      Simplify(model, {.keep_dequantized_weights = true});
      FuseQuantized(model);
    }
  }
  const bool has_caches = registry.FindOp(fused::kCacheRead) != nullptr;
  RecognizeAttention(model, has_caches ? AttentionForms::kAll : AttentionForms::kFirstRelease);
  // Folds the weights that stayed in float, and carries attention's exact shapes downstream.
  Simplify(model, {});
  if (registry.FindOp(fused::kRotateHalves) != nullptr) RecognizeRotations(model);
  RecognizeLayerNorms(model);
  RecognizeActivations(model);

  ExpandBatchNorms(model);
  LowerMatMuls(model);
  LowerElementwise(model);
  UseChannelsLast(model);
  MergeDuplicates(model);
  SimplifyMovement(model);

  DelayReshapes(model);
  FuseEpilogues(model);
  FuseElementwiseChains(model);
}

constexpr std::array kNarrowOps = {fused::kWiden,     fused::kNarrowConv, fused::kNarrowMatMul,
                                   fused::kNarrowRnn, fused::kNarrowGru,  fused::kNarrowLstm};

bool IsNarrowOp(std::string_view op) {
  return std::find(kNarrowOps.begin(), kNarrowOps.end(), op) != kNarrowOps.end();
}

bool HasNarrowOperators(const Registry& registry) {
  return std::all_of(kNarrowOps.begin(), kNarrowOps.end(),
                     [&](std::string_view op) { return registry.FindOp(op) != nullptr; });
}

// Lists each node's layers in the model's order, and none as both its own and shared.
void SortLayers(Model& model) {
  std::unordered_map<std::string_view, size_t> positions;
  for (const Layer& layer : model.layers) positions.emplace(layer.id, positions.size());
  const auto earlier = [&positions](const std::string& a, const std::string& b) {
    return positions.at(a) < positions.at(b);
  };
  model.ForEachNode([&](Node& node) {
    std::vector<std::string>& layers = node.provenance.layers;
    std::vector<std::string>& shared = node.provenance.shared_layers;
    std::sort(layers.begin(), layers.end(), earlier);
    std::sort(shared.begin(), shared.end(), earlier);
    shared.erase(std::unique(shared.begin(), shared.end()), shared.end());
    std::erase_if(shared, [&](const std::string& id) {
      return std::binary_search(layers.begin(), layers.end(), id, earlier);
    });
  });
  // A pass that runs twice declines twice.
  std::set<std::array<std::string, 3>> seen;
  std::erase_if(model.declined, [&seen](const DeclinedRewrite& declined) {
    return !seen.insert({declined.layer, declined.rewrite, declined.reason}).second;
  });
  std::sort(model.removed_layers.begin(), model.removed_layers.end(),
            [&](const RemovedLayer& a, const RemovedLayer& b) { return earlier(a.id, b.id); });
}

// Why the model cannot be planned ahead, or nothing if it can.
std::optional<std::string> WhyDynamic(const Model& model) {
  for (const Value* input : model.main.inputs) {
    if (input->shape.is_static()) continue;
    const Shape example =
        input->shape.has_rank() ? WithOpenDimsAsOne(input->shape) : Shape{1, 3, 224, 224};
    return fmt::format("the shape of input '{}' is {}; give it, as in {}", input->name,
                       input->shape.ToString(), SpellShapes({{input->name, example}}));
  }
  for (const Node& node : model.main.nodes()) {
    if (node.def == nullptr) return Describe(node) + " is control flow";
    bool fixed = node.def->bound == nullptr;
    for (const Value* output : node.outputs()) fixed = fixed && output->shape.is_static();
    for (int index = 0; index < node.input_count(); ++index) {
      const Value* input = node.input(index);
      fixed =
          fixed && (input == nullptr || input->is_constant() || !node.def->shape_inputs.Has(index));
    }
    if (!fixed) return fmt::format("the output shape of {} depends on data", Describe(node));
  }
  return std::nullopt;
}

// An agent of the first release flushes them all, and models that ran on it must still run.
void GiveUpDenormals(ProgramDef& program) {
  for (Call& call : program.calls) {
    if (call.numerics.denormals != Denormals::kNeeded) continue;
    call.numerics.denormals = Denormals::kKept;
    program.declined.push_back({call.provenance.name, std::string(kKeepDenormals),
                                "the agent that it is compiled for flushes them"});
  }
}

DecoderDef DescribeDecoder(const Model& model, const CompileOptions& options) {
  DecoderDef decoder = {.tokens = DecoderInputIndex(model, options.decoder->tokens),
                        .length = DecoderInputIndex(model, kCacheLengthInput),
                        .logits = DecoderOutputIndex(model, options.decoder->logits),
                        .all_logits = options.decoder->all_logits};
  for (const auto& [output, input] : options.asked.carry) {
    decoder.recurrent_inputs.push_back(DecoderInputIndex(model, input));
  }
  return decoder;
}

void CheckPlannable(const std::optional<std::string>& why_dynamic, const CompileOptions& options) {
  const bool has_budget = options.memory_budget_bytes || options.total_memory_bytes;
  if (has_budget && !why_dynamic && options.executor == ExecutorKind::kVm) {
    ThrowInvalid(
        "a static model's memory budget bounds the graph executor's arena, so it cannot be used "
        "with the VM");
  }
  if (why_dynamic && options.executor == ExecutorKind::kGraph) {
    ThrowInvalid("the graph executor needs a static model, but {}", *why_dynamic);
  }
}

LoweredProgram RunPassesAndLower(std::unique_ptr<Model> model, const CompileOptions& options) {
  const int64_t source_constant_bytes = WeightBytes(*model);
  model->exact = options.asked.exact;
  const std::vector<PortInfo> declared_inputs = DescribeInputs(*model);
  ShapeRanges ranges = BindInputs(*model, options);
  Value* cache_length =
      options.decoder ? BindDecoderInputs(*model, *options.decoder, ranges) : nullptr;
  Normalize(*model, options);
  std::vector<State> states = FindStates(*model, declared_inputs, options.asked);
  if (options.fuse) Optimize(*model, *options.registry);
  if (options.decoder) {
    KeepCaches(*model, *options.decoder, cache_length, states);
    if (!options.decoder->all_logits) KeepLastPosition(*model, options.decoder->logits);
  }
  ChooseNumerics(*model);
  const bool uses_gpu = options.device != DeviceKind::kCpu && options.fuse;
  if (uses_gpu) PlaceOnGpu(*model, options);
  if (options.fuse && HasNarrowOperators(*options.registry)) KeepWeightsNarrow(*model);
  if (model->frugal) ShedDerivedConstants(*model);
  SortLayers(*model);

  std::optional<std::string> why_dynamic = WhyDynamic(*model);
  if (!why_dynamic) OrderForMemory(*model, options.registry);
  if (options.newest_format >= kFirstFormatWithState) PlanStates(*model, states);

  ProgramDef program = Lower(*model);
  program.states = std::move(states);
  if (options.decoder) program.decoder = DescribeDecoder(*model, options);
  model.reset();
  for (Port& input : program.inputs) input.ranges = std::move(ranges[input.name]);
  program.registry = options.registry;
  program.source_constant_bytes = source_constant_bytes;
  if (options.newest_format < kFirstFormatWithDenormals && !options.asked.exact)
    GiveUpDenormals(program);
  if (options.reference_kernels) {
    for (TensorDef& tensor : program.tensors) tensor.device = DeviceKind::kCpu;
    for (Call& call : program.calls) {
      call.numerics.denormals = std::max(call.numerics.denormals, Denormals::kKept);
    }
  } else if (uses_gpu) {
    program.device = options.device;
    program.half_textures = options.half_textures;
    program.image_width_limit = options.image_limits.width;
    program.image_height_limit = options.image_limits.height;
  }
  return {std::move(program), std::move(why_dynamic)};
}

}  // namespace

void BindAndNormalize(Model& model, const CompileOptions& options) {
  BindInputs(model, options);
  Normalize(model, options);
}

LoweredProgram OptimizeAndLower(std::unique_ptr<Model> model, const CompileOptions& options) {
  std::unique_ptr<Model> spare = options.prefers_size && options.fuse ? model->Clone() : nullptr;
  LoweredProgram lowered = RunPassesAndLower(std::move(model), options);
  const int64_t bytes = ConstantBytes(lowered.program);
  if (spare == nullptr || bytes <= lowered.program.source_constant_bytes) return lowered;

  // What the passes derived has outgrown the model's own constants, so try to derive less.
  spare->frugal = true;
  LoweredProgram frugal = RunPassesAndLower(std::move(spare), options);
  const bool loses_plan = frugal.why_dynamic && !lowered.why_dynamic;
  if (loses_plan || ConstantBytes(frugal.program) >= bytes) return lowered;
  return frugal;
}

ProgramDef ChooseAndPlan(LoweredProgram lowered, const CompileOptions& options) {
  CheckPlannable(lowered.why_dynamic, options);
  ProgramDef program = std::move(lowered.program);
  program.processor = options.processor;
  program.precision = DTypeFromName(options.asked.precision).value_or(DType::kFloat32);
  program.executor =
      options.executor.value_or(lowered.why_dynamic ? ExecutorKind::kVm : ExecutorKind::kGraph);
  const CostModel costs(options);
  for (const Call& call : program.calls) {
    std::optional<DeclinedRewrite> declined = costs.BarredFavourite(program, call);
    if (declined) program.declined.push_back(*std::move(declined));
  }
  return MeetBudgets(std::move(program), !lowered.why_dynamic, options);
}

ProgramDef Finish(ProgramDef planned, const CompileOptions& options) {
  PackWeights(planned, options.packed_sizes_only);
  if (std::optional<VmPlan>& plan = planned.vm_plan) {  // Packing adds constants.
    plan->tensors.resize(planned.tensors.size());
    if (plan->prefix) plan->prefix->plan.placements.resize(planned.tensors.size());
  }
  const bool may_fold = options.newest_format >= kFirstFormatWithFoldedTextures;
  if (planned.plan) AssignTextures(planned, may_fold);
  return planned;
}

ProgramDef Compile(std::unique_ptr<Model> model, const CompileOptions& options) {
  // Widening takes room in the arena. Where only the arena has a budget, that comes first.
  const bool may_widen = options.memory_budget_bytes && !options.total_memory_bytes;
  std::unique_ptr<Model> spare = may_widen ? model->Clone() : nullptr;
  LoweredProgram lowered = OptimizeAndLower(std::move(model), options);
  const std::vector<Call>& calls = lowered.program.calls;
  if (std::none_of(calls.begin(), calls.end(),
                   [](const Call& call) { return IsNarrowOp(call.op); }))
    spare.reset();
  try {
    return Finish(ChooseAndPlan(std::move(lowered), options), options);
  } catch (const Error& error) {
    if (spare == nullptr || error.kind() != ErrorKind::kOverLimit) throw;
  }
  CompileOptions widened = options;
  widened.registry = std::make_shared<Registry>(options.registry->Filtered(
      [](const OpDef& op) { return !IsNarrowOp(op.name); }, [](const Variant&) { return true; }));
  ProgramDef program = Compile(std::move(spare), widened);
  program.registry = options.registry;
  return program;
}

}  // namespace lamina
