#pragma once

#include "graph/composite.h"
#include "graph/lists.h"

// The models and encoders of ai.onnx.ml keep their weights in attributes. They become operators
// with constant inputs, which are counted as weights and mapped from the program.
namespace lamina::onnx {

std::span<const Composite> MlModelComposites();
std::span<const Composite> MlEncoderComposites();

// The input as a matrix of this type, with a row for each sample.
Value* SampleRows(Expansion& steps, DType dtype);

}  // namespace lamina::onnx
