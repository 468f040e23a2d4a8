#pragma once

namespace lamina {

// A series of times, summed up.
struct Summary {
  double mean_us = 0;
  double median_us = 0;
  double min_us = 0;
  double max_us = 0;
  double std_us = 0;  // The population's.
  double p10_us = 0;
  double p90_us = 0;
  double p99_us = 0;
  double ci95_us = 0;  // Half the width of the mean's 95% confidence interval.
};

}  // namespace lamina
