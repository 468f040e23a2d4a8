// LSTMs, plain recurrent layers and SVDF, which update their states in place.

#include <algorithm>
#include <cmath>

#include "import/tflite/builtins/translation.h"

namespace lamina::tflite {
namespace {

// Up to this many steps are written out, which keeps a model on the graph executor.
constexpr int64_t kMostUnrolledSteps = 64;
constexpr int64_t kTanhActivation = 4;

using States = std::vector<Value*>;  // As stored. The first is a step's output too.
using Step = FunctionRef<States(Translation& t, Value* projected, const States& states)>;

// Takes a step for each entry of the first axis of `projected`, and stacks their outputs.
Value* Recur(Translation& t, Value* projected, bool backwards, States& states, Step step) {
  const int64_t count = projected->shape[0];
  if (count < 1 || count > kMostUnrolledSteps) {
    states = t.expansion().Scan(states, projected, backwards,
                                [&](Expansion& body, const States& before, Value* slice) {
                                  Translation inside = t.Inside(body);
                                  return step(inside, slice, before);
                                });
    Value* stacked = states.back();
    states.pop_back();
    return stacked;
  }
  std::vector<Value*> outputs(count);
  for (int64_t done = 0; done < count; ++done) {
    const int64_t index = backwards ? count - 1 - done : done;
    states = step(t, t.Squeeze(t.Slice(projected, 0, index, index + 1), {0}), states);
    outputs[index] = t.Unsqueeze(states[0], {0});
  }
  return t.Join(outputs);
}

Value* TimesTransposed(Translation& t, Value* x, Value* weights, Value* bias = nullptr) {
  if (t.RankOf(x) == 2) return t.Add("Gemm", {x, weights, bias}, {{"transB", int64_t{1}}});
  return t.Plus(t.Add("MatMul", {x, t.Transpose(weights, {1, 0})}), bias);
}

// [steps, batch, features]. A layer without `time_major` takes one step.
Value* StoredStepsFirst(Translation& t, int input) {
  Value* x = t.Stored(input);
  const bool is_sequence = t.options().Has("time_major");
  t.RequireRank(x, is_sequence ? 3 : 2);
  if (!is_sequence) return t.Unsqueeze(x, {0});
  return t.options().Flag("time_major") ? x : t.Transpose(x, {1, 0, 2});
}

Value* StepsFirst(Translation& t, int input) {
  return t.Decode(StoredStepsFirst(t, input), t.EncodingOf(input));
}

// From one direction or two. They may have an output each, or be joined in one.
void SetSequences(Translation& t, std::vector<Value*> outputs) {
  if (t.options().Flag("merge_outputs")) outputs = {t.Join(outputs, 2)};
  if (std::ssize(outputs) + t.builtin().states.count != t.output_count()) {
    ThrowInvalid("it has the wrong number of outputs");
  }
  for (int index = 0; index < std::ssize(outputs); ++index) {
    Value* y = outputs[index];
    if (!t.options().Has("time_major")) y = t.Squeeze(y, {0});
    t.Set(t.options().Flag("time_major", true) ? y : t.Transpose(y, {1, 0, 2}), index);
  }
}

void SetState(Translation& t, int input, Value* value) {
  const Builtin::States& states = t.builtin().states;
  t.Set(t.Reshape(value, t.ShapeOf(t.Stored(input))),
        t.output_count() - states.count + (input - states.first) / states.step);
}

bool IsGiven(const Translation& t, int input) {
  return input >= 0 && t.Has(input) &&
         !(t.Stored(input)->shape.is_static() && t.Stored(input)->shape.element_count() == 0);
}

// Where one direction finds its inputs. -1 stands for none.
struct Direction {
  int weights = 1;  // The first of them, in a one-way layer's order.
  int state = 0;
  int data = 0;
  int second_data = -1;
  int second_weights = -1;
  bool backwards = false;
};

// In a stack of two-way layers, a second input has weights of its own, or else is all that the
// backward direction reads.
Direction WithSecondInput(const Translation& t, Direction direction, int data, int weights,
                          int required_weights) {
  if (!IsGiven(t, data)) return direction;
  if (IsGiven(t, required_weights)) {
    direction.second_data = data;
    direction.second_weights = weights;
  } else if (direction.backwards) {
    direction.data = data;
  }
  return direction;
}

class Lstm {
 public:
  Lstm(Translation& t, const Direction& direction)
      : t_(t),
        direction_(direction),
        activation_(t.options().Int("cell_activation")),
        cell_clip_(t.options().Float("cell_clip")),
        projection_clip_(t.options().Float("projection_clip")),
        is_integer_(t.EncodingOf(0).is_quantized()) {
    if (t.options().Flag("is_other_form")) ThrowUnsupported("its form is not supported");
    // Without weights of its own, the input gate is the forget gate's complement.
    gates_ = {kOutputGate, kForgetGate, kCellGate};
    if (Has(kInputWeights + kInputGate)) gates_.insert(gates_.begin(), kInputGate);
  }

