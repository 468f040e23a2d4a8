#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace lamina {

// A node of the user's model.
struct Layer {
  std::string id;  // Unique and stable: the ONNX name where that is unique.
  std::string op_type;
  // Its module and operation, as in "/model/layers.0/q_proj/linear", where the exporter gave them
  // apart from the name.
  std::string scope;
};

// A layer that no kernel computes.
struct RemovedLayer {
  std::string id;
  std::string reason;  // "folded", "alias", "dead" or "same as ID".
};

// Which of the user's layers a piece of work stands for. Every layer is in the `layers` of exactly
// one call, or is removed.
struct Provenance {
  std::string name;  // The row's name: the id of the main layer, or one derived from a tensor.
  std::vector<std::string> layers;
  std::vector<std::string> shared_layers;  // Listed elsewhere, but partly computed here.
  std::string cause;                       // Why the compiler inserted this work, if it did.
};

// How to read an integer tensor as the float tensor that it stands for.
struct Quantization {
  float scale = 1;
  int32_t zero_point = 0;
  std::string float_name;  // The ONNX tensor that was quantised.
};

}  // namespace lamina
