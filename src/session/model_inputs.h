#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lamina/control.h"
#include "measure/feed.h"
#include "session/program_impl.h"

namespace lamina {

// What a module's user has said about its inputs, checked as it is said.
class ModelInputs {
 public:
  explicit ModelInputs(Program program);

  // To a program that has the same inputs, and more after them.
  void MoveTo(Program wider);

  void Set(std::string_view name, const Tensor& value, bool is_sequence, const Control& control);
  void AddCarry(std::string_view output, std::string_view input);
  // Of the inputs that have no value, those with a default get it, and optionals become empty.
  void FillDefaults();
  // Does that, and gives zeros to carried inputs and, with `seed`, seeded data to the others.
  // Returns the names of those. Throws if an input is left without a value or a shape.
  std::vector<std::string> Complete(bool seed, ShapesByInput shapes,
                                    const ShapesByInput& assumed = {});
  // Each input's shape in one run, as far as its value, `shapes` or a named dimension gives it.
  std::vector<Shape> ShapesOfRun(const ShapesByInput& shapes) const;
  // The inputs that have neither a value nor a shape, with what is known of their shapes.
  std::vector<PortInfo> OpenInputs(const ShapesByInput& shapes) const;

  const std::vector<Carry>& carries() const { return carries_; }
  Carry CarryTo(std::string_view name) const;  // Throws unless that input is carried.
  bool IsPlanned(int input) const;
  // These two make a state go on from where it is when other inputs change: from a value, or from
  // what the session holds, which then need not travel.
  void KeepState(int input, Tensor value);
  void LeaveStateInSession(int input) { slots_[input].is_in_session = true; }
  bool IsInSession(int input) const { return slots_[input].is_in_session; }
  std::vector<int32_t> states_in_session() const;
  Tensor FirstState(int input) const;
  void ResetStates();

  // What is computed from mapped inputs counts only if this passes afterwards.
  void RequireUnchanged() const;

  FeedSpec feed() const;
  // The same, without the states that a session can fill in by itself.
  FeedSpec SessionFeed() const;
  bool has_sequences() const;
  // What the run of one frame reads, with carried inputs at their first values.
  std::vector<Tensor> at_frame(int64_t frame) const;
  int64_t sequence_length() const;
  std::vector<int> seeded_inputs() const;
  // Those that Lamina chose, for this module or before its program was built.
  ShapesByInput assumed_shapes() const;
  // The options that would give those shapes, and the single numbers that Lamina chose.
  std::string AssumedOptions() const;

 private:
  struct Slot {
    Tensor value;
    bool is_sequence = false;
    bool is_seeded = false;
    bool has_assumed_shape = false;
    bool has_usual_value = false;
    bool is_zeros = false;
    bool is_in_session = false;               // `value` is then out of date.
    std::optional<Shape> first_shape;         // Of a state that has moved on, and may have grown.
    std::shared_ptr<const WatchedFile> file;  // That `value` is mapped from, if any.
  };

  static Slot ZeroState(DType dtype, const Shape& shape);
  int IndexOf(std::string_view name) const;
  std::optional<int> FindPart(std::string_view owner, PortRole role) const;
  bool IsCarried(int input) const;
  std::map<std::string, int64_t> NamedDims(const std::map<std::string, Shape>& shapes) const;

  Program program_;
  std::vector<Slot> slots_;
  std::vector<Carry> carries_;
};

// Data that is valid wherever the type allows a guess: floats in [0, 1), indices below
// `index_limit`, any byte, and otherwise ones, which suit masks, counts and divisors.
Tensor SeededTensor(DType dtype, const Shape& shape, int64_t index_limit, uint64_t seed);

}  // namespace lamina
