#include "program/plan/total_memory.h"

#include <set>

#include "program/bounded/static_prefix.h"
#include "program/bounded/vm_account.h"
#include "program/plan/plan_account.h"
#include "program/plan/strips.h"
#include "program/state.h"

namespace lamina {
namespace {

// What each item costs, with the heap's own overhead. A test holds their sum against the heap.
constexpr int64_t kBytesPerProgram = 4096;
constexpr int64_t kBytesPerTensor = 512;
constexpr int64_t kBytesPerCall = 2048;
constexpr int64_t kBytesPerOperand = 192;
constexpr int64_t kBytesPerStrip = 128;
constexpr int64_t kBytesPerName = 96;

// Names and attributes exist both in the file and as loaded.
int64_t NameBytes(const std::string& name) { return kBytesPerName + 2 * std::ssize(name); }

int64_t NameBytes(const std::vector<std::string>& names) {
  int64_t bytes = 0;
  for (const std::string& name : names) bytes += NameBytes(name);
  return bytes;
}

int64_t AttributeBytes(const Attribute& attribute) {
  const auto value_bytes = []<typename T>(const T& value) -> int64_t {
    if constexpr (std::is_arithmetic_v<T>) {
      return 0;
    } else if constexpr (std::is_same_v<T, Tensor>) {
      return 2 * value.size_bytes();
    } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
      return NameBytes(value);
    } else {
      return 2 * std::ssize(std::as_bytes(std::span(value)));
    }
  };
  return 2 * NameBytes(attribute.name) + std::visit(value_bytes, attribute.value);
}

int64_t CallTableBytes(const Call& call) {
  const Provenance& provenance = call.provenance;
  int64_t bytes = kBytesPerCall +
                  kBytesPerOperand * (std::ssize(call.inputs) + std::ssize(call.outputs)) +
                  NameBytes(provenance.name) + NameBytes(provenance.layers) +
                  NameBytes(provenance.shared_layers);
  for (const Attribute& attribute : call.attrs.entries()) bytes += AttributeBytes(attribute);
  return bytes;
}

// The program's description as stored and as loaded, and what one executor prepares.
int64_t RuntimeBytes(const ProgramDef& program, const StaticPlan* plan) {
  int64_t bytes = kBytesPerProgram + NameBytes(program.symbols);
  for (const TensorDef& tensor : program.tensors)
    bytes += kBytesPerTensor + 2 * NameBytes(tensor.name);
  for (const Call& call : program.calls) bytes += CallTableBytes(call);
  for (const Layer& layer : program.layers) {
    bytes += NameBytes(layer.id) + NameBytes(layer.op_type) +
             (layer.scope.empty() ? 0 : NameBytes(layer.scope));
  }
  for (const DeclinedRewrite& declined : program.declined) {
    bytes += NameBytes(declined.layer) + NameBytes(declined.rewrite) + NameBytes(declined.reason);
  }
  for (const RemovedLayer& layer : program.removed_layers)
    bytes += NameBytes(layer.id) + NameBytes(layer.reason);
  if (plan == nullptr) return bytes;
  for (const Chain& chain : plan->chains) {
    bytes += kBytesPerStrip * std::ssize(ScheduleStrips(program, *plan, chain).value().strips);
  }
  return bytes;
}

}  // namespace

int64_t TotalMemory::total_bytes() const {
  int64_t sum = 0;
  for (const int64_t part :
       {constant_bytes, arena_bytes, io_bytes, state_bytes, texture_bytes, runtime_bytes}) {
    sum = CheckedAdd(sum, part);
  }
  return sum;
}

std::string FormatExactBytes(int64_t bytes) {
  return fmt::format("{} ({} bytes)", FormatBytes(bytes), bytes);
}

std::string DescribeParts(const TotalMemory& total, std::string_view arena_name) {
  const std::pair<std::string_view, int64_t> parts[] = {
      {"weights", total.constant_bytes},      {arena_name, total.arena_bytes},
      {"inputs and outputs", total.io_bytes}, {"state", total.state_bytes},
      {"textures", total.texture_bytes},      {"Lamina's tables", total.runtime_bytes}};
  std::vector<std::string> texts;
  for (const auto& [name, size] : parts) {
    if (size > 0) texts.push_back(fmt::format("{} {}", name, FormatBytes(size)));
  }
  return Join(texts, ", ");
}

int64_t ConstantBytes(const ProgramDef& program) {
  std::set<std::pair<const std::byte*, size_t>> seen;
  int64_t bytes = 0;
  for (const TensorDef& tensor : program.tensors) {
    const std::span<const std::byte> data = tensor.data.bytes;
    // Packings that have only their sizes all start at one address.
    if (tensor.is_packed || seen.emplace(data.data(), data.size()).second) {
      bytes = CheckedAdd(bytes, std::ssize(data));
    }
  }
  return bytes;
}

TotalMemory UnplannedTotal(const ProgramDef& program) {
  return {.constant_bytes = ConstantBytes(program),
          .state_bytes = StateBytes(program),
          .runtime_bytes = RuntimeBytes(program, nullptr),
          .source_constant_bytes = program.source_constant_bytes};
}

TotalMemory PlannedTotal(const ProgramDef& program, const StaticPlan& plan) {
  const MemoryAccount account = AccountMemory(program, plan);
  return {.constant_bytes = account.constant_bytes,
          .arena_bytes = account.arena_bytes,
          .io_bytes = account.io_bytes,
          .state_bytes = StateBytes(program),
          .texture_bytes = account.texture_bytes,
          .runtime_bytes = RuntimeBytes(program, &plan),
          .source_constant_bytes = program.source_constant_bytes,
          .total_budget_bytes = plan.total_budget_bytes};
}

TotalMemory PlannedTotal(const ProgramDef& program, const VmPlan& plan) {
  TotalMemory total = UnplannedTotal(program);
  total.arena_bytes = plan.arena_bytes;
  total.io_bytes = VmIoBytes(program, plan);
  total.total_budget_bytes = plan.total_budget_bytes;
  if (plan.prefix) {
    total.runtime_bytes += RuntimeBytes(PrefixProgram(program, *plan.prefix), &plan.prefix->plan);
  }
  return total;
}

}  // namespace lamina
