#include <algorithm>

#include "compiler/passes/layout/channel_shuffle.h"
#include "compiler/passes/layout/channels_last.h"
#include "compiler/passes/passes.h"
#include "ops/forms/quantized.h"
#include "ops/fused.h"

namespace lamina {
namespace {

// Up to this many channels, a first layer reads the planar image rather than a transposed copy.
constexpr int64_t kMaxPlanarChannels = 4;

bool IsImageRank(int rank) { return rank == 3 || rank == 4; }

// Convolutions and pooling always go channels-last. Other operators follow where their input
// already is, so that the layout lasts from one convolution to the next.
class LayoutRewriter {
 public:
  LayoutRewriter(Model& model, Node& node) : model_(model), node_(node) {}

  void Rewrite() {
    const std::string& op = node_.op;
    if (op == "Conv" || op == "ConvTranspose") return Convolution();
    if (op == "MaxPool" || op == "AveragePool") return Pooling();
    if (op == "GlobalAveragePool") BecomeSpatialReduction("ReduceMean");
    if (op == "GlobalMaxPool") BecomeSpatialReduction("ReduceMax");

    if (node_.def != nullptr && node_.def->pointwise) return Pointwise();
    if (op == "Concat") return Concatenation();
    if (op == "Reshape" && ChannelsLastSource(node_.input(0)) != nullptr) return Reshaping();
    if (!ArrivesChannelsLast(node_.input(0))) return;
    rank_ = node_.input(0)->shape.rank();
    if (op == "Shape") return ShapeQuery();
    if (op.starts_with("Reduce")) return Reduction();
    if (op == "DynamicQuantizeLinear") {
      MakeInputChannelsLast(model_, node_, 0, rank_);
      return MakeOutputChannelsLast(model_, node_, 0, rank_);
    }
    if (MapOperands()) Wrap();
  }

 private:
  // In transformers, the model's own three-axis transposes have nothing to do with images.
  static bool ArrivesChannelsLast(const Value* value) {
    return ChannelsLastSource(value) != nullptr &&
           (value->shape.rank() == 4 || value->producer()->provenance.layers.empty());
  }

  void Decline(std::string reason) { model_.Decline(node_, "go channels-last", std::move(reason)); }

  void Wrap() {
    MakeInputChannelsLast(model_, node_, 0, rank_);
    WrapOutputs();
  }

  void WrapOutputs() {
    for (int index = 0; index < std::ssize(node_.outputs()); ++index) {
      MakeOutputChannelsLast(model_, node_, index, rank_);
    }
  }

  int64_t MovedAxis(int64_t axis) const {
    return ToChannelsFirst(rank_)[NormalizeAxis(axis, rank_)];
  }

  void Convolution() {
    const Value& x = *node_.input(0);
    const Shape& weights = node_.input(1)->shape;
    rank_ = weights.rank();
    if (x.dtype != DType::kFloat32) return Decline("it is not in float32");
    if (!weights.is_static()) return Decline("the shape of its weights is not known");
    if (!IsImageRank(rank_)) return Decline("it has more than two spatial axes");
    const bool planar = node_.op == "Conv" && rank_ == 4 && ChannelsLastSource(&x) == nullptr &&
                        node_.attrs.Int("group", 1) == 1 && weights[1] > 1 &&
                        weights[1] <= kMaxPlanarChannels;
    node_.SetOp(node_.op == "Conv" ? fused::kConv : fused::kConvTranspose, node_.attrs);
    if (!planar) return Wrap();
    node_.attrs.Set("planar_input", int64_t{1});
    WrapOutputs();
  }

  void Pooling() {
    rank_ = static_cast<int>(node_.attrs.Ints("kernel_shape").size()) + 2;
    const DType dtype = node_.input(0)->dtype;
    if (dtype != DType::kFloat32 && !IsByte(dtype)) return Decline("it is not in float32 or bytes");
    if (!IsImageRank(rank_)) return Decline("it has more than two spatial axes");
    if (!UsesOnlyFirstOutput(node_)) return Decline("its indices are an output too");
    node_.SetOutputs({node_.output()});
    node_.attrs.Erase("storage_order");
    node_.SetOp(node_.op == "MaxPool" ? fused::kMaxPool : fused::kAveragePool, node_.attrs);
    Wrap();
  }