  // Gives [steps, batch, outputs].
  Value* Run() {
    const int64_t units = t_.SizeOf(t_.Stored(Input(kInputWeights + kOutputGate)), 0);
    const int64_t width = t_.SizeOf(t_.Stored(Input(kRecurrentWeights + kOutputGate)), 1);
    States states = {t_.Reshape(t_.Stored(direction_.state), {-1, width}),
                     t_.Reshape(t_.Stored(direction_.state + 1), {-1, units})};
    Value* y = nullptr;
    if (IsPlain() && HasFixedPointStates()) {
      y = RunInFixedPoint(states);
    } else {
      Value* x = StepsFirst(t_, direction_.data);
      y = IsPlain() && !is_integer_ ? RunWhole(x, states) : RunInSteps(x, states);
    }
    SetState(t_, direction_.state, states[0]);
    SetState(t_, direction_.state + 1, states[1]);
    return y;
  }

 private:
  enum Gate : uint8_t { kInputGate, kForgetGate, kCellGate, kOutputGate };
  // From Direction::weights. The first three have one for each gate.
  static constexpr int kInputWeights = 0;
  static constexpr int kRecurrentWeights = 4;
  static constexpr int kBiases = 11;
  static constexpr int kPeepholes = 8;  // All but the cell gate's.
  static constexpr int kProjection = 15;
  static constexpr int kProjectionBias = 16;
  static constexpr int kNorms = 19;  // Only in a one-way layer.

  int Input(int offset) const { return direction_.weights + offset; }
  bool Has(int offset) const { return IsGiven(t_, Input(offset)); }
  bool IsNormalized() const { return t_.builtin().states.count == 2 && Has(kNorms + kForgetGate); }

  bool IsPlain() const {
    return gates_.size() == 4 && activation_ == kTanhActivation && !Has(kPeepholes + kForgetGate) &&
           !Has(kProjection) && !IsNormalized() && direction_.second_data < 0;
  }

  bool HasFixedPointStates() const {
    const auto is = [&](int input, DType dtype) {
      return t_.Stored(input)->dtype == dtype && t_.EncodingOf(input).scales.size() == 1;
    };
    const auto has_byte_weights = [&](int gate) {
      return is(Input(kInputWeights + gate), DType::kInt8) &&
             is(Input(kRecurrentWeights + gate), DType::kInt8);
    };
    return is(direction_.data, DType::kInt8) && is(direction_.state, DType::kInt8) &&
           is(direction_.state + 1, DType::kInt16) &&
           std::all_of(gates_.begin(), gates_.end(), has_byte_weights);
  }

  // The products count in steps of their operands, so that their sums are whole numbers.
  Value* RunInFixedPoint(States& states) {
    const auto in_steps = [&](int input) {
      return Encoding{{1}, t_.EncodingOf(input).zero_points};
    };
    const auto joined = [&](int offset) {
      std::vector<Value*> parts;
      parts.reserve(gates_.size());
      for (const int gate : gates_) parts.push_back(t_.Stored(Input(offset + gate)));
      return t_.Fold("Concat", parts, {{"axis", int64_t{0}}});
    };
    const auto scales = [&](int offset, int operand) {
      std::vector<float> products;
      products.reserve(gates_.size());
      for (const int gate : gates_) {
        products.push_back(t_.EncodingOf(Input(offset + gate)).scales[0] *
                           t_.EncodingOf(operand).scales[0]);
      }
      return products;
    };
    const Encoding& hidden = t_.EncodingOf(direction_.state);
    const Attributes attributes = {
        {"input_scales", scales(kInputWeights, direction_.data)},
        {"state_scales", scales(kRecurrentWeights, direction_.state)},
        {"memory_scale",
         std::exp2(std::round(std::log2(t_.EncodingOf(direction_.state + 1).scales[0])))},
        {"cell_clip", cell_clip_ > 0 ? cell_clip_ : HUGE_VALF},
        {"y_scale", hidden.scales[0]},
        {"y_zero_point", hidden.zero_points[0]}};
    const Encoding whole = {{1}, {0}};
    Value* x = t_.Decode(StoredStepsFirst(t_, direction_.data), in_steps(direction_.data));
    Value* projected = t_.Main(TimesTransposed(t_, x, t_.Decode(joined(kInputWeights), whole)));
    projected = t_.Plus(projected, t_.Cast(joined(kBiases), DType::kFloat32));
    Value* weights = t_.Decode(joined(kRecurrentWeights), whole);
    return Recur(t_, projected, direction_.backwards, states,
                 [&](Translation& t, Value* from_input, const States& before) {
                   Value* last = t.Decode(before[0], in_steps(direction_.state));
                   return t.AddWithOutputs(
                       2, "lamina.IntegerLstmCell",
                       {from_input, TimesTransposed(t, last, weights), before[1]}, attributes);
                 });
  }

