#include <algorithm>
#include <cmath>
#include <map>

#include "compiler/passes/restate/restatements.h"
#include "compiler/rewrite.h"
#include "ops/forms/einsum.h"
#include "ops/forms/quantized.h"

namespace lamina {
namespace {

// Any Einsum without a diagonal, as sums over one operand and contractions of two.
class EinsumSplitter {
 public:
  explicit EinsumSplitter(Expansion& steps) : steps_(steps), equation_(steps.operation()) {
    while (Value* input = steps.input(static_cast<int>(terms_.size()))) {
      terms_.push_back({input, Spell(equation_.labels_of(static_cast<int>(terms_.size())))});
    }
    kept_ = Spell(equation_.kept());
  }

  bool Applies() const {
    const auto has_diagonal = [](const Term& term) {
      return std::any_of(term.letters.begin(), term.letters.end(), [&](char letter) {
        return term.letters.find(letter) != term.letters.rfind(letter);
      });
    };
    if (letters_.size() > Shape::kMaxRank ||
        std::any_of(terms_.begin(), terms_.end(), has_diagonal)) {
      return false;
    }
    return terms_.size() != 2 || StillNeeded(0, 0) != terms_[0].letters ||
           StillNeeded(1, 1) != terms_[1].letters;
  }

  Value* Write() {
    for (size_t index = 0; index < terms_.size(); ++index) SumOwnAxes(index);
    while (terms_.size() > 1) ContractSmallestPair();
    IntVector order;
    for (const char letter : kept_)
      order.push_back(static_cast<int64_t>(terms_[0].letters.find(letter)));
    return std::is_sorted(order.begin(), order.end()) ? terms_[0].value
                                                      : steps_.Transpose(terms_[0].value, order);
  }

 private:
  struct Term {
    Value* value;
    std::string letters;
  };

  std::string Spell(const Shape& labels) {
    constexpr double kUsualSize = 64;
    std::string text;
    for (const int64_t label : labels) {
      text += letters_.emplace(label, 'a' + letters_.size()).first->second;
      const int64_t size = equation_.SizesOf({label})[0];
      sizes_[text.back()] = IsKnown(size) ? static_cast<double>(size) : kUsualSize;
    }
    return text;
  }

  // The letters of two terms that the result or another term has.
  std::string StillNeeded(size_t first, size_t second) const {
    std::string elsewhere = kept_;
    for (size_t index = 0; index < terms_.size(); ++index) {
      if (index != first && index != second) elsewhere += terms_[index].letters;
    }
    std::string needed;
    for (const char letter : terms_[first].letters + terms_[second].letters) {
      if (elsewhere.find(letter) != std::string::npos && needed.find(letter) == std::string::npos) {
        needed += letter;
      }
    }
    return needed;
  }

  void SumOwnAxes(size_t index) {
    Term& term = terms_[index];
    const std::string needed = StillNeeded(index, index);
    IntVector axes;
    for (int64_t axis = 0; axis < std::ssize(term.letters); ++axis) {
      if (needed.find(term.letters[axis]) == std::string::npos) axes.push_back(axis);
    }
    if (axes.empty()) return;
    term = {steps_.Add("ReduceSum", {term.value, steps_.Ints(axes)}, {{"keepdims", int64_t{0}}}),
            needed};
  }

  void ContractSmallestPair() {
    std::tuple<double, size_t, size_t> best{HUGE_VAL, 0, 1};
    for (size_t second = 1; second < terms_.size(); ++second) {
      for (size_t first = 0; first < second; ++first) {
        double elements = 1;
        for (const char letter : StillNeeded(first, second)) elements *= sizes_.at(letter);
        best = std::min(best, {elements, first, second});
      }
    }
    const auto [elements, first, second] = best;
    const std::string result = terms_.size() == 2 ? kept_ : StillNeeded(first, second);
    const std::string equation =
        fmt::format("{},{}->{}", terms_[first].letters, terms_[second].letters, result);
    terms_[first] = {steps_.Main(steps_.Add("Einsum", {terms_[first].value, terms_[second].value},
                                            {{"equation", equation}})),
                     result};
    terms_.erase(terms_.begin() + static_cast<int64_t>(second));
  }

