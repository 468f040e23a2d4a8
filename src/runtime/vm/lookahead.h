#pragma once

#include <vector>

#include "runtime/vm/call_site.h"

namespace lamina {

// Weights that are larger than the processor's caches push the VM's own tables out of them in every
// run. A call follows a dozen pointers, and would wait for memory at each. This asks for them in
// stages, a few calls before they are needed.
class Lookahead {
 public:
  static bool IsWorthwhile(const ProgramDef& program);

  // There is a site for each of the program's calls, which is null if it has no kernel.
  Lookahead(const Registers& registers, std::vector<const CallSite*> sites)
      : registers_(registers), sites_(std::move(sites)) {}

  // `shape` is the first instruction of a call in the main function.
  void Pass(const Instruction& shape) const;

 private:
  const Registers& registers_;
  std::vector<const CallSite*> sites_;
};

}  // namespace lamina
