#include "base/error.h"
#include "lamina/debug.h"

namespace lamina {

void RunAndDump(Module&, const std::string&, const DumpOptions&) {
  ThrowUnsupported("this build has no dumps");
}
Tensor DebugGetOutput(Module&, std::string_view) { ThrowUnsupported("this build has no dumps"); }
Report Compare(Module&, const CompareOptions&) { ThrowUnsupported("this build cannot compare"); }

}  // namespace lamina
