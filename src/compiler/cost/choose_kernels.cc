#include "compiler/cost/choose_kernels.h"

#include <algorithm>
#include <numeric>
#include <queue>
#include <set>
#include <tuple>

#include "compiler/pack_weights.h"
#include "program/plan/total_memory.h"

namespace lamina {
namespace {

void CheckOverriddenLayers(const ProgramDef& program, const CompileOptions& options) {
  if (options.kernel_overrides.empty()) return;
  std::set<std::string_view> layers;
  for (const Call& call : program.calls) {
    if (call.def != nullptr)
      layers.insert(call.provenance.layers.begin(), call.provenance.layers.end());
  }
  for (const auto& entry : options.kernel_overrides) {
    if (!layers.contains(entry.first))
      ThrowInvalid("no kernel computes a layer called '{}'", entry.first);
  }
}

// The reference kernel is never worth its small weights, so it stays only where it is the best.
std::vector<Candidate> CandidatesWorthWeighing(const ProgramDef& program, const Call& call,
                                               const CompileOptions& options) {
  try {
    // Passes make operators of their own, which a cut-down registry may lack.
    if (options.registry->FindOp(call.op) == nullptr) {
      ThrowUnsupported(
          "the runtime that it is compiled for does not have the operator {}; use a runtime or a "
          "lamina-agent that has it",
          call.op);
    }
    std::vector<Candidate> candidates = CostModel(options).Candidates(program, call);
    const auto is_reference = [](const Candidate& candidate) {
      return candidate.choice.variant == &ReferenceVariant();
    };
    candidates.erase(std::remove_if(candidates.begin() + 1, candidates.end(), is_reference),
                     candidates.end());
    return candidates;
  } catch (const Error& error) {
    RethrowWithContext(error, CallLabel(call));
  }
}

}  // namespace

class KernelChooser::GroupBuilder {
 public:
  GroupBuilder(const ProgramDef& program, const CompileOptions& options)
      : program_(program), candidates_(program.calls.size()), is_packable_(program.tensors.size()) {
    for (CallId id = 0; id < std::ssize(program.calls); ++id) {
      const Call& call = program.calls[id];
      if (call.def == nullptr) continue;
      candidates_[id] = CandidatesWorthWeighing(program, call, options);
      for (const Candidate& candidate : candidates_[id]) {
        for (int input = 0; input < std::ssize(call.inputs); ++input) {
          if (call.inputs[input] != kNoTensor &&
              candidate.choice.variant->packed_inputs.Has(input)) {
            is_packable_[call.inputs[input]] = true;
          }
        }
      }
    }
  }

  int64_t packable_bytes() const {
    int64_t bytes = 0;
    for (size_t id = 0; id < is_packable_.size(); ++id) {
      if (is_packable_[id]) bytes = CheckedAdd(bytes, std::ssize(program_.tensors[id].data.bytes));
    }
    return bytes;
  }

  std::vector<Group> Build() const {
    std::vector<Group> groups;
    for (std::vector<CallId>& calls : CallsSharingWeights()) {
      std::vector<Option> options = OptionsOf(calls);
      groups.push_back({std::move(calls), std::move(options)});
    }
    return groups;
  }

 private:
  std::vector<std::vector<CallId>> CallsSharingWeights() const {
    std::vector<CallId> leaders(program_.calls.size());
    std::iota(leaders.begin(), leaders.end(), 0);
    const auto leader_of = [&](CallId call) {
      while (leaders[call] != call) call = leaders[call] = leaders[leaders[call]];
      return call;
    };
    std::map<TensorId, CallId> first_readers;
    for (CallId call = 0; call < std::ssize(leaders); ++call) {
      if (candidates_[call].empty()) continue;
      for (const TensorId id : program_.calls[call].inputs) {
        if (id == kNoTensor || !is_packable_[id]) continue;
        const CallId other = leader_of(first_readers.try_emplace(id, call).first->second);
        leaders[leader_of(call)] = other;
      }
    }
    std::vector<std::vector<CallId>> sets(leaders.size());
    for (CallId call = 0; call < std::ssize(leaders); ++call) {
      if (!candidates_[call].empty()) sets[leader_of(call)].push_back(call);
    }
    std::erase_if(sets, [](const std::vector<CallId>& calls) { return calls.empty(); });
    return sets;
  }

  // Each call takes its fastest; or all that can take one and the same variant, while the others
  // read the weights as they came.
  std::vector<Option> OptionsOf(const std::vector<CallId>& calls) const {
    std::vector<Option> options = {Price(calls, [](const Variant&) { return true; })};
    std::set<const Variant*> tried;
    for (const CallId call : calls) {
      for (const Candidate& candidate : candidates_[call]) {
        const Variant* shared = candidate.choice.variant;
        if (!tried.insert(shared).second) continue;
        options.push_back(
            Price(calls, [shared](const Variant& variant) { return &variant == shared; }));
      }
    }
    std::stable_sort(options.begin(), options.end(), [](const Option& a, const Option& b) {
      return std::tie(a.stored_bytes, a.ns) < std::tie(b.stored_bytes, b.ns);
    });
    return options;
  }

