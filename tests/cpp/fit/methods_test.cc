#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>
#include <set>

#include "fit/error/fidelity.h"
#include "fit/error/sample_split.h"
#include "fit/rounding/histogram.h"
#include "fit/rounding/round_weights.h"
#include "fit/search/knapsack.h"

namespace lamina::fit {
namespace {

using Items = std::vector<std::vector<KnapsackOption>>;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Infinite if the picks break a budget.
double CostOf(const Items& items, const std::vector<size_t>& picks, std::array<double, 2> room) {
  double cost = 0;
  for (size_t item = 0; item < items.size(); ++item) {
    const KnapsackOption& option = items[item][picks[item]];
    cost += option.cost;
    room = {room[0] - option.uses[0], room[1] - option.uses[1]};
  }
  return room[0] < 0 || room[1] < 0 ? kInfinity : cost;
}

double LeastCostOfAll(const Items& items, std::array<double, 2> budgets) {
  double least = kInfinity;
  for (int code = 0; code < std::pow(3, items.size()); ++code) {
    std::vector<size_t> picks;
    for (int rest = code; picks.size() < items.size(); rest /= 3) picks.push_back(rest % 3);
    least = std::min(least, CostOf(items, picks, budgets));
  }
  return least;
}

TEST(Knapsack, ComesCloseToTryingEverything) {
  std::mt19937 random(1);
  const auto draw = [&random] { return std::exp(static_cast<double>(random() % 3000) / 1000); };
  double summed_ratios = 0;
  constexpr int kProblems = 40;
  for (int problem = 0; problem < kProblems; ++problem) {
    Items items;
    std::array<double, 2> budgets{};
    for (int layer = 0; layer < 6; ++layer) {
      const double time = draw();
      const double bytes = draw();
      const double error = draw();
      items.push_back(
          {{0, {time, bytes}}, {error, {time, bytes / 4}}, {3 * error, {time / 3, bytes / 4}}});
      budgets = {budgets[0] + 0.7 * time, budgets[1] + 0.4 * bytes};
    }
    const double found = CostOf(items, SolveKnapsack(items, budgets), budgets);
    ASSERT_LT(found, kInfinity) << problem;
    summed_ratios += found / LeastCostOfAll(items, budgets);
  }
  EXPECT_LT(summed_ratios / kProblems, 1.02);
}

TEST(Knapsack, ComesNearestWhenNothingFits) {
  const Items items = {{{0, {4, 0}}, {1, {2, 0}}}, {{0, {3, 0}}, {1, {3, 0}}}};
  EXPECT_EQ(SolveKnapsack(items, {1, kInfinity}), (std::vector<size_t>{1, 0}));
}

TEST(Histogram, ClipsAnOutlierOnlyIfThatLosesLess) {
  std::vector<float> values(1'000'000);
  for (size_t index = 0; index < values.size(); ++index) values[index] = (index % 1000) / 1000.0F;
  Histogram plain;
  plain.Add(values);
  EXPECT_NEAR(plain.BestQuantizer().scale * 255, 1, 0.02);
  EXPECT_EQ(plain.BestQuantizer().zero_point, 0);

  // (10 - end)² + 1e6 (end / 255)² / 12 is least at an end of 4.38.
  values[0] = 10;
  values[1] = std::numeric_limits<float>::infinity();
  Histogram with_outlier;
  with_outlier.Add(values);
  EXPECT_NEAR(with_outlier.BestQuantizer().scale * 255, 4.38, 0.2);
}

TEST(RoundWeights, MakesUpForErrorsWhereInputsAreCorrelated) {
  constexpr int64_t kRows = 20;
  constexpr int64_t kDepth = 48;
  std::mt19937 random(2);
  Tensor weights = Tensor::Uninitialized(DType::kFloat32, {kRows, kDepth});
  for (float& weight : weights.values<float>()) weight = (random() % 2001) / 1000.0F - 1;
  // Neighbouring inputs are alike, as pixels are.
  InputMoments moments{{Tensor::Uninitialized(DType::kFloat32, {kDepth, kDepth})}, 100'000};
  const std::span<float> products = moments.blocks[0].values<float>();
  for (int64_t at = 0; at < kDepth * kDepth; ++at) {
    products[at] = std::pow(0.9F, std::abs(at / kDepth - at % kDepth));
  }
  const auto output_error = [&](const RoundedWeights& rounded, int64_t block) {
    const auto miss = [&](int64_t row, int64_t k) {
      const float scale =
          rounded.scales.values<float>()[row * rounded.scales.shape()[1] + k / block];
      return weights.values<float>()[row * kDepth + k] -
             scale * rounded.codes.values<int8_t>()[row * kDepth + k];
    };
    double sum = 0;
    for (int64_t row = 0; row < kRows; ++row) {
      for (int64_t at = 0; at < kDepth * kDepth; ++at) {
        sum += miss(row, at / kDepth) * products[at] * miss(row, at % kDepth);
      }
    }
    return sum;
  };
  ThreadPool pool(2);
  for (const auto& [form, block, step] : {std::tuple(Form::kByteWeights, kDepth, 1 / 127.0),
                                          {Form::kByteBlocks, 32, 1 / 127.0},
                                          {Form::kBlocks, 32, 1 / 7.5}}) {
    const double nearest = output_error(RoundWeights(weights, form, nullptr, pool), block);
    EXPECT_NEAR(nearest / (kRows * kDepth * step * step / 12), 1, 0.5) << FormName(form);
    EXPECT_LT(output_error(RoundWeights(weights, form, &moments, pool), block), nearest / 2)
        << FormName(form);
  }
}

TEST(Fidelity, BoundsAgreementAsTheBinomialTablesDo) {
  EXPECT_NEAR(AgreementBound(1, 100, 0.05), 0.9705, 1e-4);
  EXPECT_NEAR(AgreementBound(0.98, 300, 0.05), 0.961, 1e-3);
  EXPECT_NEAR(AgreementBound(0.96, 3000, 0.05), 0.954, 1e-3);
  EXPECT_EQ(AgreementBound(0, 10, 0.05), 0);
}

TEST(Fidelity, CountsAnswersAndTakesTheWorstOutput) {
  const auto row = [](std::array<float, 2> values) {
    return Tensor::Copy(DType::kFloat32, {1, 2}, values.data());
  };
  FidelityMeter meter(nullptr, /*has_logits=*/true);
  meter.Add({row({3, 4}), row({0, 1})}, {row({3, 4}), row({0, 2})});
  meter.Add({row({3, 4}), row({0, 1})}, {row({4, 3}), row({0, 1})});
  const Fidelity fidelity = meter.Result();
  EXPECT_EQ(fidelity.agreement, 0.5);
  EXPECT_NEAR(fidelity.error, std::sqrt(0.5), 1e-9);
  EXPECT_NEAR(fidelity.kl_divergence.value_or(0), std::tanh(0.5) / 2, 1e-6);
  EXPECT_GT(ErrorBound(fidelity, 0.05), fidelity.error);

  const float nan = std::numeric_limits<float>::quiet_NaN();
  EXPECT_EQ(SumSquares(row({nan, 1}), row({nan, 1})).relative(), 0);
  EXPECT_EQ(SumSquares(row({1, 1}), row({nan, 1})).relative(), 0.5);
}

class NumberedFrames : public Samples {
 public:
  int64_t size() const override { return 40; }
  int64_t file_of(int64_t index) const override { return index / 10; }
  Tensors Read(int64_t index) override { return {{"x", Tensor::Copy(DType::kInt64, {}, &index)}}; }
};

TEST(SplitSamples, SharesNoSampleAndKeepsRecordingsInOrder) {
  for (const bool has_state : {false, true}) {
    const SampleSplit split = SplitSamples(std::make_shared<NumberedFrames>(), has_state);
    std::vector<int64_t> order;
    for (const SamplePart* part : {&split.working, &split.held_out}) {
      ASSERT_EQ(part->size(), 20);
      for (int64_t place = 0; place < 20; ++place) {
        order.push_back(part->Read(place).at("x").values<int64_t>()[0]);
      }
    }
    EXPECT_EQ(std::set(order.begin(), order.end()).size(), 40U);
    int64_t in_place = 0;
    for (int64_t place = 0; place < 40; ++place) in_place += order[place] % 10 == place % 10;
    EXPECT_EQ(in_place == 40, has_state);
  }
}

}  // namespace
}  // namespace lamina::fit
