#pragma once

// Which tensors of a model to compare with which of a baseline: a second program, or a dump.

#include <string>
#include <vector>

#include "api/debug/quantized_tensors.h"

namespace lamina {

// A tensor's name in dumps and matches. One that the compiler made is marked, since it may be named
// after an ONNX tensor whose elements it holds in another order.
std::string NameInDumps(const TensorDef& tensor);

// A tensor that the baseline can give.
struct BaselineTensor {
  std::string name;
  Shape shape = Shape::UnknownRank();  // In the ONNX layout.
  // The baseline's tensor that is this one after a ReLU or clip, if that is its only reader.
  int32_t clipped = -1;
};

struct TensorMatch {
  TensorId tensor = kNoTensor;  // The model's.
  int32_t baseline = 0;         // A position among the baseline's tensors.
  CallId blamed_call = 0;       // Whose error it shows.
};

// Matches the outputs of `model`'s kernels by name. With `dequantize`, a quantised tensor stands in
// for the float tensor that it was made from. The result is in the order of the model's calls.
std::vector<TensorMatch> MatchTensors(const ProgramDef& model,
                                      const std::vector<BaselineTensor>& baseline, bool dequantize);

// A program's tensors by TensorId. Those that cannot be compared have no name: all but inputs and
// kernel outputs, and unless `with_made_up_names`, those that the compiler named.
std::vector<BaselineTensor> BaselineTensorsOf(const ProgramDef& program, bool with_made_up_names);

}  // namespace lamina
