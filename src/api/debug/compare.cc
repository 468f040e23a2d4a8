#include <algorithm>
#include <cmath>

#include "api/debug/baseline.h"
#include "api/folders.h"
#include "api/seeded_inputs.h"
#include "api/source_impl.h"
#include "base/error.h"
#include "base/options/option_spelling.h"
#include "lamina/debug.h"
#include "report/call_facts.h"
#include "session/module_impl.h"
#include "session/tensor_conversion.h"

namespace lamina {
namespace {

std::optional<double> FirstNonFiniteElement(const Tensor& tensor) {
  if (!IsFloat(tensor.dtype())) return std::nullopt;
  const int64_t count = tensor.shape().element_count();
  for (int64_t i = 0; i < count; ++i) {
    const double value = LoadAsDouble(tensor.dtype(), tensor.data(), i);
    if (!std::isfinite(value)) return value;
  }
  return std::nullopt;
}

// Float16 has 11 bits and bfloat16 has 8, so a few of their roundings exceed float32's tolerance.
double DefaultTolerance(const ProgramDef& program) {
  const auto rounds_to = [&program](DType dtype) {
    return program.precision == dtype ||
           std::any_of(program.tensors.begin(), program.tensors.end(),
                       [&](const TensorDef& tensor) {
                         return tensor.dtype == dtype && !tensor.is_constant;
                       });
  };
  if (rounds_to(DType::kBFloat16)) return 5e-2;
  return program.half_textures || rounds_to(DType::kFloat16) ? 1e-2 : 1e-3;
}

std::unique_ptr<Baseline> OpenBaseline(Module& module, const std::string& against) {
  const StopSignal stop(0, module.control().interrupted);
  const StopScope polled(stop);
  if (against.empty()) {
    const auto& build_twin = module.program().impl().build_twin;
    if (!build_twin) {
      ThrowInvalid(
          "a compiled program has packed weights, which the reference kernels cannot "
          "read; give {} with the ONNX model or a dump folder",
          SpellOption("against"));
    }
    return MakeProgramBaseline(module, build_twin(Twin::kReference), /*is_twin=*/true);
  }
  if (IsFolder(against)) return MakeDumpBaseline(module, against);

  const Source source = Source::Open(against);
  BuildOptions options;
  std::vector<PortInfo> their_inputs = source.inputs();
  for (const PortInfo& input : source.inputs_with_defaults()) their_inputs.push_back(input);
  for (const PortInfo& theirs : their_inputs) {
    for (const PortInfo& ours : module.program().inputs()) {
      if (ours.name == theirs.name && ours.shape.is_static())
        options.shapes[ours.name] = ours.shape;
    }
  }
  try {
    return MakeProgramBaseline(module, BuildUnfused(source, options), /*is_twin=*/false);
  } catch (const Error& error) {
    RethrowWithContext(error, fmt::format("cannot compare against {}", against));
  }
}

// Runs the model frame by frame, and shows each run's values to the baseline.
class Comparison {
 public:
  Comparison(Module& module, Baseline& baseline, CompareReport& report)
      : module_(module),
        program_(module.impl().def()),
        baseline_(baseline),
        report_(report),
        call_names_(DistinctCallNames(program_)),
        quantizations_(FindQuantizations(program_)),
        matches_(MatchTensors(program_, baseline.tensors(),
                              IsQuantizedModel(program_) && !baseline.is_quantized())),
        matches_of_tensor_(program_.tensors.size()) {
    for (const TensorMatch& match : matches_) {
      matches_of_tensor_[match.tensor].push_back(matched_.size());
      matched_.push_back({.tally = TallyFor(match.blamed_call, match.tensor)});
      matched_.back().tally.row.tensor = baseline.tensors()[match.baseline].name;
    }
    for (const Port& output : program_.outputs) {
      outputs_.push_back({.tally = TallyFor(ProducerOf(output.tensor), output.tensor)});
    }
  }

  void CompareFrame(int64_t frame) {
    for (ObservedValues& observed : matched_) observed.values.clear();
    const std::vector<Tensor> inputs = module_.impl().inputs().at_frame(frame);
    for (size_t i = 0; i < inputs.size(); ++i) {
      NoteNonFinite("the input", program_.inputs[i].tensor, inputs[i], frame);
    }
    module_.impl().Capture({}, [&](const CapturedCall& captured) { Observe(captured, frame); });
    for (int i = 0; i < std::ssize(outputs_); ++i) ObserveOutput(i, frame);
    baseline_.CompareRun(matches_, matched_, outputs_);
  }

  void Finish() {
    for (std::vector<ObservedValues>* group : {&matched_, &outputs_}) {
      for (ObservedValues& observed : *group) {
        std::optional<CompareRow> row = observed.tally.Finish(report_.tolerance);
        if (row) report_.rows.push_back(std::move(*row));
      }
    }
  }

 private:
  CallId ProducerOf(TensorId tensor) const {
    for (CallId call = 0; call < std::ssize(program_.calls); ++call) {
      const std::vector<TensorId>& outputs = program_.calls[call].outputs;
      if (std::find(outputs.begin(), outputs.end(), tensor) != outputs.end()) return call;
    }
    return -1;
  }

