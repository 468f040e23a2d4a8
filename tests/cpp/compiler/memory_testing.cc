#include "compiler/memory_testing.h"

#include <cmath>

namespace lamina::memory_testing {
namespace {

Tensor UniformTensor(const Shape& shape, float bound, std::mt19937& random) {
  Tensor tensor = Tensor::Uninitialized(DType::kFloat32, shape);
  for (float& value : tensor.values<float>()) {
    value = static_cast<float>(static_cast<int32_t>(random())) * 0x1p-31F * bound;
  }
  return tensor;
}

// Whether there are parts, and all have the shape of `x` but for `free_axis`.
bool FitsBeside(const std::vector<Value*>& parts, const Value* x, int free_axis) {
  for (const Value* part : parts) {
    Shape shape = part->shape;
    if (free_axis >= 0) shape[free_axis] = x->shape[free_axis];
    if (shape != x->shape) return false;
  }
  return !parts.empty();
}

class RandomNetwork {
 public:
  explicit RandomNetwork(uint32_t seed) : random_(seed), row_by_row_(seed % 2 == 1) {}

  std::unique_ptr<Model> Build() {
    images_ = {row_by_row_ ? network_.Conv(network_.Input({1, 3, 20 + Pick(40), 12}), 24, 3)
                           : network_.Input(
                                 {Pick(8) == 0 ? 2 : 1, 2 + Pick(6), 9 + Pick(24), 3 + Pick(8)})};
    for (int64_t count = 6 + Pick(18); count > 0; --count) AddLayer();
    std::vector<Value*> outputs;
    for (Value* image : images_) {
      // Narrowed, so that most large tensors lie in the arena.
      if (image->uses().empty())
        outputs.push_back(Pick(4) == 0 ? image : network_.Conv(image, 2, 1));
    }
    if (Pick(4) == 0) outputs.push_back(Recent());
    return network_.Finish(outputs);
  }

 private:
  int64_t Pick(int64_t count) { return static_cast<int64_t>(random_() % count); }

  Value* Recent() {
    return images_[images_.size() - 1 -
                   (Pick(2) == 0 ? 0 : Pick(std::min<int64_t>(4, std::ssize(images_))))];
  }

  // An image with the shape of `x`, but for `free_axis`. It may be `x`.
  Value* Like(Value* x, int free_axis) {
    for (int attempt = 0; attempt < 8; ++attempt) {
      Value* other = images_[Pick(std::ssize(images_))];
      if (other != x && FitsBeside({other}, x, free_axis)) return other;
    }
    return x;
  }

  Value* Window(Value* x) {
    const int64_t stride = Pick(5) == 0 ? 2 : 1;
    const int64_t kernel = 1 + 2 * Pick(3);
    if (Pick(4) == 0) {
      return network_.Op(Pick(2) == 0 ? "MaxPool" : "AveragePool", {x},
                         {{"kernel_shape", Ints{kernel, 3}},
                          {"strides", Ints{stride, stride}},
                          {"pads", Ints{kernel / 2, 1, kernel / 2, 1}}});
    }
    if (Pick(3) == 0) return network_.Conv(x, x->shape[1], kernel, stride, x->shape[1]);
    return network_.Conv(x, Pick(2) == 0 ? x->shape[1] : 2 + Pick(30), kernel, stride);
  }

  void AddLayer() {
    Value* x = Recent();
    const int axis = !row_by_row_ && Pick(4) == 0 ? 2 : 1;
    const int64_t length = x->shape[axis];
    const int64_t cut = Pick(length);
    const Attributes along = {{"axis", int64_t{axis}}};
    int64_t kind = Pick(12);
    if (row_by_row_ && kind >= 5) kind = 8;
    if (kind == 0) {
      images_.push_back(network_.Op("Tanh", {x}));
    } else if (kind <= 2) {
      images_.push_back(network_.Op(kind == 1 ? "Add" : "Max", {x, Like(x, -1)}));
    } else if (kind <= 4 && length < 64) {
      std::vector<Value*> parts = {Like(x, axis), x};
      if (Pick(2) == 0 && FitsBeside(last_parts_, x, axis)) {
        parts = last_parts_;
        parts.insert(Pick(2) == 0 ? parts.begin() : parts.end(), x);
      }
      images_.push_back(network_.Op("Concat", parts, along));
      last_parts_ = parts;
    } else if (kind == 5 && cut > 0) {
      last_parts_ = network_.Node("Split", {x, network_.Constant({cut, length - cut})}, 2, along);
      images_.insert(images_.end(), last_parts_.begin(), last_parts_.end());
    } else if (kind == 6) {
      images_.push_back(network_.Op(
          "Slice", {x, network_.Constant({cut - length}),
                    network_.Constant({cut + 1 + Pick(length)}), network_.Constant({axis})}));
    } else if (kind == 7) {
      Value* flat = network_.Op("Softmax", {network_.Op("Flatten", {x})});
      images_.push_back(network_.Op(
          "Reshape", {flat, network_.Constant(Ints(x->shape.begin(), x->shape.end()))}));
    } else {
      images_.push_back(Window(x));
    }
  }

