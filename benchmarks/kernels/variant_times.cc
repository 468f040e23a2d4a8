// Times every way to run every call of the given models, on one thread, beside its estimate. Its
// status is 1 if a variant of the registry was never reached. cases.py writes models that reach
// all.

#include <algorithm>
#include <cstdio>
#include <set>

#include "compiler/compile.h"
#include "compiler/cost/cost_model.h"
#include "import/importers.h"
#include "report/call_facts.h"
#include "session/module_impl.h"

namespace lamina {
namespace {

// Each candidate as it is, and then with each value of each of its parameters.
std::vector<Candidate> Trials(const CostModel& costs, const ProgramDef& program, const Call& call) {
  std::vector<Candidate> trials;
  if (call.def == nullptr) return trials;
  for (const Candidate& candidate : costs.Candidates(program, call)) {
    if (candidate.choice.variant == &ReferenceVariant()) continue;
    trials.push_back(candidate);
    for (const TunableParameter& parameter : candidate.choice.variant->parameters) {
      for (const int64_t value : parameter.values) {
        trials.emplace_back(candidate).choice.parameters[std::string(parameter.name)] = value;
      }
    }
  }
  return trials;
}

void PrintRow(const ProgramDef& program, const Call& call, const Candidate& trial, double us) {
  std::string kernel(trial.choice.variant->id);
  for (const auto& [name, value] : trial.choice.parameters)
    kernel += fmt::format(" {}={}", name, value);
  const std::string row =
      fmt::format("| {} | {} | {} | {:.1f} | {:.1f} | {:.2f} |", kernel, call.op,
                  OutputShapeText(program, call), us, trial.ns / 1000, us * 1000 / trial.ns);
  std::puts(row.c_str());
}

// Round n gives every call its n-th trial, by telling the compiler that it takes no time.
void TimeModel(const std::string& path, DeviceKind device, const char* precision,
               std::set<const Variant*>& reached) {
  const CompileOptions plain{.device = device, .asked = {.precision = precision}};
  const LoweredProgram lowered =
      OptimizeAndLower(ImportModel(MapFile(path), path, *plain.registry, nullptr), plain);
  const ProgramDef& program = lowered.program;
  std::vector<std::vector<Candidate>> trials;
  size_t rounds = 0;
  for (const Call& call : program.calls) {
    std::vector<Candidate>& own = trials.emplace_back(Trials(CostModel(plain), program, call));
    // A model's second turn is for float16 alone, whose twin is too slow to try often.
    std::erase_if(own, [&](const Candidate& trial) {
      const Variant* variant = trial.choice.variant;
      return plain.asked.precision == "float16" &&
             (variant->compute_dtype != DType::kFloat16 || reached.contains(variant) ||
              !trial.choice.parameters.empty());
    });
    rounds = std::max(rounds, own.size());
  }
  for (size_t round = 0; round < rounds; ++round) {
    CompileOptions options = plain;
    // The VM runs every call whole, even those that a plan would make aliases or strips.
    options.executor = ExecutorKind::kVm;
    for (size_t call = 0; call < trials.size(); ++call) {
      if (round >= trials[call].size()) continue;
      options.measured_times.Record(CallOperands(program, program.calls[call]).operation(),
                                    trials[call][round].choice, 0);
    }
    Module module(MakeProgram(Finish(ChooseAndPlan(lowered, options), options)), {.threads = 1});
    for (const CallSamples& row : module.impl().Profile({.runs = 30}).calls) {
      if (round >= trials[row.call].size()) continue;
      const Candidate& trial = trials[row.call][round];
      if (module.impl().def().calls[row.call].variant != trial.choice.variant) continue;
      reached.insert(trial.choice.variant);
      if (trial.choice.variant->device != device) continue;
      PrintRow(program, program.calls[row.call], trial,
               *std::min_element(row.time_us.begin(), row.time_us.end()));
    }
  }
}

int TimeModels(std::span<char*> arguments) {
  std::puts("| Variant | Operator | Output | Fastest run, us | Estimate, us | Ratio |");
  std::puts("|---|---|---|--:|--:|--:|");
  std::set<const Variant*> reached;
  DeviceKind device = DeviceKind::kCpu;
  for (const std::string argument : arguments) {
    if (argument == "--opencl") {
      device = DeviceKind::kOpenCl;
    } else {
      for (const char* precision : {"bfloat16", "float16"})
        TimeModel(argument, device, precision, reached);
    }
  }
  int status = 0;
  for (const Variant* variant : BuiltInRegistry()->variants()) {
    if (variant->retired || reached.contains(variant)) continue;
    std::puts(fmt::format("No model reaches {} for {}", variant->id, variant->op).c_str());
    status = 1;
  }
  return status;
}

}  // namespace
}  // namespace lamina

int main(int argc, char** argv) {
  if (argc < 2) {
    std::fputs("usage: variant_times MODEL... [--opencl MODEL...]\n", stderr);
    return 2;
  }
  try {
    return lamina::TimeModels({argv + 1, argv + argc});
  } catch (const lamina::Error& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 2;
  }
}
