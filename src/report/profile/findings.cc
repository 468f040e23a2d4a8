#include "report/profile/findings.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/options/option_spelling.h"
#include "measure/statistics.h"
#include "program/format/program_file.h"
#include "report/profile/grouping.h"
#include "text/text.h"

namespace lamina {
namespace {

constexpr size_t kMostFindings = 5;
constexpr int kMostOfOneKind = 2;
constexpr double kLeastShare = 0.02;    // Of the time or of the total memory.
constexpr double kReachableRoof = 0.5;  // Where a well-served layer runs.
constexpr double kFarBelowRoof = 0.2;
constexpr double kTinyCallUs = 2;
constexpr int64_t kLeastNarrowedElements = 2048;
constexpr int64_t kChannelsOfWidestVector = 16;

struct RanCall {
  const Call* call;
  const ProfileRow* row;
};

// A disturbed run must not make a layer look slow. The median of a branch that seldom runs is 0.
double UsualUs(const ProfileRow& row) {
  const double median_us = row.time ? row.time->median_us : 0;
  return median_us > 0 ? std::min(median_us, row.time_us) : row.time_us;
}

// Calls that one remedy would help.
struct Culprits {
  void Add(const RanCall& ran, double us, int64_t bytes = 0) {
    const double weight = bytes > 0 ? static_cast<double>(bytes) : us;
    if (layers.empty() || weight > worst_weight) {
      worst = ran;
      worst_weight = weight;
    }
    ++count;
    saves_us += us;
    saves_bytes += bytes;
    time_us += UsualUs(*ran.row);
    floor_us += ran.row->floor_us;
    // Inserted work has no layer of its own.
    layers.insert(layers.end(), ran.row->layers.begin(), ran.row->layers.end());
    if (ran.row->layers.empty()) layers.push_back(ran.row->name);
  }

  // "'conv1'" or "'conv1' and 3 more layers"
  std::string Names() const {
    const std::string first = fmt::format("'{}'", worst.row->name);
    return count == 1 ? first : fmt::format("{} and {}", first, Plural(count - 1, "more layer"));
  }
  std::string_view Verb(std::string_view one, std::string_view several) const {
    return count == 1 ? one : several;
  }

  RanCall worst{};
  double worst_weight = 0;
  int64_t count = 0;
  std::vector<std::string> layers;
  double saves_us = 0;
  int64_t saves_bytes = 0;
  double time_us = 0;
  double floor_us = 0;
};

double TimeAboveReachableRoof(const ProfileRow& row) {
  return std::max(UsualUs(row) - row.floor_us / kReachableRoof, 0.0);
}

class SavingsFinder {
 public:
  SavingsFinder(const ProgramDef& program, std::span<const int32_t> row_of_call,
                const ProfileReport& report)
      : program_(program), report_(report) {
    for (size_t id = 0; id < row_of_call.size(); ++id) {
      if (row_of_call[id] < 0 || program.calls[id].def == nullptr) continue;
      const ProfileRow& row = report.kernels[row_of_call[id]];
      if (row.calls > 0) ran_.push_back({&program.calls[id], &row});
      whole_us_ += UsualUs(row);
    }
  }

  std::vector<Finding> Find() {
    // A row is blamed for its time only once, by the first of these that explains it.
    FindDeclinedRewrites();
    FindReferenceKernels();
    FindLayersBelowRoof();
    FindWideWeights();
    FindGrownWeights();
    FindPeakTensor();

    std::stable_sort(found_.begin(), found_.end(),
                     [this](const Finding& a, const Finding& b) { return Share(a) > Share(b); });
    std::vector<Finding> chosen;
    std::map<std::string, int> of_kind;
    for (Finding& finding : found_) {
      if (chosen.size() == kMostFindings || Share(finding) < kLeastShare) break;
      if (++of_kind[finding.kind] <= kMostOfOneKind) chosen.push_back(std::move(finding));
    }
    return chosen;
  }

 private:
  double Share(const Finding& finding) const {
    return std::max(Fraction(finding.saves_us, whole_us_),
                    Fraction(static_cast<double>(finding.saves_bytes),
                             static_cast<double>(report_.total_bytes())));
  }

  void Add(std::string_view kind, const Culprits& culprits, std::string text) {
    found_.push_back({std::string(kind), culprits.layers, std::move(text), culprits.saves_us,
                      culprits.saves_bytes});
  }

  static double SavingOf(const DeclinedRewrite& declined, const ProfileRow& row) {
    if (row.kernel == "reference") return TimeAboveReachableRoof(row);
    // A better kernel, such as an integer one or Winograd's, takes about half the time.
    if (declined.rewrite.starts_with("use ")) return UsualUs(row) / 2;
    // Fusing ends a pass over memory, but not a layer's arithmetic.
    return row.compute_floor_us > row.memory_floor_us ? std::min(row.memory_floor_us, UsualUs(row))
                                                      : UsualUs(row);
  }

