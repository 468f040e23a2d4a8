#include "compiler/passes/numerics/denormal_readers.h"

#include <algorithm>
#include <optional>

#include "compiler/passes/numerics/float_flow.h"
#include "compiler/rewrite.h"
#include "ops/fused.h"

namespace lamina {
namespace {

constexpr std::string_view kDenormalReadingOps =
    " Log Reciprocal Sign Floor Ceil Mod NonZero ReduceLogSum LpNormalization ";
constexpr std::string_view kComparingOps = " Equal Less LessOrEqual Greater GreaterOrEqual ";
constexpr std::string_view kNormalisingOps =
    " LayerNormalization RMSNormalization InstanceNormalization GroupNormalization ";
// Their results may be denormal, but not because their inputs are.
constexpr std::string_view kExponentialOps = " Exp Sigmoid Softmax LogSoftmax Softplus ";

constexpr std::string_view kBoundedOps = " Sigmoid HardSigmoid Softmax Tanh ";

// Past this, a factor makes a denormal into a number that a model might look at.
constexpr double kMagnifying = 0x1p32;

// A larger constant is a table and no guard, and may be in a file that is never read whole.
constexpr int64_t kLargestSearchedBytes = 1 << 20;

class DenormalSearch {
 public:
  using Step = FloatFlow::Step;

  explicit DenormalSearch(const FloatFlow& flow)
      : flow_(flow),
        magnitudes_(flow.slots().size()),
        sizes_(flow.slots().size(), Size::kAny),
        sums_squares_(flow.slots().size()),
        marked_(flow.slots().size()) {
    for (const Step& step : flow.steps()) {
      // What enters or leaves a subgraph has several sources, and may be anything.
      if (step.node->def == nullptr) continue;
      const Size size = SizeOfResults(step);
      for (const int output : step.outputs) sizes_[output] = size;
      sums_squares_[step.outputs[0]] = SumsSquares(step);
    }
  }

  const std::unordered_set<const Node*>& FindSureReaders() { return Find(&DenormalSearch::Seed); }
  // Includes those found before.
  const std::unordered_set<const Node*>& FindPossibleReaders() {
    return Find(&DenormalSearch::SeedPossible);
  }

  // Null unless the slot holds a constant.
  const Magnitudes* MagnitudesIn(int slot) {
    const Constant& constant = flow_.ConstantIn(slot);
    if (!constant.defined()) return nullptr;
    std::optional<Magnitudes>& known = magnitudes_[slot];
    if (!known) known = MagnitudesOf(constant);
    return &*known;
  }

 private:
  enum class Size : uint8_t {
    kAny,
    kZeroOrNormal,
    kGuarded,  // It includes a term that is not tiny, in whose rounding a denormal is lost.
  };

  const std::unordered_set<const Node*>& Find(void (DenormalSearch::*seed)(const Step&)) {
    for (const Step& step : flow_.steps()) (this->*seed)(step);
    while (!pending_.empty()) {
      const int slot = pending_.back();
      pending_.pop_back();
      for (const int step : flow_.slots()[slot].producers) PassBack(flow_.steps()[step]);
    }
    return needy_;
  }

  Size SizeOf(int slot) {
    if (slot == FloatFlow::kNoSlot || !flow_.slots()[slot].is_real) return Size::kZeroOrNormal;
    const Constant& tensor = flow_.ConstantIn(slot);
    if (tensor.defined() && tensor.size_bytes() > kLargestSearchedBytes) return Size::kAny;
    const Magnitudes* constant = MagnitudesIn(slot);
    if (constant == nullptr) return sizes_[slot];
    if (constant->has_tiny) return Size::kAny;
    return constant->smallest > 0 ? Size::kGuarded : Size::kZeroOrNormal;
  }

  Size LeastSizeOfInputs(const Step& step) {
    std::optional<Size> least;
    for (const int input : step.inputs) {
      if (input == FloatFlow::kNoSlot || !flow_.slots()[input].is_real) continue;
      least = std::min(least.value_or(Size::kGuarded), SizeOf(input));
    }
    return least.value_or(Size::kZeroOrNormal);
  }

  Size SizeOfResults(const Step& step) {
    const auto guards = [&](size_t input) { return SizeOf(step.input(input)) == Size::kGuarded; };
    const auto is_floor = [&](size_t input) { return flow_.ScalarIn(step.input(input)) >= kTiny; };
    if (step.is_weighted_sum() || step.IsAmong(kNormalisingOps)) {
      return guards(fused::kConvBias) ? Size::kGuarded : Size::kAny;
    }
    if (step.IsAmong(" Add Sub ") && (guards(0) || guards(1))) return Size::kGuarded;
    if (step.IsAmong(" Max Clip ") && (is_floor(0) || is_floor(1))) return Size::kGuarded;
    if (step.IsAmong(" Floor Ceil Round Sign Log ")) return Size::kZeroOrNormal;
    if (step.only_moves() || step.IsAmong(" Abs Neg Sqrt ")) return LeastSizeOfInputs(step);
    const bool narrows = step.op == "Cast" && step.node->input(0)->dtype == DType::kFloat64;
    if (step.IsAmong(" Add Sub Min Max Clip Relu ReduceSum CumSum Cast ") && !narrows) {
      return std::min(LeastSizeOfInputs(step), Size::kZeroOrNormal);
    }
    return Size::kAny;
  }