  void BecomeSpatialReduction(std::string_view op) {
    const IntVector axes = IdentityPermutation(node_.input(0)->shape.rank());
    if (axes.size() < 3) return;
    node_.SetOp(op);
    node_.SetInput(
        1, IntsConstant(model_, node_.output()->name + ":axes", std::span(axes).subspan(2)));
  }

  void Pointwise() {
    rank_ = node_.output()->shape.rank();
    const auto& inputs = node_.inputs();
    const auto leads = [this](const Value* input) {
      return ArrivesChannelsLast(input) && input->shape.rank() == rank_;
    };
    const auto can_follow = [this](const Value* input) {
      return input == nullptr || input->is_constant() || input->shape.rank() == rank_ ||
             input->shape == Shape();
    };
    if (std::none_of(inputs.begin(), inputs.end(), leads) ||
        !std::all_of(inputs.begin(), inputs.end(), can_follow))
      return;
    for (int index = 0; index < node_.input_count(); ++index) {
      Value* input = node_.input(index);
      if (input == nullptr || input->shape == Shape() || ScalarOf(input)) continue;
      if (input->shape.rank() < rank_) {
        Shape full = FilledShape(rank_ - input->shape.rank(), 1);
        for (const int64_t dim : input->shape) full.push_back(dim);
        node_.SetInput(index,
                       model_.NewConstant(input->name, input->constant.ToTensor().Reshaped(full)));
        node_.input(index)->narrow = input->narrow;
      }
      MakeInputChannelsLast(model_, node_, index, rank_);
    }
    WrapOutputs();
  }

  void Concatenation() {
    if (2 * std::count_if(node_.inputs().begin(), node_.inputs().end(), ArrivesChannelsLast) <
        node_.input_count())
      return;
    rank_ = node_.output()->shape.rank();
    node_.attrs.Set("axis", MovedAxis(node_.attrs.Int("axis")));
    for (int index = 0; index < node_.input_count(); ++index)
      MakeInputChannelsLast(model_, node_, index, rank_);
    WrapOutputs();
  }

  void Reshaping() {
    if (FollowChannelShuffle(model_, node_)) return;
    // Merging or splitting the spatial axes, as between a patch embedding and its transformer.
    const Shape& from = node_.input(0)->shape;
    const Shape& to = node_.output()->shape;
    if (!IsImageRank(to.rank()) || !ProvablyEqual(SubShape(from, 0, 2), SubShape(to, 0, 2))) return;
    const std::optional<IntVector> target =
        ReshapeTargetFor(Permuted(to, ToChannelsLast(to.rank())));
    if (!target) return;
    node_.SetInput(1, IntsConstant(model_, node_.output()->name + ":shape", *target));
    MakeOutputChannelsLast(model_, node_, 0, to.rank());
    MakeInputChannelsLast(model_, node_, 0, from.rank());
  }

  // Otherwise a whole tensor would be transposed only to be measured.
  void ShapeQuery() {
    const int64_t start = node_.attrs.Int("start", 0);
    const int64_t first = std::clamp<int64_t>(start < 0 ? start + rank_ : start, 0, rank_);
    const IntVector positions = ToChannelsFirst(rank_);
    const std::string& name = node_.output()->name;
    Value* order = IntsConstant(model_, name + ":order",
                                std::span(positions).subspan(first, node_.output()->shape[0]));
    Value* dims =
        Emit(model_, node_, name + ":channels_last", "Shape", {ChannelsLastSource(node_.input(0))});
    node_.SetOp("Gather");
    node_.SetInputs({dims, order});
  }

  void Reduction() {
    const std::optional<IntVector> axes = ListOperand(node_, "axes", 1);
    if (!axes || axes->empty()) return;
    const bool keeps_dims = node_.attrs.Flag("keepdims", true);
    IntVector kept = ToChannelsLast(rank_);
    for (const int64_t axis : *axes) std::erase(kept, NormalizeAxis(axis, rank_));
    if (!keeps_dims && !std::is_sorted(kept.begin(), kept.end())) return;
    SetAxes(*axes, 1, node_.input(1) == nullptr);
    MakeInputChannelsLast(model_, node_, 0, rank_);
    if (keeps_dims) WrapOutputs();
  }