  Expansion& steps_;
  EinsumEquation equation_;
  std::map<int64_t, char> letters_;
  std::map<char, double> sizes_;
  std::vector<Term> terms_;
  std::string kept_;
};

bool SplitEinsum(Expansion& steps) {
  const Operation op = steps.operation();
  if (!TakesFloat32(steps) || op.input_count() > kMaxEinsumOperands) return false;
  EinsumSplitter splitter(steps);
  return splitter.Applies() && Conclude(steps, splitter.Write());
}

// float32 holds whole numbers up to 2^24, so a sum of this many products of bytes is exact in it.
int64_t ExactByteTerms(const Value& weights, const Value* zero_point) {
  const bool is_centred =
      weights.dtype == DType::kInt8 && (zero_point == nullptr || ScalarOf(zero_point) == 0);
  return (int64_t{1} << 24) / (is_centred ? 255 * 128 : 255 * 255);
}

Value* DecodeInSteps(Expansion& steps, Value* codes, Value* zero_point, int64_t axis) {
  Value* ones = steps.Scalar(DType::kFloat32, 1);
  if (zero_point != nullptr && zero_point->shape.rank() > 0) {
    ones = steps.Add("Expand", {ones, steps.Ints({zero_point->shape[0]})});
  }
  return steps.Add("DequantizeLinear", {codes, ones, zero_point}, {{"axis", axis}});
}

// MatMulInteger and ConvInteger become quantised layers with scales of 1, over parts of the sum.
bool AddExactParts(Expansion& steps) {
  const bool convolves = steps.operation().def->name == "ConvInteger";
  Value* x = steps.input(0);
  Value* weights = steps.input(1);
  if (!convolves && !weights->is_constant() && IsPlainIntegerProduct(steps.operation()))
    return false;
  const Shape& shape = weights->shape;
  const auto has_at_most = [](const Value* zero_point, int rank) {
    return zero_point == nullptr ||
           (zero_point->shape.is_static() && zero_point->shape.rank() <= 1 &&
            (rank == 1 || zero_point->shape.element_count() == 1));
  };
  if (shape.rank() < 2 || !has_at_most(steps.input(2), 0) || !has_at_most(steps.input(3), 1))
    return false;
  const int summed_axis = convolves ? 1 : shape.rank() - 2;
  const int64_t depth = shape[summed_axis];
  const int64_t taps = convolves ? DimProduct(shape, 2, shape.rank()) : 1;
  if (!IsKnown(depth) || !IsKnown(taps)) return false;
  const int64_t longest = ExactByteTerms(*weights, steps.input(3)) / taps;
  constexpr int64_t kMostParts = 64;
  const int64_t parts = longest > 0 ? CeilDiv(depth, longest) : INT64_MAX;
  if (parts > (steps.attrs().Int("group", 1) == 1 ? kMostParts : 1)) return false;

  Value* total = nullptr;
  for (int64_t part = 0; part < parts; ++part) {
    const auto cut = [&](Value* codes, int64_t axis) {
      if (parts == 1) return codes;
      return steps.Add("Slice", {codes, steps.Ints({depth * part / parts}),
                                 steps.Ints({depth * (part + 1) / parts}), steps.Ints({axis})});
    };
    Value* sums = steps.Main(steps.Add(
        convolves ? "Conv" : "MatMul",
        {DecodeInSteps(steps, cut(x, convolves ? 1 : -1), steps.input(2), 0),
         DecodeInSteps(steps, cut(weights, summed_axis), steps.input(3), convolves ? 0 : -1)},
        steps.attrs()));
    total = steps.Plus(steps.Cast(sums, DType::kInt32), total);
  }
  return Conclude(steps, total);
}

constexpr Restatement kRestatedProducts[] = {
    {"ConvInteger", AddExactParts},
    {"Einsum", SplitEinsum},
    {"MatMulInteger", AddExactParts},
};

}  // namespace

std::span<const Restatement> RestatedProducts() { return kRestatedProducts; }

}  // namespace lamina
