#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "ops/families/families.h"
#include "ops/numbers.h"
#include "ops/operands.h"

// What turns the raw outputs of trees, linear models and support vector machines into classes and
// probabilities.
namespace lamina {
namespace {

enum class PostTransform { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };

PostTransform ReadPostTransform(const Operation& op) {
  return static_cast<PostTransform>(
      ReadChoice(op, "post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
}

double LogisticOf(double score) { return 1 / (1 + std::exp(-score)); }

// By Winitzki's approximation of the inverse error function. It is off by up to 0.2%, but is what
// ONNX's reference and ONNX Runtime compute.
double ProbitOf(double probability) {
  constexpr double kShape = 0.147;
  const double centred = 2 * probability - 1;
  const double logarithm = std::log((1 - centred) * (1 + centred));
  const double middle = 2 / (std::numbers::pi * kShape) + logarithm / 2;
  const double square = std::sqrt(middle * middle - logarithm / kShape) - middle;
  return std::copysign(std::sqrt(2 * square), centred);
}

void ApplyPostTransform(PostTransform transform, std::span<double> scores) {
  if (transform == PostTransform::kNone || scores.empty()) return;
  if (transform == PostTransform::kLogistic || transform == PostTransform::kProbit) {
    std::transform(scores.begin(), scores.end(), scores.begin(),
                   transform == PostTransform::kLogistic ? LogisticOf : ProbitOf);
    return;
  }
  constexpr double kNearZero = 1e-7;
  const auto counts = [&](double score) {
    return transform == PostTransform::kSoftmax || !(std::abs(score) <= kNearZero);
  };
  double largest = -std::numeric_limits<double>::infinity();
  for (const double score : scores) largest = counts(score) ? std::fmax(largest, score) : largest;
  double sum = 0;
  for (double& score : scores) {
    score = counts(score) ? std::exp(score - largest) : 0;
    sum += score;
  }
  for (double& score : scores) score = sum != 0 ? score / sum : 1.0 / std::ssize(scores);
}

// lamina.Classify(raw) gives the transformed scores, and the position of each row's best.
// With `threshold`, a row is one score for the second of two classes, which wins above it. The
// first class then gets its negation or, with `complement`, what it lacks of 1.
void InferClassify(const Operation& op) {
  RequireType(op, 0, kFloatTypes);
  RequireRank(op, 0, 2);
  ReadPostTransform(op);
  op.attrs->Float("threshold", 0);
  op.attrs->Flag("complement");
  const bool is_binary = op.attrs->Has("threshold");
  if (is_binary) RequireShape(op, 0, {kUnknownDim, 1});
  const int64_t rows = DimOf(op.input(0).shape, 0);
  SetOutput(op, 0, op.input(0).dtype, {rows, is_binary ? 2 : DimOf(op.input(0).shape, 1)});
  SetOutput(op, 1, DType::kInt64, {rows});
}

void RunClassify(const Operation& op, Workspace workspace) {
  const PostTransform transform = ReadPostTransform(op);
  const bool is_binary = op.attrs->Has("threshold");
  const float threshold = op.attrs->Float("threshold", 0);
  const bool complement = op.attrs->Flag("complement");
  const int64_t columns = op.input(0).shape[1];
  const std::span<double> scores = workspace.Take<double>(op.output(0).shape[1]);
  for (int64_t row = 0; row < op.input(0).shape[0]; ++row) {
    LoadNumbers(op.input(0), row * columns, 1, scores.last(columns));
    int64_t best = 0;
    if (is_binary) {
      scores[0] = complement ? 1 - scores[1] : -scores[1];
      best = scores[1] > threshold ? 1 : 0;
    } else {
      best = std::max_element(scores.begin(), scores.end()) - scores.begin();
    }
    if (op.has_output(1)) op.output(1).as<int64_t>()[row] = best;
    ApplyPostTransform(transform, scores);
    StoreNumbers(op.output(0), row * std::ssize(scores), 1, scores);
  }
}

int64_t ClassifyWorkspace(const Operation& op) {
  return Workspace::BytesFor<double>(op.output(0).shape[1]);
}

int64_t PairCount(int64_t classes) { return CheckedMul(classes, classes - 1) / 2; }

// lamina.SvmVote(kernels, coefficients, rho, prob_a?, prob_b?) lets each pair of classes compete,
// given the kernel's value for each support vector. It gives each pair's margin or, with prob_a,
// each class's probability; and the class that won most often.
void InferSvmVote(const Operation& op) {
  const std::span<const int64_t> counts = op.attrs->Ints("vectors_per_class");
  const int64_t classes = std::ssize(counts);
  if (classes < 2 || *std::min_element(counts.begin(), counts.end()) < 0) {
    ThrowInvalid("vectors_per_class needs a count for each of two or more classes");
  }
  const int64_t vectors = std::accumulate(counts.begin(), counts.end(), int64_t{0}, CheckedAdd);
  if (op.has_input(3) != op.has_input(4)) ThrowInvalid("prob_a and prob_b must be given together");
  for (int input = 0; input < op.input_count(); ++input) RequireType(op, input, {DType::kFloat32});
  RequireShape(op, 0, {kUnknownDim, vectors});
  RequireShape(op, 1, {CheckedMul(classes - 1, vectors)});
  for (const int input : {2, 3, 4}) RequireShape(op, input, {PairCount(classes)});
  const int64_t rows = DimOf(op.input(0).shape, 0);
  SetOutput(op, 0, DType::kFloat32, {rows, op.has_input(3) ? classes : PairCount(classes)});
  SetOutput(op, 1, DType::kInt64, {rows});
}

// Finds the class probabilities that best explain the pairwise ones, by the second method of Wu,
// Lin and Weng (2004). It stops as early as libsvm does, whose results users compare with.
class PairwiseCoupling {
 public:
  static int64_t WorkspaceBytes(int64_t classes) {
    return Workspace::BytesFor<double>(CheckedMul(classes, classes));
  }

  PairwiseCoupling(int64_t classes, Workspace& workspace)
      : classes_(classes), matrix_(workspace.Take<double>(classes * classes)) {}

  void Clear() { std::fill(matrix_.begin(), matrix_.end(), 0); }

  void AddPair(int64_t first, int64_t second, double first_wins) {
    constexpr double kLeast = 1e-7;
    const double win = std::clamp(first_wins, kLeast, 1 - kLeast);
    const double loss = 1 - win;
    At(first, first) += loss * loss;
    At(second, second) += win * win;
    At(first, second) = At(second, first) = -win * loss;
  }

  // Lowers p'Qp one coordinate at a time, keeping the sum of p at 1.
  void Solve(std::span<double> p) {
    const double tolerance = 0.005 / static_cast<double>(classes_);
    std::fill(p.begin(), p.end(), 1.0 / static_cast<double>(classes_));
    for (int64_t sweep = 0; sweep < std::max<int64_t>(100, classes_); ++sweep) {
      double objective = 0;
      for (int64_t row = 0; row < classes_; ++row) objective += p[row] * Slope(row, p);
      double error = 0;
      for (int64_t row = 0; row < classes_; ++row) {
        error = std::fmax(error, std::abs(Slope(row, p) - objective));
      }
      if (error < tolerance) return;
      for (int64_t row = 0; row < classes_; ++row) {
        const double slope = Slope(row, p);
        const double step = (objective - slope) / At(row, row);
        p[row] += step;
        for (double& share : p) share /= 1 + step;
        objective = (objective + step * (step * At(row, row) + 2 * slope)) / std::pow(1 + step, 2);
      }
    }
  }

 private:
  double& At(int64_t row, int64_t column) { return matrix_[row * classes_ + column]; }
  double Slope(int64_t row, std::span<const double> p) {
    return std::inner_product(p.begin(), p.end(), &At(row, 0), 0.0);
  }

  int64_t classes_;
  std::span<double> matrix_;
};

// A class's support vectors have a row of coefficients for each of the other classes.
void PairMargins(const Operation& op, const float* kernels, std::span<double> margins) {
  const std::span<const int64_t> counts = op.attrs->Ints("vectors_per_class");
  const auto weighed = [&](int64_t row, int64_t first, int64_t count) {
    const float* coefficients = op.input(1).as<float>() + row * op.input(0).shape[1];
    return std::inner_product(kernels + first, kernels + first + count, coefficients + first, 0.0);
  };
  int64_t pair = 0;
  for (int64_t a = 0, a_start = 0; a < std::ssize(counts); a_start += counts[a++]) {
    for (int64_t b = a + 1, b_start = a_start + counts[a]; b < std::ssize(counts);
         b_start += counts[b++], ++pair) {
      margins[pair] = weighed(b - 1, a_start, counts[a]) + weighed(a, b_start, counts[b]) +
                      op.input(2).as<float>()[pair];
    }
  }
}

void RunSvmVote(const Operation& op, Workspace workspace) {
  const int64_t classes = std::ssize(op.attrs->Ints("vectors_per_class"));
  const std::span<double> margins = workspace.Take<double>(PairCount(classes));
  const std::span<double> per_class = workspace.Take<double>(classes);
  PairwiseCoupling coupling(classes, workspace);
  const bool is_calibrated = op.has_input(3);
  for (int64_t row = 0; row < op.input(0).shape[0]; ++row) {
    PairMargins(op, op.input(0).as<float>() + row * op.input(0).shape[1], margins);
    std::fill(per_class.begin(), per_class.end(), 0);
    coupling.Clear();
    for (int64_t a = 0, pair = 0; a < classes; ++a) {
      for (int64_t b = a + 1; b < classes; ++b, ++pair) {
        ++per_class[margins[pair] > 0 ? a : b];
        if (!is_calibrated) continue;
        const double odds = margins[pair] * op.input(3).DoubleAt(pair) + op.input(4).DoubleAt(pair);
        coupling.AddPair(a, b, LogisticOf(-odds));
      }
    }
    op.output(1).as<int64_t>()[row] =
        std::max_element(per_class.begin(), per_class.end()) - per_class.begin();
    if (is_calibrated) coupling.Solve(per_class);
    StoreNumbers(op.output(0), row * op.output(0).shape[1], 1, is_calibrated ? per_class : margins);
  }
}

int64_t SvmVoteWorkspace(const Operation& op) {
  const int64_t classes = std::ssize(op.attrs->Ints("vectors_per_class"));
  return Workspace::BytesFor<double>(PairCount(classes)) + Workspace::BytesFor<double>(classes) +
         PairwiseCoupling::WorkspaceBytes(classes);
}

double SvmVoteFlops(const Operation& op) {
  return 2.0 * static_cast<double>(op.input(0).shape[0]) * static_cast<double>(op.input(1).count());
}

bool TakesRoot(const Operation& op) {
  return ReadChoice(op, "metric", {"sqeuclidean", "euclidean"}) == 1;
}

void InferDistances(const Operation& op) {
  RequireType(op, 0, kFloatTypes);
  RequireSameType(op, 1);
  for (const int input : {0, 1}) RequireRank(op, input, 2);
  TakesRoot(op);
  MergeDims(DimOf(op.input(0).shape, 1), DimOf(op.input(1).shape, 1), "the number of features");
  SetOutput(op, 0, op.input(0).dtype, {DimOf(op.input(0).shape, 0), DimOf(op.input(1).shape, 0)});
}

// From the differences, since a product of the two matrices would cancel for near points. The
// partial sums are independent, so the compiler can keep them in a vector.
template <typename T>
T SquaredDistance(const T* a, const T* b, int64_t length) {
  constexpr int64_t kPartialSums = 16 / sizeof(T);
  std::array<T, kPartialSums> sums{};
  for (; length >= kPartialSums; length -= kPartialSums, a += kPartialSums, b += kPartialSums) {
    for (int64_t i = 0; i < kPartialSums; ++i) sums[i] += (a[i] - b[i]) * (a[i] - b[i]);
  }
  T sum = std::accumulate(sums.begin(), sums.end(), T{0});
  for (int64_t i = 0; i < length; ++i) sum += (a[i] - b[i]) * (a[i] - b[i]);
  return sum;
}

void RunDistances(const Operation& op, Workspace) {
  const bool takes_root = TakesRoot(op);
  const int64_t length = op.input(0).shape[1];
  DispatchFloat(op.input(0).dtype, [&]<typename T>(T) {
    T* next = op.output(0).as<T>();
    for (int64_t a = 0; a < op.input(0).shape[0]; ++a) {
      for (int64_t b = 0; b < op.input(1).shape[0]; ++b) {
        const T squared = SquaredDistance(op.input(0).as<T>() + a * length,
                                          op.input(1).as<T>() + b * length, length);
        *next++ = takes_root ? std::sqrt(squared) : squared;
      }
    }
  });
}

double DistanceFlops(const Operation& op) {
  return 3 * OneFlopPerOutput(op) * static_cast<double>(op.input(0).shape[1]);
}

constexpr OpDef kScoringOps[] = {
    {.name = "lamina.Classify",
     .outputs = {1, 2},
     .attributes = "post_transform threshold complement",
     .infer = InferClassify,
     .run = RunClassify,
     .workspace_bytes = ClassifyWorkspace,
     .flops = OneFlopPerOutput},
    {.name = "lamina.SvmVote",
     .inputs = {3, 5},
     .outputs = {2, 2},
     .attributes = "vectors_per_class",
     .infer = InferSvmVote,
     .run = RunSvmVote,
     .workspace_bytes = SvmVoteWorkspace,
     .flops = SvmVoteFlops},
    {.name = "com.microsoft.CDist",
     .inputs = {2, 2},
     .attributes = "metric",
     .infer = InferDistances,
     .run = RunDistances,
     .flops = DistanceFlops},
};

}  // namespace

Family<OpDef> ScoringOps() { return kFamilyOf<kScoringOps>; }

}  // namespace lamina
