#pragma once

#include <memory>

#include "api/debug/matching.h"
#include "lamina/runtime.h"
#include "report/compare/discrepancy.h"

namespace lamina {

// The values that one matched tensor, or one output, took in one run of the model.
struct ObservedValues {
  std::vector<RealTensor> values;  // Several inside a loop; none in a branch not taken.
  RowTally tally;
};

// What a model is compared with.
class Baseline {
 public:
  virtual ~Baseline() = default;

  virtual bool is_quantized() const = 0;
  virtual const std::vector<BaselineTensor>& tensors() const = 0;

  // Adds the errors of the next run. `matched` is by position in `matches`, and `outputs` by the
  // model's outputs; those that are covered by a match have no values.
  virtual void CompareRun(const std::vector<TensorMatch>& matches,
                          std::vector<ObservedValues>& matched,
                          std::vector<ObservedValues>& outputs) = 0;
};

// Runs `program` on this machine, on `module`'s inputs. With `is_twin`, it is the same model under
// the same options, so even the tensors that the compiler named can be matched.
std::unique_ptr<Baseline> MakeProgramBaseline(Module& module, const Program& program, bool is_twin);

std::unique_ptr<Baseline> MakeDumpBaseline(Module& module, const std::string& folder);

void AddDiscrepancy(const RealTensor& value, const RealTensor& expected, Discrepancy& discrepancy);

}  // namespace lamina
