// One client's connection: the handshake, the queue, uploads, and watching over workers.

#include <map>

#include "base/options/option_spelling.h"
#include "lamina/version.h"
#include "remote/agent/agent.h"
#include "remote/agent/child_process.h"
#include "remote/agent/job_record.h"
#include "remote/agent/program_cache.h"
#include "remote/agent/turn.h"
#include "remote/agent/worker.h"

namespace lamina::remote {
namespace {

constexpr size_t kMaxSessions = 64;
constexpr double kHeartbeatSeconds = 1;
constexpr double kDescribeSeconds = 60;
// A worker looks at its deadline only between kernels. One that overruns by this much is killed.
constexpr double kGraceSeconds = 2;
// A client may pause while it reads, to write a dump or to run a reference kernel.
constexpr double kReadingStallFactor = 12;

// Ends a job, but not the connection.
struct JobFailed {
  Failure failure;
};

[[noreturn]] void FailJob(ErrorKind kind, std::string message, bool session_lost = false) {
  throw JobFailed{{kind, std::move(message), false, session_lost}};
}

class AgentConnection {
 public:
  AgentConnection(std::unique_ptr<Stream> stream, const AgentOptions& options)
      : client_(std::move(stream), kMaxRequestBytes),
        options_(options),
        cache_(options.cache_folder, options.cache_limit_bytes) {}

  void Serve() {
    try {
      if (!Handshake()) return;
      while (const std::optional<Frame> frame = NextRequest()) Handle(*frame);
    } catch (const Error& error) {
      workers_.clear();
      SayGoodbye(error);
      throw;
    }
  }

 private:
  // Gives false for a peer that hangs up without a word, as port checks do.
  bool Handshake() {
    const Stopwatch elapsed;
    client_.stream().patience = {0, [&] { CheckHandshakeTime(elapsed, options_); }};
    const std::optional<Frame> first = client_.ReceiveUnlessClosed();
    if (!first) return false;
    const auto hello = DecodeAs<Hello>(*first);
    client_.stream().patience = {};
    Send(Encode(OwnHello()));
    CheckVersions(hello, OwnHello());
    Describe(/*with_gpu=*/false);
    return true;
  }

  // In a process of its own, since a GPU driver starts threads, which rules out forking.
  void Describe(bool with_gpu) {
    ChildProcess describer("lamina-describe", [with_gpu](Channel& parent) {
      const std::shared_ptr<Backend> local = MakeLocalBackend();
      parent.Send(Description{with_gpu ? local->InfoWithGpu() : local->info(),
                              local->default_threads(), with_gpu ? Abilities() : OwnAbilities()});
    });
    describer.channel().stream().patience = {kDescribeSeconds, [this] { KeepAlive(); }};
    std::optional<Frame> description = describer.channel().ReceiveUnlessClosed();
    if (!description) ThrowDevice("the process that describes the device {}", describer.Kill());
    Send(*description);
  }

  void SayGoodbye(const Error& error) {
    Failure failure = FailureFrom(error);
    failure.kind = ErrorKind::kDevice;
    failure.session_lost = failure.connection_lost = true;
    client_.stream().patience = {kHeartbeatSeconds};
    try {
      client_.Send(failure);
      client_.stream().FinishWriting();
    } catch (const Error&) {
      return;  // It has gone already.
    }
  }

  // Between jobs a client may be idle for as long as it likes, since it holds up nobody.
  std::optional<Frame> NextRequest() {
    while (!client_.stream().WaitUntilReadable(3600)) {
    }
    client_.stream().patience = {options_.stall_limit_seconds};
    return client_.ReceiveUnlessClosed();
  }

  Frame Receive() {
    client_.stream().patience = {options_.stall_limit_seconds};
    return client_.Receive();
  }

  void Send(const Frame& frame) {
    client_.stream().patience = {options_.stall_limit_seconds * kReadingStallFactor};
    client_.Forward(frame);
    since_sent_ = {};
  }

  void KeepAlive() {
    if (since_sent_.seconds() >= kHeartbeatSeconds) Send(Encode(Alive{}));
  }

