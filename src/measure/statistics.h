#pragma once

#include <span>

#include "lamina/summary.h"

namespace lamina {

// `times` are in the order in which they were taken. No times give all zeros.
Summary Summarize(std::span<const double> times);
Summary Summarize(std::span<const float> times);

double Median(std::span<const double> values);

// `part` / `whole`, or 0 where there is no whole.
inline double Fraction(double part, double whole) { return whole > 0 ? part / whole : 0; }

}  // namespace lamina
