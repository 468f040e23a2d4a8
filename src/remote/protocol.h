#pragma once

// What a client and an agent say to each other.
//
// The client sends Hello, and the agent answers with its own and then Description. After that the
// client sends one job at a time. The agent answers Ready if it wants the job's data, and ends the
// job with Done or Failure. Tensors and programs travel in data frames, after the message that
// describes them.
//
// Any two releases work together. Messages and their fields are only ever appended. The agent's
// Description lists what it has, and the client asks for nothing else. An agent answers a request
// that it does not know with Failure, and a client skips a message that it does not know. Clients
// of the first protocol do not, so a new kind of message may only answer a new request or field.

#include <algorithm>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "remote/abilities.h"
#include "session/session.h"

namespace lamina::remote {

inline constexpr int32_t kFirstProtocol = 1;
// Protocol 2 added ranges and Abilities. An appended field or message needs no new number.
inline constexpr int32_t kProtocolVersion = 2;

struct VersionRange {
  int32_t oldest = 0;
  int32_t newest = 0;
};

// Peers of the first protocol send and read only three fields, and demand 1 in both numbers.
struct Hello {
  int32_t oldest_protocol = 0;
  int32_t oldest_program_format = 0;
  std::string release;
  int32_t newest_protocol = 0;
  int32_t newest_program_format = 0;

  VersionRange protocols() const {
    return {oldest_protocol, std::max(oldest_protocol, newest_protocol)};
  }
  VersionRange program_formats() const {
    return {oldest_program_format, std::max(oldest_program_format, newest_program_format)};
  }
  // Such as "0.1.0 (protocol 1 to 2, program format 1)".
  std::string ToString() const;
};

struct Failure {
  ErrorKind kind = ErrorKind::kDevice;
  std::string message;
  bool over_budget = false;
  bool session_lost = false;     // The job's worker has gone, and the program with it.
  bool connection_lost = false;  // The agent hangs up after this.
};

struct Description {
  MachineInfo machine;
  int32_t default_threads = 1;
  Abilities abilities;  // Only in the first Description.
};

// A tensor whose elements follow.
struct TensorHeader {
  DType dtype = DType::kUndefined;
  std::vector<int64_t> dims;
};

struct Job {
  int32_t session = 0;  // The client chooses it when loading.
  double timeout_seconds = 0;
};

struct LoadJob {
  Job job;
  std::string sha256;  // Of the .lam image, in hexadecimal.
  int64_t size_bytes = 0;
  SessionOptions options;
};

struct FeedJob {
  Job job;
  std::vector<TensorHeader> inputs;
  std::vector<int32_t> sequences;
  std::vector<Carry> carries;
  uint64_t first_run = 0;
  std::vector<int32_t> omitted_states;  // Inputs that `inputs` leaves out, in rising order.
  std::vector<int32_t> kept_states;
};

struct RunJob {
  Job job;
  bool capture = false;
  CaptureOptions options;
};

struct BenchJob {
  Job job;
  BenchOptions options;
};

struct ProfileJob {
  Job job;
  ProfileOptions options;
};

// Outputs answers it. After a run, that leaves out the planned states, which stay on the device.
struct ReadStateJob {
  Job job;
  int32_t input = 0;
};

// Outputs answers it, with the new tokens and then the logits.
struct DecodeJob {
  Job job;
  DecodeRequest request;
};

struct MeasureDecoderJob {
  Job job;
  DecodingWork work;
};

// Asks for a Description that includes the GPU. It does not wait in the queue.
struct DescribeGpu {};

// These two have no answer of their own.
struct Unload {
  int32_t session = 0;
};
struct Cancel {};

struct Ready {};
struct Alive {};  // Sent every second while there is nothing else to say.
struct Done {};

struct Note {
  std::string text;
};

struct Progress {
  std::string what;
  int64_t done = 0;
  int64_t total = 0;
};

struct Captured {
  int32_t call = 0;
  std::vector<TensorHeader> outputs;
};

struct Outputs {
  std::vector<TensorHeader> tensors;
};

// A frame's type is the position here, so a new message goes at the end.
using Message = std::variant<Hello, Failure, Description, LoadJob, FeedJob, RunJob, BenchJob,
                             ProfileJob, DescribeGpu, Unload, Cancel, Ready, Alive, Done, Note,
                             Progress, Captured, Outputs, BenchSamples, ProfileSamples,
                             ReadStateJob, DecodeJob, MeasureDecoderJob, DecodingSamples>;

// What a client sends after its Hello. A message with a Job is one by itself.
template <typename T>
inline constexpr bool kIsRequest = requires(T message) {
  message.job;
}
|| std::is_same_v<T, DescribeGpu> || std::is_same_v<T, Unload> || std::is_same_v<T, Cancel>;

Hello OwnHello();
// Reads what `lamina-agent --version` prints.
std::optional<Hello> ParseVersionLine(const std::string& line);
// Whether the two have a protocol and a program format in common.
bool CanWorkTogether(const Hello& client, const Hello& agent);
// Throws, giving both versions and the remedy, unless the two can work together.
void CheckVersions(const Hello& client, const Hello& agent);

Failure FailureFrom(const Error& error);
[[noreturn]] void ThrowFailure(const Failure& failure);

TensorHeader HeaderOf(const TensorView& tensor);
// Checks the header, and gives its type and shape with no data.
TensorView ViewOf(const TensorHeader& header);

}  // namespace lamina::remote
