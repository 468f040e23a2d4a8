#pragma once

// Which of a model's outputs become its next run's inputs.

#include <map>
#include <string>
#include <vector>

#include "lamina/program.h"

namespace lamina {

// After each run, an output becomes an input. Both are positions among the model's ports.
struct State {
  int32_t output = 0;
  int32_t input = 0;
  bool is_automatic = false;  // Lamina paired them by their names.
  // The program itself writes the new value over the input's memory, where the output then lies.
  // Otherwise the output is copied between runs, and may change its shape.
  bool is_planned = false;
};

// Whether the names differ by one of the marks that exporters give to a state's two ends.
bool AreNamedAsState(std::string_view output, std::string_view input);

// `named` has input names by output name. With `automatic`, other ports pair up if their names,
// types and shapes fit. Throws for a named pair that cannot work, or if there is no pair at all.
std::vector<State> PairPorts(const std::vector<PortInfo>& outputs,
                             const std::vector<PortInfo>& inputs,
                             const std::multimap<std::string, std::string>& named, bool automatic);

// Throws, naming both, unless the output's values can be the input's.
void CheckCanCarry(const PortInfo& output, const PortInfo& input);

}  // namespace lamina
