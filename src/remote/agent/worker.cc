#include "remote/agent/worker.h"

#include <atomic>

#include "base/options/option_spelling.h"
#include "platform/memory.h"
#include "program/format/program_file.h"
#include "program/state.h"

namespace lamina::remote {
namespace {

std::atomic<bool> job_cancelled = false;

void ListenForCancel() {
  platform::HandleSignal(
      kCancelSignal, [](int) { job_cancelled = true; }, platform::WaitingCall::kResumes);
  platform::UnblockSignal(kCancelSignal);
}

std::vector<TensorHeader> HeadersOf(const std::vector<Tensor>& tensors) {
  std::vector<TensorHeader> headers;
  headers.reserve(tensors.size());
  for (const Tensor& tensor : tensors) headers.push_back(HeaderOf(lamina::ViewOf(tensor)));
  return headers;
}

// Puts an undefined tensor at each omitted position.
std::vector<Tensor> WithOmitted(std::vector<Tensor> sent, const std::vector<int32_t>& omitted) {
  std::vector<Tensor> inputs;
  auto next = sent.begin();
  for (const int32_t position : omitted) {
    while (std::ssize(inputs) < position && next != sent.end()) inputs.push_back(*next++);
    if (std::ssize(inputs) != position) ThrowInvalid("input {} cannot be left out", position);
    inputs.emplace_back();
  }
  inputs.insert(inputs.end(), next, sent.end());
  return inputs;
}

class SessionServer {
 public:
  SessionServer(Channel& parent, const SharedBytes& image, const AgentOptions& options)
      : parent_(parent), image_(image), options_(options) {}

  void Serve(const Frame& frame) {
    job_cancelled = false;
    try {
      Dispatch(Decode(frame));
      parent_.Send(Done{});
    } catch (const Error& error) {
      parent_.Send(Explain(error));
    } catch (const std::bad_alloc&) {
      parent_.Send(Explain(Error(ErrorKind::kOverLimit, "memory could not be allocated")));
    } catch (const std::exception& error) {
      parent_.Send(Failure{ErrorKind::kDevice, error.what()});
    }
  }

 private:
  Failure Explain(const Error& error) const {
    Failure failure = FailureFrom(error);
    if (failure.message.ends_with("could not be allocated")) {
      failure.message += fmt::format("; the agent's {} is {}", SpellOption("memory_limit"),
                                     FormatBytes(options_.memory_limit_bytes));
    }
    if (under_agents_limit_ && failure.message.find("timed out after") != std::string::npos) {
      failure.message += ", which is the agent's " + SpellOption("time_limit");
    }
    return failure;
  }

  void Dispatch(const Message& message) {
    if (const auto* load = std::get_if<LoadJob>(&message)) {
      const std::shared_ptr<const VerifiedProgram> program = Verify(ReadProgram(image_));
      is_state_output_ = PlannedStateOutputs(program->def());
      session_ = MakeLocalBackend()->Load(program, load->options, ControlFor(load->job));
    } else if (const auto* feed = std::get_if<FeedJob>(&message)) {
      SetFeed(*feed);
    } else if (const auto* run = std::get_if<RunJob>(&message)) {
      Run(*run);
    } else if (const auto* read = std::get_if<ReadStateJob>(&message)) {
      const Tensor state = session_->ReadState(read->input, ControlFor(read->job));
      SendOutputs({lamina::ViewOf(state)});
    } else if (const auto* decode = std::get_if<DecodeJob>(&message)) {
      const Decoded decoded = session_->Decode(decode->request, ControlFor(decode->job));
      SendOutputs({lamina::ViewOf(decoded.tokens), lamina::ViewOf(decoded.logits)});
    } else if (const auto* measure = std::get_if<MeasureDecoderJob>(&message)) {
      parent_.Send(session_->MeasureDecoder(measure->work, ControlFor(measure->job)));
    } else if (const auto* bench = std::get_if<BenchJob>(&message)) {
      parent_.Send(session_->Benchmark(bench->options, ControlFor(bench->job)));
    } else {
      const auto& profile = std::get<ProfileJob>(message);
      parent_.Send(session_->Profile(profile.options, ControlFor(profile.job)));
    }
  }

  Control ControlFor(const Job& job) {
    under_agents_limit_ = !ClientSetsTimeLimit(job, options_);
    return {under_agents_limit_ ? options_.time_limit_seconds : job.timeout_seconds,
            [] { return job_cancelled.load(); },
            [this](std::string_view what, int64_t done, int64_t total) {
              parent_.Send(Progress{std::string(what), done, total});
            },
            [this](std::string_view text) { parent_.Send(Note{std::string(text)}); }};
  }

  void SetFeed(const FeedJob& feed) {
    FeedSpec spec{AllocateTensors(feed.inputs), feed.sequences, feed.carries, feed.first_run,
                  feed.kept_states};
    parent_.Send(Ready{});
    ReceiveElements([this] { return parent_.Receive(); }, spec.inputs);
    spec.inputs = WithOmitted(std::move(spec.inputs), feed.omitted_states);
    session_->SetFeed(std::move(spec), ControlFor(feed.job));
  }

  void Run(const RunJob& run) {
    const auto send_call = [this](const CapturedCall& call) {
      parent_.Send(Captured{call.call, HeadersOf(call.outputs)});
      for (const Tensor& output : call.outputs) parent_.SendElements(lamina::ViewOf(output));
    };
    const Control control = ControlFor(run.job);
    const std::span<const TensorView> outputs =
        run.capture ? session_->Capture(run.options, send_call, control) : session_->Run(control);
    std::vector<TensorView> results;
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (!is_state_output_[index]) results.push_back(outputs[index]);
    }
    SendOutputs(results);
  }

  void SendOutputs(const std::vector<TensorView>& outputs) {
    Outputs reply;
    for (const TensorView& output : outputs) reply.tensors.push_back(HeaderOf(output));
    parent_.Send(reply);
    for (const TensorView& output : outputs) parent_.SendElements(output);
  }

  Channel& parent_;
  const SharedBytes& image_;
  const AgentOptions& options_;
  std::unique_ptr<Session> session_;
  std::vector<bool> is_state_output_;
  bool under_agents_limit_ = false;
};

}  // namespace

bool ClientSetsTimeLimit(const Job& job, const AgentOptions& options) {
  return job.timeout_seconds > 0 && job.timeout_seconds <= options.time_limit_seconds;
}

void ServeSession(Channel& parent, const SharedBytes& image, const AgentOptions& options) {
  ListenForCancel();
  // Weights do not count: they are a mapped file, which the system can always drop.
  platform::LimitProcessMemory(options.memory_limit_bytes);
  SessionServer server(parent, image, options);
  while (const std::optional<Frame> frame = parent.ReceiveUnlessClosed()) server.Serve(*frame);
}

}  // namespace lamina::remote
