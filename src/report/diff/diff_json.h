#pragma once

#include <string>
#include <string_view>

#include "lamina/report_data.h"

namespace lamina {

// The names in JSON, which the other formats use too.
std::string_view VerdictName(DiffVerdict verdict);
std::string_view GroupKindName(DiffGroup::Kind kind);

std::string DiffJson(const DiffReport& diff);

}  // namespace lamina
