#pragma once

#include <memory>

#include "graph/graph.h"
#include "kernels/variant_check.h"

namespace lamina {

// Builds convolutional networks on an input named "x", with weights that keep activations near 1.
class NetworkBuilder {
 public:
  explicit NetworkBuilder(const Shape& input);

  Value* input() const { return model_->main.inputs[0]; }
  Value* Add(std::string_view op, const std::vector<Value*>& inputs, Attributes attributes = {});
  Value* Conv(Value* x, int64_t channels, int64_t kernel, int64_t stride = 1, int64_t groups = 1);
  std::unique_ptr<Model> Finish(Value* output);

  static std::unique_ptr<Model> ResNet18(int64_t size);
  static std::unique_ptr<Model> MobileNetV2(int64_t size);
  static std::unique_ptr<Model> SqueezeNet(int64_t size);

 private:
  Value* Weight(const Shape& shape, int64_t fan_in);
  Value* Relu(Value* x) { return Add("Relu", {x}); }
  Value* Relu6(Value* x);
  Value* MaxPool(Value* x, int64_t pad);
  Value* Classifier(Value* x);

  std::unique_ptr<Model> model_ = std::make_unique<Model>();
  CaseRandom random_{1};
};

}  // namespace lamina
