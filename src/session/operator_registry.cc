#include "kernels/registry.h"
#include "runtime/custom_operators.h"

namespace lamina {

OperatorRegistry::OperatorRegistry() : impl_(BuiltInRegistry()) {}

void OperatorRegistry::Add(CustomOperator op) {
  auto extended = std::make_shared<Registry>(*impl_);
  extended->Add(MakeUsersOperator(std::move(op)));
  impl_ = std::move(extended);
}

}  // namespace lamina
