#pragma once

#include "lamina/runtime.h"
#include "report/report.h"

namespace lamina {

// What a report says of a module that has just been measured.
ReportContext ContextOf(Module& module);

}  // namespace lamina