  std::mt19937 random_;
  bool row_by_row_;
  Network network_;
  std::vector<Value*> images_;
  std::vector<Value*> last_parts_;  // Of the latest concatenation or split.
};

}  // namespace

Value* Network::Input(const Shape& shape) {
  const std::string name = fmt::format("input{}", model_->main.inputs.size());
  return model_->main.inputs.emplace_back(model_->NewValue(name, DType::kFloat32, shape));
}

Value* Network::Constant(const Ints& values) {
  return model_->NewConstant("list",
                             Tensor::Copy(DType::kInt64, {std::ssize(values)}, values.data()));
}

Value* Network::Weights(const Shape& shape) {
  const auto fan_in = static_cast<float>(DimProduct(shape, 1, shape.rank()));
  return model_->NewConstant("weights", UniformTensor(shape, std::sqrt(3 / fan_in), random_));
}

std::vector<Value*> Network::Node(std::string_view op, const std::vector<Value*>& inputs,
                                  int outputs, Attributes attributes) {
  const std::string id = std::to_string(model_->layers.size());
  model_->layers.push_back({id, std::string(op)});
  std::vector<Value*> values(outputs);
  for (int index = 0; index < outputs; ++index)
    values[index] = model_->NewValue(fmt::format("{}:{}", id, index));
  lamina::Node* node = model_->main.Insert(nullptr, op, inputs, values, std::move(attributes));
  node->provenance = {id, {id}};
  InferNode(*node);
  return values;
}

Value* Network::Op(std::string_view op, const std::vector<Value*>& inputs, Attributes attributes) {
  return Node(op, inputs, 1, std::move(attributes))[0];
}

Value* Network::Conv(Value* x, int64_t channels, int64_t kernel, int64_t stride, int64_t groups) {
  return Op("Conv", {x, Weights({channels, x->shape[1] / groups, kernel, kernel})},
            {{"group", groups}, {"pads", Ints(4, kernel / 2)}, {"strides", Ints(2, stride)}});
}

std::unique_ptr<Model> Network::Finish(const std::vector<Value*>& outputs) {
  model_->main.name = "__main__";
  model_->main.sink().SetInputs(outputs);
  for (size_t index = 0; index < outputs.size(); ++index) {
    model_->output_names.push_back(fmt::format("output{}", index));
  }
  return std::move(model_);
}

ProgramDef Network::Compile(const std::vector<Value*>& outputs, const CompileOptions& options) {
  return lamina::Compile(Finish(outputs), options);
}

std::unique_ptr<Model> RandomModel(uint32_t seed) { return RandomNetwork(seed).Build(); }

ProgramDef CompileRandomNetwork(uint32_t seed, const CompileOptions& options) {
  return Compile(RandomModel(seed), options);
}

ProgramDef CompileInvertedResiduals(const CompileOptions& options) {
  Network network;
  Value* x = network.Op("Relu", {network.Conv(network.Input({1, 3, 96, 64}), 16, 3, 2)});
  for (const int64_t stride : {1, 2, 1}) {
    Value* y = network.Op("Relu", {network.Conv(x, 96, 1)});
    y = network.Conv(network.Op("Relu", {network.Conv(y, 96, 3, stride, 96)}), 16, 1);
    x = stride == 1 ? network.Op("Add", {x, y}) : y;
  }
  return network.Compile({network.Op("GlobalAveragePool", {x})}, options);
}

std::vector<Tensor> SeededInputs(const ProgramDef& program) {
  std::mt19937 random(7);
  std::vector<Tensor> inputs;
  inputs.reserve(program.inputs.size());
  for (const Port& port : program.inputs) {
    inputs.push_back(UniformTensor(program.tensors[port.tensor].shape, 1, random));
  }
  return inputs;
}

std::vector<TensorView> ViewsOf(const std::vector<Tensor>& tensors) {
  std::vector<TensorView> views;
  views.reserve(tensors.size());
  for (const Tensor& tensor : tensors) views.push_back(ViewOf(tensor));
  return views;
}

std::vector<float> RunTwice(const ProgramDef& program, ExecutorKind kind, Probe* probe) {
  const std::shared_ptr<const VerifiedProgram> verified = Verify(program);
  ThreadPool pool(program.plan.value().threads);
  const std::unique_ptr<Executor> executor = MakeExecutor(verified, kind, pool);
  const std::vector<Tensor> inputs = SeededInputs(program);
  executor->Run(ViewsOf(inputs), nullptr, {});
  executor->Run(ViewsOf(inputs), probe, {});
  std::vector<float> values;
  for (const TensorView& output : executor->outputs()) {
    values.insert(values.end(), output.as<float>(), output.as<float>() + output.count());
  }
  return values;
}

double RelativeError(const std::vector<float>& actual, const std::vector<float>& expected) {
  if (actual == expected) return 0;
  if (actual.size() != expected.size()) return INFINITY;
  float largest = 0;
  float error = 0;
  for (size_t index = 0; index < actual.size(); ++index) {
    if (std::isnan(actual[index] - expected[index])) return INFINITY;
    largest = std::max(largest, std::abs(expected[index]));
    error = std::max(error, std::abs(actual[index] - expected[index]));
  }
  return error / largest;
}

}  // namespace lamina::memory_testing
