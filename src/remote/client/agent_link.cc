#include "remote/client/agent_link.h"

#include <algorithm>

namespace lamina::remote {
namespace {

constexpr double kInterruptIntervalSeconds = 0.05;

template <typename T>
T ReceiveGreeting(Channel& channel) {
  Frame frame = channel.Receive();
  while (frame.holds<Alive>() || frame.is_unknown()) frame = channel.Receive();
  if (frame.holds<Failure>()) ThrowFailure(DecodeAs<Failure>(frame));
  return DecodeAs<T>(frame);
}

void RefuseJobIf(const std::optional<std::string>& reason) {
  if (reason) throw Failure{ErrorKind::kUnsupported, *reason};
}

}  // namespace

Exchange::Exchange(Channel& channel, const AgentAbilities& agent, const Control& control)
    : channel_(channel), agent_(agent), control_(control) {
  channel_.stream().patience = PatienceFor(control);
}

void Exchange::Send(const Message& request) {
  RefuseJobIf(agent_.WhyNot(request));
  channel_.Send(request);
}

void Exchange::CheckThatAgentCanLoad(const ProgramDef& program) const {
  RefuseJobIf(agent_.WhyNot(program));
}

void Exchange::Upload(std::string_view what, std::span<const std::byte> bytes, int64_t total) {
  while (!bytes.empty()) {
    // The agent may have given up, as when its disk is full.
    while (channel_.stream().WaitUntilReadable(0)) {
      if (const std::optional<Frame> frame = ReceiveAnswer()) ThrowUnexpectedFrame(*frame);
    }
    const size_t size = std::min<size_t>(bytes.size(), kMaxDataFrameBytes);
    channel_.SendData(bytes.first(size));
    bytes = bytes.subspan(size);
    uploaded_ += static_cast<int64_t>(size);
    if (control_.progress && total > kMaxDataFrameBytes) {
      CallBack([&] { control_.progress(what, uploaded_, total); });
    }
  }
}

void Exchange::CancelJob() {
  channel_.stream().patience.check = nullptr;
  if (!std::exchange(cancelled_, true)) channel_.Send(Cancel{});
}

void Exchange::CallBack(FunctionRef<void()> callback) {
  if (callback_error_) return;
  try {
    callback();
  } catch (...) {
    callback_error_ = std::current_exception();
  }
}

// Between frames, an interruption need not cost the connection.
void Exchange::AwaitFrame() {
  const double silence_limit = channel_.stream().patience.silence_seconds;
  const Stopwatch waited;
  do {
    if (control_.interrupted && since_asked_.seconds() >= kInterruptIntervalSeconds) {
      since_asked_ = {};
      CallBack([this] {
        if (control_.interrupted()) ThrowDevice("interrupted");
      });
    }
    if (callback_error_) CancelJob();
    if (waited.seconds() > silence_limit) {
      ThrowDevice("timed out: the agent was silent for {} s", silence_limit);
    }
  } while (!channel_.stream().WaitUntilReadable(kInterruptIntervalSeconds));
}

// Gives nothing for a frame that is only a remark.
std::optional<Frame> Exchange::ReceiveAnswer() {
  Frame frame = channel_.Receive();
  if (frame.holds<Failure>()) throw DecodeAs<Failure>(frame);
  if (frame.holds<Note>()) {
    const auto note = DecodeAs<Note>(frame);
    if (control_.note) CallBack([&] { control_.note(note.text); });
  } else if (frame.holds<Progress>()) {
    const auto step = DecodeAs<Progress>(frame);
    if (control_.progress) CallBack([&] { control_.progress(step.what, step.done, step.total); });
  } else if (!frame.holds<Alive>() && !frame.is_unknown()) {
    return frame;
  }
  return std::nullopt;
}

Frame Exchange::Next() {
  while (true) {
    AwaitFrame();
    if (std::optional<Frame> frame = ReceiveAnswer()) return std::move(*frame);
  }
}

AgentLink::AgentLink(Endpoint endpoint, const Control& control) : endpoint_(std::move(endpoint)) {
  try {
    description_ = Open(control);
    first_abilities_ = present_abilities_;
  } catch (const Error& error) {
    throw GiveUp(error);
  }
}

Description AgentLink::Open(const Control& control) {
  Transport transport = OpenTransport(endpoint_, control);
  command_ = std::move(transport.command);
  channel_ = std::make_unique<Channel>(std::move(transport.stream), kMaxReplyBytes);
  ++connections_;
  channel_->Send(OwnHello());
  const auto hello = ReceiveGreeting<Hello>(*channel_);
  CheckVersions(OwnHello(), hello);
  auto description = ReceiveGreeting<Description>(*channel_);
  description.default_threads = std::clamp(description.default_threads, 1, kMaxThreads);
  present_abilities_ = std::make_shared<AgentAbilities>(hello, description.abilities);
  return description;
}

void AgentLink::Disconnect() {
  channel_.reset();
  command_.reset();
}

Error AgentLink::GiveUp(const Error& error) {
  const Error explained = command_ != nullptr ? command_->Explain(error) : error;
  Disconnect();
  return {error.kind(), fmt::format("{}: {}", endpoint_.address, explained.what())};
}

void AgentLink::RunJob(Lease& lease, const Control& control, FunctionRef<void(Exchange&)> job) {
  if (job_thread_ == std::this_thread::get_id()) {
    ThrowInvalid("a remote machine cannot be used from a callback of its own job");
  }
  const std::lock_guard<std::mutex> lock(job_mutex_);
  job_thread_ = std::this_thread::get_id();
  const std::shared_ptr<void> finally(nullptr, [this](void*) { job_thread_ = std::thread::id(); });
  std::optional<Exchange> exchange;
  std::optional<Failure> failure;
  try {
    // An idle agent says nothing, so this one has hung up or said goodbye since the last job.
    if (channel_ != nullptr && channel_->stream().WaitUntilReadable(0)) Disconnect();
    if (channel_ == nullptr) Open(control);
    exchange.emplace(*channel_, *present_abilities_, control);
    SendUnloads();
    job(*exchange);
  } catch (const Failure& reported) {
    failure = reported;
  } catch (const Error& error) {
    failure = {.message = error.what(), .connection_lost = true};
  } catch (...) {
    Disconnect();
    throw;
  }
  if (failure && failure->session_lost) lease.connection = 0;
  if (failure && failure->connection_lost) {
    failure = FailureFrom(GiveUp(Error(ErrorKind::kDevice, failure->message)));
  }
  if (exchange && exchange->callback_error()) std::rethrow_exception(exchange->callback_error());
  if (failure) ThrowFailure(*failure);
}

void AgentLink::SendUnloads() {
  const std::lock_guard<std::mutex> lock(released_mutex_);
  for (const int32_t session : std::exchange(released_, {})) channel_->Send(Unload{session});
}

void AgentLink::Release(const Lease& lease) noexcept {
  {
    const std::lock_guard<std::mutex> lock(released_mutex_);
    released_.push_back(lease.session);
  }
  if (job_thread_ == std::this_thread::get_id()) return;
  const std::unique_lock<std::mutex> idle(job_mutex_, std::try_to_lock);
  if (!idle.owns_lock() || channel_ == nullptr) return;
  try {
    channel_->stream().patience = {1};
    SendUnloads();
  } catch (const Error&) {
    Disconnect();
  }
}

}  // namespace lamina::remote
