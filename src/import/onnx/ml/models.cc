// Linear models, support vector machines and tree ensembles.

#include <numeric>
#include <optional>

#include "import/onnx/ml/ml_composites.h"
#include "import/onnx/ml/tree_ensembles.h"

namespace lamina::onnx {
namespace {

constexpr std::string_view kClassifyOp = "lamina.Classify";

// A list of floats as a matrix with this many rows.
Value* MatrixConstant(Expansion& steps, std::string_view name, int64_t rows) {
  const std::span<const float> values = steps.attrs().Floats(name);
  if (rows < 1 || values.empty() || std::ssize(values) % rows != 0) {
    ThrowInvalid("'{}' has {} values, which do not make {} rows", name, values.size(), rows);
  }
  return steps.Constant(name, VectorTensor(values).Reshaped({rows, std::ssize(values) / rows}));
}

Value* VectorConstant(Expansion& steps, std::string_view name) {  // Null for an empty list.
  const std::span<const float> values = steps.attrs().Floats(name);
  return values.empty() ? nullptr : steps.Constant(name, VectorTensor(values));
}

Value* RowProducts(Expansion& steps, Value* rows, Value* weights, Value* bias, float alpha = 1) {
  return steps.Add("Gemm", {rows, weights, bias}, {{"transB", int64_t{1}}, {"alpha", alpha}});
}

std::string PostTransformOf(const Expansion& steps) {
  return std::string(steps.attrs().String("post_transform", "NONE"));
}

Value* Transformed(Expansion& steps, Value* scores, const std::string& transform) {
  if (transform == "NONE") return scores;
  return steps.Add(kClassifyOp, {scores}, {{"post_transform", transform}});
}

void FinishRegressor(Expansion& steps, Value* scores) {
  steps.SetOutput(0,
                  steps.Cast(Transformed(steps, scores, PostTransformOf(steps)), DType::kFloat32));
}

// How one score stands for two classes.
struct BinaryScore {
  float threshold = 0;
  bool complement = false;
};

// `winner` overrides the class with the best score.
void FinishClassifier(Expansion& steps, Value* raw, std::optional<BinaryScore> binary,
                      Value* winner = nullptr) {
  Attributes attributes = {{"post_transform", PostTransformOf(steps)}};
  if (binary) {
    attributes.Set("threshold", binary->threshold);
    attributes.Set("complement", int64_t{binary->complement});
  }
  const std::vector<Value*> classified =
      steps.AddWithOutputs(2, kClassifyOp, {raw}, std::move(attributes));
  Value* labels = steps.Constant("labels", ClassLabels(steps.attrs()));
  steps.SetOutput(0, steps.Add("Gather", {labels, winner != nullptr ? winner : classified[1]}));
  steps.SetOutput(1, steps.Cast(classified[0], DType::kFloat32));
}

// Logistic and softmax transforms take a margin, so the other class has its negation.
bool TakesProbabilities(const Expansion& steps) {
  return PostTransformOf(steps) == "NONE" || PostTransformOf(steps) == "PROBIT";
}

Value* LinearScores(Expansion& steps, int64_t targets, std::string_view bias) {
  Value* weights = MatrixConstant(steps, "coefficients", targets);
  return steps.Main(
      RowProducts(steps, SampleRows(steps, DType::kFloat32), weights, VectorConstant(steps, bias)));
}

void ExpandLinearRegressor(Expansion& steps) {
  FinishRegressor(steps, LinearScores(steps, steps.attrs().Int("targets", 1), "intercepts"));
}

void ExpandLinearClassifier(Expansion& steps) {
  const int64_t classes = LengthOf(ClassLabels(steps.attrs()));
  const bool is_binary = classes == 2 && steps.attrs().Floats("intercepts").size() == 1;
  Value* scores = LinearScores(steps, is_binary ? 1 : classes, "intercepts");
  const BinaryScore binary{.complement = TakesProbabilities(steps)};
  FinishClassifier(steps, scores, is_binary ? std::optional(binary) : std::nullopt);
}

// [rows, support vectors]
Value* SvmKernelValues(Expansion& steps, int64_t vector_count) {
  const std::span<const float> parameters = steps.attrs().Floats("kernel_params");
  const auto parameter = [&](size_t index) {
    return index < parameters.size() ? parameters[index] : 0.0F;
  };
  const std::string_view kernel = steps.attrs().String("kernel_type", "LINEAR");
  const float gamma = parameter(0);
  Value* rows = SampleRows(steps, DType::kFloat32);
  Value* vectors = MatrixConstant(steps, "support_vectors", vector_count);
  if (kernel == "LINEAR") return steps.Main(RowProducts(steps, rows, vectors, nullptr));
  if (kernel == "RBF") {
    Value* distances = steps.Main(steps.Add("com.microsoft.CDist", {rows, vectors}));
    return steps.Add("Exp", {steps.Add("Mul", {distances, steps.Scalar(DType::kFloat32, -gamma)})});
  }
  Value* products = steps.Main(
      RowProducts(steps, rows, vectors, steps.Scalar(DType::kFloat32, parameter(1)), gamma));
  if (kernel == "SIGMOID") return steps.Add("Tanh", {products});
  if (kernel == "POLY")
    return steps.Add("Pow", {products, steps.Scalar(DType::kFloat32, parameter(2))});
  ThrowInvalid("kernel_type is '{}', and must be LINEAR, POLY, RBF or SIGMOID", kernel);
}

void ExpandSvmRegressor(Expansion& steps) {
  const int64_t vector_count = steps.attrs().Int("n_supports", 0);
  Value* scores = nullptr;
  if (vector_count == 0) {
    scores = LinearScores(steps, 1, "rho");
  } else {
    Value* kernels = SvmKernelValues(steps, vector_count);
    Value* weights = MatrixConstant(steps, "coefficients", 1);
    scores = RowProducts(steps, kernels, weights, VectorConstant(steps, "rho"));
  }
  if (steps.attrs().Flag("one_class")) {
    Value* is_inlier = steps.Add("Greater", {scores, steps.Scalar(DType::kFloat32, 0)});
    scores = steps.Add(
        "Where", {is_inlier, steps.Scalar(DType::kFloat32, 1), steps.Scalar(DType::kFloat32, -1)});
  }
  FinishRegressor(steps, scores);
}

void ExpandSvmClassifier(Expansion& steps) {
  const int64_t classes = LengthOf(ClassLabels(steps.attrs()));
  const std::span<const int64_t> counts = steps.attrs().Ints("vectors_per_class");
  if (counts.empty()) return FinishClassifier(steps, LinearScores(steps, classes, "rho"), {});
  if (std::ssize(counts) != classes) ThrowInvalid("vectors_per_class needs a count for each class");

  const int64_t vector_count =
      std::accumulate(counts.begin(), counts.end(), int64_t{0}, CheckedAdd);
  std::vector<Value*> inputs = {SvmKernelValues(steps, vector_count)};
  for (const std::string_view name : {"coefficients", "rho", "prob_a", "prob_b"}) {
    inputs.push_back(VectorConstant(steps, name));
  }
  Attributes attributes;
  attributes.SetInts("vectors_per_class", counts);
  const std::vector<Value*> vote =
      steps.AddWithOutputs(2, "lamina.SvmVote", inputs, std::move(attributes));
  const bool is_one_margin = classes == 2 && inputs.back() == nullptr;
  FinishClassifier(steps, vote[0], is_one_margin ? std::optional(BinaryScore{}) : std::nullopt,
                   vote[1]);
}

void ExpandTreeRegressor(Expansion& steps) {
  FinishRegressor(steps, AddListedTrees(steps, "target", steps.attrs().Int("n_targets", 1)).scores);
}

// Random forests hold the second class's probability, and boosted trees its margin.
void ExpandTreeClassifier(Expansion& steps) {
  const TreeScores trees = AddListedTrees(steps, "class", LengthOf(ClassLabels(steps.attrs())));
  const bool is_probability = !trees.has_negative_weights && TakesProbabilities(steps);
  const BinaryScore binary{is_probability ? 0.5F : 0.0F, is_probability};
  FinishClassifier(steps, trees.scores, trees.is_one_of_two ? std::optional(binary) : std::nullopt);
}

void ExpandTreeEnsemble(Expansion& steps) {
  constexpr std::array kTransforms = {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"};
  const int64_t transform = steps.attrs().Int("post_transform", 0);
  if (transform < 0 || transform >= std::ssize(kTransforms)) {
    ThrowInvalid("post_transform is {}, and must be from 0 to 4", transform);
  }
  Value* scores = Transformed(steps, AddLinkedTrees(steps), kTransforms[transform]);
  steps.SetOutput(0, steps.Cast(scores, steps.input(0)->dtype));
}

#define LAMINA_TREE_ATTRIBUTES                                                            \
  "base_values base_values_as_tensor nodes_falsenodeids nodes_featureids nodes_hitrates " \
  "nodes_hitrates_as_tensor nodes_missing_value_tracks_true nodes_modes nodes_nodeids "   \
  "nodes_treeids nodes_truenodeids nodes_values nodes_values_as_tensor post_transform "

constexpr Composite kModelComposites[] = {
    {.name = "ai.onnx.ml.LinearClassifier",
     .outputs = {2, 2},
     .attributes =
         "classlabels_ints classlabels_strings coefficients intercepts multi_class post_transform",
     .expand = ExpandLinearClassifier},
    {.name = "ai.onnx.ml.LinearRegressor",
     .attributes = "coefficients intercepts post_transform targets",
     .expand = ExpandLinearRegressor},
    {.name = "ai.onnx.ml.SVMClassifier",
     .outputs = {2, 2},
     .attributes = "classlabels_ints classlabels_strings coefficients kernel_params kernel_type "
                   "post_transform prob_a prob_b rho support_vectors vectors_per_class",
     .expand = ExpandSvmClassifier},
    {.name = "ai.onnx.ml.SVMRegressor",
     .attributes = "coefficients kernel_params kernel_type n_supports one_class post_transform rho "
                   "support_vectors",
     .expand = ExpandSvmRegressor},
    {.name = "ai.onnx.ml.TreeEnsemble",
     .attributes = "aggregate_function leaf_targetids leaf_weights membership_values n_targets "
                   "nodes_falseleafs nodes_falsenodeids nodes_featureids nodes_hitrates "
                   "nodes_missing_value_tracks_true nodes_modes nodes_splits nodes_trueleafs "
                   "nodes_truenodeids post_transform tree_roots",
     .expand = ExpandTreeEnsemble},
    {.name = "ai.onnx.ml.TreeEnsembleClassifier",
     .outputs = {2, 2},
     .attributes = LAMINA_TREE_ATTRIBUTES
     "class_ids class_nodeids class_treeids class_weights class_weights_as_tensor "
     "classlabels_int64s classlabels_strings",
     .expand = ExpandTreeClassifier},
    {.name = "ai.onnx.ml.TreeEnsembleRegressor",
     .attributes = LAMINA_TREE_ATTRIBUTES
     "aggregate_function n_targets target_ids target_nodeids target_treeids target_weights "
     "target_weights_as_tensor",
     .expand = ExpandTreeRegressor},
};

#undef LAMINA_TREE_ATTRIBUTES

}  // namespace

std::span<const Composite> MlModelComposites() { return kModelComposites; }

Value* SampleRows(Expansion& steps, DType dtype) {
  Value* input = steps.input(0);
  if (input->dtype == DType::kString) ThrowInvalid("its input must hold numbers, not strings");
  return steps.Add("Flatten", {steps.Cast(input, dtype)}, {{"axis", int64_t{-1}}});
}

}  // namespace lamina::onnx