  // The gates' matrices, one below the other. Quantised ones stay so, with a scale for each row.
  Value* Stacked(int first_input) {
    std::vector<Value*> parts;
    Encoding rows;
    for (const int gate : gates_) {
      parts.push_back(t_.Stored(first_input + gate));
      const Encoding& own = t_.EncodingOf(first_input + gate);
      const int64_t count = t_.SizeOf(parts.back(), 0);
      for (int64_t row = 0; own.is_quantized() && row < count; ++row) {
        const size_t index = row % own.scales.size();
        rows.scales.push_back(own.scales[index]);
        rows.zero_points.push_back(own.zero_points[index]);
      }
    }
    return t_.Decode(t_.Fold("Concat", parts, {{"axis", int64_t{0}}}), rows);
  }

  Value* StackedBiases() {
    std::vector<Value*> parts;
    parts.reserve(gates_.size());
    for (const int gate : gates_) parts.push_back(BiasOf(t_, gate));
    return t_.Join(parts);
  }

  Value* BiasOf(Translation& t, int gate) const {
    const int input = Input(kBiases + gate);
    t.Stored(input);  // It is required.
    Value* bias = IsNormalized() ? t.Real(input)
                                 : t.Bias(input, direction_.data, Input(kInputWeights + gate));
    if (bias == nullptr) ThrowInvalid("a bias is empty");
    return bias;
  }

  // The gates are in ONNX's order already.
  Value* RunWhole(Value* x, States& states) {
    const auto one_way = [&](Value* tensor) { return t_.Unsqueeze(tensor, {0}); };
    Value* bias = StackedBiases();
    bias = t_.Add("Pad", {bias, t_.Ints({0, t_.SizeOf(bias, 0)})});
    Attributes attributes;
    if (direction_.backwards) attributes.Set("direction", std::string("reverse"));
    if (cell_clip_ > 0) attributes.Set("cell_clip", cell_clip_);
    const std::vector<Value*> results = t_.AddWithOutputs(
        3, "LSTM",
        {x, one_way(Stacked(Input(kInputWeights))), one_way(Stacked(Input(kRecurrentWeights))),
         one_way(bias), nullptr, one_way(states[0]), one_way(states[1])},
        std::move(attributes));
    states = {results[1], results[2]};
    return t_.Squeeze(t_.Main(results[0]), {1});
  }

  Value* RunInSteps(Value* x, States& states) {
    Value* projected = t_.Main(TimesTransposed(t_, x, Stacked(Input(kInputWeights))));
    if (!IsNormalized()) projected = t_.Plus(projected, StackedBiases());
    if (direction_.second_data >= 0) {
      projected = t_.Plus(projected, TimesTransposed(t_, StepsFirst(t_, direction_.second_data),
                                                     Stacked(direction_.second_weights)));
    }
    Value* recurrent_weights = Stacked(Input(kRecurrentWeights));
    return Recur(t_, Saturated(t_, projected), direction_.backwards, states,
                 [&](Translation& t, Value* from_input, const States& before) {
                   return TakeStep(t, from_input, recurrent_weights, before);
                 });
  }

  static Value* Clipped(Translation& t, Value* x, float bound) {
    if (!(bound > 0)) return x;
    return t.Add("Clip", {x, t.Like(x->dtype, -bound), t.Like(x->dtype, bound)});
  }

  // The integer form holds a gate's sums in 16 bits, of which 12 are the fraction.
  Value* Saturated(Translation& t, Value* sums) const {
    return is_integer_ && !IsNormalized() ? Clipped(t, sums, 8) : sums;
  }

