// Choosing among overlapping boxes. Results have a fixed length, and zeros past their count.

#include <algorithm>
#include <cmath>

#include "import/tflite/builtins/translation.h"
#include "ops/fused.h"

namespace lamina::tflite {
namespace {

// Positions in a list, of which the last may be unused.
class Choice {
 public:
  // Unused ones are -1.
  Choice(Translation& t, Value* positions)
      : t_(t),
        is_used_(t.Add("GreaterOrEqual", {positions, t.Int(0)})),
        positions_(t.Add("Max", {positions, t.Int(0)})) {}

  Value* positions() const { return positions_; }
  Value* Of(Value* list) const { return t_.Add("Gather", {list, positions_}); }
  // Overwrites the rows of the unused ones.
  Value* Masked(Value* rows, double unused = 0) const {
    const Numbers row_axes = CountingNumbers(t_.RankOf(is_used_), t_.RankOf(rows));
    return t_.Add("Where", {t_.Unsqueeze(is_used_, row_axes), rows, t_.Like(rows->dtype, unused)});
  }
  Value* Count(DType dtype) const {
    return t_.Reduce("ReduceSum", t_.Cast(is_used_, dtype), {0}, false);
  }

 private:
  Translation& t_;
  Value* is_used_;
  Value* positions_;
};

// `boxes` is [N, 4] and `scores` [lists, N]. The result is [lists, limit].
Value* Suppressed(Translation& t, Value* boxes, Value* scores, Value* limit, Value* overlap,
                  Value* score_to_beat) {
  Value* chosen = t.Add(fused::kChooseBoxes, {t.Unsqueeze(boxes, {0}), t.Unsqueeze(scores, {0}),
                                              limit, overlap, score_to_beat});
  return t.Squeeze(t.Main(chosen), {0});
}

void SuppressNonMaxima(Translation& t) {
  const bool gives_scores = t.output_count() == 3;
  if (t.Has(5) && (!t.Stored(5)->is_constant() || t.Stored(5)->shape.element_count() != 1 ||
                   t.Stored(5)->view().DoubleAt(0) != 0)) {
    ThrowUnsupported("soft suppression is not supported");
  }
  Value* chosen =
      Suppressed(t, t.Real(0), t.Unsqueeze(t.Real(1), {0}), t.Int64List(2), t.Real(3), t.Real(4));
  const Choice choice(t, t.Squeeze(chosen, {0}));
  t.Set(t.Cast(choice.positions(), DType::kInt32));
  // One more score keeps the unused positions valid where there is no box.
  if (gives_scores) t.Set(choice.Masked(choice.Of(t.Add("Pad", {t.Real(1), t.Ints({0, 1})}))), 1);
  t.Set(choice.Count(DType::kInt32), gives_scores ? 2 : 1);
}

class DetectionDecoder {
 public:
  explicit DetectionDecoder(Translation& t)
      : t_(t),
        classes_(t.options().Int("num_classes")),
        most_(t.options().Int("max_detections")),
        per_box_(t.options().Int("max_classes_per_detection")) {
    t.RequireRank(t.Stored(0), 3);
    t.RequireRank(t.Stored(1), 3);
    if (classes_ < 1 || classes_ > t.SizeOf(t.Stored(1), 2) || most_ < 1 || per_box_ < 1) {
      ThrowInvalid("its numbers of classes and detections are not valid");
    }
    boxes_ = Corners();
    // A surplus first column is the background.
    scores_ = t.Slice(t.Squeeze(t.Stored(1), {0}), 1, -classes_);
  }

  // One suppression over each box's best score.
  void ChooseBoxes() {
    Value* best = Decoded(t_.Reduce("ReduceMax", scores_, {1}, false));
    const Choice choice(t_, t_.Squeeze(Suppress(t_.Unsqueeze(best, {0}), most_), {0}));
    const int64_t kept = std::min(per_box_, classes_);
    const std::vector<Value*> top =
        t_.AddWithOutputs(2, "TopK", {Decoded(choice.Of(scores_)), t_.Ints({kept})});
    Value* boxes = t_.Filled(t_.Unsqueeze(choice.Of(boxes_), {1}), t_.Ints({1, kept, 1}));
    const auto spread = [&](Value* rows) {
      return t_.Add("Pad",
                    {choice.Masked(rows), t_.Ints({0, per_box_ - kept}), nullptr, t_.Ints({1})});
    };
    Finish(spread(boxes), spread(top[1]), spread(top[0]), choice);
  }

