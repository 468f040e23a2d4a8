#include "compiler/passes/place/place_on_gpu.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "compiler/passes/layout/channels_last.h"
#include "compiler/passes/numerics/exact_readers.h"
#include "kernels/opencl/families.h"
#include "ops/device.h"
#include "ops/fused.h"
#include "program/plan/textures.h"

namespace lamina {
namespace {

bool IsHeavy(const Node& node) { return node.op == fused::kConv || node.op == fused::kMatMul; }

// The GPU's kernels read images channels-last, and weights by output channel.
void UseGpuOperandOrders(Model& model, Node& node) {
  if (node.op == fused::kConv && node.attrs.Flag("planar_input")) {
    node.attrs.Erase("planar_input");
    MakeInputChannelsLast(model, node, fused::kConvX, 4);
  }
  Value* b = node.input(fused::kMatMulB);
  if (node.op == fused::kMatMul && b->is_constant() && b->shape.rank() == 2 &&
      !node.attrs.Flag("transpose_b")) {
    node.SetInput(fused::kMatMulB, Emit(model, node, b->name, "Transpose", {b}));
    node.attrs.Set("transpose_b", int64_t{1});
  }
}

bool KeepsChannels(const Node& view) {
  const Shape& from = view.input(0)->shape;
  const Shape& to = view.output()->shape;
  return view.outputs().size() == 1 && from.is_static() && to.is_static() && from.rank() > 0 &&
         to.rank() > 0 && to.rank() <= 4 && from.back() == to.back();
}

// OpenCL lets a device flush denormals, and be a few bits off in a quotient or a root.
std::optional<std::string> NumericalObstacleTo(const Node& node) {
  for (const Shortcut shortcut : {Shortcut::kApproximates, Shortcut::kSkipsPadding}) {
    if (const BarredShortcut* bar = node.numerics.FindBar(shortcut)) return bar->reason;
  }
  if (node.numerics.denormals == Denormals::kNeeded) return "it needs denormal numbers";
  return std::nullopt;
}

class GpuPlacer {
 public:
  GpuPlacer(Model& model, Graph& graph, const CompileOptions& options)
      : model_(model), graph_(graph), options_(options) {}

  void Run() {
    graph_.ForEachNode([this](Node& node) { UseGpuOperandOrders(model_, node); });
    for (Node& node : graph_.nodes()) {
      if (std::optional<std::string> obstacle = ObstacleTo(node)) {
        if (IsHeavy(node)) node.provenance.cause = "on the CPU: " + *obstacle;
        reasons_[&node] = *std::move(obstacle);
      } else {
        node.device = DeviceKind::kOpenCl;
      }
    }
    ReturnIdleViews();
    ReturnLightRegions();
    graph_.ForEachNode([this](Node& node) {
      if (node.device != DeviceKind::kCpu) MoveOperands(node);
    });
  }

 private:
  bool OnGpu(const Node* node) const {
    return node != nullptr && node->device != DeviceKind::kCpu && &node->graph() == &graph_;
  }

  std::optional<std::string> ObstacleTo(const Node& node) const {
    if (node.def == nullptr) return "it is control flow";
    if (model_.exact) return kExactBuild;
    if (auto obstacle = NumericalObstacleTo(node)) return obstacle;
    const bool has_kernel =
        node.def->is_view
            ? KeepsChannels(node) && OnGpu(node.input(0)->producer())
            : !options_.registry->Applicable(NodeOperands(node).operation(), DeviceKind::kOpenCl)
                   .empty();
    if (!has_kernel)
      return fmt::format("no GPU kernel takes this {}", node.op.substr(node.op.rfind('.') + 1));
    for (int index = 0; index < node.input_count(); ++index) {
      const Value* input = node.input(index);
      if (input == nullptr || node.def->shape_inputs.Has(index)) continue;
      if (auto obstacle =
              SizeObstacle(*input, opencl::IsWeightsInput(node.op, index, input->is_constant())))
        return obstacle;
    }
    return SizeObstacle(*node.output(), false);
  }

  std::optional<std::string> SizeObstacle(const Value& value, bool is_weights) const {
    const TextureExtent extent = TextureSpecOf(value.shape, is_weights, false).extent;
    const ImageLimits& limits = options_.image_limits;
    if (TextureExtent{limits.width, limits.height}.Holds(extent)) return std::nullopt;
    return fmt::format("'{}' needs a {}x{} texture, past the image limits of {}x{}", value.name,
                       extent.width, extent.height, limits.width, limits.height);
  }

  void ReturnToCpu(Node& node, std::string reason) {
    node.device = DeviceKind::kCpu;
    reasons_[&node] = std::move(reason);
  }

  // A reshape costs a kernel on the GPU and nothing on the CPU, so it stays only between two
  // others.
  void ReturnIdleViews() {
    for (auto node = graph_.nodes().rbegin(); node != graph_.nodes().rend(); ++node) {
      if (!OnGpu(&*node) || !node->def->is_view) continue;
      const std::vector<Use>& uses = node->output()->uses();
      if (std::none_of(uses.begin(), uses.end(),
                       [this](const Use& use) { return OnGpu(use.node); })) {
        ReturnToCpu(*node, "");
      }
    }
  }

