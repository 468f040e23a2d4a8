#pragma once

#include <span>
#include <vector>

#include "base/tensor/tensor_view.h"
#include "program/program.h"

namespace lamina {

// After each run, a model output becomes a model input. Both are positions in the program.
struct Carry {
  int32_t output = 0;
  int32_t input = 0;
};

struct FeedSpec {
  // One for each model input. For a carried one, its first value, which a planned state may leave
  // undefined for zeros.
  std::vector<Tensor> inputs;
  // The inputs whose tensor has an extra first axis, of which each run gets one slice.
  std::vector<int32_t> sequences;
  std::vector<Carry> carries;
  uint64_t first_run = 0;  // The number of the first run on this feed, for random operators.
  std::vector<int32_t> kept_states;  // Planned states that go on from the feed before, by input.
};

// The inputs of one run after another. It never writes to the tensors that it was given, and
// allocates only when a carried state outgrows every earlier one.
class Feed {
 public:
  // Throws, naming the input, unless `spec` fits `program`.
  // It takes over the memory for planned states from an `earlier` feed of the same program.
  Feed(const ProgramDef& program, FeedSpec spec, const Feed* earlier = nullptr);

  bool is_planned_state(int32_t input) const {
    return input >= 0 && input < std::ssize(planned_) && planned_[input].defined();
  }

  // The length of the sequences, or 1 without any.
  int64_t frame_count() const { return frame_count_; }

  // For the next run. Valid until Advance or Rewind.
  std::span<const TensorView> inputs() const { return views_; }

  // Moves on to the next frame and takes over carried outputs. After a sequence's last frame it
  // rewinds, so that every pass over the sequence computes the same values.
  void Advance(std::span<const TensorView> outputs) {
    if (streams_) AdvanceStream(outputs);
  }

  // Returns to the first frame and the first state.
  void Rewind();

 private:
  void AdvanceStream(std::span<const TensorView> outputs);
  void TakePlannedStates(const ProgramDef& program, const Feed* earlier);
  void RestartState(int32_t input);
  void PointAtFirstFrame();

  FeedSpec spec_;
  bool streams_ = false;
  int64_t frame_count_ = 1;
  int64_t frame_ = 0;
  std::vector<TensorView> views_;
  std::vector<Tensor> planned_;  // By input: the memory that the program itself updates.
  // Two buffers for each other carry, used in turn: an output may be a view of the last run's
  // state.
  std::vector<Tensor> states_;
  size_t turn_ = 0;
};

}  // namespace lamina
