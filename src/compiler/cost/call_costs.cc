#include "compiler/cost/call_costs.h"

#include <algorithm>
#include <cmath>

#include "ops/forms/rows.h"
#include "program/plan/strips.h"

namespace lamina {
namespace {

// The call's present kernel first. Those that were passed over for their bytes stay passed over.
std::vector<Candidate> CandidatesToTrade(const ProgramDef& program, const Call& call,
                                         const CostModel& model) {
  std::vector<Candidate> candidates = model.Candidates(program, call);
  const KernelChoice chosen{call.variant, call.parameters};
  const auto found =
      std::find_if(candidates.begin(), candidates.end(),
                   [&](const Candidate& candidate) { return candidate.choice == chosen; });
  std::rotate(candidates.begin(), found, found + 1);
  const Candidate present = candidates.front();
  std::erase_if(candidates, [&](const Candidate& candidate) {
    return candidate.stored_bytes > present.stored_bytes &&
           (model.limits_weights() || candidate.ns < present.ns);
  });
  return candidates;
}

}  // namespace

CallCosts::CallCosts(const ProgramDef& program, const Call& call, const CostModel& model)
    : program_(program),
      call_(call),
      model_(model),
      candidates_(CandidatesToTrade(program, call, model)) {
  const auto computes_rows = [this](const Candidate& candidate) { return ComputesRows(candidate); };
  can_run_in_strips_ = HasRowRule(program, call) &&
                       std::any_of(candidates_.begin(), candidates_.end(), computes_rows);
  if (!can_run_in_strips_) return;
  CallOperands operands(program, call);
  const Operation op = operands.operation();
  if (op.def->row_pace != nullptr) pace_ = op.def->row_pace(op);
  // The middle row is the one least likely to meet an edge.
  const int64_t middle = RowCount(op.output(0).shape) / 2;
  for (int input = 0; input < op.input_count(); ++input) {
    std::optional<RowRange> read;
    if (op.has_input(input)) read = op.def->input_rows(op, input, {middle, middle + 1});
    const int64_t shift = Advance(input, middle);
    if (read) read = RowRange{read->begin - shift, read->end - shift};
    first_row_reads_.push_back(read);
  }
}

bool CallCosts::ComputesRows(const Candidate& candidate) const {
  const Variant& variant = *candidate.choice.variant;
  return variant.computes_rows && (model_.newest_format() >= kFirstFormatWithAnyStrips ||
                                   IsFirstFormatStage(program_, call_, variant));
}

int64_t CallCosts::Advance(int input, int64_t output_rows) const {
  return input == 0 ? CheckedMul(output_rows, pace_.input_rows) / pace_.output_rows : output_rows;
}

std::vector<Alternative> CallCosts::WholeChoices() const {
  std::vector<Alternative> choices;
  choices.reserve(candidates_.size());
  for (const Candidate& candidate : candidates_) {
    const double extra_ns = choices.empty() ? 0 : std::max(candidate.ns - candidates_[0].ns, 1.0);
    choices.push_back({&candidate.choice, candidate.workspace_bytes, extra_ns});
  }
  return choices;
}

// A strip is timed as the same operation on an image that is only that high, which accounts for
// tiles that it leaves part empty and for weights that it has to read again.
std::vector<Alternative> CallCosts::StripChoices(int64_t rows) const {
  CallOperands whole(program_, call_);
  CallOperands strip(program_, call_);
  const Shape shape = whole.outputs()[0].shape;
  const int64_t rows_left_out = RowCount(shape) - rows;
  strip.outputs()[0].shape[RowAxis(shape)] = rows;
  for (int input = 0; input < std::ssize(call_.inputs); ++input) {
    // An image with its rows on another axis is needed whole, but each strip reads only a part.
    const bool is_planar = input == 0 && pace_.input_axis != 1;
    if (!first_row_reads_[input] && !is_planar) continue;
    Shape& read = strip.inputs()[input].shape;
    int64_t& height = read[is_planar ? pace_.input_axis : RowAxis(read)];
    height = std::max<int64_t>(height - Advance(input, rows_left_out), 1);
  }
  const double strips = static_cast<double>(RowCount(shape)) / static_cast<double>(rows);
  std::vector<Alternative> choices;
  const double overhead_ns = std::ceil(strips) * model_.StripOverheadNs();
  for (const Candidate& candidate : candidates_) {
    if (!ComputesRows(candidate)) continue;
    const double strip_ns = model_.PartNs(candidate, whole.operation(), strip.operation());
    const double arithmetic_ns = std::max(std::round(strips * strip_ns), candidate.ns);
    choices.push_back({&candidate.choice, candidate.workspace_bytes,
                       arithmetic_ns + overhead_ns - candidates_[0].ns});
  }
  return choices;
}

Alternative CallCosts::StripChoice(int64_t rows, int64_t workspace_limit) {
  std::vector<Alternative>& choices = strip_choices_[rows];
  if (choices.empty()) choices = StripChoices(rows);
  const auto rank = [&](const Alternative& choice) {
    return std::pair(std::max(choice.workspace_bytes, workspace_limit), choice.extra_ns);
  };
  return *std::min_element(
      choices.begin(), choices.end(),
      [&](const Alternative& a, const Alternative& b) { return rank(a) < rank(b); });
}

std::optional<RowRange> CallCosts::RowsRead(int input, RowRange rows) const {
  const std::optional<RowRange>& first = first_row_reads_[input];
  if (!first) return std::nullopt;
  return RowRange{CheckedAdd(first->begin, Advance(input, rows.begin)),
                  CheckedAdd(first->end, Advance(input, rows.end - 1))};
}

}  // namespace lamina