  void ReturnLightRegions() {
    std::unordered_map<const Node*, bool> reached;
    std::vector<const Node*> pending;
    const auto reach = [&](const Node* node) {
      if (OnGpu(node) && !std::exchange(reached[node], true)) pending.push_back(node);
    };
    for (const Node& node : graph_.nodes()) {
      if (IsHeavy(node)) reach(&node);
    }
    while (!pending.empty()) {
      const Node* node = pending.back();
      pending.pop_back();
      for (const Value* input : node->inputs())
        reach(input != nullptr ? input->producer() : nullptr);
      for (const Use& use : node->output()->uses()) reach(use.node);
    }
    for (Node& node : graph_.nodes()) {
      if (OnGpu(&node) && !reached[&node]) ReturnToCpu(node, "it is too small to be worth copies");
    }
  }

  // Such a node is on the CPU only because its neighbour is.
  static bool OnlyRearranges(const Node* node) {
    if (node == nullptr || node->def == nullptr) return false;
    return node->def->is_view || (node->op == "Transpose" && node->provenance.layers.empty());
  }

  std::string CauseOfUpload(const Node* writer) {
    while (OnlyRearranges(writer) && ProducerIf(writer->input(0), kDownloadOp) == nullptr) {
      writer = writer->input(0)->producer();
    }
    return CauseOfCopy(writer);
  }

  std::string CauseOfDownload(const Node* reader) {
    const auto next = [](const Node* node) { return node->output()->sole_user(); };
    while (OnlyRearranges(reader) && next(reader) != nullptr && !OnGpu(next(reader))) {
      reader = next(reader);
    }
    return CauseOfCopy(reader);
  }

  // Why a tensor has to be on the host, given the node that writes or reads it there.
  std::string CauseOfCopy(const Node* host_node) {
    const bool in_main = &graph_ == &model_.main;
    if (host_node == nullptr) return in_main ? "model input" : "function input";
    if (host_node->is_sink()) return in_main ? "model output" : "function output";
    if (&host_node->graph() != &graph_) return "shared with another function";
    const std::string& reason = reasons_[host_node];
    return fmt::format("{} runs on the CPU{}{}", host_node->provenance.name,
                       reason.empty() ? "" : ": ", reason);
  }

  Value* NewCopy(const Value& value, std::string_view suffix) {
    Value* copy =
        model_.NewValue(fmt::format("{}:{}", value.name, suffix), value.dtype, value.shape);
    copy->layout = value.layout;
    return copy;
  }

  Value* OnDevice(Value& value, Node& user, bool is_weights) {
    if (value.device != DeviceKind::kCpu) return &value;
    Value*& copy = device_copies_[{&value, is_weights}];
    if (copy != nullptr) return copy;
    if (value.is_constant()) {
      copy = model_.NewConstant(value.name, value.constant);
    } else {
      copy = NewCopy(value, "upload");
      const std::string cause = CauseOfUpload(value.producer());
      graph_.Insert(&user, kUploadOp, {&value}, {copy})->provenance = {.name = copy->name,
                                                                       .cause = cause};
    }
    copy->device = DeviceKind::kOpenCl;
    return copy;
  }

  void MoveOperands(Node& node) {
    if (node.def->is_view) {
      node.SetOp(kRegroupOp);
      node.SetInputs({node.input(0)});
      node.attrs.SetInts("shape", node.output()->shape.dims());
    }
    for (int index = 0; index < node.input_count(); ++index) {
      Value* input = node.input(index);
      if (input == nullptr || node.def->shape_inputs.Has(index)) continue;
      node.SetInput(index, OnDevice(*input, node,
                                    opencl::IsWeightsInput(node.op, index, input->is_constant())));
    }

    Value& output = *node.output();
    output.device = DeviceKind::kOpenCl;
    std::vector<Use> host_uses = output.uses();
    std::erase_if(host_uses, [this](const Use& use) { return OnGpu(use.node); });
    if (host_uses.empty()) return;
    Value* copy = NewCopy(output, "download");
    const std::string cause = CauseOfDownload(host_uses[0].node);
    graph_.InsertAfter(&node, kDownloadOp, {&output}, {copy})->provenance = {.name = copy->name,
                                                                             .cause = cause};
    for (const Use& use : host_uses) use.node->SetInput(use.input, copy);
  }

  Model& model_;
  Graph& graph_;
  const CompileOptions& options_;
  std::unordered_map<const Node*, std::string> reasons_;  // For staying on the CPU.
  std::map<std::pair<const Value*, bool>, Value*> device_copies_;
};

}  // namespace

void PlaceOnGpu(Model& model, const CompileOptions& options) {
  model.ForEachGraph([&](Graph& graph) { GpuPlacer(model, graph, options).Run(); });
}

}  // namespace lamina
