#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lamina/render_options.h"
#include "report/documents.h"

namespace lamina {

struct DiffOptions {
  // The diff fails when time or peak memory has grown by more than this fraction. Time must have
  // done so beyond noise and beyond the machine's drift.
  std::optional<double> fail_above;
};

enum class DiffVerdict : uint8_t { kSame, kSlower, kFaster };

// The rows of both profiles that compute the same source layers.
struct DiffGroup {
  enum class Kind : uint8_t { kMatched, kAdded, kRemoved, kConversion, kFloatFallback };

  struct Side {
    std::vector<std::string> rows;
    std::vector<std::string> kernels;
    double time_us = 0;
    double flops = 0;
    int64_t live_bytes = 0;
    int64_t workspace_bytes = 0;
    int64_t constant_bytes = 0;
  };

  std::string name;
  Kind kind = Kind::kMatched;
  std::vector<std::string> layers;
  Side before;
  Side after;
  DiffVerdict verdict = DiffVerdict::kSame;
};

struct ProfileDiff {
  struct Side {
    std::string model;
    double time_us = 0;
    int64_t peak_bytes = 0;
    int64_t arena_bytes = 0;
    int64_t constant_bytes = 0;
  };

  Side before;
  Side after;
  // Fractions: 0.25 is 25% slower.
  double machine_drift = 0;
  double change = 0;  // What is left of the measured change once drift is allowed for.
  double noise = 0;   // Changes smaller than this cannot be told from chance.
  DiffVerdict verdict = DiffVerdict::kSame;
  std::vector<DiffGroup> groups;  // Real changes first, the largest of them first.
  std::vector<std::string> warnings;
  std::optional<double> fail_above;
  std::vector<std::string> failures;  // Empty if the check passed, or none was asked for.
};

ProfileDiff DiffProfiles(const ProfileReport& before, const ProfileReport& after,
                         const DiffOptions& options);

std::string Render(const ProfileDiff& diff, const RenderOptions& options);  // Table, JSON, CSV.

}  // namespace lamina
