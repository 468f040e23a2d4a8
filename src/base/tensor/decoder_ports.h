#pragma once

// Knows a decoder by its ports, as the usual exporters name and shape them.

#include <optional>
#include <string>
#include <vector>

#include "lamina/program.h"

namespace lamina {

struct DecoderPorts {
  struct Pair {
    PortInfo past;
    std::string present;
    int length_axis = -1;  // -1 for a state of one size, such as a convolution's.
  };

  PortInfo tokens;
  std::string logits;
  std::vector<std::string> masks;
  std::vector<std::string> positions;
  std::vector<Pair> states;
  std::optional<PortInfo> cache_switch;  // Chooses the branch that reads the cache.
  std::optional<PortInfo> kept_logits;   // How many positions' logits to compute; 0 is all.
  std::vector<PortInfo> others;          // Those that the user gives.

  // The names of all inputs but the others, starting with the tokens.
  std::vector<std::string> supplied_inputs() const;
};

// Nothing unless the model has tokens, logits and at least one cache that grows.
std::optional<DecoderPorts> FindDecoderPorts(const std::vector<PortInfo>& inputs,
                                             const std::vector<std::string>& outputs);

// Whether that axis of an input counts the sequences of a batch, as the tokens' first does.
bool IsBatchAxis(const PortInfo& input, int axis, const PortInfo& tokens);

}  // namespace lamina