  Value* GateSum(Translation& t, Value* sums, int gate, Value* cell) const {
    constexpr float kNormEpsilon = 1e-8F;
    const int64_t units = t.SizeOf(sums, 1) / std::ssize(gates_);
    const int64_t first = (std::find(gates_.begin(), gates_.end(), gate) - gates_.begin()) * units;
    Value* sum = t.Slice(sums, 1, first, first + units);
    const int peephole = kPeepholes + std::min<int>(gate, kCellGate);
    if (gate != kCellGate && Has(peephole)) {
      sum = t.Plus(sum, t.Add("Mul", {cell, t.Real(Input(peephole))}));
    }
    if (!IsNormalized()) return sum;
    return t.Add("LayerNormalization", {sum, t.Real(Input(kNorms + gate)), BiasOf(t, gate)},
                 {{"epsilon", kNormEpsilon}});
  }

  States TakeStep(Translation& t, Value* from_input, Value* weights, const States& before) const {
    const Encoding& output_encoding = t.EncodingOf(direction_.state);
    const Encoding& cell_encoding = t.EncodingOf(direction_.state + 1);
    Value* from_state = TimesTransposed(t, t.Decode(before[0], output_encoding), weights);
    Value* sums = Saturated(t, t.Plus(from_state, from_input));
    Value* cell = t.Decode(before[1], cell_encoding);
    const auto opening = [&](int gate) { return t.Add("Sigmoid", {GateSum(t, sums, gate, cell)}); };
    Value* keep = opening(kForgetGate);
    Value* admit =
        gates_.size() == 4 ? opening(kInputGate) : t.Add("Sub", {t.Like(keep->dtype, 1), keep});
    Value* candidate = t.Activate(GateSum(t, sums, kCellGate, cell), activation_);
    cell = t.Plus(t.Add("Mul", {keep, cell}), t.Add("Mul", {admit, candidate}));
    cell = Clipped(t, cell, cell_clip_);
    Value* y = t.Add("Mul", {opening(kOutputGate), t.Activate(cell, activation_)});
    if (Has(kProjection)) {
      y = TimesTransposed(t, y, t.Real(Input(kProjection)),
                          Has(kProjectionBias) ? t.Real(Input(kProjectionBias)) : nullptr);
      y = Clipped(t, y, projection_clip_);
    }
    return {t.Quantize(y, output_encoding, before[0]->dtype),
            t.Quantize(cell, cell_encoding, before[1]->dtype)};
  }

