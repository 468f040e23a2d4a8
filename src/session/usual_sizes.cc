#include "session/usual_sizes.h"

#include <algorithm>
#include <cmath>

#include "session/input_influence.h"
#include "session/input_names.h"

namespace lamina {
namespace {

constexpr size_t kMostSizesFromConstants = 24;
constexpr int64_t kShortestUsefulSize = 8;
constexpr int64_t kLargestImage = 2048;
constexpr int64_t kLargestGuessedSide = 256;  // A layer's width could make a trial very slow.
constexpr int64_t kLargestSize = 1 << 20;

std::optional<DimRole> RoleByName(std::string_view dim) {
  if (dim.find('+') != std::string_view::npos || HasWord(dim, {"total"})) return DimRole::kSteps;
  if (HasWord(dim, {"batch", "batchsize", "bs"}) || dim == "B") return DimRole::kBatch;
  if (HasWord(dim, {"past"})) return DimRole::kPast;
  if (HasWord(dim, {"channel", "channels"})) return DimRole::kChannels;
  if (HasWord(dim, {"samples"})) return DimRole::kSamples;
  return std::nullopt;
}

DimRole RoleInImage(const PortInfo& input, int axis) {
  const Shape& shape = input.shape;
  const int last = shape.rank() - 1;
  const auto holds_colours = [&](int at) {
    return (IsKnown(shape[at]) && shape[at] <= 4) ||
           RoleByName(input.dim_names[at]) == DimRole::kChannels;
  };
  const bool is_channels_last = holds_colours(last) && !holds_colours(1);
  if (axis == (is_channels_last ? last : 1)) return DimRole::kChannels;
  return shape.rank() == 4 ? DimRole::kImage : DimRole::kVolume;
}

// The dimensions of constants, and the entries of short lists such as a Reshape's, in the order in
// which the input meets them.
std::vector<int64_t> SizesInConstants(const ProgramDef& program, int input) {
  const InputInfluence influence(program, {input}, {}, InputInfluence::Of::kValuesAndShapes);
  std::vector<int64_t> sizes;
  const auto add = [&sizes](int64_t size) {
    const bool is_wanted =
        size > 1 && size <= kLargestSize && sizes.size() < kMostSizesFromConstants;
    if (is_wanted && std::find(sizes.begin(), sizes.end(), size) == sizes.end())
      sizes.push_back(size);
  };
  for (CallId call = 0; call < std::ssize(program.calls); ++call) {
    if (!influence.Reaches(call)) continue;
    for (const TensorId id : program.calls[call].inputs) {
      if (id == kNoTensor || !program.tensors[id].is_constant) continue;
      const TensorView constant = DeclaredView(program, id);
      const bool is_list = constant.dtype == DType::kInt64 && constant.data != nullptr &&
                           !program.tensors[id].is_packed && constant.count() <= Shape::kMaxRank;
      for (int64_t i = 0; is_list && i < constant.count(); ++i) add(constant.IntAt(i));
      if (!is_list) std::for_each(constant.shape.begin(), constant.shape.end(), add);
    }
  }
  return sizes;
}

// A table of positions has a row for each patch of a square grid, and a few for class tokens.
std::vector<int64_t> ImagesOfPatches(const std::vector<int64_t>& sizes) {
  constexpr int64_t kMostExtraTokens = 5;
  constexpr int64_t kSmallestPatch = 4;
  constexpr int64_t kLargestPatch = 64;
  std::vector<int64_t> images;
  for (const int64_t rows : sizes) {
    const auto side = static_cast<int64_t>(std::sqrt(static_cast<double>(rows)));
    if (side < 2 || rows - side * side > kMostExtraTokens) continue;
    for (const int64_t patch : sizes) {
      const bool is_patch = patch >= kSmallestPatch && patch <= kLargestPatch;
      if (is_patch && side * patch <= kLargestImage) images.push_back(side * patch);
    }
  }
  return images;
}

}  // namespace

DimRole RoleOfDim(const PortInfo& input, int axis) {
  const std::string& dim = input.dim_names[axis];
  const int rank = input.shape.rank();
  if (const std::optional<DimRole> role = RoleByName(dim)) return *role;
  const bool names_time = dim == "T" || NamesLength(dim) ||
                          HasWord(dim, {"seq", "sequence", "tokens", "time", "frames", "steps"});
  const bool may_be_batch = rank > 1 || NamesLength(input.name) || dim == "N";
  if (axis == 0 && may_be_batch && !names_time) return DimRole::kBatch;
  if (NamesState(input.name) && !names_time) {
    // A cache of keys has an axis for heads. A recurrent layer's state has only its batch open.
    return rank > 3 ? DimRole::kPast : DimRole::kBatch;
  }
  if (rank > 3 && !names_time) return RoleInImage(input, axis);
  if (rank == 3 && HasWord(dim, {"height", "width", "h", "w"})) return DimRole::kImage;
  const bool is_one_channel = rank < 3 || input.shape[1] == 1;
  const bool may_be_sound =
      IsFloat(input.dtype) && axis == rank - 1 && is_one_channel && !HasWord(input.name, {"mask"});
  return may_be_sound ? DimRole::kSamples : DimRole::kSteps;
}

std::vector<int64_t> UsualSizes(DimRole role) {
  switch (role) {
    case DimRole::kBatch:
      return {1, 2, 4, 8};
    case DimRole::kPast:  // With 127, one new token makes the usual number of steps.
      return {0, 127, 128, 64};
    case DimRole::kChannels:
      return {3, 1, 4};
    case DimRole::kImage:
      return {224, 256, 320, 384, 512, 640, 416, 299, 227, 240,
              192, 160, 128, 112, 96,  64,  48,  32,  28};
    case DimRole::kVolume:
      return {64, 32, 96, 128, 16, 8};
    case DimRole::kSteps:
      return {128, 64, 32, 256, 512, 16, 8};
    case DimRole::kSamples:  // A second of sound, then the frames that streaming models take.
      return {16000, 512, 1024, 256, 128, 480, 160, 48000};
  }
  return {};
}

std::vector<int64_t> SizesToTry(const ProgramDef& program, int input, DimRole role) {
  std::vector<int64_t> sizes = UsualSizes(role);
  const std::vector<int64_t> suggested = SizesInConstants(program, input);
  if (role == DimRole::kImage) {
    const std::vector<int64_t> images = ImagesOfPatches(suggested);
    sizes.insert(sizes.end(), images.begin(), images.end());
  }
  for (const int64_t size : suggested) {
    const bool is_spatial = role == DimRole::kImage || role == DimRole::kVolume;
    if (size <= (is_spatial ? kLargestGuessedSide : kLargestSize) && role != DimRole::kBatch)
      sizes.push_back(size);
  }
  // A convolution of stride 2 often comes before a table of positions.
  if (role == DimRole::kSteps || role == DimRole::kSamples) {
    for (const int64_t size : suggested) sizes.push_back(2 * size);
  }
  // A very short axis often passes, by broadcasting, but measures nothing.
  if (role != DimRole::kBatch && role != DimRole::kChannels && role != DimRole::kPast) {
    std::stable_partition(sizes.begin(), sizes.end(),
                          [](int64_t size) { return size >= kShortestUsefulSize; });
  }
  sizes.push_back(1);
  return sizes;
}

}  // namespace lamina
