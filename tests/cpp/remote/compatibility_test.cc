// Working with the peers of other releases.

#include <gtest/gtest.h>

#include "remote/added_fields.h"
#include "remote/client/agent_abilities.h"
#include "remote/frame.h"

namespace lamina::remote {

// A request as a later release might have it: one old field, then a number and a list of tables.
struct LaterRequest {
  BenchOptions options;
  int32_t patience = 5;
  std::vector<KnownVariant> variants;
};
auto FieldsOf(TableOf<LaterRequest> auto& x) { return std::tie(x.options, x.patience, x.variants); }
template <>
inline constexpr size_t kFirstFieldCount<LaterRequest> = 1;

namespace {

// Counts up by `step` through the fields of the first protocol, as the stored recordings do.
template <typename T>
void FillFirstFields(T& value, int step, int& next) {
  if constexpr (std::is_enum_v<T>) {
    value = static_cast<T>(step);
  } else if constexpr (std::is_arithmetic_v<T>) {
    value = static_cast<T>(next += step);
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = std::to_string(next += step);
  } else if constexpr (std::is_same_v<T, Shape>) {
    value = {next += step, 2};
  } else if constexpr (requires { value.begin(); }) {
    if constexpr (WireList<T>) value.resize(2);
    for (auto& element : value) FillFirstFields(element, step, next);
  } else {
    [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      (FillFirstFields(std::get<kIndex>(FieldsOf(value)), step, next), ...);
    }
    (std::make_index_sequence<kFirstFieldCount<T>>());
  }
}

std::vector<Message> FirstMessages(int step) {
  std::vector<Message> messages = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::vector<Message>{Message(std::in_place_index<kIndex>)...};
  }
  (std::make_index_sequence<kFirstMessageCount>());
  int next = 0;
  for (Message& message : messages) {
    std::visit([&](auto& held) { FillFirstFields(held, step, next); }, message);
  }
  return messages;
}

std::vector<Message> RecordedMessages(const std::string& name) {
  return DecodeFrames(MapFile("tests/fixtures/protocol-1/" + name + ".frames").bytes);
}

TEST(FirstProtocol, EveryFieldOfItsRecordingsKeepsItsMeaning) {
  for (const auto& [name, step] : {std::pair("counting", 1), std::pair("zeros", 0)}) {
    const std::vector<Message> recorded = RecordedMessages(name);
    const std::vector<Message> expected = FirstMessages(step);
    ASSERT_EQ(recorded.size(), expected.size());
    for (size_t type = 0; type < expected.size(); ++type) {
      EXPECT_EQ(recorded[type].index(), type);
      EXPECT_EQ(Encode(recorded[type]).payload, Encode(expected[type]).payload)
          << name << ": a field of message " << type << " was changed, or put before another";
    }
  }
}

TEST(FirstProtocol, ItsAbsentFieldsAreZeroAndLaterOnesKeepTheirDefaults) {
  const std::vector<Message> recorded = RecordedMessages("zeros");
  EXPECT_EQ(std::get<Failure>(recorded[1]).kind, ErrorKind::kInvalid);
  EXPECT_FALSE(std::get<RunJob>(recorded[5]).options.advance);
  EXPECT_EQ(std::get<Description>(recorded[2]).machine.features, -1);
  const Description none{{.features = 0}};
  EXPECT_EQ(DecodeAs<Description>(Encode(none)).machine.features, 0);
}

TEST(FirstProtocol, ItsPeersAreGreetedWithTheNumbersThatTheyDemand) {
  EXPECT_EQ(OwnHello().oldest_protocol, 1);
  EXPECT_EQ(OwnHello().oldest_program_format, 1);
}

TEST(Versions, NeedOnlyOverlap) {
  EXPECT_NO_THROW(CheckVersions(OwnHello(), {1, 1, "0.1.0"}));
  EXPECT_NO_THROW(CheckVersions(OwnHello(), {kProtocolVersion, 1, "9.0.0", 99, 99}));
  EXPECT_THROW(CheckVersions(OwnHello(), {kProtocolVersion + 1, 1, "9.0.0", 99, 99}), Error);
  EXPECT_THROW(CheckVersions({1, 98, "9.0.0", 99, 99}, OwnHello()), Error);
}

TEST(Versions, AreReadBackFromWhatAnAgentPrints) {
  const auto first = ParseVersionLine("lamina-agent 0.1.0 (protocol 1, program format 1)");
  EXPECT_EQ(first.value().ToString(), "0.1.0 (protocol 1, program format 1)");
  const Hello later{2, 3, "9.0.0", 14, 15};
  EXPECT_EQ(later.ToString(), "9.0.0 (protocol 2 to 14, program format 3 to 15)");
  EXPECT_TRUE(SameOnTheWire(ParseVersionLine("lamina-agent " + later.ToString()).value(), later));
  for (const char* line : {"", "lamina-agent 1.0 (protocol", "sh: lamina-agent: not found"}) {
    EXPECT_FALSE(ParseVersionLine(line)) << line;
  }
}

TEST(LaterPeers, MayNameTargetsAndErrorsThatAreNotKnownHere) {
  const Description machine{{.target = static_cast<Target>(200)}};
  EXPECT_EQ(DecodeAs<Description>(Encode(machine)).machine.target, Target::kGeneric);
  EXPECT_EQ(DecodeAs<Failure>(Encode(Failure{static_cast<ErrorKind>(200)})).kind,
            ErrorKind::kDevice);
}

TEST(AddedFields, CountAsSetOnlyAwayFromTheirDefaults) {
  const auto set_paths = [](const LaterRequest& request) {
    std::vector<std::string> paths;
    for (const AddedField& field : AddedFieldsOf(request)) {
      if (field.is_set) paths.push_back(field.path);
    }
    return Join(paths, " ");
  };
  EXPECT_EQ(set_paths({.options = {.repeat = 3}}), "");
  EXPECT_EQ(set_paths({.patience = 0}), "1");
  EXPECT_EQ(set_paths({.variants = {{.op = "Conv"}}}), "2 2.1");
}

TEST(AddedFields, AreNamedAfterTheirOptions) {
  const ProfileOptions profile;
  EXPECT_EQ(OptionNameOf(profile, &profile.isolated), "isolated");
  const SessionOptions session;
  EXPECT_EQ(OptionNameOf(session, &session.asked.cores), "cores");
}

// One call of a tuned variant, and an agent that has all of this build.
struct AgentAbilitiesTest : testing::Test {
  AgentAbilitiesTest() {
    program.tensors.push_back({.name = "x", .dtype = DType::kFloat16});
    program.calls.push_back({.op = "Softmax", .def = &softmax, .opset = 13, .variant = &tuned});
    program.calls[0].provenance.name = "scores";
    program.calls[0].attrs.Set("axis", int64_t{1});
  }

