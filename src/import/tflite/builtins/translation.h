#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "base/tensor/dtype.h"
#include "base/tensor/shape.h"
#include "import/tflite/builtins/builtin.h"
#include "import/tflite/encoding.h"

namespace lamina::tflite {

using Numbers = std::vector<int64_t>;

// Writes the nodes for one TFLite operator. A quantised one computes in float32 between
// DequantizeLinear and QuantizeLinear, and one on images between transposes to ONNX's layout. The
// compiler removes both again.
class Translation {
 public:
  static void Translate(Expansion& expansion);

  const Builtin& builtin() const { return builtin_; }
  const Attributes& options() const { return expansion_.attrs(); }
  int input_count() const { return std::ssize(inputs_); }
  int output_count() const { return std::ssize(results_); }
  bool Has(int input) const { return input < input_count() && inputs_[input] != nullptr; }
  const Encoding& EncodingOf(int input) const { return encodings_[input]; }
  const Encoding& OutputEncoding(int output = 0) const {
    return encodings_[input_count() + output];
  }
  DType OutputType(int output = 0) const { return output_types_[output]; }

  // Inputs. Each of these throws if it is omitted.
  Value* Stored(int input) const;
  Value* Real(int input) { return Decode(Stored(input), EncodingOf(input)); }
  Value* Image(int input);  // Real, and channels first.
  // Real, and transposed as they are stored, so that they stay narrow.
  Value* Weights(int input, const Numbers& permutation);
  // A layer's, real, or null if it is omitted. Integers count in the input's and weights' scales.
  Value* Bias(int input, int data, int weights);
  Value* Int64s(int input) { return Cast(Stored(input), DType::kInt64); }
  Value* Int64List(int input) { return Reshape(Int64s(input), {-1}); }
  // These two throw unless it is constant.
  Numbers Constants(int input, std::string_view role) const;
  int64_t Constant(int input, std::string_view role) const;

  // Outputs.
  void Set(Value* stored, int output = 0);
  void SetReal(Value* real, int output = 0) { Set(Encode(Main(real), output), output); }
  void SetImage(Value* real) { Set(ChannelsLast(Encode(Main(real)))); }
  // Applies the fused activation, if the builtin has one, and quantises.
  Value* Encode(Value* real, int output = 0);
  // The producer of `value` does the main work, unless another was named before.
  Value* Main(Value* value);

  Value* Decode(Value* stored, const Encoding& encoding);
  Value* Quantize(Value* real, const Encoding& encoding, DType dtype);
  Value* Activate(Value* real, int64_t activation);
  Value* ChannelsFirst(Value* image);
  Value* ChannelsLast(Value* image);

  // Adds a node. Arithmetic on a few constant integers is done at once instead, so that shapes that
  // follow from it are known to the next step.
  Value* Add(std::string_view op, const std::vector<Value*>& inputs, Attributes attributes = {});
  std::vector<Value*> AddWithOutputs(int count, std::string_view op,
                                     const std::vector<Value*>& inputs, Attributes attributes = {});
  // Does it at once if the inputs are constant, whatever their size.
  Value* Fold(std::string_view op, const std::vector<Value*>& inputs, Attributes attributes = {});
  Expansion& expansion() { return expansion_; }

  Value* Ints(const Numbers& values) { return expansion_.Ints(values); }
  Value* Int(int64_t value) { return Like(DType::kInt64, static_cast<double>(value)); }
  Value* Like(DType dtype, double value) { return expansion_.Scalar(dtype, value); }
  Value* Floats(const std::vector<float>& values, const Shape& shape);
  Value* Cast(Value* tensor, DType dtype);
  Value* Dims(Value* tensor, int begin, int end);
  Value* ShapeOf(Value* tensor) { return Dims(tensor, 0, RankOf(tensor)); }
  Value* Dim(Value* tensor, int axis) { return Pick(Dims(tensor, axis, axis + 1), 0); }
  Value* Pick(Value* tensor, int64_t index, int64_t axis = 0);  // Drops the axis.
  Value* Join(const std::vector<Value*>& parts, int64_t axis = 0);
  Value* Reshape(Value* tensor, const Numbers& shape) { return Reshape(tensor, Ints(shape)); }
  Value* Reshape(Value* tensor, Value* shape);  // A size of 0 means 0.
  Value* Unsqueeze(Value* tensor, const Numbers& axes);
  Value* Squeeze(Value* tensor, const Numbers& axes);
  Value* Transpose(Value* tensor, const Numbers& permutation);
  Value* Slice(Value* tensor, int64_t axis, int64_t begin, int64_t end = kToTheEnd);
  Value* Reduce(std::string_view op, Value* tensor, const Numbers& axes, bool keeps_dims);
  Value* Filled(Value* scalar, Value* shape);
  Value* CountUpTo(Value* limit);
  Value* Plus(Value* tensor, Value* addend);  // `addend` may be null.

  // These throw unless the answer is known when the model is compiled.
  static int RankOf(const Value* tensor);
  static int64_t SizeOf(const Value* tensor, int axis);
  static void RequireRank(const Value* tensor, int rank);

  static constexpr int64_t kToTheEnd = std::numeric_limits<int64_t>::max();

  // The same translation, writing into a loop's body.
  Translation Inside(Expansion& body) const { return {body, *this}; }

 private:
  explicit Translation(Expansion& expansion);
  Translation(Expansion& body, const Translation& outer);

  void TranslateEachPart();
  Value* ChangeLayout(Value* image, const Numbers& permutation);
  std::vector<Value*> QuantizerInputs(Value* tensor, const Encoding& encoding, DType dtype);

  Expansion& expansion_;
  const Builtin& builtin_;
  std::vector<Value*> inputs_;
  std::vector<Encoding> encodings_;
  std::vector<DType> output_types_;
  std::vector<Value*> results_;
  std::vector<const Value*> added_;
  bool has_main_ = false;
};

Numbers CountingNumbers(int64_t begin, int64_t end);
// The numbers in a constant, or nothing.
std::optional<Numbers> NumbersIn(const Value* value);

}  // namespace lamina::tflite
