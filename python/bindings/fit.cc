#include "fit.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "base/file.h"
#include "base/options/parse.h"
#include "interpreter.h"
#include "lamina/fit.h"
#include "options.h"

namespace lamina::python {
namespace {

// Copies, since the threads that let go of them do not hold the GIL.
std::map<std::string, Tensor> TensorsOfDict(nb::handle arrays) {
  std::map<std::string, Tensor> tensors;
  for (const auto [name, array] : nb::cast<nb::dict>(arrays)) {
    const Tensor given = TensorOfArray(array);
    tensors[nb::cast<std::string>(name)] = Tensor::Copy(given.dtype(), given.shape(), given.data());
  }
  return tensors;
}

// The caller keeps the sequence alive.
class SequenceSamples : public Samples {
 public:
  explicit SequenceSamples(nb::handle sequence)
      : sequence_(sequence), size_(static_cast<int64_t>(nb::len(sequence))) {}

  int64_t size() const override { return size_; }
  std::map<std::string, Tensor> Read(int64_t index) override {
    const nb::gil_scoped_acquire acquired;
    return TensorsOfDict(sequence_.attr("__getitem__")(index));
  }

 private:
  nb::handle sequence_;
  int64_t size_;
};

// They too are copies, since a metric may write to them.
nb::list ArraysOfTensors(const std::vector<Tensor>& tensors) {
  nb::list arrays;
  for (const Tensor& tensor : tensors) arrays.append(ArrayOfTensor(tensor).attr("copy")());
  return arrays;
}

void ConnectCallbacks(const nb::dict& request, FitOptions& options) {
  Control& control = options.build.control;
  control.interrupted = SignalHandlerRaised;
  control.note = [note = nb::handle(request["note"])](std::string_view text) {
    const nb::gil_scoped_acquire acquired;
    note(DecodeText(text));
  };
  control.warning = control.note;
  if (const nb::handle progress = request["progress"]; !progress.is_none()) {
    control.progress = [progress](std::string_view what, int64_t done, int64_t total) {
      const nb::gil_scoped_acquire acquired;
      progress(DecodeText(what), done, total);
    };
  }
  if (const nb::handle metric = request["metric"]; !metric.is_none()) {
    options.metric = [metric](const std::vector<Tensor>& expected,
                              const std::vector<Tensor>& actual) {
      const nb::gil_scoped_acquire acquired;
      return static_cast<double>(
          nb::float_(metric(ArraysOfTensors(expected), ArraysOfTensors(actual))));
    };
  }
}

FitResult FitForRequest(const Source& source, const Machine& machine, const nb::dict& build,
                        const nb::dict& reading, const nb::dict& request) {
  FitOptions options{.build = OptionsFrom<BuildOptions>(build),
                     .max_latency_us = nb::cast<std::optional<double>>(request["max_latency_us"]),
                     .min_agreement = nb::cast<std::optional<double>>(request["min_agreement"]),
                     .max_error = nb::cast<std::optional<double>>(request["max_error"]),
                     .data_options = OptionsFrom<DataOptions>(reading),
                     .inputs = TensorsOfDict(request["inputs"]),
                     .decode = {nb::cast<int64_t>(request["prompt_tokens"]),
                                nb::cast<int64_t>(request["new_tokens"])}};
  options.build.machine = machine;
  for (const nb::handle path : request["paths"]) {
    options.data.push_back(StringOfBytes(nb::cast<nb::bytes>(path)));
  }
  if (const nb::handle samples = request["samples"]; !samples.is_none()) {
    options.samples = std::make_shared<SequenceSamples>(samples);
  }
  ConnectCallbacks(request, options);
  return WithoutGil([&] { return Fit(source, options); });
}

}  // namespace

void BindFit(nb::module_& core) {
  nb::class_<FitResult>(core, "FitResult")
      .def("report", [](const FitResult& self) { return self.report(); })
      .def("program", [](const FitResult& self) { return self.program(); })
      .def("save_onnx", [](const FitResult& self, const nb::bytes& path) {
        WithoutGil([&self, file = StringOfBytes(path)] { WriteFile(file, self.Onnx()); });
      });
  core.def("fit", FitForRequest);
  core.def("parse_duration_us", ParseDuration);
}

}  // namespace lamina::python
