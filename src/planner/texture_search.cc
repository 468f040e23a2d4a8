#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "base/checked.h"
#include "planner/packing.h"
#include "planner/texture_folding.h"
#include "planner/textures.h"

namespace lamina {
namespace {

constexpr int64_t kTextureWork = 4'000'000;
constexpr int64_t kRoundsPerRequest = 60;
constexpr size_t kCandidatesWithoutWork = 32;

// One texture, with the times at which it is taken.
class SharedTexture {
 public:
  TextureExtent extent() const { return extent_; }

  bool IsFree(const TextureRequest& request) const {
    const auto next = FirstEndingAfter(request.lower);
    return next == stays_.end() || next->lower >= request.upper;
  }

  void Add(const TextureRequest& request) {
    stays_.insert(FirstEndingAfter(request.lower), {request.lower, request.upper});
    extent_ = extent_.Covering(request.spec.extent);
  }

  void Clear() {
    stays_.clear();
    extent_ = {};
  }

 private:
  std::vector<TimeSpan>::const_iterator FirstEndingAfter(int64_t time) const {
    return std::partition_point(stays_.begin(), stays_.end(),
                                [&](TimeSpan stay) { return stay.upper <= time; });
  }

  TextureExtent extent_;
  std::vector<TimeSpan> stays_;
};

// Plans the requests of one type and scope. The largest go first, each where it adds the least
// area. Then, many times over, some are taken out and put back in a slightly shuffled order, and
// the result is kept unless it is clearly worse.
class TextureSearch {
 public:
  explicit TextureSearch(std::vector<TextureRequest> requests) : requests_(std::move(requests)) {}

  std::vector<int32_t> Run() {
    std::vector<int32_t> current(requests_.size(), kUnassigned);
    int64_t current_area = Complete(current, 0);
    std::vector<int32_t> best = current;
    int64_t best_area = current_area;
    for (int64_t round = 0; round < kRoundsPerRequest * std::ssize(requests_) && work_ > 0;
         ++round) {
      std::vector<int32_t> trial = current;
      TakeSomeOut(trial);
      const int64_t area = Complete(trial, round % 2 == 0 ? 256 : 2048);
      if (area > current_area && area - best_area > best_area / 32) continue;
      current = std::move(trial);
      current_area = area;
      if (area < best_area) {
        best = current;
        best_area = area;
      }
    }
    return best;
  }

 private:
  static constexpr int32_t kUnassigned = -1;

  uint64_t Random(uint64_t bound) {
    random_ = random_ * 6364136223846793005U + 1442695040888963407U;
    return (random_ >> 33) % bound;
  }

  // Empties the textures of two requests, or a stretch of time, or both.
  void TakeSomeOut(std::vector<int32_t>& assignment) {
    const uint64_t mode = Random(3);
    const int32_t first = mode == 0 ? kUnassigned : assignment[Random(assignment.size())];
    const int32_t second = mode == 1 ? assignment[Random(assignment.size())] : first;
    const size_t start = Random(assignment.size());
    const size_t length = mode == 1 ? 0 : 2 + Random(12);
    for (size_t index = 0; index < assignment.size(); ++index) {
      if (assignment[index] == first || assignment[index] == second || index - start < length) {
        assignment[index] = kUnassigned;
      }
    }
  }

  int32_t CheapestTexture(const TextureRequest& request) {
    const TextureExtent extent = request.spec.extent;
    size_t best = textures_.size();
    std::pair<int64_t, int64_t> least{extent.area(), extent.area() + 1};  // Growth, then area.
    const size_t count =
        std::min(textures_.size(), work_ > 0 ? textures_.size() : kCandidatesWithoutWork);
    for (size_t index = textures_.size() - count; index < textures_.size(); ++index) {
      const SharedTexture& texture = textures_[index];
      const int64_t area = texture.extent().Covering(extent).area();
      const std::pair cost{area - texture.extent().area(), area};
      if (cost < least && texture.IsFree(request)) {
        best = index;
        least = cost;
      }
    }
    work_ -= 4 + static_cast<int64_t>(count);
    if (best == textures_.size()) textures_.emplace_back();
    return static_cast<int32_t>(best);
  }