  // One suppression for each class, and then the best of all.
  void ChooseByClass() {
    const int64_t per_class = std::min(t_.options().Int("detections_per_class"), most_);
    if (per_class < 1) ThrowInvalid("detections_per_class is {}", per_class);
    Value* by_class = t_.Transpose(Decoded(scores_), {1, 0});
    const Choice candidates(t_, Suppress(by_class, per_class));
    Value* scores =
        t_.Add("GatherElements", {by_class, candidates.positions()}, {{"axis", int64_t{1}}});
    Value* lowest = t_.Like(DType::kFloat32, -HUGE_VAL);
    scores = t_.Add("Pad", {t_.Reshape(candidates.Masked(scores, -HUGE_VAL), {-1}),
                            t_.Ints({0, most_}), lowest});
    const std::vector<Value*> top = t_.AddWithOutputs(2, "TopK", {scores, t_.Ints({most_})});
    const Choice choice(t_,
                        t_.Add("Where", {t_.Add("Greater", {top[0], lowest}), top[1], t_.Int(-1)}));
    Value* boxes = t_.Add("Gather", {boxes_, choice.Of(t_.Reshape(candidates.positions(), {-1}))});
    const auto lengthened = [&](Value* rows) {
      return t_.Add("Pad", {choice.Masked(rows), t_.Ints({0, most_ * (per_box_ - 1)}), nullptr,
                            t_.Ints({0})});
    };
    Finish(lengthened(boxes), lengthened(t_.Add("Div", {choice.positions(), t_.Int(per_class)})),
           lengthened(top[0]), choice);
  }

 private:
  Value* Decoded(Value* scores) { return t_.Decode(scores, t_.EncodingOf(1)); }

  // A centre is an offset in anchor sizes, and a size the logarithm of a ratio.
  Value* Corners() {
    Value* codes = t_.Squeeze(t_.Real(0), {0});
    Value* anchors = t_.Real(2);
    const auto pair = [&](int64_t first, std::string_view a, std::string_view b) {
      Value* scales = t_.Floats({t_.options().Float(a), t_.options().Float(b)}, {2, 1});
      return t_.Add("Div", {t_.Slice(codes, 0, first, first + 2), scales});
    };
    // With the boxes along the last axis, rows are long.
    codes = t_.Transpose(codes, {1, 0});
    anchors = t_.Transpose(anchors, {1, 0});
    Value* sizes = t_.Slice(anchors, 0, 2, 4);
    Value* centres = t_.Add(
        "Add", {t_.Add("Mul", {pair(0, "y_scale", "x_scale"), sizes}), t_.Slice(anchors, 0, 0, 2)});
    Value* halves = t_.Add("Mul", {t_.Add("Exp", {pair(2, "h_scale", "w_scale")}),
                                   t_.Add("Mul", {sizes, t_.Like(DType::kFloat32, 0.5)})});
    return t_.Transpose(
        t_.Join({t_.Add("Sub", {centres, halves}), t_.Add("Add", {centres, halves})}), {1, 0});
  }

  // A score that equals the threshold passes.
  Value* Suppress(Value* scores, int64_t limit) {
    const float to_beat = std::nextafter(t_.options().Float("nms_score_threshold"), -HUGE_VALF);
    // A denormal would be read as zero.
    const float usable =
        std::fpclassify(to_beat) == FP_SUBNORMAL ? -std::numeric_limits<float>::min() : to_beat;
    return Suppressed(t_, boxes_, scores, t_.Ints({limit}),
                      t_.Like(DType::kFloat32, t_.options().Float("nms_iou_threshold")),
                      t_.Like(DType::kFloat32, usable));
  }

  void Finish(Value* boxes, Value* classes, Value* scores, const Choice& choice) {
    t_.Set(t_.Reshape(boxes, {1, -1, 4}), 0);
    t_.Set(t_.Reshape(t_.Cast(classes, DType::kFloat32), {1, -1}), 1);
    t_.Set(t_.Reshape(scores, {1, -1}), 2);
    t_.Set(t_.Reshape(choice.Count(DType::kFloat32), {1}), 3);
  }

  Translation& t_;
  int64_t classes_;
  int64_t most_;
  int64_t per_box_;
  Value* boxes_;   // [N, 4]
  Value* scores_;  // [N, classes], as stored.
};

void PostProcess(Translation& t) {
  DetectionDecoder decoder(t);
  if (t.options().Flag("use_regular_nms")) return decoder.ChooseByClass();
  decoder.ChooseBoxes();
}

constexpr OptionLayout kPostProcessOptions = {0,
                                              {{{"y_scale", Option::kFloat},
                                                {"x_scale", Option::kFloat},
                                                {"h_scale", Option::kFloat},
                                                {"w_scale", Option::kFloat},
                                                {"num_classes"},
                                                {"max_detections"},
                                                {"max_classes_per_detection"},
                                                {"nms_score_threshold", Option::kFloat},
                                                {"nms_iou_threshold", Option::kFloat},
                                                {"use_regular_nms"},
                                                {"detections_per_class", Option::kInt, 100}}},
                                              OptionLayout::kFlexMap};

constexpr Builtin kDetectionBuiltins[] = {
    {"NON_MAX_SUPPRESSION_V4", SuppressNonMaxima, {5, 5}, nullptr, "", {2, 2}},
    {"NON_MAX_SUPPRESSION_V5", SuppressNonMaxima, {6, 6}, nullptr, "", {3, 3}},
    {"TFLite_Detection_PostProcess", PostProcess, {3, 3}, &kPostProcessOptions, "", {4, 4}},
};

}  // namespace

std::span<const Builtin> DetectionBuiltins() { return kDetectionBuiltins; }

}  // namespace lamina::tflite
