// Every spelling of weights in blocks becomes lamina.BlockMatMul or lamina.BlockGather.
#include <algorithm>
#include <map>

#include "compiler/passes/blocks/block_weights.h"
#include "compiler/passes/normalize/constant_folder.h"
#include "compiler/passes/numerics/exact_readers.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/recognize/lower_gemm.h"
#include "compiler/rewrite.h"

namespace lamina {
namespace {

constexpr std::string_view kTuneBlocks = "use a kernel for weights in blocks";
constexpr int64_t kInt8AccuracyLevel = 4;

// Weights as the operands of the fused operators.
struct StoredBlocks {
  BlockWeights weights;
  Value* codes = nullptr;
  Value* scales = nullptr;
  Value* zero_points = nullptr;

  Attributes attributes() const {
    return {{"bits", weights.bits}, {"block_size", weights.block_size}, {"depth", weights.depth}};
  }
};

class BlockFuser {
 public:
  explicit BlockFuser(Model& model) : model_(model) {}

  void Visit(Node& node) {
    if (node.op == kMatMulNBitsOp || node.op == kGatherBlockQuantizedOp) {
      FuseMicrosoftOperator(node);
    } else if (node.op == "MatMul" || (node.op == "Gemm" && !node.attrs.Flag("transA"))) {
      FuseDequantized(node, 1, node.attrs.Flag("transB") ? 1 : 0);
    } else if (node.op == "Gather" && node.input(0)->shape.rank() == 2 &&
               NormalizeAxis(node.attrs.Int("axis", 0), 2) == 0) {
      FuseDequantized(node, 0, 1);
    }
  }

 private:
  static const char* ObstacleToFusing(const Node& node, const Value& codes) {
    for (const Value* input : {&codes, static_cast<const Value*>(node.input(kNBitsScales)),
                               static_cast<const Value*>(node.input(kNBitsZeroPoints))}) {
      if (input != nullptr && !input->is_constant()) return "the weights are not constant";
    }
    if (node.output()->dtype != DType::kFloat32) return "it is not in float32";
    if (node.attrs.Int("bits", 4) == 2) return "the weights have 2 bits";
    if (codes.shape.element_count() == 0) return "the table is empty";
    if (node.op != kMatMulNBitsOp && codes.shape.rank() != 2) return "the table is not a matrix";
    return nullptr;
  }

  void FuseMicrosoftOperator(Node& node) {
    const bool multiplies = node.op == kMatMulNBitsOp;
    const Value& codes = *node.input(multiplies ? 1 : 0);
    if (const char* obstacle = ObstacleToFusing(node, codes)) {
      model_.Decline(node, kTuneBlocks, obstacle);
      return;
    }
    const StoredBlocks* stored = Store(node, BlockWeights::OfMicrosoftOperator(node), codes.name);
    if (stored == nullptr) return;
    if (!multiplies) return MakeGather(node, *stored);
    const bool rounds = node.attrs.Int("accuracy_level", 0) == kInt8AccuracyLevel &&
                        MayRoundInput(node, stored->weights);
    MakeProduct(node, *stored, node.input(kNBitsBias));
    if (rounds) node.attrs.Set("rounds_input", int64_t{1});
  }

  bool MayRoundInput(const Node& node, const BlockWeights& weights) {
    constexpr std::string_view kRoundInput = "round the input to int8";
    if (model_.exact) return model_.Decline(node, kRoundInput, kExactBuild);
    return std::min(weights.block_size, weights.depth) <= BlockRounding::kLongestBlock ||
           model_.Decline(node, kRoundInput, "the blocks are too long for 32-bit sums");
  }

