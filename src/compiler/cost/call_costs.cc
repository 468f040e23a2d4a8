#include "compiler/cost/call_costs.h"

#include <algorithm>
#include <cmath>

#include "program/plan/strips.h"

namespace lamina {
namespace {

// What a strip costs beyond its arithmetic: the call, a part-filled last tile, and with several
// threads the time that all of them lose at the barrier.
double StripOverheadNs(int threads) { return threads == 1 ? 400 : 1500.0 * threads; }

// A reference kernel is a plain loop nest.
constexpr double kReferenceNsPerFlop = 1;

}  // namespace

CallCosts::CallCosts(const ProgramDef& program, const Call& call, const CompileOptions& options)
    : program_(program), call_(call), options_(options) {
  CallOperands operands(program, call);
  const Operation op = operands.operation();
  variants_ = {call.variant};
  if (call.variant->device == DeviceKind::kCpu) variants_ = RankVariants(op, options.target);
  present_ns_ = EstimateNs(*call.variant, op);
  can_run_in_strips_ = HasRowRule(program, call) &&
                       std::any_of(variants_.begin(), variants_.end(),
                                   [](const Variant* variant) { return variant->computes_rows; });
  if (!can_run_in_strips_) return;
  if (const auto strides = call.attrs.Ints("strides"); !strides.empty()) stride_ = strides[0];
  if (op.input(0).rank() == 4 && !call.attrs.Flag("planar_input") && op.input(0).count() > 0) {
    upsampling_ = std::max<int64_t>(op.output(0).shape[1] / op.input(0).shape[1], 1);
  }
  if (upsampling_ > 1) stride_ = 1;  // A transposed convolution's strides are its output's.
  // The middle row is the one least likely to meet an edge.
  const int64_t middle = op.output(0).shape[1] / 2;
  for (int input = 0; input < op.input_count(); ++input) {
    std::optional<RowRange> read;
    if (op.has_input(input)) read = op.def->input_rows(op, input, {middle, middle + 1});
    const int64_t shift = Advance(input, middle);
    if (read) read = RowRange{read->begin - shift, read->end - shift};
    first_row_reads_.push_back(read);
  }
}

int64_t CallCosts::Advance(int input, int64_t output_rows) const {
  return input == 0 ? CheckedMul(output_rows, stride_) / upsampling_ : output_rows;
}

// Whole nanoseconds, so that sums are exact whether or not the host fuses multiplies and adds.
double CallCosts::EstimateNs(const Variant& variant, const Operation& op) const {
  if (&variant == &ReferenceVariant()) {
    const auto elements = static_cast<double>(op.output(0).count());
    return std::round(kReferenceNsPerFlop * std::max(Flops(variant, op), elements));
  }
  return variant.estimate_ns != nullptr ? std::round(variant.estimate_ns(op, options_.target)) : 0;
}

std::vector<KernelChoice> CallCosts::WholeChoices() const {
  CallOperands operands(program_, call_);
  const Operation op = operands.operation();
  std::vector<KernelChoice> choices;
  choices.reserve(variants_.size());
  for (const Variant* variant : variants_) {
    const double extra_ns =
        variant == call_.variant ? 0 : std::max(EstimateNs(*variant, op) - present_ns_, 1.0);
    choices.push_back({variant, WorkspaceBytes(*variant, op, options_.threads), extra_ns});
  }
  return choices;
}

// A strip is timed as the same operation on an image that is only that high, which accounts for
// tiles that it leaves part empty and for weights that it has to read again.
std::vector<KernelChoice> CallCosts::StripChoices(int64_t rows) const {
  CallOperands whole(program_, call_);
  CallOperands strip(program_, call_);
  const Shape shape = whole.outputs()[0].shape;
  const int64_t rows_left_out = shape[1] - rows;
  strip.outputs()[0].shape[1] = rows;
  for (int input = 0; input < std::ssize(call_.inputs); ++input) {
    const bool planar = input == 0 && call_.attrs.Flag("planar_input");
    if (!first_row_reads_[input] && !planar) continue;
    int64_t& height = strip.inputs()[input].shape[planar ? 2 : 1];
    height = std::max<int64_t>(height - Advance(input, rows_left_out), 1);
  }
  const double strips = static_cast<double>(shape[1]) / static_cast<double>(rows);
  std::vector<KernelChoice> choices;
  for (const Variant* variant : variants_) {
    if (!variant->computes_rows) continue;
    const double arithmetic_ns =
        std::max(std::round(strips * EstimateNs(*variant, strip.operation())),
                 EstimateNs(*variant, whole.operation()));
    const double overhead_ns = std::round(std::ceil(strips) * StripOverheadNs(options_.threads));
    choices.push_back({variant, WorkspaceBytes(*variant, whole.operation(), options_.threads),
                       arithmetic_ns + overhead_ns - present_ns_});
  }
  return choices;
}

KernelChoice CallCosts::StripChoice(int64_t rows, int64_t workspace_limit) {
  std::vector<KernelChoice>& choices = strip_choices_[rows];
  if (choices.empty()) choices = StripChoices(rows);
  const auto rank = [&](const KernelChoice& choice) {
    return std::pair(std::max(choice.workspace_bytes, workspace_limit), choice.extra_ns);
  };
  return *std::min_element(
      choices.begin(), choices.end(),
      [&](const KernelChoice& a, const KernelChoice& b) { return rank(a) < rank(b); });
}

std::optional<RowRange> CallCosts::RowsRead(int input, RowRange rows) const {
  const std::optional<RowRange>& first = first_row_reads_[input];
  if (!first) return std::nullopt;
  return RowRange{CheckedAdd(first->begin, Advance(input, rows.begin)),
                  CheckedAdd(first->end, Advance(input, rows.end - 1))};
}

}  // namespace lamina
