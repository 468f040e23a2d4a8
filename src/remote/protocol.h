#pragma once

// What a client and an agent say to each other.
//
// The client sends Hello, and the agent answers with its own and then Description. After that the
// client sends one job at a time. The agent answers Ready if it wants the job's data, and ends the
// job with Done or Failure. Tensors and programs travel in data frames, after the message that
// describes them.

#include <string>
#include <variant>
#include <vector>

#include "session/session.h"

namespace lamina::remote {

// Peers must have the same one. Raise it with any change to a message, or to a type inside one.
inline constexpr int32_t kProtocolVersion = 1;

// Hello and Failure never change, so that any two releases can tell that they differ.
struct Hello {
  int32_t protocol_version = 0;
  int32_t program_version = 0;
  std::string release;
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

// A frame's type is the position here, so the first two must stay where they are.
using Message = std::variant<Hello, Failure, Description, LoadJob, FeedJob, RunJob, BenchJob,
                             ProfileJob, DescribeGpu, Unload, Cancel, Ready, Alive, Done, Note,
                             Progress, Captured, Outputs, BenchSamples, ProfileSamples>;

Hello OwnHello();
// Throws, giving both versions and the remedy, unless the two can work together.
void CheckVersions(const Hello& client, const Hello& agent);

Failure FailureFrom(const Error& error);
[[noreturn]] void ThrowFailure(const Failure& failure);

TensorHeader HeaderOf(const TensorView& tensor);
// Checks the header, and gives its type and shape with no data.
TensorView ViewOf(const TensorHeader& header);

}  // namespace lamina::remote
