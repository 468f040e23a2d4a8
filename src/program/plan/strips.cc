#include "program/plan/strips.h"

#include <algorithm>

#include "ops/forms/rows.h"

namespace lamina {
namespace {

class StripScheduler {
 public:
  StripScheduler(const ProgramDef& program, std::span<const Call> calls, int64_t strip_rows) {
    const auto height = [&](const Call& call) {
      return RowCount(program.tensors[call.outputs[0]].shape);
    };
    for (const Call& call : calls) {
      Stage stage{.operands = CallOperands(program, call), .height = height(call)};
      stage.rows_per_strip = StageRows(stage.height, height(calls.back()), strip_rows);
      for (int input = 0; input < std::ssize(call.inputs); ++input) {
        for (int32_t source = 0; source < std::ssize(stages_); ++source) {
          if (calls[source].outputs[0] != call.inputs[input]) continue;
          stage.feeds.push_back({input, source});
          stages_[source].is_read = true;
        }
      }
      stages_.push_back(std::move(stage));
    }
  }

  std::optional<StripSchedule> Schedule() {
    const Stage& last = stages_.back();
    while (last.rows_done < last.height) {
      const int64_t end =
          last.rows_done + std::min(last.rows_per_strip, last.height - last.rows_done);
      // Nothing pulls rows from a stage whose result only leaves the chain, so it keeps in step.
      for (int32_t index = 0; index < std::ssize(stages_); ++index) {
        const Stage& stage = stages_[index];
        if (!stage.is_read && !Produce(index, RowsInStep(stage.height, last.height, end)))
          return std::nullopt;
      }
    }
    // The other stages are finished too, in case nothing reads their last rows.
    for (auto stage = static_cast<int32_t>(stages_.size()) - 1; stage >= 0; --stage) {
      if (!Produce(stage, stages_[stage].height)) return std::nullopt;
    }
    SizeWindows();
    return std::move(schedule_);
  }

 private:
  struct Feed {
    int input = 0;
    int32_t source = 0;  // The stage that makes it.
  };

  struct Stage {
    CallOperands operands;
    int64_t height = 0;
    int64_t rows_per_strip = 0;
    std::vector<Feed> feeds;
    bool is_read = false;  // By a later stage.
    int64_t rows_done = 0;
  };

  std::optional<RowRange> RowsRead(Stage& stage, const Feed& feed, RowRange rows) const {
    const Operation op = stage.operands.operation();
    const std::optional<RowRange> read = op.def->input_rows(op, feed.input, rows);
    if (!read) return std::nullopt;
    const int64_t height = stages_[feed.source].height;
    return RowRange{std::clamp<int64_t>(read->begin, 0, height),
                    std::clamp<int64_t>(read->end, 0, height)};
  }

  bool Produce(int32_t index, int64_t end) {
    Stage& stage = stages_[index];
    while (stage.rows_done < end) {
      const int64_t count = std::min(end - stage.rows_done, stage.rows_per_strip);
      const RowRange rows{stage.rows_done, stage.rows_done + count};
      for (const Feed& feed : stage.feeds) {
        const std::optional<RowRange> read = RowsRead(stage, feed, rows);
        if (!read || (read->size() > 0 && !Produce(feed.source, read->end))) return false;
      }
      if (std::ssize(schedule_.strips) >= kMaxChainStrips) return false;
      schedule_.strips.push_back({.stage = index, .rows = rows});
      stage.rows_done = rows.end;
    }
    return true;
  }

  // Walks backwards, so that what a window keeps follows from the reads that really come later.
  void SizeWindows() {
    schedule_.window_rows.resize(stages_.size());
    std::vector<int64_t> first_read_later(stages_.size(), std::numeric_limits<int64_t>::max());
    for (auto strip = schedule_.strips.rbegin(); strip != schedule_.strips.rend(); ++strip) {
      strip->keep_from = std::min(first_read_later[strip->stage], strip->rows.begin);
      int64_t& window = schedule_.window_rows[strip->stage];
      window = std::max(window, strip->rows.end - strip->keep_from);
      Stage& stage = stages_[strip->stage];
      for (const Feed& feed : stage.feeds) {
        const RowRange read = RowsRead(stage, feed, strip->rows).value_or(RowRange{});
        if (read.size() <= 0) continue;
        first_read_later[feed.source] = std::min(first_read_later[feed.source], read.begin);
      }
    }
  }

  std::vector<Stage> stages_;
  StripSchedule schedule_;
};

}  // namespace

bool HasRowRule(const ProgramDef& program, const Call& call) {
  return call.def->input_rows != nullptr && HasRows(CallOperands(program, call).operation());
}

bool IsImageStage(const ProgramDef& program, const Call& call) {
  return IsOneImage(program.tensors[call.outputs[0]].shape) &&
         (call.def->row_pace != nullptr || call.def->pointwise);
}

bool IsFirstFormatStage(const ProgramDef& program, const Call& call, const Variant& variant) {
  return IsImageStage(program, call) && variant.id != "conv.unpacked";
}

int64_t RowBytes(const TensorDef& tensor) { return TensorBytes(tensor) / RowCount(tensor.shape); }

int64_t RowsInStep(int64_t height, int64_t last_height, int64_t last_rows) {
  return CeilDiv(CheckedMul(height, last_rows), last_height);
}

int64_t StageRows(int64_t height, int64_t last_height, int64_t strip_rows) {
  const int64_t scale = std::max<int64_t>(CheckedAdd(height, last_height / 2) / last_height, 1);
  return std::min(CheckedMul(strip_rows, scale), height);
}

std::optional<StripSchedule> ScheduleStrips(const ProgramDef& program, std::span<const Call> stages,
                                            int64_t strip_rows) {
  if (stages.empty() || std::ssize(stages) > kMaxChainStages || strip_rows < 1) return std::nullopt;
  return StripScheduler(program, stages, strip_rows).Schedule();
}

std::optional<StripSchedule> ScheduleStrips(const ProgramDef& program, const StaticPlan& plan,
                                            const Chain& chain) {
  const CallId first = plan.steps[chain.first_step].call;
  return ScheduleStrips(program, std::span(program.calls).subspan(first, chain.step_count),
                        chain.strip_rows);
}

}  // namespace lamina
