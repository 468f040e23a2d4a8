#pragma once

#include <span>

#include "lamina/report_data.h"
#include "measure/samples.h"

namespace lamina {

// Each adds warnings about what makes the figures doubtful, or the model needlessly slow.
void AuditTiming(std::span<const double> times_us, const Conditions& conditions, Setting& setting);
void AuditRows(ProfileReport& report);

}  // namespace lamina
