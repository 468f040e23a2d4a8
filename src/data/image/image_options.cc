#include "data/image/image_options.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "base/options/option_spelling.h"
#include "base/options/parse.h"
#include "text/text.h"

namespace lamina {
namespace {

struct NamedStatistics {
  std::string_view name;
  std::array<double, 3> mean;  // Red first.
  std::array<double, 3> deviation;
};

constexpr std::array kNamedStatistics = {
    NamedStatistics{"imagenet", {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}},
    NamedStatistics{
        "clip", {0.48145466, 0.4578275, 0.40821073}, {0.26862954, 0.26130258, 0.27577711}}};

const NamedStatistics* FindStatistics(std::string_view name) {
  for (const NamedStatistics& statistics : kNamedStatistics) {
    if (LowerCaseAscii(name) == statistics.name) return &statistics;
  }
  return nullptr;
}

std::vector<double> InChannelOrder(const std::array<double, 3>& rgb, bool is_bgr) {
  return is_bgr ? std::vector(rgb.rbegin(), rgb.rend()) : std::vector(rgb.begin(), rgb.end());
}

std::vector<double> ChannelNumbers(std::string_view option, const std::string& text) {
  std::vector<double> numbers;
  for (std::string_view rest = Trimmed(text, " []()"); !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find_first_of(", "));
    const std::optional<double> number = ParseReal(word);
    if (!number || !std::isfinite(*number)) {
      ThrowInvalid("{} is not a number, a number for each channel, imagenet or clip",
                   SpellOption(option, text));
    }
    numbers.push_back(*number);
    rest = Trimmed(rest.substr(word.size()), ", ");
  }
  return numbers;
}

double ParseScale(const std::string& text) {
  const size_t slash = text.find('/');
  const std::optional<double> above = ParseAmount(text.substr(0, slash));
  const std::optional<double> below =
      slash == std::string::npos ? 1 : ParseAmount(text.substr(slash + 1));
  if (above.value_or(0) == 0 || below.value_or(0) == 0) {
    ThrowInvalid("{} is not a positive number or a fraction such as 1/255",
                 SpellOption("image_scale", text));
  }
  return *above / *below;
}

bool ChoosesSecond(std::string_view option, const std::string& text, std::string_view first,
                   std::string_view second) {
  const std::string choice = LowerCaseAscii(text);
  if (!choice.empty() && choice != first && choice != second) {
    ThrowInvalid("{} is unknown; choose {} or {}", SpellOption(option, text), first, second);
  }
  return choice == second;
}

}  // namespace

ImageOptions::ImageOptions(const DataOptions& options)
    : is_bgr(ChoosesSecond("image_order", options.image_order, "rgb", "bgr")),
      stretches(ChoosesSecond("image_resize", options.image_resize, "crop", "stretch")) {
  const NamedStatistics* named = FindStatistics(options.image_mean);
  mean = named != nullptr ? InChannelOrder(named->mean, is_bgr)
                          : ChannelNumbers("image_mean", options.image_mean);
  if (!options.image_std.empty()) named = FindStatistics(options.image_std);
  deviation = named != nullptr ? InChannelOrder(named->deviation, is_bgr)
                               : ChannelNumbers("image_std", options.image_std);
  if (std::any_of(deviation.begin(), deviation.end(), [](double value) { return value <= 0; })) {
    ThrowInvalid("{} must be above 0", SpellOption("image_std", options.image_std));
  }
  if (!options.image_scale.empty()) scale = ParseScale(options.image_scale);
}

}  // namespace lamina