  Translation& t_;
  Direction direction_;
  int64_t activation_;
  float cell_clip_;
  float projection_clip_;
  bool is_integer_;
  std::vector<int> gates_;
};

void OneWayLstm(Translation& t) { SetSequences(t, {Lstm(t, {.state = 18}).Run()}); }

void TwoWayLstm(Translation& t) {
  constexpr int kSecondData = 39;
  constexpr int kSecondForgetWeights = 41;
  const auto run = [&](const Direction& direction, int second_weights) {
    return Lstm(t, WithSecondInput(t, direction, kSecondData, second_weights, kSecondForgetWeights))
        .Run();
  };
  SetSequences(t,
               {run({.state = 35}, 40), run({.weights = 18, .state = 37, .backwards = true}, 44)});
}

// Its inputs from Direction::weights on are the weights, the recurrent weights and the bias.
Value* RunRnn(Translation& t, const Direction& direction) {
  Value* projected = t.Main(TimesTransposed(
      t, StepsFirst(t, direction.data), t.Real(direction.weights), t.Real(direction.weights + 2)));
  if (direction.second_data >= 0) {
    projected = t.Plus(projected, TimesTransposed(t, StepsFirst(t, direction.second_data),
                                                  t.Real(direction.second_weights)));
  }
  Value* weights = t.Real(direction.weights + 1);
  const int64_t activation = t.options().Int("cell_activation");
  States states = {t.Stored(direction.state)};
  Value* y = Recur(t, projected, direction.backwards, states,
                   [&](Translation& step, Value* from_input, const States& before) -> States {
                     Value* sum = step.Plus(TimesTransposed(step, before[0], weights), from_input);
                     return {step.Activate(sum, activation)};
                   });
  SetState(t, direction.state, states[0]);
  return y;
}

void OneWayRnn(Translation& t) { SetSequences(t, {RunRnn(t, {.state = 4})}); }

void TwoWayRnn(Translation& t) {
  constexpr int kSecondData = 9;
  SetSequences(t, {RunRnn(t, WithSecondInput(t, {.state = 4}, kSecondData, 10, 10)),
                   RunRnn(t, WithSecondInput(t, {.weights = 5, .state = 8, .backwards = true},
                                             kSecondData, 11, 10))});
}

// Each filter keeps its latest responses, and weighs them over time. `rank` filters make a unit.
void Svdf(Translation& t) {
  enum { kData, kFeatureWeights, kTimeWeights, kBias, kMemory };
  const int64_t rank = t.options().Int("rank");
  const int64_t filters = t.SizeOf(t.Stored(kTimeWeights), 0);
  const int64_t length = t.SizeOf(t.Stored(kTimeWeights), 1);
  if (rank < 1 || filters % rank != 0) ThrowInvalid("its rank is {}", rank);
  const Encoding& encoding = t.EncodingOf(kMemory);
  Value* latest = t.Main(TimesTransposed(t, t.Real(kData), t.Real(kFeatureWeights)));
  latest = t.Quantize(latest, encoding, t.Stored(kMemory)->dtype);
  Value* earlier = t.Slice(t.Reshape(t.Stored(kMemory), {-1, filters, length}), 2, 1);
  Value* memory = t.Join({earlier, t.Unsqueeze(latest, {2})}, 2);
  Value* terms = t.Add("Mul", {t.Decode(memory, encoding), t.Real(kTimeWeights)});
  Value* y =
      t.Reduce("ReduceSum", t.Reshape(terms, {-1, filters / rank, rank * length}), {2}, false);
  y = t.Plus(y, t.Bias(kBias, kMemory, kTimeWeights));
  // LiteRT's integer form leaves the activation to the range of its output.
  t.Set(encoding.is_quantized() ? t.Quantize(y, t.OutputEncoding(), t.OutputType()) : t.Encode(y));
  SetState(t, kMemory, memory);
}

constexpr Option kCellActivation = {"cell_activation", Option::kByte};
constexpr Option kCellClip = {"cell_clip", Option::kFloat};
constexpr Option kProjectionClip = {"projection_clip", Option::kFloat};
constexpr Option kTimeMajor = {"time_major", Option::kByte};
constexpr Option kMergeOutputs = {"merge_outputs", Option::kByte};
constexpr Option kOtherForm = {"is_other_form", Option::kByte};  // Basic, or diagonal.
constexpr OptionLayout kLstmOptions = {14,
                                       {{kCellActivation, kCellClip, kProjectionClip, kOtherForm}}};
constexpr OptionLayout kSequenceLstmOptions = {
    71, {{kCellActivation, kCellClip, kProjectionClip, kTimeMajor, {}, kOtherForm}}};
constexpr OptionLayout kTwoWayLstmOptions = {69,
                                             {{kCellActivation,
                                               kCellClip,
                                               kProjectionClip,
                                               kMergeOutputs,
                                               {"time_major", Option::kByte, 1}}}};
constexpr OptionLayout kRnnOptions = {7, {{kCellActivation}}};
constexpr OptionLayout kSequenceRnnOptions = {31, {{kTimeMajor, kCellActivation}}};
constexpr OptionLayout kTwoWayRnnOptions = {70, {{kTimeMajor, kCellActivation, kMergeOutputs}}};
constexpr OptionLayout kSvdfOptions = {6, {{{"rank"}, kActivation}}};

constexpr Builtin Stateful(Builtin builtin, Builtin::States states, int most_outputs = 1) {
  builtin.states = states;
  builtin.outputs = {1, most_outputs};
  return builtin;
}

constexpr Builtin kRecurrentBuiltins[] = {
    Stateful({"LSTM", OneWayLstm, {20, 24}, &kLstmOptions}, {18, 2}),
    Stateful({"UNIDIRECTIONAL_SEQUENCE_LSTM", OneWayLstm, {20, 24}, &kSequenceLstmOptions},
             {18, 2}),
    Stateful({"BIDIRECTIONAL_SEQUENCE_LSTM", TwoWayLstm, {48, 48}, &kTwoWayLstmOptions}, {35, 4},
             2),
    Stateful({"RNN", OneWayRnn, {5, 5}, &kRnnOptions}, {4, 1}),
    Stateful({"UNIDIRECTIONAL_SEQUENCE_RNN", OneWayRnn, {5, 5}, &kSequenceRnnOptions}, {4, 1}),
    Stateful({"BIDIRECTIONAL_SEQUENCE_RNN", TwoWayRnn, {12, 12}, &kTwoWayRnnOptions}, {4, 2, 4}, 2),
    Stateful({"SVDF", Svdf, {5, 5}, &kSvdfOptions}, {4, 1}),
};

}  // namespace

std::span<const Builtin> RecurrentBuiltins() { return kRecurrentBuiltins; }

}  // namespace lamina::tflite
