#include "remote/client/agent_abilities.h"

#include "base/options/option_spelling.h"
#include "program/format/program_file.h"
#include "remote/added_fields.h"

namespace lamina::remote {

AgentAbilities::AgentAbilities(const Hello& hello, const Abilities& described) : hello_(hello) {
  const Abilities abilities =
      hello.protocols().newest == kFirstProtocol ? FirstReleaseAbilities() : described;
  newest_opset_ = abilities.newest_opset;
  opcode_count_ = abilities.opcode_count;
  dtypes_.insert(abilities.dtypes.begin(), abilities.dtypes.end());
  for (const KnownOperator& op : abilities.operators) {
    attributes_by_op_[op.name] = " " + op.attributes + " ";
  }
  for (const KnownVariant& variant : abilities.variants) {
    variants_.emplace(variant.id, variant.op, variant.packing_version);
  }
  for (const KnownRequest& request : abilities.requests) {
    fields_by_request_[request.type].insert(request.added_fields.begin(),
                                            request.added_fields.end());
  }
}

bool AgentAbilities::Has(const Variant& variant) const {
  return &variant == &ReferenceVariant() ||
         variants_.contains(
             {std::string(variant.id), std::string(variant.op), variant.packing_version});
}

std::shared_ptr<const Registry> AgentAbilities::Restrict(
    const std::shared_ptr<const Registry>& registry) const {
  struct Restricted {
    Registry registry;
    std::vector<Variant> revived;
  };
  const auto restricted = std::make_shared<Restricted>();
  restricted->registry = registry->Filtered(
      [this](const OpDef& op) { return attributes_by_op_.contains(op.name); },
      [this](const Variant& variant) { return !variant.retired && Has(variant); });
  // A retired packing beats the reference kernel, if it is the newest that the agent has.
  for (const Variant* variant : registry->variants()) {
    if (!variant->retired || !Has(*variant)) continue;
    const Variant* next =
        registry->FindVariant(variant->id, variant->op, variant->packing_version + 1);
    if (next != nullptr && !Has(*next)) restricted->revived.emplace_back(*variant).retired = false;
  }
  restricted->registry.Add(restricted->revived);
  return {restricted, &restricted->registry};
}

std::optional<std::string> AgentAbilities::Lack(const Call& call) const {
  const auto known = attributes_by_op_.find(call.op);
  if (known == attributes_by_op_.end()) return fmt::format("the operator {}", call.op);
  if (call.opset > newest_opset_) return fmt::format("opset {}", call.opset);
  for (const Attribute& attribute : call.attrs.entries()) {
    if (known->second.find(fmt::format(" {} ", attribute.name)) != std::string::npos) continue;
    return fmt::format("the attribute '{}' of {}", attribute.name, call.op);
  }
  return std::nullopt;
}

std::optional<std::string> AgentAbilities::Lack(DType dtype) const {
  if (dtype == DType::kUndefined || dtypes_.contains(static_cast<int32_t>(dtype))) {
    return std::nullopt;
  }
  return fmt::format("the element type {}", DTypeName(dtype));
}

std::string AgentAbilities::Refusal(std::string_view lack, std::string_view user,
                                    bool compiling_helps) const {
  return fmt::format(
      "the agent (Lamina {}) lacks {}, which {} needs: {}run a lamina-agent that has it; ssh:// "
      "and adb:// copy over the one that LAMINA_AGENT names",
      hello_.release, lack, user, compiling_helps ? "compile the model for that machine, or " : "");
}

std::optional<std::string> AgentAbilities::WhyNot(const ProgramDef& program) const {
  // What no choice of kernels can mend comes first, so that the remedy is one that works.
  for (const Call& call : program.calls) {
    if (call.def == nullptr) continue;
    if (const auto lack = Lack(call)) return Refusal(*lack, CallLabel(call), false);
  }
  for (const TensorDef& tensor : program.tensors) {
    if (const auto lack = Lack(tensor.dtype)) {
      return Refusal(*lack, fmt::format("tensor '{}'", tensor.name), false);
    }
  }
  for (const Function& function : program.functions) {
    for (const Instruction& instruction : function.code) {
      if (static_cast<int32_t>(instruction.opcode) < opcode_count_) continue;
      return Refusal(fmt::format("the instruction {}", OpcodeName(instruction.opcode)),
                     "this program", false);
    }
  }
  for (const Call& call : program.calls) {
    if (call.variant == nullptr || Has(*call.variant)) continue;
    const std::string kernel = fmt::format("the kernel '{}' with packing version {}",
                                           call.variant->id, call.variant->packing_version);
    return Refusal(kernel, CallLabel(call), true);
  }
  if (const int format = FormatVersionFor(program); format > newest_program_format()) {
    return Refusal(fmt::format("program format {}", format), "this program", false);
  }
  return std::nullopt;
}

std::optional<std::string> AgentAbilities::WhyNot(const Message& request) const {
  const auto known = fields_by_request_.find(static_cast<int32_t>(request.index()));
  if (known == fields_by_request_.end()) {
    return Refusal(fmt::format("requests of type {}", request.index()), "this job", false);
  }
  const auto added_fields = []<typename T>(const T& held) {
    if constexpr (kIsRequest<T>) return AddedFieldsOf(held);
    return std::vector<AddedField>();
  };
  for (const AddedField& field : std::visit(added_fields, request)) {
    if (!field.is_set || known->second.contains(field.path)) continue;
    return Refusal(field.option.empty() ? "field " + field.path + " of the request"
                                        : "the option " + SpellOption(field.option),
                   "this job", false);
  }
  if (const auto* feed = std::get_if<FeedJob>(&request)) {
    for (const TensorHeader& input : feed->inputs) {
      if (const auto lack = Lack(input.dtype)) return Refusal(*lack, "an input", false);
    }
  }
  return std::nullopt;
}

}  // namespace lamina::remote
