#pragma once

#include <vector>

#include "measure/feed.h"
#include "program/program.h"

namespace lamina {

// Finds the calls that some of a model's inputs bear on.
class InputInfluence {
 public:
  enum class Of : uint8_t { kValues, kValuesAndShapes };

  InputInfluence(const ProgramDef& program, const std::vector<int>& inputs,
                 const std::vector<Carry>& carries, Of of);

  bool Reaches(CallId call) const { return HasAny(program_.calls[call].inputs); }
  // Whether they decide the call's branch, its trip count or the size of its result.
  bool Decides(CallId call) const { return decided_[call]; }

 private:
  bool Has(TensorId id) const { return id != kNoTensor && influenced_[id]; }
  bool HasAt(const std::vector<TensorId>& ids, size_t i) const {
    return i < ids.size() && Has(ids[i]);
  }
  bool HasAny(const std::vector<TensorId>& ids) const;
  void Mark(TensorId id, bool influenced);
  void Spread(const Function& function);
  void SpreadOverKernel(CallId id);
  void SpreadOverControl(CallId id, const Function& body);

  const ProgramDef& program_;
  Of of_;
  std::vector<bool> influenced_;
  std::vector<bool> decided_;
  bool changed_ = false;
};

// The call that the error's message starts by naming, or -1.
CallId FailedCall(const ProgramDef& program, const Error& error);

// Those of `inputs` whose values or shapes reach the call. All of them, if it is -1.
std::vector<int> InputsBehind(const ProgramDef& program, CallId call, std::vector<int> inputs);

}  // namespace lamina
