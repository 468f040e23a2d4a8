#include "report/profile/columns.h"

#include <algorithm>

namespace lamina {
namespace {

// A new column is a field of ProfileRow, a line at the end of this table, and the code that sets
// it.
constexpr ProfileColumn kProfileColumns[] = {
    {"name", &ProfileRow::name, Merging::kNone},
    {"op", &ProfileRow::op, Merging::kIfAgreed},
    {"kernel", &ProfileRow::kernel, Merging::kIfAgreed},
    {"device", &ProfileRow::device, Merging::kIfAgreed},
    {"compute_dtype", &ProfileRow::compute_dtype, Merging::kIfAgreed},
    {"function", &ProfileRow::function, Merging::kIfAgreed},
    {"layers", &ProfileRow::layers, Merging::kSum},
    {"shared_layers", &ProfileRow::shared_layers, Merging::kNone},
    {"cause", &ProfileRow::cause, Merging::kNone},
    {"output_shape", &ProfileRow::output_shape, Merging::kNone},
    {"output_dtype", &ProfileRow::output_dtype, Merging::kNone},
    {"calls", &ProfileRow::calls, Merging::kSum},
    {"time_us", &ProfileRow::time_us, Merging::kSum},
    {"inclusive_us", &ProfileRow::inclusive_us, Merging::kNone, "Inclusive"},
    {"device_time_us", &ProfileRow::device_time_us, Merging::kSum},
    {"queued_us", &ProfileRow::queued_us, Merging::kSum},
    {"workspace_bytes", &ProfileRow::workspace_bytes, Merging::kLargest, "Workspace", 9},
    {"io_bytes", &ProfileRow::io_bytes, Merging::kSum},
    {"constant_bytes", &ProfileRow::constant_bytes, Merging::kSum, "Weights", 1},
    {"live_bytes", &ProfileRow::live_bytes, Merging::kLargest},
    {"flops", &ProfileRow::flops, Merging::kSum},
    {"moved_bytes", &ProfileRow::moved_bytes, Merging::kSum},
    {"compute_floor_us", &ProfileRow::compute_floor_us, Merging::kSum},
    {"memory_floor_us", &ProfileRow::memory_floor_us, Merging::kSum},
    {"floor_us", &ProfileRow::floor_us, Merging::kSum},
    {"scope", &ProfileRow::scope, Merging::kNone},
    {"phase", &ProfileRow::phase, Merging::kIfAgreed},
};

}  // namespace

std::span<const ProfileColumn> ProfileColumns() { return kProfileColumns; }

std::vector<ProfileColumn> TitledProfileColumns() {
  std::vector<ProfileColumn> titled(std::begin(kProfileColumns), std::end(kProfileColumns));
  std::erase_if(titled, [](const ProfileColumn& column) { return column.title.empty(); });
  std::stable_sort(titled.begin(), titled.end(),
                   [](const auto& a, const auto& b) { return a.drop_order < b.drop_order; });
  return titled;
}

}  // namespace lamina
