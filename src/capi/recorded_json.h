#pragma once

#include <string>

#include "lamina/report_data.h"

namespace lamina::capi {

// The fields of a saved profile that a Recorder knows, and this machine's. Readers let the others
// be absent. The formats of the host half would double a cut-down runtime, and names never change.
std::string RecordedProfileJson(const ProfileReport& report);

}  // namespace lamina::capi
