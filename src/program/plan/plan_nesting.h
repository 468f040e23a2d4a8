#pragma once

#include "program/program.h"

namespace lamina {

// How the operands of a view, Concat, Split or Slice lie inside one another. When they are placed
// that way, the call has nothing left to do.
struct Nesting {
  struct Part {
    TensorId tensor = kNoTensor;
    int64_t offset_bytes = 0;  // Of its first element, within the whole.
  };

  TensorId whole = kNoTensor;
  std::vector<Part> parts;  // Empty tensors are left out.
  // The parts are ranges of the last axis, and so need a pitch. Otherwise each is contiguous.
  bool by_columns = false;
};

// Nothing for other operators, and where no offset and pitch can describe the parts.
std::optional<Nesting> FindNesting(const ProgramDef& program, const Call& call);

// Where `part` lies when the whole lies at `whole`. Contiguous parts need a dense whole.
std::optional<Placement> PlacePart(const ProgramDef& program, const Nesting& nesting,
                                   const Nesting::Part& part, const Placement& whole);

}  // namespace lamina