  // While a job waits or runs, all that a client can do is cancel it or hang up.
  bool ClientCancels() {
    if (!client_.stream().WaitUntilReadable(0)) return false;
    DecodeAs<Cancel>(Receive());
    return true;
  }

  void Handle(const Frame& frame) {
    if (frame.is_unknown()) {
      return Send(
          Encode(Failure{ErrorKind::kUnsupported,
                         fmt::format("the agent (Lamina {}) does not know requests of type {}",
                                     Version(), frame.type)}));
    }
    const Message message = Decode(frame);
    if (std::holds_alternative<Cancel>(message)) return;  // Its job ended just before.
    if (std::holds_alternative<DescribeGpu>(message)) return Describe(/*with_gpu=*/true);
    if (const auto* unload = std::get_if<Unload>(&message)) {
      workers_.erase(unload->session);
      return;
    }
    const Job* job = std::visit(
        [](const auto& held) -> const Job* {
          if constexpr (requires { held.job; }) return &held.job;
          return nullptr;
        },
        message);
    if (job == nullptr) ThrowUnexpectedFrame(frame);
    try {
      Send(RunJobInTurn(*job, message, frame));
    } catch (const JobFailed& failed) {
      if (failed.failure.session_lost) {
        workers_.erase(job->session);
        options_.log(failed.failure.message);
      }
      Send(Encode(failed.failure));
    }
  }

  // Gives the frame that ends the job.
  Frame RunJobInTurn(const Job& job, const Message& message, const Frame& frame) {
    const Turn turn = WaitForTurn(job);
    JobRecord record(options_.job_log, message, platform::CurrentProcessId());
    job_time_ = {};
    const auto* load = std::get_if<LoadJob>(&message);
    if (load != nullptr) StartWorker(*load, record);
    const auto worker = workers_.find(job.session);
    if (worker == workers_.end()) {
      FailJob(ErrorKind::kDevice, "the agent does not have the job's program", true);
    }
    ToWorker(*worker->second, frame);
    Frame last = Supervise(*worker->second, job, message);
    if (load != nullptr && last.holds<Failure>()) workers_.erase(worker);
    return last;
  }

  Turn WaitForTurn(const Job& job) {
    const Stopwatch waited;
    bool told = false;
    return {options_.cache_folder, [&] {
              if (!std::exchange(told, true)) {
                Send(Encode(Note{"waiting for the device, which is running another client's job"}));
              }
              KeepAlive();
              if (ClientCancels()) FailJob(ErrorKind::kDevice, "interrupted");
              if (job.timeout_seconds > 0 && waited.seconds() > job.timeout_seconds) {
                FailJob(ErrorKind::kDevice,
                        fmt::format("timed out after {} s of waiting for another client's job",
                                    job.timeout_seconds));
              }
            }};
  }

  // A piece of an upload. It holds everyone else up, so it cannot take for ever.
  Frame NextUploadFrame() {
    KeepAlive();
    client_.stream().patience = {options_.stall_limit_seconds, [this] {
                                   if (job_time_.seconds() <= options_.time_limit_seconds) return;
                                   ThrowDevice("it passed the agent's {}",
                                               SpellOption("time_limit"));
                                 }};
    try {
      return client_.Receive();
    } catch (const Error& error) {
      RethrowWithContext(error, "the upload broke off");
    }
  }

  void StartWorker(const LoadJob& load, JobRecord& record) {
    workers_.erase(load.job.session);
    if (workers_.size() >= kMaxSessions) {
      FailJob(ErrorKind::kOverLimit,
              fmt::format("a connection may have at most {} programs loaded", kMaxSessions));
    }
    if (load.size_bytes <= 0) FailJob(ErrorKind::kInvalid, "the program is empty");
    if (load.size_bytes > options_.memory_limit_bytes) {
      FailJob(
          ErrorKind::kOverLimit,
          fmt::format("the program is {}, and the agent's {} is {}", FormatBytes(load.size_bytes),
                      SpellOption("memory_limit"), FormatBytes(options_.memory_limit_bytes)));
    }
    std::optional<SharedBytes> image = cache_.Find(load.sha256, [this] { KeepAlive(); });
    if (!image) {
      Send(Encode(Ready{}));
      image = cache_.Add(load.sha256, load.size_bytes, [this] { return NextUploadFrame(); });
      record.uploaded_bytes = load.size_bytes;
    }
    auto worker = std::make_unique<ChildProcess>(
        "lamina-worker", [&](Channel& parent) { ServeSession(parent, *image, options_); });
    worker->channel().stream().patience = {options_.stall_limit_seconds};
    workers_[load.job.session] = std::move(worker);
  }