  std::string Refusal() const { return AgentAbilities(hello, agent).WhyNot(program).value_or(""); }
  void ExpectRefusal(std::string_view words) const {
    EXPECT_NE(Refusal().find(words), std::string::npos) << Refusal();
  }

  const OpDef& softmax = *BuiltInRegistry()->FindOp("Softmax");
  const Variant& tuned = *BuiltInRegistry()->FindVariant("softmax.vector", "Softmax", 1);
  ProgramDef program;
  Hello hello = OwnHello();
  Abilities agent = OwnAbilities();
};

TEST_F(AgentAbilitiesTest, WhatAProgramNeedsIsRefusedByName) {
  EXPECT_EQ(Refusal(), "");
  program.calls[0].parameters = {{"rows", 4}};
  hello.newest_program_format = 1;
  ExpectRefusal("lacks program format 2");
  for (KnownVariant& variant : agent.variants) variant.packing_version = 7;
  ExpectRefusal("lacks the kernel 'softmax.vector' with packing version 1, which layer 'scores'");
  ExpectRefusal("compile the model for that machine");
  program.functions.push_back({.code = {{.opcode = Opcode::kLoopEnd}}});
  agent.opcode_count = static_cast<int32_t>(Opcode::kLoopEnd);
  ExpectRefusal("lacks the instruction loop_end");
  std::erase(agent.dtypes, static_cast<int32_t>(DType::kFloat16));
  ExpectRefusal("lacks the element type float16, which tensor 'x' needs");
  agent.operators = {{"Softmax", "axis_order"}};
  ExpectRefusal("lacks the attribute 'axis' of Softmax");
  agent.newest_opset = 12;
  ExpectRefusal("lacks opset 13");
  agent.operators.clear();
  ExpectRefusal("lacks the operator Softmax");
}

TEST_F(AgentAbilitiesTest, AnAgentOfTheFirstProtocolHasWhatItsReleaseHad) {
  hello = {1, 1, "0.1.0"};
  agent = {};
  EXPECT_EQ(Refusal(), "");
  const AgentAbilities released(hello, agent);
  EXPECT_EQ(released.newest_program_format(), 1);
  EXPECT_EQ(released.WhyNot(ProfileJob{.options = {.counters = true}}), std::nullopt);
  const FeedJob bfloat16{.inputs = {{static_cast<DType>(16)}}};
  EXPECT_NE(released.WhyNot(bfloat16).value_or("").find("bfloat16"), std::string::npos);
  EXPECT_TRUE(released.WhyNot(Alive{}));
}

TEST(FirstRelease, AllThatItHadIsStillHere) {
  const Abilities released = FirstReleaseAbilities();
  EXPECT_EQ(released.operators.size(), 204U);
  EXPECT_EQ(released.variants.size(), 91U);
  for (const KnownOperator& op : released.operators) {
    EXPECT_NE(BuiltInRegistry()->FindOp(op.name), nullptr) << op.name;
  }
  for (const auto& [id, op, packing_version] : released.variants) {
    EXPECT_NE(BuiltInRegistry()->FindVariant(id, op, packing_version), nullptr) << id;
  }
}

TEST_F(AgentAbilitiesTest, ARetiredPackingIsChosenAgainForAnAgentThatLacksItsSuccessor) {
  std::array<Variant, 2> versions = {tuned, tuned};
  versions[0].retired = true;
  versions[1].packing_version = 2;
  const auto registry = std::make_shared<Registry>();
  registry->Add(std::span(&softmax, 1));
  registry->Add(versions);
  const auto choosable = [&] {
    std::vector<int> packings;
    const auto restricted = AgentAbilities(hello, agent).Restrict(registry);
    for (const Variant* variant : restricted->variants()) {
      if (!variant->retired) packings.push_back(variant->packing_version);
    }
    return packings;
  };
  EXPECT_EQ(choosable(), std::vector{1});
  agent.variants.push_back({"softmax.vector", "Softmax", 2});
  EXPECT_EQ(choosable(), std::vector{2});
  agent.variants.clear();
  EXPECT_TRUE(choosable().empty());
}

}  // namespace
}  // namespace lamina::remote
