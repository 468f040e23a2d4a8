#pragma once

#include <vector>

#include "program/program.h"

namespace lamina {

enum class ControlKind { kNone, kIf, kLoop, kScan, kFunction };

ControlKind ControlKindOf(std::string_view op);

// How Scan walks one of its inputs, or stacks one of its outputs.
struct ScanAxis {
  int64_t axis = 0;  // May count from the end.
  bool reversed = false;
};

// The operands of a Loop or a Scan, in common terms.
//
//                    Loop                           Scan
//   call inputs      trips?, condition?, carried    carried, scanned
//   body parameters  trip, condition, carried       carried, a slice of each scanned
//   body results     condition, carried, slices     carried, slices
//   call outputs     carried, stacked slices        carried, stacked slices
struct LoopSignature {
  bool is_scan = false;
  int carried = 0;
  std::vector<ScanAxis> scanned;
  std::vector<ScanAxis> stacked;

  int first_carried_input() const { return is_scan ? 0 : 2; }
  int first_carried_result() const { return is_scan ? 0 : 1; }
};

// From a slice to a stack of them, and back.
Shape WithAxisInserted(const Shape& shape, int axis, int64_t dim);
Shape WithAxisRemoved(const Shape& shape, int axis);

// Throws if the call's attributes and operand counts contradict one another.
LoopSignature ReadLoopSignature(const Call& call);

}  // namespace lamina
