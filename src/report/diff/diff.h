#pragma once

#include <optional>
#include <string>

#include "lamina/render_options.h"
#include "report/documents.h"

namespace lamina {

struct DiffOptions {
  // The diff fails when time or peak memory has grown by more than this fraction. Time must have
  // done so beyond noise and beyond the machine's drift.
  std::optional<double> fail_above;
};

DiffReport DiffProfiles(const ProfileReport& before, const ProfileReport& after,
                        const DiffOptions& options);

std::string Render(const DiffReport& diff, const RenderOptions& options);  // Table, JSON, CSV.
DiffReport ReadDiffReport(const JsonReader& document);
inline std::string FailureOf(const DiffReport& diff) { return Join(diff.failures, "; "); }

}  // namespace lamina
