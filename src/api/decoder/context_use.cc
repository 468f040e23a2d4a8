#include "api/decoder/context_use.h"

#include <algorithm>

#include "base/limits.h"
#include "program/decoder.h"
#include "session/program_impl.h"

namespace lamina {

ContextUse DescribeContext(const Program& program, const TotalMemory& total,
                           std::vector<int64_t> lengths) {
  const int64_t context = program.context();
  const int64_t per_token = CacheBytesPerToken(program.impl().def());
  ContextUse use{.context = context, .cache_bytes_per_token = per_token};
  if (lengths.empty()) lengths = SpreadLengths(context);
  for (const int64_t length : lengths) {
    if (length < 1 || length > context) ThrowDevice("a measured length is not in the context");
    use.points.push_back({length, total.total_bytes() - (context - length) * per_token});
  }
  if (!total.total_budget_bytes) return use;
  // A program that was loaded can only be taken to keep its arena.
  const int64_t spare = *total.total_budget_bytes - total.total_bytes();
  const int64_t estimate = context + spare / std::max<int64_t>(per_token, 1);
  const auto& search = program.impl().hints.find_longest_context;
  use.longest_context =
      search ? search(estimate, per_token) : std::clamp<int64_t>(estimate, 0, limits::kMaxContext);
  return use;
}

}  // namespace lamina
