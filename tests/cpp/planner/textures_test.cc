#include "planner/textures.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "lamina/error.h"

namespace lamina {
namespace {

constexpr TextureExtent kRoomy{16384, 16384};

TextureSpec SpecOf(const Shape& shape, DType dtype = DType::kFloat32,
                   TextureScope scope = TextureScope::kNhwc) {
  return {MapToTexture(shape, scope), dtype, scope};
}

// The extents of the textures for tensors that live one after another.
std::vector<TextureExtent> PlanInTurn(const std::vector<TextureSpec>& specs) {
  std::vector<TextureRequest> requests;
  requests.reserve(specs.size());
  for (const TextureSpec& spec : specs) {
    requests.push_back({std::ssize(requests), std::ssize(requests) + 1, spec});
  }
  const TexturePlan plan = PlanTextures(requests, kRoomy);
  CheckTexturePlan(requests, plan, kRoomy);
  std::vector<TextureExtent> extents;
  extents.reserve(plan.textures.size());
  for (const TextureSpec& texture : plan.textures) extents.push_back(texture.extent);
  return extents;
}

// The least memory over every way of sharing.
int64_t LeastTextureBytes(const std::vector<TextureRequest>& requests,
                          const TexturePlan& plan = {}) {
  if (plan.assignment.size() == requests.size()) return plan.size_bytes();
  const TextureRequest& request = requests[plan.assignment.size()];
  int64_t least = INT64_MAX;
  for (int32_t id = 0; id <= std::ssize(plan.textures); ++id) {
    bool free = true;
    for (size_t other = 0; other < plan.assignment.size(); ++other) {
      free = free && (plan.assignment[other] != id || requests[other].upper <= request.lower);
    }
    if (!free) continue;
    TexturePlan next = plan;
    if (id == std::ssize(plan.textures)) next.textures.push_back(request.spec);
    TextureExtent& extent = next.textures[id].extent;
    extent = {std::max(extent.width, request.spec.extent.width),
              std::max(extent.height, request.spec.extent.height)};
    next.assignment.push_back(id);
    least = std::min(least, LeastTextureBytes(requests, next));
  }
  return least;
}

std::vector<TextureRequest> RandomRequests(std::mt19937& random, int count, TextureExtent limits) {
  const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
  std::vector<TextureRequest> requests;
  for (int64_t time = 0; time < count; ++time) {
    requests.push_back({time, time + up_to(4), {{up_to(limits.width), up_to(limits.height)}}});
  }
  return requests;
}

TEST(TexturesTest, EachScopeMapsAxesItsOwnWay) {
  const Shape shape{2, 3, 5, 7, 4};
  EXPECT_EQ(MapToTexture(shape, TextureScope::kTexture), (TextureExtent{7, 30}));
  EXPECT_EQ(MapToTexture(shape, TextureScope::kWeight), (TextureExtent{105, 2}));
  EXPECT_EQ(MapToTexture(shape, TextureScope::kNhwc), (TextureExtent{35, 6}));
  EXPECT_EQ(MapToTexture({3, 5, 4}, TextureScope::kNhwc), (TextureExtent{5, 3}));
  EXPECT_THROW(MapToTexture({3, 5, 3}, TextureScope::kNhwc), Error);
  EXPECT_EQ(FindTextureScope("global.texture-weight"), TextureScope::kWeight);
  EXPECT_EQ(TextureScopeName(TextureScope::kNhwc), "global.texture-nhwc");
  EXPECT_FALSE(FindTextureScope("global"));
}

TEST(TexturesTest, SituationsOfTvmsPlannerTests) {
  using Extents = std::vector<TextureExtent>;
  const TextureSpec first = SpecOf({1, 22, 20, 20, 4});
  EXPECT_EQ(PlanInTurn({first}), (Extents{{400, 22}}));
  EXPECT_EQ(PlanInTurn({first, first}), (Extents{{400, 22}}));
  EXPECT_EQ(PlanInTurn({first, SpecOf({1, 22, 20, 20, 4}, DType::kFloat16)}),
            (Extents{{400, 22}, {400, 22}}));
  EXPECT_EQ(PlanInTurn({first, SpecOf({1, 40, 30, 30, 4}), SpecOf({1, 25, 30, 30, 4})}),
            (Extents{{900, 40}}));
  // TVM grows the first to 600x22 here, which takes 13,200 texels where these two take 11,800.
  EXPECT_EQ(PlanInTurn({first, SpecOf({1, 5, 30, 20, 4})}), (Extents{{400, 22}, {600, 5}}));
  EXPECT_EQ(PlanInTurn({first, SpecOf({1, 15, 30, 20, 4})}), (Extents{{600, 22}}));
  EXPECT_EQ(PlanInTurn({SpecOf({28, 676, 1, 1, 4}, DType::kFloat32, TextureScope::kWeight),
                        SpecOf({1, 28, 26, 26, 4})}),
            (Extents{{676, 28}, {676, 28}}));
}

TEST(TexturesTest, RandomPlansPassTheCheckerUnderSmallLimits) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 20; ++trial) {
    const TextureExtent limits = trial % 2 == 0 ? TextureExtent{24, 9} : kRoomy;
    std::vector<TextureRequest> requests = RandomRequests(random, 40, limits);
    for (TextureRequest& request : requests) {
      request.spec.dtype = random() % 4 == 0 ? DType::kFloat16 : DType::kFloat32;
      request.spec.scope = static_cast<TextureScope>(random() % 3);
    }
    const TexturePlan plan = PlanTextures(requests, limits);
    CheckTexturePlan(requests, plan, limits);
    EXPECT_LT(plan.textures.size(), requests.size());
    EXPECT_EQ(PlanTextures(requests, limits).assignment, plan.assignment);
  }
  EXPECT_THROW(PlanTextures(std::vector<TextureRequest>{{0, 1, {{25, 9}}}}, {24, 9}), Error);
}