  // Assigns those that are not, with areas blurred by up to `noise` 1024ths, and returns the total.
  int64_t Complete(std::vector<int32_t>& assignment, uint64_t noise) {
    for (SharedTexture& texture : textures_) texture.Clear();
    std::vector<std::pair<double, size_t>> waiting;
    for (size_t index = 0; index < requests_.size(); ++index) {
      if (assignment[index] != kUnassigned) {
        textures_[assignment[index]].Add(requests_[index]);
        continue;
      }
      const auto area = static_cast<double>(requests_[index].spec.extent.area());
      waiting.emplace_back(-area * static_cast<double>(1024 + Random(noise + 1)), index);
    }
    work_ -= 4 * std::ssize(requests_);
    std::sort(waiting.begin(), waiting.end());
    for (const auto& [rank, index] : waiting) {
      assignment[index] = CheapestTexture(requests_[index]);
      textures_[assignment[index]].Add(requests_[index]);
    }
    int64_t area = 0;
    for (const SharedTexture& texture : textures_) area = CheckedAdd(area, texture.extent().area());
    return area;
  }

  std::vector<TextureRequest> requests_;  // In order of time.
  std::vector<SharedTexture> textures_;
  uint64_t random_ = 1;
  int64_t work_ = kTextureWork;
};

void ValidateTextureRequest(const TextureRequest& request, TextureExtent limits) {
  const TextureExtent extent = request.spec.extent;
  if (request.lower >= request.upper || !extent.Holds({1, 1})) {
    ThrowInvalid("a texture is asked for with no texels, or for no time");
  }
  if (!limits.Holds(extent)) {
    ThrowOverLimit("a tensor needs a texture of {}x{}, and the device allows {}x{}", extent.width,
                   extent.height, limits.width, limits.height);
  }
  if (request.pixel_texels < 0 || extent.width % std::max<int64_t>(request.pixel_texels, 1) != 0) {
    ThrowInvalid("a texture is asked for whose rows are not whole pixels");
  }
  request.spec.size_bytes();  // Throws if it overflows.
}

// Requests of different kinds never share a texture. The flag says that they may be folded.
using TextureKind = std::tuple<DType, TextureScope, bool>;

TextureKind KindOf(const TextureRequest& request) {
  return {request.spec.dtype, request.spec.scope, request.pixel_texels > 0};
}

// For each request, its texture's number among those of its kind.
std::vector<int32_t> ShareWithinKinds(std::span<const TextureRequest> requests) {
  std::map<TextureKind, std::vector<size_t>> kinds;
  for (size_t index = 0; index < requests.size(); ++index) {
    kinds[KindOf(requests[index])].push_back(index);
  }
  std::vector<int32_t> within_kind(requests.size());
  for (auto& [kind, members] : kinds) {
    std::stable_sort(members.begin(), members.end(),
                     [&](size_t a, size_t b) { return requests[a].lower < requests[b].lower; });
    std::vector<TextureRequest> alike;
    alike.reserve(members.size());
    for (const size_t index : members) {
      TextureRequest& request = alike.emplace_back(requests[index]);
      // It will take its texture's shape, so only its area counts.
      if (request.pixel_texels > 0) request.spec.extent = {1, request.spec.extent.area()};
    }
    const std::vector<int32_t> assignment = TextureSearch(std::move(alike)).Run();
    for (size_t index = 0; index < members.size(); ++index)
      within_kind[members[index]] = assignment[index];
  }
  return within_kind;
}

TexturePlan ShareAndShape(std::span<const TextureRequest> requests, TextureExtent limits) {
  const std::vector<int32_t> within_kind = ShareWithinKinds(requests);
  TexturePlan plan;
  std::map<std::pair<TextureKind, int32_t>, int32_t> numbers;
  std::vector<std::vector<TextureRequest>> tenants;
  for (size_t index = 0; index < requests.size(); ++index) {
    const auto [entry, is_new] = numbers.try_emplace({KindOf(requests[index]), within_kind[index]},
                                                     static_cast<int32_t>(tenants.size()));
    if (is_new) tenants.emplace_back();
    tenants[entry->second].push_back(requests[index]);
    plan.assignment.push_back(entry->second);
  }
  for (const std::vector<TextureRequest>& sharing : tenants) {
    plan.textures.emplace_back(sharing[0].spec).extent = ShapeTexture(sharing, limits);
  }
  return plan;
}

}  // namespace

TexturePlan PlanTextures(std::span<const TextureRequest> requests, TextureExtent limits) {
  std::vector<TextureRequest> unfolded(requests.begin(), requests.end());
  bool may_fold = false;
  for (TextureRequest& request : unfolded) {
    ValidateTextureRequest(request, limits);
    if (std::exchange(request.pixel_texels, 0) > 0) may_fold = true;
  }
  TexturePlan plan = ShareAndShape(unfolded, limits);
  if (may_fold) {
    TexturePlan folded = ShareAndShape(requests, limits);
    if (folded.size_bytes() < plan.size_bytes()) plan = std::move(folded);
  }
  CheckTexturePlan(requests, plan, limits);
  return plan;
}

}  // namespace lamina
