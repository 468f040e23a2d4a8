#pragma once

// The rows of the option table for reading images and sounds. They never reach an agent.

#include "base/options/option_row.h"
#include "lamina/data.h"

namespace lamina {

template <>
struct OptionTable<DataOptions> {
  static constexpr std::tuple kRows{
      OptionRow{
          &DataOptions::image_mean,
          {.name = "image_mean",
           .value = "R,G,B",
           .help = "Subtract this from scaled pixels; imagenet or clip set the deviation too"}},
      OptionRow{&DataOptions::image_std,
                {.name = "image_std", .value = "R,G,B", .help = "Then divide by this"}},
      OptionRow{
          &DataOptions::image_scale,
          {.name = "image_scale",
           .value = "X",
           .help = "First multiply pixels by this (default: 1/255, or 1 with a mean over 1)"}},
      OptionRow{&DataOptions::image_order,
                {.name = "image_order",
                 .value = "rgb|bgr",
                 .help = "The order of the model's channels (default: rgb)"}},
      OptionRow{&DataOptions::image_resize,
                {.name = "image_resize",
                 .value = "crop|stretch",
                 .help = "Take the centre, keeping proportions (the default), or all of it"}},
      OptionRow{&DataOptions::sample_rate,
                {.name = "sample_rate",
                 .value = "HZ",
                 .help = "Resample sounds to this rate (default: 16000)",
                 .least = 1'000,
                 .most = 768'000}},
  };
};

}  // namespace lamina
