#pragma once

// Loading, running and measuring, as this machine and an agent both offer them. Everything above
// this interface is written once for both. Its arguments and results are plain data, and the local
// implementation checks all of them, so an agent may pass on whatever a client sent.

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "lamina/control.h"
#include "lamina/runtime.h"
#include "measure/decoding/decoding.h"
#include "measure/feed.h"
#include "measure/machine.h"
#include "measure/samples.h"
#include "program/format/program_file.h"
#include "program/verify/verify.h"
#include "runtime/executor.h"
#include "session/decoder/decode.h"

namespace lamina {

struct SessionOptions {
  ExecutorKind executor = ExecutorKind::kGraph;
  int threads = 1;
  std::vector<int> cores;  // Empty: threads are not pinned.
  // For the options that need no settling. It has no machine and no callbacks.
  ModuleOptions asked{.machine = Machine(nullptr)};
};

struct CaptureOptions {
  std::vector<CallId> calls;  // Empty: all.
  bool advance = true;        // Whether the feed moves on, as after any other run.
};

// One execution of one call, with copies of its outputs: whole, dense, and in the stored layout.
struct CapturedCall {
  CallId call = 0;
  std::vector<Tensor> outputs;
};

using CaptureSink = FunctionRef<void(const CapturedCall&)>;

// One loaded program. It stays usable after an error.
class Session {
 public:
  virtual ~Session() = default;

  // Sets all inputs, and starts from the first frame. Needed before anything runs.
  virtual void SetFeed(FeedSpec feed, const Control& control) = 0;

  // Runs once and advances the feed. The outputs are valid until the next call of any method.
  virtual std::span<const TensorView> Run(const Control& control) = 0;
  // Those of planned states may be absent, since ReadState gives them.
  // The same, passing each call to `sink` soon after it ran, producers before their consumers.
  virtual std::span<const TensorView> Capture(const CaptureOptions& options, CaptureSink sink,
                                              const Control& control) = 0;

  // A copy of a planned state, by its input, as the last run or SetFeed left it.
  virtual Tensor ReadState(int32_t input, const Control& control) = 0;

  // Both leave the feed at its first frame.
  virtual BenchSamples Benchmark(const BenchOptions& options, const Control& control) = 0;
  virtual ProfileSamples Profile(const ProfileOptions& options, const Control& control) = 0;

  // For a decoder, whose loop runs where the program is. The feed gives its other inputs, and a new
  // feed or a measurement empties its cache.
  virtual Decoded Decode(const DecodeRequest& request, const Control& control) = 0;
  virtual DecodingSamples MeasureDecoder(const DecodingWork& work, const Control& control) = 0;
};

// What a program may use if a machine is to load it.
struct Loadable {
  std::shared_ptr<const Registry> registry;
  int newest_format = kProgramFormatVersion;
};

// A machine that can run programs.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual const MachineInfo& info() = 0;
  // The same with the OpenCL device, if there is one. Finding out loads its driver, which is slow.
  virtual MachineInfo InfoWithGpu() { return info(); }
  virtual Processor processor() { return info().processor(); }
  // An agent may be of another release, and so have less.
  virtual Loadable LoadableOf(const std::shared_ptr<const Registry>& registry) {
    return {registry};
  }
  virtual std::string release() { return ""; }  // An agent's. Empty for this machine.
  // As many threads as the machine can keep running.
  virtual int default_threads() = 0;

  // Several sessions may be alive at once, and may outlive the pointer to their backend.
  virtual std::unique_ptr<Session> Load(std::shared_ptr<const VerifiedProgram> program,
                                        const SessionOptions& options, const Control& control) = 0;
};

std::shared_ptr<Backend> MakeLocalBackend();

}  // namespace lamina