  RowTally TallyFor(CallId call, TensorId id) const {
    const TensorDef& tensor = program_.tensors[id];
    CompareRow row{.name = tensor.name, .tensor = tensor.name};
    if (call >= 0) {
      row.name = call_names_[call];
      row.kernel = KernelLabel(program_.calls[call], false);
      row.layers = program_.calls[call].provenance.layers;
    }
    RowTally tally = {std::move(row)};
    if (quantizations_[id] && !report_.ranks_by_snr)
      tally.rounding_step = quantizations_[id]->scale;
    if (!quantizations_[id] && call >= 0 &&
        program_.calls[call].op.find("Quantize") != std::string::npos) {
      tally.rounding_step = ElementSize(tensor.dtype) == 1 ? 1 : 0;
    }
    return tally;
  }

  void NoteNonFinite(const std::string& layer, TensorId tensor, const Tensor& value,
                     int64_t frame) {
    if (report_.first_nonfinite) return;
    if (const std::optional<double> found = FirstNonFiniteElement(value)) {
      report_.first_nonfinite = {layer, program_.tensors[tensor].name, *found, frame};
    }
  }

  void Observe(const CapturedCall& captured, int64_t frame) {
    for (size_t i = 0; i < captured.outputs.size(); ++i) {
      const TensorId id = program_.calls[captured.call].outputs[i];
      NoteNonFinite(call_names_[captured.call], id, captured.outputs[i], frame);
      for (const size_t match : matches_of_tensor_[id]) {
        matched_[match].values.push_back(
            {InOnnxLayout(captured.outputs[i], program_.tensors[id].layout), quantizations_[id]});
      }
    }
  }

  // An output has a row of its own only if no match covers it, as when two models name it
  // differently.
  void ObserveOutput(int index, int64_t frame) {
    const Port& port = program_.outputs[index];
    const Tensor value = module_.GetOutput(index);
    ObservedValues& observed = outputs_[index];
    NoteNonFinite(observed.tally.row.name, port.tensor, value, frame);
    if (!report_.nonfinite_output && FirstNonFiniteElement(value))
      report_.nonfinite_output = port.name;
    const bool is_covered =
        !matches_of_tensor_[port.tensor].empty() ||
        std::any_of(matched_.begin(), matched_.end(), [&](const ObservedValues& other) {
          return other.tally.row.tensor == port.name;
        });
    if (!is_covered) observed.values = {{value, quantizations_[port.tensor]}};
  }

  Module& module_;
  const ProgramDef& program_;
  Baseline& baseline_;
  CompareReport& report_;
  std::vector<std::string> call_names_;
  std::vector<std::optional<Quantization>> quantizations_;
  std::vector<TensorMatch> matches_;
  std::vector<std::vector<size_t>> matches_of_tensor_;
  std::vector<ObservedValues> matched_;
  std::vector<ObservedValues> outputs_;
};

}  // namespace

void AddDiscrepancy(const RealTensor& value, const RealTensor& expected, Discrepancy& discrepancy) {
  if (value.tensor.shape() != expected.tensor.shape()) return discrepancy.AddShapeMismatch();
  const int64_t count = value.tensor.shape().element_count();
  if (count == 0) discrepancy.Add(0, 0);
  if (value.tensor.dtype() == DType::kString) {  // A string that differs is wholly wrong.
    const std::vector<std::string> strings = value.tensor.strings();
    const std::vector<std::string> right = expected.tensor.strings();
    for (int64_t i = 0; i < count; ++i) discrepancy.Add(strings[i] == right[i] ? 1 : 0, 1);
    return;
  }
  for (int64_t i = 0; i < count; ++i) discrepancy.Add(value.At(i), expected.At(i));
}

Report Compare(Module& module, const CompareOptions& options) {
  if (!(options.tolerance.value_or(0) >= 0)) ThrowInvalid("the tolerance must be 0 or more");
  module.SeedMissingInputs();
  const ProgramDef& program = module.impl().def();
  const std::unique_ptr<Baseline> baseline = OpenBaseline(module, options.against);
  CompareReport report{
      .model = program.model_name,
      .against = options.against.empty() ? "the reference kernels" : options.against,
      .runs = module.sequence_length(),
      .ranks_by_snr = IsQuantizedModel(program) != baseline->is_quantized(),
      .tolerance = options.tolerance};
  if (!report.tolerance && !report.ranks_by_snr) report.tolerance = DefaultTolerance(program);
  DescribeSeededInputs(module, report.notes, report.warnings);

  Comparison comparison(module, *baseline, report);
  for (int64_t frame = 0; frame < report.runs; ++frame) comparison.CompareFrame(frame);
  comparison.Finish();
  if (report.rows.empty()) {
    ThrowInvalid("{} has no tensor with the name and shape of one in the model", report.against);
  }
  return Report::Of(std::move(report));
}

}  // namespace lamina