  // `depth_axis` is the axis of that input along which the node needs the blocks.
  void FuseDequantized(Node& node, int input, int depth_axis) {
    Value* matrix = node.input(input);
    if (matrix->dtype != DType::kFloat32 || matrix->shape.rank() != 2) return;
    Node* transpose = ProducerIf(matrix, "Transpose");
    if (transpose != nullptr) {
      depth_axis = static_cast<int>(PermutationOf(*transpose)[depth_axis]);
      matrix = transpose->input(0);
    }
    Node* dequantize = ProducerIf(matrix, "DequantizeLinear");
    if (dequantize == nullptr) return;
    const auto [entry, is_new] = dequantized_.try_emplace({dequantize, depth_axis});
    if (is_new) {
      std::optional<BlockWeights> weights = BlockWeights::OfDequantized(*dequantize, depth_axis);
      if (weights) entry->second = Store(node, *std::move(weights), dequantize->input(0)->name);
    }
    if (entry->second == nullptr) return;
    Node* first_unread = node.input(input)->producer();
    if (node.op == "Gather") {
      MakeGather(node, *entry->second);
    } else {
      if (node.op == "Gemm") LowerGemm(model_, node);
      MakeProduct(node, *entry->second, nullptr);
    }
    AbsorbUnread(node, first_unread);
  }

  // Takes in `source` and whatever only it read, unless another node still reads it.
  void AbsorbUnread(Node& node, Node* source) {
    if (source == nullptr || !source->output()->uses().empty()) return;
    std::vector<Value*> inputs = source->inputs();
    std::erase(inputs, nullptr);
    model_.Absorb(&node, source);
    ReleaseUnread(inputs);
    for (const Value* input : inputs) AbsorbUnread(node, input->producer());
  }

  // A file's pages are given back once no constant holds them.
  static void ReleaseUnread(const std::vector<Value*>& values) {
    for (Value* value : values) {
      if (value != nullptr && value->uses().empty()) value->constant = {};
    }
  }

  // Null if the kernels cannot take them.
  const StoredBlocks* Store(const Node& node, BlockWeights weights, const std::string& name) {
    // The kernels apply a scale to a block's sum, where an infinity would not meet its zeros.
    if (!weights.IsFinite()) {
      model_.Decline(node, kTuneBlocks, "a scale or a zero point is not finite");
      return nullptr;
    }
    weights.Shrink();
    const auto [first, last] = stored_.equal_range(weights.codes.data());
    const auto tied = std::find_if(
        first, last, [&](const auto& entry) { return entry.second.weights.IsTiedTo(weights); });
    if (tied != last) return &tied->second;
    const auto constant = [&](const char* role, const Tensor& tensor) {
      return tensor.defined() ? model_.NewConstant(name + role, tensor) : nullptr;
    };
    const StoredBlocks stored{weights, constant("", weights.codes),
                              constant(":scales", weights.scales),
                              constant(":zero_points", weights.zero_points)};
    return &stored_.emplace(weights.codes.data(), stored)->second;
  }

  static void Respell(Node& node, std::string_view op, const StoredBlocks& stored,
                      std::vector<Value*> inputs) {
    const std::vector<Value*> old_inputs = node.inputs();
    if (inputs.back() == nullptr) inputs.pop_back();
    node.SetOp(op, stored.attributes());
    node.SetInputs(inputs);
    ReleaseUnread(old_inputs);
  }

  static void MakeProduct(Node& node, const StoredBlocks& stored, Value* bias) {
    Respell(node, fused::kBlockMatMul, stored,
            {node.input(0), stored.codes, bias, nullptr, stored.scales, stored.zero_points});
  }

  static void MakeGather(Node& node, const StoredBlocks& stored) {
    Respell(node, fused::kBlockGather, stored,
            {node.input(1), stored.codes, stored.scales, stored.zero_points});
  }

  Model& model_;
  std::multimap<const void*, StoredBlocks> stored_;  // By the address of their codes.
  std::map<std::pair<const Node*, int>, const StoredBlocks*> dequantized_;
};

}  // namespace

void FuseBlockWeights(Model& model, bool has_kernels) {
  if (has_kernels) {
    BlockFuser fuser(model);
    model.ForEachNode([&fuser](Node& node) { fuser.Visit(node); });
  }
  // Other 4-bit tensors go on as 8-bit ones.
  ConstantFolder folder(model);
  model.ForEachNode([&folder](Node& node) {
    if (node.op == fused::kUnpackNibbles) folder.TryFold(node);
  });
}

}  // namespace lamina
