#include "data.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>

#include "base/tensor/dtype.h"
#include "base/tensor/mapped_tensors.h"
#include "lamina/data.h"
#include "options.h"

namespace lamina::python {
namespace {

// A name, a type, and dimensions or None.
PortInfo PortOfTuple(nb::handle described) {
  PortInfo port{
      .name = nb::cast<std::string>(described[0]),
      .dtype = DTypeFromName(nb::cast<std::string>(described[1])).value_or(DType::kString)};
  if (described[2].is_none()) {
    port.shape = Shape::UnknownRank();
  } else {
    for (const nb::handle dim : described[2]) port.shape.push_back(nb::cast<int64_t>(dim));
  }
  port.dim_names.resize(port.shape.rank());
  return port;
}

// Calls `read` with the options, and afterwards hands its notes to Python.
auto WithDataOptions(const nb::dict& keywords, nb::list notes, const auto& read) {
  auto options = OptionsFrom<DataOptions>(keywords);
  std::vector<std::string> noted;
  options.control.interrupted = SignalHandlerRaised;
  options.control.note = [&noted](std::string_view text) { noted.emplace_back(text); };
  auto result = WithoutGil([&] { return read(options); });
  for (const std::string& note : noted) notes.append(DecodeText(note));
  return result;
}

// NumPy's arrays can be written to, and mapped files cannot.
Tensor OwnCopy(const Tensor& tensor) {
  Tensor copy = Tensor::Copy(tensor.dtype(), tensor.shape(), tensor.data());
  if (const auto file = FileBehind(tensor)) file->RequireUnchanged();
  return copy;
}

}  // namespace

void BindData(nb::module_& core) {
  nb::class_<Samples>(core, "Samples")
      .def("size", &Samples::size)
      .def("read", [](Samples& self, int64_t index) {
        nb::dict arrays;
        for (const auto& [name, tensor] : WithoutGil([&] { return self.Read(index); })) {
          arrays[DecodeText(name)] = ArrayOfTensor(tensor);
        }
        return arrays;
      });

  core.def("read_input", [](const nb::bytes& path, nb::handle port, const nb::dict& keywords,
                            bool is_sequence, const nb::list& notes) {
    const std::string file = StringOfBytes(path);
    const PortInfo input = PortOfTuple(port);
    return ArrayOfTensor(WithDataOptions(keywords, notes, [&](const DataOptions& options) {
      return OwnCopy((is_sequence ? ReadInputSequence : ReadInput)(file, input, options));
    }));
  });
  core.def("open_samples", [](const nb::list& data, const nb::list& ports, const nb::dict& keywords,
                              const nb::list& notes) {
    std::vector<std::string> paths;
    for (const nb::handle path : data) paths.push_back(StringOfBytes(nb::cast<nb::bytes>(path)));
    std::vector<PortInfo> inputs;
    for (const nb::handle port : ports) inputs.push_back(PortOfTuple(port));
    return WithDataOptions(keywords, notes, [&](const DataOptions& options) {
      return OpenSamples(paths, inputs, options);
    });
  });
}

}  // namespace lamina::python
