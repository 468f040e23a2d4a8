#include "decoder.h"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "lamina/report.h"
#include "noted.h"
#include "options.h"

namespace lamina::python {
namespace {

using NotedDecoder = Noted<Decoder>;
using Tokens = std::vector<int64_t>;

DecodeOptions WorkFrom(const Tokens& prompt, const nb::dict& counts) {
  auto work = OptionsFrom<DecodeOptions>(counts);
  work.prompt = prompt;
  return work;
}

}  // namespace

void BindDecoder(nb::module_& core) {
  nb::class_<NotedDecoder>(core, "Decoder")
      .def("__init__",
           [](NotedDecoder* self, const Program& program, const Machine& machine,
              const nb::dict& keywords) {
             const auto options = OptionsOn<ModuleOptions>(machine, keywords);
             WithoutGil([&] { new (self) NotedDecoder(program, options); });
           })
      .def("take_notes", &NotedDecoder::TakeNotes)
      .def("set_timeout", [](NotedDecoder& self,
                             double seconds) { self.runner.control().timeout_seconds = seconds; })
      .def("program", [](NotedDecoder& self) -> Program { return self.runner.program(); })
      .def("length", [](NotedDecoder& self) { return self.runner.length(); })
      .def("reset", [](NotedDecoder& self) { self.runner.Reset(); })
      .def("set_input", [](NotedDecoder& self, std::string_view name,
                           nb::handle value) { self.runner.SetInput(name, TensorOfArray(value)); })
      .def("feed",
           [](NotedDecoder& self, const Tokens& tokens, bool all_logits) {
             Decoder& decoder = self.runner;
             return ArrayOfTensor(WithoutGil(
                 [&] { return all_logits ? decoder.FeedAll(tokens) : decoder.Feed(tokens); }));
           })
      .def("generate",
           [](NotedDecoder& self, const Tokens& prompt, int64_t count, const Tokens& stops) {
             return WithoutGil([&] { return self.runner.Generate(prompt, count, stops); });
           })
      .def("benchmark",
           [](NotedDecoder& self, const Tokens& prompt, const nb::dict& counts,
              const nb::dict& keywords) {
             const DecodeOptions work = WorkFrom(prompt, counts);
             const auto options = OptionsFrom<BenchOptions>(keywords);
             return WithoutGil([&] { return Bench(self.runner, work, options); });
           })
      .def("profile", [](NotedDecoder& self, const Tokens& prompt, const nb::dict& counts,
                         const nb::dict& keywords) {
        const DecodeOptions work = WorkFrom(prompt, counts);
        const auto options = OptionsFrom<ProfileOptions>(keywords);
        return WithoutGil([&] { return Profile(self.runner, work, options); });
      });
}

}  // namespace lamina::python
