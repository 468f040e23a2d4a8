#include "base/error.h"
#include "lamina/compiler.h"

namespace lamina {

Machine Connect(const std::string& /*address*/, const ConnectOptions& /*options*/) {
  ThrowUnsupported("this build has no remote support");
}

void WriteNewKey(const std::string& /*path*/) {
  ThrowUnsupported("this build has no remote support");
}

}  // namespace lamina
