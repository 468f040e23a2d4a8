#include "import/unsupported.h"

#include "base/error.h"

namespace lamina {

void RefuseUnsupported(const UnsupportedLayers& layers) {
  std::string list;
  size_t count = 0;
  for (const auto& [cause, ids] : layers) {
    list += fmt::format("\n  {}: {}", cause, Join(ids, ", "));
    count += ids.size();
  }
  ThrowUnsupported("{} {} unsupported operator{}:{}", count,
                   count == 1 ? "node uses an" : "nodes use", count == 1 ? "" : "s", list);
}

}  // namespace lamina
