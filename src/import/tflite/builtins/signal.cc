// Spectra, and the complex numbers in them.

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "import/tflite/builtins/translation.h"

namespace lamina::tflite {
namespace {

// Of a window, a spectrum or a bank of filters, whose tables are made here.
constexpr int64_t kLongestTable = 1 << 24;

int64_t CheckedTableSize(int64_t size, std::string_view role) {
  if (size < 1) ThrowInvalid("its {} is {}", role, size);
  if (size > kLongestTable) ThrowOverLimit("its {} is over {}", role, kLongestTable);
  return size;
}

// Of the last axis, cropped or padded to `length`. The result is complex.
Value* RealSpectrum(Translation& t, Value* x, Value* length) {
  return t.Main(
      t.Add("DFT", {t.Unsqueeze(x, {-1}), length, t.Int(-2)}, {{"onesided", int64_t{1}}}));
}

void RealFourier2d(Translation& t) {
  Value* lengths = t.Int64List(1);
  Value* rows = t.Pick(lengths, 0);
  Value* y = RealSpectrum(t, t.Real(0), t.Pick(lengths, 1));
  const int rank = t.RankOf(y);
  const bool has_one_row = rank >= 3 && y->shape[rank - 3] == 1 && NumbersIn(rows) == Numbers{1};
  t.Set(has_one_row ? y : t.Add("DFT", {y, rows, t.Int(-3)}));
}

template <int Part>
void ComplexPart(Translation& t) {
  if (!t.EncodingOf(0).is_complex) ThrowInvalid("its input is not complex");
  t.Set(t.Pick(t.Stored(0), Part, -1));
}

void ComplexMagnitude(Translation& t) {
  if (!t.EncodingOf(0).is_complex) ThrowInvalid("its input is not complex");
  t.Set(t.Reduce("ReduceL2", t.Stored(0), {-1}, false));
}

// [samples, channels] gives [channels, frames, bins], through a periodic Hann window.
void Spectrogram(Translation& t) {
  const int64_t window = CheckedTableSize(t.options().Int("window_size"), "window");
  const int64_t stride = CheckedTableSize(t.options().Int("stride"), "stride");
  const auto length = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(window)));
  Value* x = t.Transpose(t.Real(0), {1, 0});
  Value* firsts =
      t.Add("Range", {t.Int(0), t.Add("Sub", {t.Dim(x, 1), t.Int(window - 1)}), t.Int(stride)});
  Value* places = t.Add("Add", {t.Unsqueeze(firsts, {1}), t.CountUpTo(t.Int(window))});
  Value* frames = t.Add("Gather", {x, places}, {{"axis", int64_t{1}}});
  frames = t.Add("Mul", {frames, t.Add("HannWindow", {t.Int(window)})});
  const bool is_squared = t.options().Flag("magnitude_squared");
  t.Set(t.Reduce(is_squared ? "ReduceSumSquare" : "ReduceL2",
                 RealSpectrum(t, frames, t.Int(length)), {-1}, false));
}

// [bins, channels]: triangles that are evenly spaced in mels, without the lowest bin.
Value* MelFilters(Translation& t, int64_t bins, int64_t channels) {
  const auto mels = [](double hertz) { return 1127 * std::log1p(hertz / 700); };
  const auto rate = static_cast<double>(t.Constant(1, "sample rate"));
  const auto low = static_cast<double>(t.options().Int("lower_frequency_limit"));
  const auto high = static_cast<double>(t.options().Int("upper_frequency_limit"));
  if (bins < 2 || rate <= 0 || low < 0 || high <= low)
    ThrowInvalid("its frequencies are not valid");
  const double bin_width = rate / 2 / static_cast<double>(bins - 1);
  const double spacing = (mels(high) - mels(low)) / static_cast<double>(channels + 1);
  std::vector<float> weights(CheckedTableSize(CheckedMul(bins, channels), "number of weights"));
  for (int64_t bin = 0; bin < bins; ++bin) {
    const auto position = static_cast<double>(bin);
    if (position < std::floor(1.5 + low / bin_width) || position > high / bin_width) continue;
    const double steps = (mels(position * bin_width) - mels(low)) / spacing;
    for (int64_t channel = 0; channel < channels; ++channel) {
      const double distance = std::abs(steps - static_cast<double>(channel + 1));
      weights[bin * channels + channel] = static_cast<float>(std::max(1 - distance, 0.0));
    }
  }
  return t.Floats(weights, {bins, channels});
}

Value* CosineTransform(Translation& t, int64_t channels, int64_t coefficients) {
  std::vector<float> weights(CheckedTableSize(channels * coefficients, "number of weights"));
  const auto count = static_cast<double>(channels);
  for (int64_t channel = 0; channel < channels; ++channel) {
    const double phase = std::numbers::pi * (static_cast<double>(channel) + 0.5) / count;
    for (int64_t index = 0; index < coefficients; ++index) {
      weights[channel * coefficients + index] =
          static_cast<float>(std::sqrt(2 / count) * std::cos(phase * static_cast<double>(index)));
    }
  }
  return t.Floats(weights, {channels, coefficients});
}

void MelCepstrum(Translation& t) {
  constexpr double kLeastEnergy = 1e-12;
  const int64_t channels =
      CheckedTableSize(t.options().Int("filterbank_channel_count"), "channels");
  const int64_t count = CheckedTableSize(t.options().Int("dct_coefficient_count"), "coefficients");
  Value* x = t.Add("Sqrt", {t.Real(0)});
  Value* energies = t.Main(t.Add("MatMul", {x, MelFilters(t, t.SizeOf(x, -1), channels)}));
  Value* logs = t.Add("Log", {t.Add("Max", {energies, t.Like(x->dtype, kLeastEnergy)})});
  t.Set(t.Add("MatMul", {logs, CosineTransform(t, channels, count)}));
}

constexpr OptionLayout kSpectrogramOptions = {
    0, {{{"window_size"}, {"stride"}, {"magnitude_squared"}}}, OptionLayout::kFlexMap};
constexpr OptionLayout kCepstrumOptions = {0,
                                           {{{"lower_frequency_limit"},
                                             {"upper_frequency_limit"},
                                             {"filterbank_channel_count"},
                                             {"dct_coefficient_count"}}},
                                           OptionLayout::kFlexMap};

constexpr Builtin kSignalBuiltins[] = {
    {"RFFT2D", RealFourier2d, {2, 2}},
    {"REAL", ComplexPart<0>, {1, 1}, nullptr, kTakesComplex},
    {"IMAG", ComplexPart<1>, {1, 1}, nullptr, kTakesComplex},
    {"COMPLEX_ABS", ComplexMagnitude, {1, 1}, nullptr, kTakesComplex},
    {"AudioSpectrogram", Spectrogram, {1, 1}, &kSpectrogramOptions},
    {"Mfcc", MelCepstrum, {2, 2}, &kCepstrumOptions},
};

}  // namespace

std::span<const Builtin> SignalBuiltins() { return kSignalBuiltins; }

}  // namespace lamina::tflite
