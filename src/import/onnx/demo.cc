#include <cmath>
#include <random>

#include "import/onnx/import.h"
#include "import/onnx/naming.h"

namespace lamina {
namespace {

using IntVector = std::vector<int64_t>;

// Builds ResNet-18 with the nodes and names that PyTorch's exporter gives torchvision's.
class ResNet18Builder {
 public:
  explicit ResNet18Builder(Model& model) : model_(model) {}

  void Build() {
    Value* x = model_.NewValue("data", DType::kFloat32, {1, 3, 224, 224});
    x->in_source = true;
    model_.main.inputs = {x};
    x = Add("/relu/Relu", "Relu", {Conv("/conv1", x, 3, 64, 7, 2)});
    x = Add("/maxpool/MaxPool", "MaxPool", {x},
            {{"kernel_shape", IntVector{3, 3}},
             {"strides", IntVector{2, 2}},
             {"pads", IntVector(4, 1)}});
    int64_t channels = 64;
    for (int stage = 1; stage <= 4; ++stage) {
      const int64_t width = int64_t{32} << stage;
      x = Block(fmt::format("/layer{0}/layer{0}.0", stage), x, channels, width);
      x = Block(fmt::format("/layer{0}/layer{0}.1", stage), x, width, width);
      channels = width;
    }
    x = Add("/Flatten", "Flatten", {Add("/avgpool/GlobalAveragePool", "GlobalAveragePool", {x})});
    x = Add(
        "/fc/Gemm", "Gemm",
        {x, Weight("fc.weight", {1000, channels}, channels), Weight("fc.bias", {1000}, channels)},
        {{"transB", int64_t{1}}});
    x->name = "logits";
    model_.main.sink().SetInputs({x});
    model_.output_names = {x->name};
  }

 private:
  Value* Block(const std::string& path, Value* x, int64_t inputs, int64_t outputs) {
    const int64_t stride = inputs == outputs ? 1 : 2;
    Value* y =
        Add(path + "/relu/Relu", "Relu", {Conv(path + "/conv1", x, inputs, outputs, 3, stride)});
    y = Conv(path + "/conv2", y, outputs, outputs, 3, 1);
    if (stride != 1) x = Conv(path + "/downsample/downsample.0", x, inputs, outputs, 1, stride);
    return Add(path + "/relu_1/Relu", "Relu", {Add(path + "/Add", "Add", {y, x})});
  }

  Value* Conv(const std::string& path, Value* x, int64_t inputs, int64_t outputs, int64_t kernel,
              int64_t stride) {
    const int64_t fan_in = inputs * kernel * kernel;
    Value* weights = Weight(path + "/weight", {outputs, inputs, kernel, kernel}, fan_in);
    return Add(path + "/Conv", "Conv", {x, weights, Weight(path + "/bias", {outputs}, fan_in)},
               {{"strides", IntVector(2, stride)}, {"pads", IntVector(4, kernel / 2)}});
  }

  // Uniform with a variance of 1 / fan_in, which keeps activations near 1 through the residuals.
  // The engine's numbers are the same everywhere, unlike those of the standard distributions.
  Value* Weight(const std::string& name, const Shape& shape, int64_t fan_in) {
    Tensor tensor = Tensor::Uninitialized(DType::kFloat32, shape);
    const float step = std::sqrt(3.0F / static_cast<float>(fan_in)) * 0x1p-31F;
    for (float& value : tensor.values<float>()) {
      value = static_cast<float>(static_cast<int32_t>(random_())) * step;
    }
    return model_.NewConstant(name, std::move(tensor));
  }

  Value* Add(const std::string& name, std::string_view op, const std::vector<Value*>& inputs,
             Attributes attributes = {}) {
    Value* output = model_.NewValue(name + "_output_0");
    output->in_source = true;
    model_.main.Insert(nullptr, op, inputs, {output}, std::move(attributes))->provenance.name =
        name;
    return output;
  }

  Model& model_;
  std::mt19937 random_{18};
};

}  // namespace

std::unique_ptr<Model> BuildDemoModel(std::string_view name) {
  if (name != "resnet18") ThrowInvalid("there is no demo model '{}'; try demo:resnet18", name);
  auto model = std::make_unique<Model>();
  model->name = name;
  model->main.name = "__main__";
  ResNet18Builder(*model).Build();
  onnx::AssignIds(*model);
  return model;
}

}  // namespace lamina
