#include "opencl/networks.h"

#include <cmath>

namespace lamina {

NetworkBuilder::NetworkBuilder(const Shape& input) {
  model_->main.inputs = {model_->NewValue("x", DType::kFloat32, input)};
}

Value* NetworkBuilder::Add(std::string_view op, const std::vector<Value*>& inputs,
                           Attributes attributes) {
  const std::string id = fmt::format("{}{}", op, model_->layers.size());
  model_->layers.push_back({id, std::string(op)});
  Node* node =
      model_->main.Insert(nullptr, op, inputs, {model_->NewValue(id)}, std::move(attributes));
  node->provenance = {id, {id}};
  InferNode(*node);
  return node->output();
}

Value* NetworkBuilder::Weight(const Shape& shape, int64_t fan_in) {
  const float bound = std::sqrt(4.0F / static_cast<float>(fan_in));
  return model_->NewConstant("weight", random_.Floats(shape, -bound, bound));
}

Value* NetworkBuilder::Conv(Value* x, int64_t channels, int64_t kernel, int64_t stride,
                            int64_t groups) {
  const int64_t inputs = x->shape[1] / groups;
  return Add("Conv",
             {x, Weight({channels, inputs, kernel, kernel}, inputs * kernel * kernel),
              Weight({channels}, 400)},
             {{"group", groups},
              {"strides", std::vector<int64_t>(2, stride)},
              {"pads", std::vector<int64_t>(4, kernel / 2)}});
}

Value* NetworkBuilder::Relu6(Value* x) {
  return Add("Clip", {x, model_->NewConstant("low", FloatList({0}).Reshaped({})),
                      model_->NewConstant("high", FloatList({6}).Reshaped({}))});
}

Value* NetworkBuilder::MaxPool(Value* x, int64_t pad) {
  return Add("MaxPool", {x},
             {{"kernel_shape", std::vector<int64_t>(2, 3)},
              {"strides", std::vector<int64_t>(2, 2)},
              {"pads", std::vector<int64_t>(4, pad)},
              {"ceil_mode", 1 - pad}});
}

Value* NetworkBuilder::Classifier(Value* x) {
  x = Add("Flatten", {Add("GlobalAveragePool", {x})});
  return Add("Gemm", {x, Weight({x->shape[1], 10}, x->shape[1]), Weight({10}, 400)});
}

std::unique_ptr<Model> NetworkBuilder::Finish(Value* output) {
  model_->main.sink().SetInputs({output});
  model_->output_names = {"y"};
  return std::move(model_);
}

std::unique_ptr<Model> NetworkBuilder::ResNet18(int64_t size) {
  NetworkBuilder net({1, 3, size, size});
  Value* x = net.MaxPool(net.Relu(net.Conv(net.input(), 64, 7, 2)), 1);
  for (const int64_t channels : {64, 64, 128, 128, 256, 256, 512, 512}) {
    const int64_t stride = channels == x->shape[1] ? 1 : 2;
    Value* y = net.Conv(net.Relu(net.Conv(x, channels, 3, stride)), channels, 3);
    x = net.Relu(net.Add("Add", {y, stride == 1 ? x : net.Conv(x, channels, 1, stride)}));
  }
  return net.Finish(net.Classifier(x));
}

std::unique_ptr<Model> NetworkBuilder::MobileNetV2(int64_t size) {
  struct Stage {
    int64_t channels, blocks, stride;
  };
  NetworkBuilder net({1, 3, size, size});
  Value* x = net.Relu6(net.Conv(net.input(), 32, 3, 2));
  x = net.Conv(net.Relu6(net.Conv(x, 32, 3, 1, 32)), 16, 1);
  for (const Stage stage :
       {Stage{24, 2, 2}, {32, 3, 2}, {64, 4, 2}, {96, 3, 1}, {160, 3, 2}, {320, 1, 1}}) {
    for (int64_t block = 0; block < stage.blocks; ++block) {
      const int64_t wide = 6 * x->shape[1];
      Value* y = net.Relu6(net.Conv(x, wide, 1));
      y = net.Conv(net.Relu6(net.Conv(y, wide, 3, block == 0 ? stage.stride : 1, wide)),
                   stage.channels, 1);
      x = block == 0 ? y : net.Add("Add", {x, y});
    }
  }
  return net.Finish(net.Classifier(net.Relu6(net.Conv(x, 1280, 1))));
}

std::unique_ptr<Model> NetworkBuilder::SqueezeNet(int64_t size) {
  NetworkBuilder net({1, 3, size, size});
  Value* x = net.Relu(net.Conv(net.input(), 64, 3, 2));
  for (const int64_t squeezed : {16, 32, 48, 64}) {
    if (squeezed < 64) x = net.MaxPool(x, 0);
    for (int fire = 0; fire < 2; ++fire) {
      Value* y = net.Relu(net.Conv(x, squeezed, 1));
      x = net.Add("Concat",
                  {net.Relu(net.Conv(y, 4 * squeezed, 1)), net.Relu(net.Conv(y, 4 * squeezed, 3))},
                  {{"axis", int64_t{1}}});
    }
  }
  return net.Finish(
      net.Add("Flatten", {net.Add("GlobalAveragePool", {net.Relu(net.Conv(x, 1000, 1))})}));
}

}  // namespace lamina
