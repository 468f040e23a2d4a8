#include "saved_reports.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include "interpreter.h"
#include "lamina/report.h"

namespace lamina::python {
namespace {

// Files arrive undecoded, so that Python takes the same encodings as the command.
std::string_view FileContents(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

}  // namespace

void BindSavedReports(nb::module_& core) {
  core.def("report_kind", [](const Report& report) { return report.kind(); });
  core.def("check_latency", CheckLatency);
  core.def("read_report", [](const nb::bytes& json) {
    return WithoutGil([text = FileContents(json)] { return Report::FromJson(text); });
  });
  core.def("load_report", [](const nb::bytes& path) {
    return WithoutGil([file = StringOfBytes(path)] { return Report::Load(file); });
  });
  core.def("save_report", [](const Report& report, const nb::bytes& path) {
    WithoutGil([&report, file = StringOfBytes(path)] { report.Save(file); });
  });
  core.def(
      "diff", [](const nb::bytes& before, const nb::bytes& after, std::optional<double> limit) {
        return WithoutGil([limit, old_json = FileContents(before), new_json = FileContents(after)] {
          return Diff(old_json, new_json, limit);
        });
      });
}

}  // namespace lamina::python
