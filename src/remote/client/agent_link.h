#pragma once

#include <atomic>
#include <exception>
#include <mutex>
#include <thread>

#include "remote/channel.h"
#include "remote/client/agent_abilities.h"
#include "remote/client/transport.h"

namespace lamina::remote {

// One job's side of the conversation.
class Exchange {
 public:
  Exchange(Channel& channel, const AgentAbilities& agent, const Control& control);

  // These throw Failure if the agent lacks something, and then the connection is still in step.
  void Send(const Message& request);
  void CheckThatAgentCanLoad(const ProgramDef& program) const;

  // With progress, as part of `total` bytes.
  void Upload(std::string_view what, std::span<const std::byte> bytes, int64_t total);

  // The next frame that is part of the job's answer. Notes and progress go to the caller's Control.
  // Throws Failure if the agent ends the job with one.
  Frame Next();
  void ExpectDone() { DecodeAs<Done>(Next()); }

  // Runs a caller's callback. If it throws, the job is cancelled, and the exception is kept until
  // the agent has ended the job, so that the connection stays in step.
  void CallBack(FunctionRef<void()> callback);
  std::exception_ptr callback_error() const { return callback_error_; }

 private:
  void AwaitFrame();
  std::optional<Frame> ReceiveAnswer();
  void CancelJob();

  Channel& channel_;
  const AgentAbilities& agent_;
  const Control& control_;
  Stopwatch since_asked_;
  int64_t uploaded_ = 0;
  bool cancelled_ = false;
  std::exception_ptr callback_error_;
};

// A connection to an agent, which a machine and its sessions share. One that has broken is opened
// again by the next job.
class AgentLink {
 public:
  AgentLink(Endpoint endpoint, const Control& control);
  ~AgentLink() { Disconnect(); }
  AgentLink(const AgentLink&) = delete;
  AgentLink& operator=(const AgentLink&) = delete;

  // Both as the agent was at first. Jobs are checked against the one that is there by then.
  const Description& description() const { return description_; }
  const AgentAbilities& abilities() const { return *first_abilities_; }

  // What the agent holds for one session.
  struct Lease {
    int32_t session = 0;
    int64_t connection = 0;  // The one on which its program was loaded; 0 if none.
  };
  Lease NewLease() { return {++sessions_}; }
  void Release(const Lease& lease) noexcept;

  // These two are for use inside a job.
  bool IsLoaded(const Lease& lease) const { return lease.connection == connections_; }
  void SetLoaded(Lease& lease) const { lease.connection = connections_; }

  // Runs one job at a time, from any thread. Errors of the connection name the address.
  void RunJob(Lease& lease, const Control& control, FunctionRef<void(Exchange&)> job);

 private:
  Description Open(const Control& control);
  void Disconnect();
  void SendUnloads();
  // Disconnects, and gives the error to report.
  Error GiveUp(const Error& error);

  const Endpoint endpoint_;
  std::unique_ptr<Command> command_;
  std::unique_ptr<Channel> channel_;
  int64_t connections_ = 0;
  Description description_;
  std::shared_ptr<const AgentAbilities> first_abilities_;
  std::shared_ptr<const AgentAbilities> present_abilities_;
  std::atomic<int32_t> sessions_ = 0;

  std::mutex job_mutex_;
  std::atomic<std::thread::id> job_thread_;
  // A session may end in the middle of another's job, when nothing can be sent.
  std::mutex released_mutex_;
  std::vector<int32_t> released_;
};

}  // namespace lamina::remote
