#pragma once

#include <memory>

#include "program/program.h"

namespace lamina {

// Only Verify can make one, so executors may trust every index, offset and shape in it.
class VerifiedProgram {
 public:
  const ProgramDef& def() const { return def_; }

 private:
  friend std::shared_ptr<const VerifiedProgram> Verify(ProgramDef program);
  explicit VerifiedProgram(ProgramDef def) : def_(std::move(def)) {}

  ProgramDef def_;
};

std::shared_ptr<const VerifiedProgram> Verify(ProgramDef program);

}  // namespace lamina