  void FindDeclinedRewrites() {
    std::map<std::string_view, const RanCall*> by_layer;
    for (const RanCall& ran : ran_) {
      for (const std::string& layer : ran.row->layers) by_layer[layer] = &ran;
    }
    std::map<std::pair<std::string_view, std::string_view>, Culprits> by_cause;
    for (const DeclinedRewrite& declined : program_.declined) {
      const auto found = by_layer.find(declined.layer);
      if (found == by_layer.end() || declined.rewrite == kKeepDenormals) continue;
      const RanCall& ran = *found->second;
      if (!blamed_.insert(ran.row).second) continue;
      by_cause[{declined.rewrite, declined.reason}].Add(ran, SavingOf(declined, *ran.row));
    }
    for (const auto& [cause, culprits] : by_cause) {
      const bool is_plain = culprits.worst.row->kernel == "reference";
      Add(is_plain ? "reference_kernel" : "declined", culprits,
          fmt::format("For {}, Lamina declined to {}{}: {}. Change that in the model",
                      culprits.Names(), cause.first,
                      is_plain ? ", and runs the plain reference kernel" : "", cause.second));
    }
  }

  void FindReferenceKernels() {
    std::map<std::string_view, Culprits> by_op;
    for (const RanCall& ran : ran_) {
      if (ran.row->kernel != "reference" || !blamed_.insert(ran.row).second) continue;
      by_op[ran.row->op].Add(ran, TimeAboveReachableRoof(*ran.row));
    }
    for (const auto& [op, culprits] : by_op) {
      const std::string& dtype = culprits.worst.row->compute_dtype;
      Add("reference_kernel", culprits,
          fmt::format(
              "{} {} on the plain reference kernel, since no tuned one takes this {} of {}. {}",
              culprits.Names(), culprits.Verb("runs", "run"), op, dtype,
              dtype == "float64" ? "Export the model in float32"
                                 : "Express it with other operators, or add a kernel"));
    }
  }

  std::string RemedyForLowRoof(const RanCall& ran) const {
    const ProfileRow& row = *ran.row;
    if (!row.cause.empty()) return "Lamina added it, and would not need to otherwise: " + row.cause;
    if (UsualUs(row) / row.calls < kTinyCallUs) {
      return "Each call is so short that starting it costs the most, so give a run more data";
    }
    const bool is_conv = row.kernel.starts_with("conv") && row.output_shape.size() > 2;
    if (is_conv && row.output_shape[1] % kChannelsOfWidestVector != 0) {
      return fmt::format("Its {} channels leave vectors part empty; a multiple of {} fills them",
                         row.output_shape[1], kChannelsOfWidestVector);
    }
    if (report_.setting.threads > 1) {
      return fmt::format("The work may be too small to share; compare with {}",
                         SpellOption("threads", "1"));
    }
    if (!ran.call->variant->parameters.empty() && ran.call->parameters.empty()) {
      return fmt::format("Try {}, which may find a better kernel for this shape",
                         SpellOption("tune"));
    }
    return "The kernel serves this shape badly, so changing the layer gains more than its size "
           "suggests";
  }

  void FindLayersBelowRoof() {
    std::map<std::string_view, Culprits> by_kernel;
    for (const RanCall& ran : ran_) {
      const bool is_far_below =
          ran.row->floor_us > 0 && ran.row->floor_us < kFarBelowRoof * UsualUs(*ran.row);
      if (!is_far_below || blamed_.contains(ran.row)) continue;
      by_kernel[ran.row->kernel].Add(ran, TimeAboveReachableRoof(*ran.row));
    }
    for (const auto& [kernel, culprits] : by_kernel) {
      Add("below_roof", culprits,
          fmt::format("{} {} {} of this machine's roof, on {}. {}", culprits.Names(),
                      culprits.Verb("reaches", "reach"),
                      FormatPercent(Fraction(culprits.floor_us, culprits.time_us)), kernel,
                      RemedyForLowRoof(culprits.worst)));
    }
  }

