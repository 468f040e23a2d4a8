#pragma once

#include "compiler/cost/cost_model.h"

namespace lamina {

// Chooses every call's kernel, weighing its time against the bytes of its packed weights. Memory
// planning may then trade a kernel for one with less workspace.
class KernelChooser {
 public:
  // Throws if a call has no kernel. The program's weights must not be packed.
  KernelChooser(const ProgramDef& program, const CompileOptions& options);

  // Both set the kernels of a copy of that program, and return the time of all its calls.
  // Here weights grow only where that is worth it, and are stored in one form if they can be.
  double ChooseByWorth(ProgramDef& program) const;
  // The fastest whose constants take at most `constant_bytes`; failing that, the smallest.
  double ChooseWithin(ProgramDef& program, int64_t constant_bytes) const;

  int64_t least_constant_bytes() const;

 private:
  // One way to run the calls of a group.
  struct Option {
    std::vector<KernelChoice> kernels;
    double ns = 0;
    int64_t stored_bytes = 0;  // Of the group's weights.
    bool stores_twice = false;
  };
  // Calls that share a weight which one of them could pack. Most are alone.
  struct Group {
    std::vector<CallId> calls;
    std::vector<Option> options;  // By rising size.
  };
  class GroupBuilder;

  double Apply(ProgramDef& program, const std::vector<size_t>& picks) const;

  CostModel costs_;
  std::vector<Group> groups_;
  int64_t other_constant_bytes_ = 0;  // What no choice changes.
};

}  // namespace lamina
