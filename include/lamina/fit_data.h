#pragma once

// What the report of a fit holds. Later releases add fields, so set them by name.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lamina {

struct FitReport {
  static constexpr std::string_view kKind = "fit";

  // One program. Without samples it has only a time and a size.
  struct Point {
    std::string label;
    double latency_us = 0;
    int64_t total_bytes = 0;
    std::optional<double> agreement;      // Top-1, with the source model. From 0 to 1.
    std::optional<double> error;          // Relative L2, or the user's metric.
    std::optional<double> kl_divergence;  // In nats for each token. Only decoders have it.
  };

  struct Layer {
    std::string name;
    std::string op;
    std::string weight_dtype;
    std::string compute_dtype;
    std::string kernel;
    std::string reason;
    double time_us = 0;
    int64_t constant_bytes = 0;
  };

  // A limit that `after` misses.
  struct Obstacle {
    std::string limit;  // max_latency, total_memory, min_agreement or max_error.
    double excess = 0;  // In microseconds, in bytes, or as a fraction.
    std::vector<std::string> layers;
    std::string text;
  };

  std::string model;
  std::string machine;
  std::string version;  // Lamina's.
  int threads = 1;
  std::optional<double> max_latency_us;
  std::optional<int64_t> total_memory_bytes;
  std::optional<double> min_agreement;
  std::optional<double> max_error;

  bool fits = false;
  Point before;
  Point after;  // If nothing fits, the nearest miss.
  int64_t calibration_samples = 0;
  int64_t held_out_samples = 0;
  // With 95% confidence, the true agreement is at least this, and the true error at most that.
  std::optional<double> agreement_bound;
  std::optional<double> error_bound;

  std::vector<Layer> layers;
  std::vector<Point> frontier;  // Judged on the calibration samples. By rising time.
  std::vector<Obstacle> obstacles;
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

}  // namespace lamina
