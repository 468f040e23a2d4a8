#pragma once

#include <array>

#include "ops/op.h"

namespace lamina {

enum RecurrentInput {
  kRnnX,
  kRnnWeights,
  kRnnRecurrentWeights,
  kRnnBias,
  kRnnLengths,
  kRnnInitialHidden,
  kRnnInitialCell,
  kRnnPeepholes,
};
enum RecurrentOutput { kRnnY, kRnnFinalHidden, kRnnFinalCell };

struct GateFunction {
  enum class Kind {
    kSigmoid,
    kTanh,
    kRelu,
    kSoftsign,
    kSoftplus,
    kAffine,
    kLeakyRelu,
    kThresholdedRelu,
    kScaledTanh,
    kHardSigmoid,
    kElu,
  };

  Kind kind = Kind::kTanh;
  float alpha = 0;
  float beta = 0;

  double operator()(double x) const;
};

// An RNN, GRU or LSTM. Sizes may be unknown.
struct Recurrence {
  int gates = 1;  // 1, 3 (z, r, h) or 4 (i, o, f, c).
  int directions = 1;
  bool reverse = false;      // Only when there is one direction.
  bool batch_first = false;  // The attribute `layout`.
  bool linear_before_reset = false;
  bool input_forget = false;
  float clip = 0;       // Infinity when there is none.
  float cell_clip = 0;  // The same, for an LSTM's memory. TFLite has this, and ONNX does not.
  bool default_functions = true;
  std::array<std::array<GateFunction, 3>, 2> functions;  // f, g and h, for each direction.
  int64_t steps = 0;
  int64_t batch = 0;
  int64_t input_size = 0;
  int64_t hidden = 0;

  static Recurrence Read(const Operation& op);  // Checks the attributes and every shape.

  // Whether it has none of the options that are seldom used.
  bool IsOrdinary(const Operation& op) const;
  bool RunsBackwards(int direction) const { return reverse || direction == 1; }
  // Which row of X, of Y, and of an initial or final state, each seen as rows of its last axis.
  int64_t InputRow(int64_t step, int64_t sample) const {
    return batch_first ? sample * steps + step : step * batch + sample;
  }
  int64_t OutputRow(int64_t step, int direction, int64_t sample) const {
    return batch_first ? (sample * steps + step) * directions + direction
                       : (step * directions + direction) * batch + sample;
  }
  int64_t StateRow(int direction, int64_t sample) const {
    return batch_first ? sample * directions + direction : direction * batch + sample;
  }
  // The sample's number of steps, checked. With none, its final state is zeros.
  int64_t LengthOf(const Operation& op, int64_t sample) const;

  Shape OutputShape() const;
  Shape StateShape() const;
};

}  // namespace lamina