  // Restates a node's axes for a channels-last first input. Returns false, having changed nothing,
  // if it cannot.
  bool MapOperands() {
    const std::string& op = node_.op;
    if (op == "QuantizeLinear" || op == "DequantizeLinear")
      return ScalarOf(node_.input(1)).has_value() && node_.attrs.Int("block_size", 0) == 0;
    if (op == fused::kLookup) return true;
    if (op == "Split") return MapAxisAttribute(0);
    if (op == "Softmax" || op == "LogSoftmax") {
      return node_.opset >= 13 && NormalizeAxis(node_.attrs.Int("axis", -1), rank_) == 1 &&
             MapAxisAttribute(-1);
    }
    if (op == "Slice") return MapSlice();
    if (op == "Pad") return node_.input(3) == nullptr && MapPerAxisList("pads", 1, 2);
    if (op == "Resize" || op == "Upsample") return MapResize();
    return false;
  }

  bool MapAxisAttribute(int64_t fallback) {
    node_.attrs.Set("axis", MovedAxis(node_.attrs.Int("axis", fallback)));
    return true;
  }

  void SetAxes(IntVector axes, int input, bool as_attribute) {
    for (int64_t& axis : axes) axis = MovedAxis(axis);
    if (as_attribute) return node_.attrs.SetInts("axes", axes);
    Value* list = IntsConstant(model_, node_.output()->name + ":axes", axes);
    node_.SetInput(input, list);
  }

  bool MapSlice() {
    const bool old_form = node_.input(1) == nullptr;
    std::optional<IntVector> axes = ListOperand(node_, "axes", 3);
    if (!axes || (!old_form &&
                  (!node_.input(1)->shape.is_static() || node_.input(1)->dtype != DType::kInt64)))
      return false;
    const int64_t count =
        old_form ? std::ssize(node_.attrs.Ints("starts")) : node_.input(1)->shape.element_count();
    if (count > rank_) return false;
    SetAxes(axes->empty() ? IdentityPermutation(static_cast<int>(count)) : *axes, 3, old_form);
    return true;
  }

  // Reorders a list that has `repeats` runs of one entry for each axis.
  bool MapPerAxisList(std::string_view attribute, int input, int repeats) {
    IntVector order;
    for (int run = 0; run < repeats; ++run) {
      for (const int64_t axis : ToChannelsLast(rank_)) order.push_back(run * rank_ + axis);
    }
    Value* list = node_.input(input);
    if (list == nullptr) {
      const std::span<const int64_t> values = node_.attrs.Ints(attribute);
      if (values.size() != order.size()) return false;
      for (int64_t& entry : order) entry = values[entry];
      node_.attrs.SetInts(attribute, order);
      return true;
    }
    if (list->shape != Shape{std::ssize(order)}) return false;
    const std::string name = node_.output()->name + ":" + std::string(attribute);
    node_.SetInput(input, Emit(model_, node_, name, "Gather",
                               {list, IntsConstant(model_, name + ":order", order)}));
    return true;
  }

  bool MapResize() {
    if (node_.attrs.String("coordinate_transformation_mode", "") == "tf_crop_and_resize" ||
        node_.input_count() < 2)
      return false;
    const std::span<const int64_t> axes = node_.attrs.Ints("axes");
    if (!axes.empty()) {
      SetAxes({axes.begin(), axes.end()}, 0, true);
      return true;
    }
    const bool has_sizes = node_.input(3) != nullptr && node_.input(3)->shape != Shape{0};
    const int scales = node_.opset < 11 ? 1 : 2;
    return has_sizes ? MapPerAxisList("sizes", 3, 1) : MapPerAxisList("scales", scales, 1);
  }

  Model& model_;
  Node& node_;
  int rank_ = 0;
};

}  // namespace

void UseChannelsLast(Model& model) {
  model.ForEachNode([&](Node& node) {
    if (node.def != nullptr) LayoutRewriter(model, node).Rewrite();
  });
  RemoveDeadNodes(model, "alias");
}

}  // namespace lamina