  const Candidate& Pick(CallId call, FunctionRef<bool(const Variant&)> is_wanted) const {
    for (const Candidate& candidate : candidates_[call]) {
      if (is_wanted(*candidate.choice.variant)) return candidate;
    }
    for (const Candidate& candidate : candidates_[call]) {
      if (candidate.choice.variant->packed_inputs.empty()) return candidate;
    }
    return candidates_[call].front();
  }

  Option Price(const std::vector<CallId>& calls,
               FunctionRef<bool(const Variant&)> is_wanted) const {
    Option option;
    std::map<TensorId, std::set<std::string>> forms;  // The plain form has an empty key.
    for (const CallId id : calls) {
      const Call& call = program_.calls[id];
      const Candidate& candidate = Pick(id, is_wanted);
      const Variant& variant = *candidate.choice.variant;
      option.kernels.push_back(candidate.choice);
      option.ns += candidate.ns;
      for (int input = 0; input < std::ssize(call.inputs); ++input) {
        const TensorId weight = call.inputs[input];
        if (weight == kNoTensor || !is_packable_[weight]) continue;
        const bool is_packed = variant.packed_inputs.Has(input);
        if (!forms[weight].insert(is_packed ? PackingKey(call, variant) : "").second) continue;
        const int64_t bytes =
            is_packed ? variant.packed_bytes(CallOperands(program_, call).operation(), input)
                      : std::ssize(program_.tensors[weight].data.bytes);
        option.stored_bytes = CheckedAdd(option.stored_bytes, bytes);
        option.stores_twice |= forms[weight].size() > 1 && bytes > CostModel::kFreeBytes;
      }
    }
    return option;
  }

  const ProgramDef& program_;
  std::vector<std::vector<Candidate>> candidates_;  // By call; none for control flow.
  std::vector<bool> is_packable_;                   // By tensor.
};

KernelChooser::KernelChooser(const ProgramDef& program, const CompileOptions& options)
    : costs_(options) {
  CheckOverriddenLayers(program, options);
  const GroupBuilder builder(program, options);
  groups_ = builder.Build();
  other_constant_bytes_ = ConstantBytes(program) - builder.packable_bytes();
}

int64_t KernelChooser::least_constant_bytes() const {
  int64_t bytes = other_constant_bytes_;
  for (const Group& group : groups_) bytes = CheckedAdd(bytes, group.options[0].stored_bytes);
  return bytes;
}

double KernelChooser::Apply(ProgramDef& program, const std::vector<size_t>& picks) const {
  double ns = 0;
  for (size_t index = 0; index < groups_.size(); ++index) {
    const Option& option = groups_[index].options[picks[index]];
    ns += option.ns;
    for (size_t member = 0; member < option.kernels.size(); ++member) {
      Call& call = program.calls[groups_[index].calls[member]];
      call.variant = option.kernels[member].variant;
      call.parameters = option.kernels[member].parameters;
    }
  }
  return ns;
}

double KernelChooser::ChooseByWorth(ProgramDef& program) const {
  std::vector<size_t> picks;
  for (const Group& group : groups_) {
    const auto cost = [&](const Option& option) {
      return std::pair(
          option.stores_twice,
          option.ns + costs_.WorthNs(option.stored_bytes - group.options[0].stored_bytes));
    };
    const auto best =
        std::min_element(group.options.begin(), group.options.end(),
                         [&](const Option& a, const Option& b) { return cost(a) < cost(b); });
    picks.push_back(best - group.options.begin());
  }
  return Apply(program, picks);
}

// A knapsack, filled greedily: from the smallest options, always the step that saves the most time
// for each byte and still fits.
double KernelChooser::ChooseWithin(ProgramDef& program, int64_t constant_bytes) const {
  struct Step {
    double ns_per_byte;
    size_t group;
    size_t option;

    bool operator<(const Step& other) const {
      return std::tie(ns_per_byte, other.group) < std::tie(other.ns_per_byte, group);
    }
  };
  int64_t spare = constant_bytes - least_constant_bytes();
  std::vector<size_t> picks(groups_.size());
  std::priority_queue<Step> steps;
  const auto offer_best_step = [&](size_t group) {
    const std::vector<Option>& options = groups_[group].options;
    const Option& present = options[picks[group]];
    Step best{0, group, 0};
    for (size_t option = picks[group] + 1; option < options.size(); ++option) {
      const int64_t bytes = options[option].stored_bytes - present.stored_bytes;
      if (bytes == 0 || bytes > spare) continue;
      const double rate = (present.ns - options[option].ns) / static_cast<double>(bytes);
      if (rate > best.ns_per_byte) best = {rate, group, option};
    }
    if (best.ns_per_byte > 0) steps.push(best);
  };
  for (size_t group = 0; group < groups_.size(); ++group) offer_best_step(group);
  while (!steps.empty()) {
    const Step step = steps.top();
    steps.pop();
    const std::vector<Option>& options = groups_[step.group].options;
    const int64_t bytes =
        options[step.option].stored_bytes - options[picks[step.group]].stored_bytes;
    if (bytes <= spare) {
      spare -= bytes;
      picks[step.group] = step.option;
    }
    offer_best_step(step.group);
  }
  return Apply(program, picks);
}

}  // namespace lamina