  // The root of such a sum is tiny whenever the sum is, and never NaN.
  bool SumsSquares(const Step& step) const {
    if (step.op == "Add") return sums_squares_[step.input(0)] && sums_squares_[step.input(1)];
    return step.squares() ||
           (step.IsAmong(" ReduceSum ReduceMean ") && sums_squares_[step.input(0)]);
  }

  bool Magnifies(int factor) {
    const Magnitudes* constant = MagnitudesIn(factor);
    return constant != nullptr && constant->largest > kMagnifying;
  }

  void Seed(const Step& step) {
    const Node& node = *step.node;
    const int first = step.input(0);
    const int second = step.input(1);
    if (step.IsAmong(" Mul Einsum ") || step.is_weighted_sum()) {
      if (Magnifies(second)) Read(step, first);
      if (Magnifies(first)) Read(step, second);
    } else if (step.op == "Div") {
      const Magnitudes* divisor = MagnitudesIn(second);
      const bool magnifies = divisor != nullptr ? divisor->smallest < 1 / kMagnifying
                                                : SizeOf(second) != Size::kGuarded;
      if (magnifies) Read(step, first);
      Read(step, second);
    } else if (step.IsAmong(kComparingOps)) {
      const auto is_threshold = [this](int slot) {
        return MagnitudesIn(slot) != nullptr && SizeOf(slot) == Size::kGuarded;
      };
      if (is_threshold(first) || is_threshold(second)) return;
      Read(step, first);
      Read(step, second);
    } else if (step.IsAmong(" Forest Translate ai.onnx.ml.Binarizer ai.onnx.ml.Imputer ")) {
      Read(step, first);  // They compare it with numbers of their own, which may be zero.
    } else if (step.IsAmong(kNormalisingOps) && node.attrs.Float("epsilon", 1) < kTiny) {
      needy_.insert(&node);  // The squares of normal numbers may be denormal.
      Read(step, first);
    } else if (step.op == "Sqrt" || (step.op == "Pow" && ScalarOf(node.input(1)) == 0.5)) {
      if (!sums_squares_[first]) Read(step, first);
    } else if (step.IsAmong(kDenormalReadingOps) ||
               (step.op == "Pow" && ScalarOf(node.input(1)).value_or(0) < 1) ||
               (step.op == "Cast" && node.output()->dtype == DType::kBool)) {
      Read(step, first);
      Read(step, second);
    }
  }

  // A factor that arrives at run time may be huge or infinite, unless it is a gate or a
  // probability.
  bool MayMagnify(int factor) const {
    if (factor == FloatFlow::kNoSlot || flow_.ConstantIn(factor).defined()) return false;
    const std::vector<int>& producers = flow_.slots()[factor].producers;
    return producers.size() != 1 || !flow_.steps()[producers[0]].IsAmong(kBoundedOps);
  }

  void SeedPossible(const Step& step) {
    if (step.IsAmong(" ArgMax ArgMin TopK Hardmax Unique ")) return Read(step, step.input(0));
    if (step.squares() || !(step.IsAmong(" Mul Einsum ") || step.is_weighted_sum())) return;
    for (const int side : {0, 1}) {
      const int read = step.input(side);
      if (MayMagnify(step.input(1 - side)) && MayBeDenormal(read)) Read(step, read);
    }
  }

  // A softmax makes denormals in everyday use, and its product must not wait for them.
  bool MayBeDenormal(int slot) const {
    if (slot == FloatFlow::kNoSlot || flow_.ConstantIn(slot).defined()) return false;
    const std::vector<int>& producers = flow_.slots()[slot].producers;
    return producers.size() != 1 || flow_.steps()[producers[0]].op != "Softmax";
  }

  void PassBack(const Step& step) {
    needy_.insert(step.node);
    if (step.squares() || step.IsAmong(kExponentialOps) || step.IsAmong(kNormalisingOps)) return;
    for (const int input : step.inputs) Read(step, input);
  }

  void Read(const Step& reader, int slot) {
    if (SizeOf(slot) != Size::kAny) return;
    needy_.insert(reader.node);
    if (!marked_[slot]) pending_.push_back(slot);
    marked_[slot] = true;
  }

  const FloatFlow& flow_;
  std::vector<std::optional<Magnitudes>> magnitudes_;
  std::vector<Size> sizes_;
  std::vector<bool> sums_squares_;
  std::vector<bool> marked_;
  std::vector<int> pending_;
  std::unordered_set<const Node*> needy_;
};

}  // namespace

DenormalReaders::DenormalReaders(Model& model) {
  const FloatFlow flow(model);
  DenormalSearch search(flow);
  needy_ = search.FindSureReaders();
  possible_ = search.FindPossibleReaders();
  for (const FloatFlow::Step& step : flow.steps()) {
    if (!step.is_weighted_sum() && step.node->op != fused::kElementwise) continue;
    for (const Value* input : step.node->inputs()) {
      const Magnitudes* constant =
          input != nullptr ? search.MagnitudesIn(flow.SlotOf(*input)) : nullptr;
      if (constant != nullptr) weights_[input] = *constant;
    }
  }
}

const Magnitudes* DenormalReaders::MagnitudesOfWeights(const Value& value) const {
  const auto found = weights_.find(&value);
  return found != weights_.end() ? &found->second : nullptr;
}

}  // namespace lamina