  void FindWideWeights() {
    Culprits culprits;
    int64_t stored_bytes = 0;
    std::set<TensorId> counted;
    for (const auto& [call, row] : ran_) {
      const bool takes_narrow = call->op.find("Conv") != std::string::npos ||
                                call->op == "Gather" || call->op.ends_with("MatMul") ||
                                call->op == "LSTM" || call->op == "GRU" || call->op == "RNN";
      if (!takes_narrow) continue;
      int64_t saved = 0;
      for (const TensorId id : call->inputs) {
        if (id == kNoTensor) continue;
        const TensorDef& tensor = program_.tensors[id];
        if (!tensor.is_constant || tensor.dtype != DType::kFloat32 || tensor.shape.rank() < 2)
          continue;
        const int64_t elements = tensor.shape.element_count();
        if (elements < kLeastNarrowedElements || !counted.insert(id).second) continue;
        stored_bytes += std::ssize(tensor.data.bytes);
        saved += std::ssize(tensor.data.bytes) - elements;
      }
      if (saved <= 0) continue;
      // Only a layer that waits for its weights gets faster by their size alone.
      const bool waits = row->memory_floor_us > row->compute_floor_us &&
                         row->constant_bytes > row->io_bytes && call->op != "Gather";
      culprits.Add({call, row}, waits ? UsualUs(*row) / 2 : 0, saved);
    }
    if (culprits.count == 0) return;
    Add("wide_weights", culprits,
        fmt::format("{} {} {} of float32 weights. In 8 bits they would take {}: `lamina fit` "
                    "narrows them as far as a limit on error allows",
                    culprits.Names(), culprits.Verb("holds", "hold"), FormatBytes(stored_bytes),
                    FormatBytes(stored_bytes - culprits.saves_bytes)));
  }

  void FindGrownWeights() {
    Culprits culprits;
    std::set<TensorId> counted;
    for (const RanCall& ran : ran_) {
      int64_t grown = 0;
      for (const TensorId id : ran.call->inputs) {
        if (id == kNoTensor || !program_.tensors[id].is_packed || !counted.insert(id).second)
          continue;
        const TensorDef& tensor = program_.tensors[id];
        grown += std::ssize(tensor.data.bytes) - ByteSize(tensor.dtype, tensor.shape);
      }
      if (grown > 0 && ran.row->kernel.find("winograd") != std::string::npos)
        culprits.Add(ran, 0, grown);
    }
    if (culprits.count == 0) return;
    Add("grown_weights", culprits,
        fmt::format("{} {} weights in a larger form that is faster. {} gives that up, at no loss "
                    "of accuracy",
                    culprits.Names(), culprits.Verb("keeps its", "keep their"),
                    SpellOption("prefer", "size")));
  }

  // The largest buffer at the peak. Without a plan, the output of the layer that runs then.
  PlannedBuffer LargestAtPeak(const RanCall& peak) const {
    const int64_t step = peak.row - report_.kernels.data();
    if (report_.buffers.empty() || report_.executor == "vm") {
      const TensorDef& output = program_.tensors[peak.call->outputs[0]];
      const int64_t bytes = ByteSize(output.dtype, Shape(peak.row->output_shape));
      return {output.name, step, step + 2, bytes};
    }
    PlannedBuffer largest;
    for (const PlannedBuffer& buffer : report_.buffers) {
      const bool is_alive = buffer.lower <= step && step < buffer.upper;
      if (is_alive && buffer.size_bytes > largest.size_bytes) largest = buffer;
    }
    return largest;
  }

  void FindPeakTensor() {
    const ProfileRow* row = PeakRow(report_.kernels);
    const auto peak = std::find_if(ran_.begin(), ran_.end(),
                                   [row](const RanCall& ran) { return ran.row == row; });
    if (peak == ran_.end()) return;
    const PlannedBuffer buffer = LargestAtPeak(*peak);
    int64_t peak_without = 0;
    for (int64_t step = 0; step < std::ssize(report_.kernels); ++step) {
      const bool is_alive = buffer.lower <= step && step < buffer.upper;
      peak_without = std::max(
          peak_without, report_.kernels[step].live_bytes - (is_alive ? buffer.size_bytes : 0));
    }
    Culprits culprits;
    culprits.Add(*peak, 0, row->live_bytes - peak_without);
    const std::string remedy =
        report_.buffers.empty()
            ? "Make it smaller, or give the inputs fixed shapes or ranges so that memory is planned"
            : fmt::format(
                  "Make it smaller, or see whether {} can run the layers around it in strips",
                  SpellOption("memory_budget"));
    Add("peak_tensor", culprits,
        fmt::format("{} ({}) sets the peak of {} at {}. Without it the peak would be {}. {}",
                    buffer.workspace ? "The workspace" : "The tensor '" + buffer.name + "'",
                    FormatBytes(buffer.size_bytes), FormatBytes(row->live_bytes), culprits.Names(),
                    FormatBytes(peak_without), remedy));
  }

  const ProgramDef& program_;
  const ProfileReport& report_;
  std::vector<RanCall> ran_;
  double whole_us_ = 0;
  std::set<const ProfileRow*> blamed_;
  std::vector<Finding> found_;
};

}  // namespace

std::vector<Finding> FindSavings(const ProgramDef& program, std::span<const int32_t> row_of_call,
                                 const ProfileReport& report) {
  return SavingsFinder(program, row_of_call, report).Find();
}

std::string SavingText(const Finding& finding) {
  std::vector<std::string> parts;
  if (finding.saves_bytes > 0) parts.push_back(FormatBytes(finding.saves_bytes));
  if (finding.saves_us > 0) parts.push_back(FormatDuration(finding.saves_us));
  return "About " + Join(parts, " and ");
}

}  // namespace lamina
