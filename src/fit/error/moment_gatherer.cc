#include "fit/error/moment_gatherer.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace lamina::fit {
namespace {

constexpr int64_t kWidestBlock = 1152;  // 128 channels of a 3x3 window.
constexpr int64_t kBatchRows = 256;
constexpr int64_t kVectorsPerColumn = 6;
constexpr int64_t kLeastVectors = 2048;

std::unique_ptr<Model> GramModel(int64_t width) {
  auto model = std::make_unique<Model>();
  model->name = "moments";
  model->main.name = "__main__";
  Value* rows = model->NewValue("rows", DType::kFloat32, {kBatchRows, width});
  Value* sums = model->NewValue("sums");
  model->main.inputs = {rows};
  model->main.Insert(nullptr, "Gemm", {rows, rows}, {sums}, {{"transA", int64_t{1}}})
      ->provenance = {.name = "product", .layers = {"product"}};
  model->layers = {{"product", "Gemm"}};
  model->main.sink().SetInputs({sums});
  model->output_names = {"sums"};
  return model;
}

}  // namespace

void GramProducts::AddTo(Tensor& sums, const Tensor& rows) {
  const int64_t width = rows.shape()[1];
  if (!modules_.contains(width)) {
    modules_.emplace(width, host_.Load(host_.Build(GramModel(width), {.threads = 1}), 1));
  }
  Module& module = modules_.at(width);
  module.SetInput("rows", rows);
  module.Run();
  const Tensor product = module.GetOutput(0);
  const std::span<float> totals = sums.values<float>();
  std::transform(totals.begin(), totals.end(), product.values<float>().begin(), totals.begin(),
                 std::plus());
}

bool MomentGatherer::Suits(const WeightedLayer& layer) {
  // What helps one reader of shared weights would harm another.
  if (layer.is_nested() || layer.shares_weights) return false;
  return layer.kind == WeightedLayer::kProduct ||
         (layer.kind == WeightedLayer::kConvolution && layer.weights.shape().rank() <= 4 &&
          layer.attrs.Int("group", 1) == 1);
}

MomentGatherer::MomentGatherer(const WeightedLayer& layer, int64_t samples)
    : layer_(layer), window_(layer.depth()) {
  const int64_t width = CeilDiv(layer.depth(), CeilDiv(layer.depth(), kWidestBlock));
  vectors_per_sample_ = CeilDiv(std::max(kVectorsPerColumn * width, kLeastVectors), samples);
  for (int64_t first = 0; first < layer.depth(); first += width) {
    const int64_t size = std::min(width, layer.depth() - first);
    pending_.push_back(Tensor::Zeros(DType::kFloat32, {kBatchRows, size}));
    moments_.blocks.push_back(Tensor::Zeros(DType::kFloat32, {size, size}));
  }
}

void MomentGatherer::Add(const Tensor& input, GramProducts& products) {
  const bool convolves = layer_.kind == WeightedLayer::kConvolution;
  const int64_t depth = layer_.depth();
  const int64_t positions = input.shape().element_count() / (convolves ? input.shape()[1] : depth);
  const int64_t count = std::min(positions, vectors_per_sample_);
  for (int64_t draw = 0; draw < count; ++draw) {
    const int64_t position =
        count == positions ? draw : static_cast<int64_t>(random_() % positions);
    if (convolves) ReadWindow(input, position);
    Push(convolves ? std::span<const float>(window_)
                   : input.values<float>().subspan(position * depth, depth),
         products);
  }
}

// The window around a pixel. Strides and pads only select among those, so they do not matter.
void MomentGatherer::ReadWindow(const Tensor& image, int64_t position) {
  const Shape& kernel = layer_.weights.shape();
  const bool is_flat = kernel.rank() == 3;
  const int64_t height = is_flat ? 1 : image.shape()[2];
  const int64_t width = image.shape().back();
  const int64_t rows = is_flat ? 1 : kernel[2];
  const int64_t columns = kernel.back();
  const std::span<const int64_t> dilations = layer_.attrs.Ints("dilations");
  const int64_t row_step = dilations.empty() ? 1 : dilations.front();
  const int64_t column_step = dilations.empty() ? 1 : dilations.back();
  const int64_t top = position / width % height - rows / 2 * row_step;
  const int64_t left = position % width - columns / 2 * column_step;

  const float* plane =
      image.values<float>().data() + position / (width * height) * kernel[1] * height * width;
  float* to = window_.data();
  for (int64_t channel = 0; channel < kernel[1]; ++channel, plane += height * width) {
    for (int64_t y = top; y < top + rows * row_step; y += row_step) {
      for (int64_t x = left; x < left + columns * column_step; x += column_step) {
        *to++ = y >= 0 && y < height && x >= 0 && x < width ? plane[y * width + x] : 0;
      }
    }
  }
}

void MomentGatherer::Push(std::span<const float> vector, GramProducts& products) {
  for (Tensor& batch : pending_) {
    const int64_t width = batch.shape()[1];
    std::copy_n(vector.begin(), width, batch.values<float>().begin() + pending_rows_ * width);
    vector = vector.subspan(width);
  }
  ++moments_.vectors;
  if (++pending_rows_ == kBatchRows) Flush(products);
}

void MomentGatherer::Flush(GramProducts& products) {
  for (size_t block = 0; block < pending_.size(); ++block) {
    products.AddTo(moments_.blocks[block], pending_[block]);
    std::memset(pending_[block].data(), 0, pending_[block].size_bytes());
  }
  pending_rows_ = 0;
}

std::shared_ptr<const InputMoments> MomentGatherer::Finish(GramProducts& products) {
  if (pending_rows_ > 0) Flush(products);
  pending_.clear();
  return std::make_shared<const InputMoments>(std::move(moments_));
}

}  // namespace lamina::fit