TEST(TexturesTest, SmallPlansAreWithinTwoPercentOfTheBest) {
  std::mt19937 random(4);
  for (int trial = 0; trial < 30; ++trial) {
    const std::vector<TextureRequest> requests = RandomRequests(random, 8, {100, 100});
    EXPECT_LE(PlanTextures(requests, kRoomy).size_bytes(), LeastTextureBytes(requests) * 102 / 100);
  }
}

TEST(TexturesTest, AWideTensorIsFoldedIntoATallOnesTexture) {
  const TextureRequest tall{0, 1, {{10, 100}}, 2};
  const TextureRequest wide{1, 2, {{300, 2}}, 3};
  const TexturePlan plan = PlanTextures(std::vector{tall, wide}, kRoomy);
  ASSERT_EQ(plan.textures.size(), 1);
  EXPECT_EQ(plan.textures[0].extent, tall.spec.extent);
  EXPECT_EQ(ExtentIn(plan.textures[0].extent, tall), tall.spec.extent);
  EXPECT_EQ(ExtentIn(plan.textures[0].extent, wide), (TextureExtent{9, 67}));
}

TEST(TexturesTest, NothingIsFoldedWithoutGain) {
  const std::vector<TextureRequest> requests = {{0, 1, {{400, 20}}, 4}, {1, 2, {{402, 10}}, 2}};
  EXPECT_EQ(PlanTextures(requests, kRoomy).textures[0].extent, (TextureExtent{402, 20}));
}

// Whole textures cannot do with less: at some time, each of the k largest holds a tensor that is
// at least the k-th largest alive.
int64_t LeastAreaOfWholeTextures(const std::vector<TextureRequest>& requests) {
  std::vector<int64_t> by_rank(requests.size());
  for (const TextureRequest& starting : requests) {
    std::vector<int64_t> alive;
    for (const TextureRequest& request : requests) {
      if (request.lower <= starting.lower && starting.lower < request.upper) {
        alive.push_back(request.spec.extent.area());
      }
    }
    std::sort(alive.rbegin(), alive.rend());
    for (size_t rank = 0; rank < alive.size(); ++rank) {
      by_rank[rank] = std::max(by_rank[rank], alive[rank]);
    }
  }
  return std::accumulate(by_rank.begin(), by_rank.end(), int64_t{0});
}

TEST(TexturesTest, FoldedPlansKeepWithinTheLimitsAndComeCloseToTheirBound) {
  std::mt19937 random(5);
  for (int trial = 0; trial < 20; ++trial) {
    const TextureExtent limits = trial % 2 == 0 ? TextureExtent{1024, 64} : kRoomy;
    std::vector<TextureRequest> requests = RandomRequests(random, 20, {64, 64});
    for (TextureRequest& request : requests) {
      request.spec.extent.width *= request.pixel_texels = 1 + static_cast<int64_t>(random() % 16);
    }
    const TexturePlan plan = PlanTextures(requests, limits);
    CheckTexturePlan(requests, plan, limits);
    EXPECT_LE(plan.size_bytes() / 16, LeastAreaOfWholeTextures(requests) * 115 / 100);
    for (size_t index = 0; index < requests.size(); ++index) {
      const TextureExtent texture = plan.textures[plan.assignment[index]].extent;
      EXPECT_TRUE(texture.Holds(ExtentIn(texture, requests[index])));
    }
  }
}

TEST(TexturesTest, CheckerCountsOnlyWholePixelsInARow) {
  const std::vector<TextureRequest> six_pixels = {{0, 1, {{18, 1}}, 3}};
  const auto check = [&](TextureExtent extent) {
    CheckTexturePlan(six_pixels, {{TextureSpec{extent}}, {0}}, kRoomy);
  };
  check({6, 3});
  check({5, 6});
  EXPECT_THROW(check({5, 5}), Error);
  EXPECT_THROW(check({2, 100}), Error);
}

TEST(TexturesTest, CheckerRefusesEachKindOfFault) {
  const std::vector<TextureRequest> requests = {{0, 2, {{4, 4}}}, {1, 3, {{2, 2}}}};
  const TextureSpec large{{4, 4}};
  const TextureSpec small{{2, 2}};
  CheckTexturePlan(requests, {{large, small}, {0, 1}}, {4, 4});
  const TexturePlan faulty[] = {{{large}, {0, 0}},
                                {{large, small}, {1, 0}},
                                {{large, small}, {0, 2}},
                                {{large, {{5, 2}}}, {0, 1}},
                                {{large, {{2, 2}, DType::kFloat16}}, {0, 1}},
                                {{large, {{2, 2}, DType::kFloat32, TextureScope::kNhwc}}, {0, 1}}};
  for (const TexturePlan& plan : faulty)
    EXPECT_THROW(CheckTexturePlan(requests, plan, {4, 4}), Error);
}

}  // namespace
}  // namespace lamina
