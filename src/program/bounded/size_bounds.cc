#include "program/bounded/size_bounds.h"

#include <algorithm>
#include <map>
#include <random>
#include <tuple>
#include <utility>

#include "base/tensor/ports.h"

namespace lamina {
namespace {

// Limits are counts of shape rules, not times, so a model always gets the same plan.
constexpr int64_t kWorkForAllRuns = 400'000;
constexpr int64_t kFewestRuns = 8;
constexpr int64_t kMostRunsToTryAll = 8192;
constexpr int64_t kMostSampledRuns = 1024;
constexpr int64_t kMostSweptChoices = 8;
constexpr int64_t kRunsWithUnequalDims = 48;

// Decides the sizes of many runs. A choice is an input's dimension, or something that data decides.
class Explorer {
 public:
  Explorer(const ProgramDef& program, ShapeRun& run) : program_(program), run_(run) {}

  void Explore() {
    RunLargest();
    const int64_t runs = std::max(kWorkForAllRuns / run_.work(), kFewestRuns);
    if (!TryAll(std::min(runs, kMostRunsToTryAll))) Sample(std::min(runs, kMostSampledRuns));
    // Dimensions that share a name are nearly always equal, but they need not be.
    if (!std::exchange(has_shared_names_, false)) return;
    ties_names_ = false;
    for (int64_t index = 0; index < std::min(runs, kRunsWithUnequalDims); ++index) TryRandom();
  }

 private:
  struct Choice {
    DimRange range;
    int64_t value = 0;
  };
  using Strategy = FunctionRef<int64_t(size_t choice, DimRange range)>;

  void Run(Strategy strategy) {
    choices_.clear();
    const auto pick = [&](int64_t least, int64_t most) {
      if (least == most) return most;
      const int64_t value = std::clamp(strategy(choices_.size(), {least, most}), least, most);
      choices_.push_back({{least, most}, value});
      return value;
    };
    const std::vector<Shape> shapes = PickInputs(pick);
    input_choices_ = choices_.size();
    run_.Run(shapes, pick);
  }

  std::vector<Shape> PickInputs(const ShapeRun::Picker& pick) {
    std::map<std::tuple<std::string_view, int64_t, int64_t>, int64_t> named;
    std::vector<Shape> shapes;
    for (const Port& port : program_.inputs) {
      Shape& shape = shapes.emplace_back(program_.tensors[port.tensor].shape);
      for (int axis = 0; axis < std::ssize(port.ranges); ++axis) {
        if (IsKnown(shape[axis]) || !port.ranges[axis].has_limit()) continue;
        const auto [least, most] = port.ranges[axis];
        const bool is_tied = ties_names_ && IsSymbol(shape[axis]);
        const std::string_view name =
            is_tied ? program_.symbols[SymbolIndex(shape[axis])] : std::string_view();
        const auto [entry, is_new] = named.try_emplace({name, least, most});
        if (is_new || name.empty()) entry->second = pick(least, most);
        has_shared_names_ = has_shared_names_ || (!is_new && !name.empty());
        shape[axis] = entry->second;
      }
      if (shape.is_static()) continue;
      throw OpenInput(port);
    }
    return shapes;
  }

  Unbounded OpenInput(const Port& port) const {
    const TensorDef& tensor = program_.tensors[port.tensor];
    PortInfo input = DescribePort(port.name, tensor.dtype, tensor.shape, program_.symbols);
    input.ranges = port.ranges;
    return {fmt::format(
        "the shape of input '{}' is {}; give it, as in {}, with a range for each size that varies",
        port.name, DeclaredShape(input), ExampleShapeOption({input}))};
  }

  void RunLargest() {
    try {
      Run([](size_t, DimRange range) { return range.most; });
    } catch (const Error& error) {
      if (input_choices_ > 0 && choices_.size() == input_choices_) {
        RethrowWithContext(error, "the model cannot run at the top of its range");
      }
      throw Unbounded{fmt::format("its largest sizes do not fit together: {}", error.what())};
    }
  }

  // Sizes that the model refuses need no space from there on.
  void Try(Strategy strategy) {
    try {
      Run(strategy);
    } catch (const Error&) {
      return;
    }
  }

  // Counts the choices down from those of the largest run. Gives whether it came to the end.
  bool TryAll(int64_t runs) {
    double combinations = 1;
    for (const auto& [range, value] : choices_) {
      combinations *= static_cast<double>(range.most - range.least) + 1;
    }
    if (combinations > static_cast<double>(runs)) return false;
    for (int64_t tried = 0; tried < runs; ++tried) {
      std::vector<Choice> fixed = choices_;
      while (!fixed.empty() && fixed.back().value == fixed.back().range.least) fixed.pop_back();
      if (fixed.empty()) return true;
      --fixed.back().value;
      Try([&](size_t choice, DimRange range) {
        return choice < fixed.size() ? fixed[choice].value : range.most;
      });
    }
    return false;
  }

  void Sample(int64_t runs) {
    RunLargest();
    const int64_t swept = std::clamp<int64_t>(std::ssize(choices_), 1, kMostSweptChoices);
    Try([](size_t, DimRange range) { return range.least; });
    for (size_t moving = 0; std::cmp_less(moving, swept); ++moving) {
      Try([&](size_t choice, DimRange range) {
        return choice == moving ? range.most : range.least;
      });
      for (int64_t step = 0; step < std::max<int64_t>(runs / swept / 4, 1); ++step) {
        Try([&](size_t choice, DimRange range) {
          return range.most - (choice == moving ? step + 1 : 0);
        });
        Try([&](size_t choice, DimRange range) {
          return choice == moving ? range.least + step : range.most;
        });
      }
    }
    for (int64_t index = 0; index < runs / 2; ++index) TryRandom();
  }

  // Small sizes and the largest are as likely as those between. The standard fixes this generator's
  // numbers, but not those of its distributions.
  void TryRandom() {
    Try([&](size_t, DimRange range) {
      const uint64_t kind = random_() % 4;
      if (kind == 0) return range.most;
      uint64_t span = static_cast<uint64_t>(range.most - range.least) + 1;
      if (kind == 1) span = std::max<uint64_t>(span >> (random_() % 16), 1);
      return range.least + static_cast<int64_t>(random_() % span);
    });
  }

  const ProgramDef& program_;
  ShapeRun& run_;
  std::vector<Choice> choices_;  // Of the last run.
  size_t input_choices_ = 0;     // How many of those are dimensions of inputs.
  bool ties_names_ = true;
  bool has_shared_names_ = false;
  std::mt19937_64 random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): plans must repeat.
};

}  // namespace

SizeBounds FindSizeBounds(const ProgramDef& program, int threads,
                          const std::vector<std::vector<KernelChoice>>& kernels) {
  if (program.device != DeviceKind::kCpu) throw Unbounded{"a GPU's textures are sized as it runs"};
  ShapeRun run(program, threads, kernels);
  Explorer(program, run).Explore();
  return run.bounds();
}

std::vector<std::vector<KernelChoice>> ChosenKernels(const ProgramDef& program) {
  std::vector<std::vector<KernelChoice>> kernels(program.calls.size());
  for (size_t id = 0; id < kernels.size(); ++id) {
    const Call& call = program.calls[id];
    if (call.variant != nullptr) kernels[id].push_back({call.variant, call.parameters});
  }
  return kernels;
}

}  // namespace lamina