  // A worker that has died is found out when its answer is read.
  static void ToWorker(ChildProcess& worker, const Frame& frame) {
    try {
      worker.channel().Forward(frame);
    } catch (const Error&) {
      worker.Signal(platform::Signal::kKill);
    }
  }

  static Frame FromWorker(ChildProcess& worker) {
    try {
      return worker.channel().Receive();
    } catch (const Error&) {
      FailJob(ErrorKind::kDevice, "the agent's worker process " + worker.Kill(), true);
    }
  }

  void RelayInputs(ChildProcess& worker, const FeedJob& feed) {
    for (const TensorHeader& input : feed.inputs) {
      ReceiveData([this] { return NextUploadFrame(); }, ViewOf(input).size_bytes(),
                  [&](const Frame& frame) { ToWorker(worker, frame); });
    }
  }

  // Passes on what the worker says, up to the frame that ends the job.
  Frame Supervise(ChildProcess& worker, const Job& job, const Message& message) {
    const auto* feed = std::get_if<FeedJob>(&message);
    const bool runs_model = feed == nullptr && !std::holds_alternative<LoadJob>(message);
    double limit = runs_model && ClientSetsTimeLimit(job, options_) ? job.timeout_seconds
                                                                    : options_.time_limit_seconds;
    std::optional<Stopwatch> cancelled;
    while (true) {
      if (ClientCancels()) cancelled.emplace();
      if (cancelled) worker.Signal(kCancelSignal);
      // This process sleeps while the worker measures, apart from the heartbeat.
      const int wait_ms = cancelled ? 50 : static_cast<int>(kHeartbeatSeconds * 1000);
      if (platform::WaitForInputOnEither(worker.channel().stream().input_descriptor(),
                                         client_.stream().input_descriptor(), wait_ms)) {
        Frame frame = FromWorker(worker);
        if (frame.holds<Done>() || frame.holds<Failure>()) return frame;
        Send(frame);
        if (frame.holds<Ready>() && feed != nullptr) RelayInputs(worker, *feed);
        // The run is over, and the client's time-out is not meant for a slow link.
        if (frame.holds<Outputs>()) limit = options_.time_limit_seconds;
      }
      KeepAlive();
      if (cancelled && cancelled->seconds() > kGraceSeconds) {
        FailJob(ErrorKind::kDevice, "interrupted", true);
      }
      if (job_time_.seconds() > limit + kGraceSeconds) {
        FailJob(ErrorKind::kDevice,
                fmt::format("timed out after {} s, and the agent stopped the worker", limit), true);
      }
    }
  }

  Channel client_;
  const AgentOptions& options_;
  ProgramCache cache_;
  std::map<int32_t, std::unique_ptr<ChildProcess>> workers_;  // By session.
  Stopwatch since_sent_;
  Stopwatch job_time_;
};

}  // namespace

void CheckHandshakeTime(const Stopwatch& elapsed, const AgentOptions& options) {
  if (elapsed.seconds() > options.stall_limit_seconds) {
    ThrowDevice("timed out: the client did not finish its handshake within {} s",
                options.stall_limit_seconds);
  }
}

void ServeConnection(std::unique_ptr<Stream> stream, const AgentOptions& options) {
  platform::BlockSignal(kCancelSignal);
  platform::UseDefaultAction(platform::Signal::kChildEnded);
  AgentConnection(std::move(stream), options).Serve();
}

}  // namespace lamina::remote
