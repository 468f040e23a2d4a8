#include "capi/load.h"

#include <algorithm>

#include "capi/contents.h"
#include "program/format/program_file.h"

namespace lamina::capi {
namespace {

bool HasOp(std::span<const StoredKernel> kernels, std::string_view op) {
  return std::any_of(kernels.begin(), kernels.end(),
                     [op](const StoredKernel& kernel) { return kernel.op == op; });
}

bool HasKernel(std::span<const StoredKernel> kernels, const StoredKernel& kernel) {
  return std::find(kernels.begin(), kernels.end(), kernel) != kernels.end();
}

// Only what the program calls, since a registry of everything outweighs a small program's tables.
std::shared_ptr<const Registry> RegistryFor(std::span<const StoredKernel> called,
                                            UsersOperators users_operators) {
  auto registry = std::make_shared<Registry>();
  for (const NamedFamily<OpDef>& family : LinkedContents().op_families) {
    for (const OpDef* op : family.entries()) {
      if (HasOp(called, op->name)) registry->Add(std::span(op, 1));
    }
  }
  for (const NamedFamily<Variant>& family : LinkedContents().variant_families) {
    for (const Variant* variant : family.entries()) {
      if (HasKernel(called, {variant->op, variant->id})) registry->Add(std::span(variant, 1));
    }
  }
  for (const std::shared_ptr<const OpDef>& op : users_operators) registry->Add(op);
  return registry;
}

void RequireSelected(const StoredNeeds& needs, std::span<const StoredKernel> selection,
                     UsersOperators users_operators) {
  std::vector<std::string> lacking;
  if (needs.vm && LinkedContents().vm.make == nullptr) lacking.emplace_back("the VM");
  if (needs.gpu && LinkedContents().make_device_executor == nullptr) lacking.emplace_back("OpenCL");
  for (const StoredKernel& kernel : needs.kernels) {
    const auto is_it = [&](const auto& op) { return op->name == kernel.op; };
    if (std::any_of(users_operators.begin(), users_operators.end(), is_it)) continue;
    if (!HasOp(selection, kernel.op)) {
      std::string name = fmt::format("the operator {}", kernel.op);
      if (lacking.empty() || lacking.back() != name) lacking.push_back(std::move(name));
    } else if (kernel.variant != ReferenceVariant().id && !HasKernel(selection, kernel)) {
      lacking.push_back(fmt::format("the kernel {} for {}", kernel.variant, kernel.op));
    }
  }
  if (lacking.empty()) return;
  ThrowUnsupported("this runtime was cut down to other programs, and lacks {}",
                   Join(lacking, ", "));
}

void RefuseStrings(const ProgramDef& program) {
  for (const std::vector<Port>* ports : {&program.inputs, &program.outputs}) {
    for (const Port& port : *ports) {
      if (program.tensors[port.tensor].dtype != DType::kString) continue;
      ThrowUnsupported("'{}' holds strings, which the C API does not pass", port.name);
    }
  }
}

}  // namespace

std::shared_ptr<const VerifiedProgram> LoadImage(const SharedBytes& image,
                                                 UsersOperators users_operators) {
  const bool is_aligned = reinterpret_cast<uintptr_t>(image.bytes.data()) % kAlignment == 0;
  const SharedBytes aligned = is_aligned ? image : CopyBytes(image.text());
  const StoredNeeds needs = ReadStoredNeeds(aligned.bytes);
  if (const auto& selection = LinkedContents().selection) {
    RequireSelected(needs, *selection, users_operators);
  }
  auto program = Verify(ReadProgram(aligned, RegistryFor(needs.kernels, users_operators)),
                        LinkedContents().vm.verify_plan);
  RefuseStrings(program->def());
  return program;
}

}  // namespace lamina::capi
