#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "remote/client/check_replies.h"
#include "remote/client/transport.h"
#include "remote/frame.h"
#include "remote/message_fields.h"

namespace lamina::remote {
namespace {

struct AnyMember {
  template <typename T>
  operator T() const;  // NOLINT(google-explicit-constructor)
};

template <typename T, typename... Given>
constexpr size_t MemberCount() {
  if constexpr (requires { T{Given{}..., AnyMember{}}; }) {
    return MemberCount<T, Given..., AnyMember>();
  } else {
    return sizeof...(Given);
  }
}

// Gives every field a value of its own, and checks on the way that the schema lists every member.
template <typename T>
void FillFields(T& value, int& next) {
  if constexpr (std::is_enum_v<T>) {
    value = LastOf(T{});
  } else if constexpr (std::is_arithmetic_v<T>) {
    value = static_cast<T>(++next);
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = std::to_string(++next);
  } else if constexpr (std::is_same_v<T, Shape>) {
    value = {++next, 2};
  } else if constexpr (requires { value.begin(); }) {
    if constexpr (requires { value.resize(2); }) value.resize(2);
    for (auto& element : value) FillFields(element, next);
  } else {
    size_t members = MemberCount<T>();
    if constexpr (std::is_same_v<T, SessionOptions>) {
      // `asked` stands for its rows that travel, which are all its members but these and `machine`.
      members += MemberCount<ModuleOptions>() - OptionTable<ModuleOptions>::kHostRows - 2;
    }
    EXPECT_EQ(std::tuple_size_v<decltype(FieldsOf(value))>, members)
        << "message_fields.h leaves out a member: " << __PRETTY_FUNCTION__;
    std::apply([&](auto&... members) { (FillFields(members, next), ...); }, FieldsOf(value));
  }
}

template <typename... Types>
std::vector<Message> FilledMessages(const std::variant<Types...>& /*any*/) {
  std::vector<Message> messages = {Types{}...};
  int next = 0;
  for (Message& message : messages)
    std::visit([&](auto& held) { FillFields(held, next); }, message);
  return messages;
}

std::vector<std::byte> RecordingOf(const std::vector<Message>& messages) {
  std::vector<std::byte> bytes;
  for (const Message& message : messages) {
    const Frame frame = Encode(message);
    const FrameHeader header{.type = frame.type,
                             .payload_bytes = static_cast<uint32_t>(frame.payload.size())};
    const auto header_bytes = std::as_bytes(std::span(&header, 1));
    bytes.insert(bytes.end(), header_bytes.begin(), header_bytes.end());
    bytes.insert(bytes.end(), frame.payload.begin(), frame.payload.end());
  }
  return bytes;
}

TEST(Protocol, EveryMemberOfEveryMessageArrives) {
  const std::vector<Message> sent = FilledMessages(Message{});
  const std::vector<Message> received = DecodeFrames(RecordingOf(sent));
  EXPECT_EQ(RecordingOf(received), RecordingOf(sent));
  EXPECT_EQ(std::get<Hello>(received[0]).release, "3");
  const size_t samples = Message(ProfileSamples{}).index();
  EXPECT_EQ(std::get<ProfileSamples>(received[samples]).calls[1].time_us,
            std::get<ProfileSamples>(sent[samples]).calls[1].time_us);
}

TEST(Protocol, DamagedFramesAreReadOrRefused) {
  const std::vector<std::byte> recording = RecordingOf(FilledMessages(Message{}));
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    std::vector<std::byte> damaged = recording;
    damaged[random() % damaged.size()] = static_cast<std::byte>(random());
    try {
      DecodeFrames(damaged);
    } catch (const Error& error) {
      ASSERT_EQ(error.kind(), ErrorKind::kDevice) << error.what();
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
  EXPECT_THROW(Decode(Frame{FrameTypeOf<Hello>()}), Error);
  EXPECT_THROW(Decode(Encode(BenchSamples{1, {std::nan("")}})), Error);
}

TEST(Protocol, RepliesMustFitTheProgram) {
  ProgramDef program;
  program.tensors.push_back({.dtype = DType::kFloat32, .shape = {kUnknownDim, 2}});
  program.calls.push_back({.def = AllOps()[0], .outputs = {0}});
  EXPECT_NO_THROW(CheckCaptured(program, {0, {{DType::kFloat32, {5, 2}}}}));
  EXPECT_THROW(CheckCaptured(program, {1, {{DType::kFloat32, {5, 2}}}}), Error);
  EXPECT_THROW(CheckCaptured(program, {0, {{DType::kFloat32, {5, 3}}}}), Error);
  EXPECT_THROW(CheckCaptured(program, {0, {{DType::kFloat32, {-5, 2}}}}), Error);
  EXPECT_THROW(CheckCaptured(program, {0, {{DType::kInt8, {5, 2}}}}), Error);

  ProfileSamples samples{
      .executor = ExecutorKind::kVm, .total_us = {1}, .calls = {{.time_us = {1}}}};
  EXPECT_NO_THROW(CheckSamples(program, samples));
  samples.calls[0].call = 1;
  EXPECT_THROW(CheckSamples(program, samples), Error);
  samples.calls = {{.time_us = {1, 2}}};
  EXPECT_THROW(CheckSamples(program, samples), Error);
}

TEST(Endpoint, IsTakenApart) {
  const Endpoint ssh = ParseEndpoint("ssh://pi@board.local:2222/");
  EXPECT_EQ(ssh.user + " " + ssh.host, "pi board.local");
  EXPECT_EQ(ssh.port, 2222);
  EXPECT_EQ(ParseEndpoint("tcp://[::1]:7").host, "::1");
  EXPECT_EQ(ParseEndpoint("tcp://board").port, std::nullopt);
  EXPECT_EQ(ssh.folder, "");
  EXPECT_EQ(ParseEndpoint("ssh://pi@[::1]:22/mnt/a@b/").folder, "/mnt/a@b");
  EXPECT_EQ(ParseEndpoint("adb:///data/x").folder, "/data/x");
  EXPECT_EQ(ParseEndpoint("adb://").host, "");
  EXPECT_EQ(ParseEndpoint("adb://phone:5555").host, "phone:5555");
  EXPECT_EQ(ParseEndpoint("exec:a 'b c' /").host, "a 'b c' /");
}

TEST(Endpoint, NeverHoldsAnOptionOrShellText) {
  for (const char* address : {"ssh://-oProxyCommand=x",
                              "ssh://-l@host",
                              "ssh://a;b",
                              "ssh://$(x)@host",
                              "ssh://a b",
                              "ssh://@host",
                              "ssh://host:22x",
                              "ssh://host:65536",
                              "ssh://host:",
                              "ssh://",
                              "ssh://[::1",
                              "adb://-d",
                              "ssh://host/a b",
                              "ssh://host/$HOME",
                              "adb:///a'b",
                              "tcp://host/folder",
                              "adb://a`b`",
                              "tcp://::1",
                              "tcp://host:0",
                              "exec:",
                              "board:9090",
                              ""}) {
    EXPECT_THROW(ParseEndpoint(address), Error) << address;
  }
}

}  // namespace
}  // namespace lamina::remote
