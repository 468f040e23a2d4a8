// What a module does with the tensors that it carries from run to run.

#include "base/error.h"
#include "session/module_impl.h"
#include "session/tensor_conversion.h"

namespace lamina {

void Module::Impl::PassStateTo(ModelInputs& inputs) {
  if (!feed_is_current_ || runs_ == 0 || inputs.has_sequences()) return;
  for (const auto& carry : inputs.carries()) {
    if (inputs.IsPlanned(carry.input)) {
      inputs.LeaveStateInSession(carry.input);
    } else if (has_outputs_) {
      inputs.KeepState(carry.input, DenseCopy(output(carry.output)));
    }
  }
}

void Module::Impl::FetchStateInto(ModelInputs& inputs) {
  for (const int32_t input : inputs.states_in_session()) {
    inputs.KeepState(input, session_->ReadState(input, control()));
  }
}

TensorView Module::Impl::output(int index) {
  if (!has_outputs_) ThrowInvalid("there are no outputs until the module has run");
  if (outputs_[index].present()) return outputs_[index];
  for (const State& state : def().states) {
    if (!state.is_planned || state.output != index || fetched_outputs_.contains(index)) continue;
    fetched_outputs_.emplace(index, session_->ReadState(state.input, control()));
  }
  return ViewOf(fetched_outputs_.at(index));
}

Tensor Module::Impl::GetState(std::string_view name) {
  const auto carry = inputs_.CarryTo(name);
  const bool has_run = feed_is_current_ && runs_ > 0;
  if (inputs_.IsPlanned(carry.input) && (has_run || inputs_.IsInSession(carry.input))) {
    return session_->ReadState(carry.input, control());
  }
  if (has_run && has_outputs_) return DenseCopy(output(carry.output));
  return DenseCopy(ViewOf(inputs_.FirstState(carry.input)));
}

Tensor Module::GetState(std::string_view input) const { return impl_->GetState(input); }

void Module::SetState(std::string_view input, const Tensor& value) {
  impl_->inputs().CarryTo(input);
  SetInput(input, value.defined() ? DenseCopy(ViewOf(value)) : value);
}

void Module::ResetState() { impl_->ChangeInputs().ResetStates(); }

}  // namespace lamina
