#pragma once

// The JSON names of a memory report's plain fields, for writing and reading.

#include "report/documents.h"

namespace lamina {

void ForEachMemoryField(auto& report, const auto& visit) {
  ForEachTotalField(report, visit);
  visit("measured", report.measured);
  visit("threads", report.threads);
  visit("lower_bound_bytes", report.lower_bound_bytes);
  visit("budget_bytes", report.budget_bytes);
}

// Those that calls and devices share.
void ForEachMemoryRowField(auto& row, const auto& visit) {
  visit("device", row.device);
  visit("workspace_bytes", row.workspace_bytes);
  visit("io_bytes", row.io_bytes);
  visit("constant_bytes", row.constant_bytes);
  visit("live_bytes", row.live_bytes);
}

void ForEachFunctionPeakField(auto& peak, const auto& visit) {
  visit("name", peak.name);
  visit("live_bytes", peak.live_bytes);
}

void ForEachTextureField(auto& texture, const auto& visit) {
  visit("width", texture.width);
  visit("height", texture.height);
  visit("dtype", texture.dtype);
  visit("scope", texture.scope);
}

void ForEachTenantField(auto& tenant, const auto& visit) {
  visit("name", tenant.name);
  visit("lower", tenant.lower);
  visit("upper", tenant.upper);
  visit("width", tenant.width);
  visit("height", tenant.height);
  visit("unfolded_width", tenant.unfolded_width);
  visit("unfolded_height", tenant.unfolded_height);
}

}  // namespace lamina
