#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>

#include "kernels/registry.h"
#include "remote/protocol.h"

namespace lamina::remote {

// An agent of the first protocol does not say what it has. This is what its release had.
Abilities FirstReleaseAbilities();

// What a client may ask of one agent.
class AgentAbilities {
 public:
  AgentAbilities(const Hello& hello, const Abilities& described);

  const std::string& release() const { return hello_.release; }
  int newest_program_format() const { return hello_.program_formats().newest; }

  // The part of `registry` that the agent has, to compile with.
  std::shared_ptr<const Registry> Restrict(const std::shared_ptr<const Registry>& registry) const;

  // These give nothing if the agent can do it, and otherwise name what it lacks and the remedy.
  std::optional<std::string> WhyNot(const ProgramDef& program) const;
  std::optional<std::string> WhyNot(const Message& request) const;

 private:
  bool Has(const Variant& variant) const;
  // What the agent lacks, such as "the operator Conv".
  std::optional<std::string> Lack(const Call& call) const;
  std::optional<std::string> Lack(DType dtype) const;
  std::string Refusal(std::string_view lack, std::string_view user, bool compiling_helps) const;

  Hello hello_;
  int32_t newest_opset_;
  int32_t opcode_count_;
  std::set<int32_t> dtypes_;
  std::map<std::string, std::string, std::less<>> attributes_by_op_;
  std::set<std::tuple<std::string, std::string, int32_t>> variants_;
  std::map<int32_t, std::set<std::string>> fields_by_request_;
};

}  // namespace lamina::remote
