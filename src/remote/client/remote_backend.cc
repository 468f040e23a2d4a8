// The Backend and Session interfaces, across a connection.

#include <functional>

#include "lamina/compiler.h"
#include "program/format/program_file.h"
#include "program/state.h"
#include "remote/client/agent_link.h"
#include "remote/client/check_replies.h"

namespace lamina::remote {
namespace {

std::span<const std::byte> ElementBytes(const Tensor& tensor) {
  return {static_cast<const std::byte*>(tensor.data()), static_cast<size_t>(tensor.size_bytes())};
}

// Whatever the agent loses, with a worker or a connection, the next job gives it again.
class RemoteSession final : public Session {
 public:
  RemoteSession(std::shared_ptr<AgentLink> link, std::shared_ptr<const VerifiedProgram> program,
                const SessionOptions& options)
      : link_(std::move(link)), program_(std::move(program)), lease_(link_->NewLease()) {
    Sha256 hash;
    load_.options = options;
    WriteProgram(def(), [&](std::span<const std::byte> bytes) {
      hash.Add(bytes);
      load_.size_bytes += std::ssize(bytes);
    });
    load_.sha256 = ToHex(hash.Finish());
  }
  ~RemoteSession() override { link_->Release(lease_); }
  RemoteSession(const RemoteSession&) = delete;
  RemoteSession& operator=(const RemoteSession&) = delete;

  void Load(const Control& control) {
    InJob(control, [](Exchange&) {});
  }

  void SetFeed(FeedSpec feed, const Control& control) override {
    feed_ = std::move(feed);
    sent_feed_.reset();
    try {
      InJob(control, [](Exchange&) {});
    } catch (...) {
      feed_.reset();
      throw;
    }
  }

  std::span<const TensorView> Run(const Control& control) override {
    return RunOnce(
        {JobFor(control)}, [](const CapturedCall&) {}, control);
  }

  std::span<const TensorView> Capture(const CaptureOptions& options, CaptureSink sink,
                                      const Control& control) override {
    return RunOnce({JobFor(control), true, options}, sink, control);
  }

  Tensor ReadState(int32_t input, const Control& control) override {
    Tensor state;
    InJob(control, [&](Exchange& exchange) {
      exchange.Send(ReadStateJob{JobFor(control), input});
      const auto reply = DecodeAs<Outputs>(exchange.Next());
      CheckTensors(def(), {&def().inputs[input].tensor, 1}, reply.tensors);
      state = Download(exchange, reply.tensors).front();
      exchange.ExpectDone();
    });
    return state;
  }

  BenchSamples Benchmark(const BenchOptions& options, const Control& control) override {
    BenchSamples samples;
    InJob(control, [&](Exchange& exchange) {
      exchange.Send(BenchJob{JobFor(control), options});
      samples = DecodeAs<BenchSamples>(exchange.Next());
      CheckSamples(samples);
      exchange.ExpectDone();
    });
    return samples;
  }

  ProfileSamples Profile(const ProfileOptions& options, const Control& control) override {
    ProfileSamples samples;
    InJob(control, [&](Exchange& exchange) {
      exchange.Send(ProfileJob{JobFor(control), options});
      samples = DecodeAs<ProfileSamples>(exchange.Next());
      CheckSamples(def(), samples);
      exchange.ExpectDone();
    });
    return samples;
  }

  Decoded Decode(const DecodeRequest& request, const Control& control) override {
    CheckTokensOfRequest(request.tokens.size() + request.stop_tokens.size());
    Decoded decoded;
    InJob(control, [&](Exchange& exchange) {
      exchange.Send(DecodeJob{JobFor(control), request});
      const std::vector<Tensor> parts =
          Download(exchange, DecodeAs<Outputs>(exchange.Next()).tensors);
      if (parts.size() == 2) decoded = {parts[0], parts[1]};
      CheckDecoded(def(), request, decoded);
      exchange.ExpectDone();
    });
    return decoded;
  }

  DecodingSamples MeasureDecoder(const DecodingWork& work, const Control& control) override {
    CheckTokensOfRequest(work.prompt.size());
    DecodingSamples samples;
    InJob(control, [&](Exchange& exchange) {
      exchange.Send(MeasureDecoderJob{JobFor(control), work});
      samples = DecodeAs<DecodingSamples>(exchange.Next());
      if (work.by_layer) {
        CheckSamples(def(), samples.prefill);
        CheckSamples(def(), samples.token);
      } else {
        CheckSamples(samples.generations);
      }
      exchange.ExpectDone();
    });
    return samples;
  }

 private:
  // Tokens travel in the request itself.
  static void CheckTokensOfRequest(size_t count) {
    constexpr size_t kMostTokens = 130'000;
    static_assert(kMostTokens * sizeof(int64_t) + 4096 < kMaxRequestBytes);
    if (count <= kMostTokens) return;
    ThrowOverLimit("an agent takes at most {} tokens at a time, not {}; feed them in parts",
                   kMostTokens, count);
  }

  const ProgramDef& def() const { return program_->def(); }
  Job JobFor(const Control& control) const { return {lease_.session, control.timeout_seconds}; }

  // Brings the agent up to date, and then does `job`.
  void InJob(const Control& control, FunctionRef<void(Exchange&)> job) {
    link_->RunJob(lease_, control, [&](Exchange& exchange) {
      if (!link_->IsLoaded(lease_)) {
        const bool had_state = Streams() && (sent_feed_ || !feed_->kept_states.empty());
        if (had_state && control.note) {
          exchange.CallBack([&] {
            control.note("the agent lost the stream's state, so the stream starts again");
          });
        }
        sent_feed_.reset();
        SendProgram(exchange, control);
      }
      if (feed_) SendFeedIfChanged(exchange, *feed_, control);
      if (!exchange.callback_error()) job(exchange);
    });
  }

  void SendProgram(Exchange& exchange, const Control& control) {
    exchange.CheckThatAgentCanLoad(def());
    load_.job = JobFor(control);
    exchange.Send(load_);
    Frame reply = exchange.Next();
    if (reply.holds<Ready>()) {
      // A lasting trace of the progress. To a caller who follows none, it would only be noise.
      if (control.note && control.progress) {
        exchange.CallBack([&] {
          control.note(fmt::format("uploading the program ({})", FormatBytes(load_.size_bytes)));
        });
      }
      WriteProgram(def(), [&](std::span<const std::byte> bytes) {
        exchange.Upload("uploading the program", bytes, load_.size_bytes);
      });
      reply = exchange.Next();
    }
    DecodeAs<Done>(reply);
    link_->SetLoaded(lease_);
  }

  bool Streams() const { return feed_ && !(feed_->sequences.empty() && feed_->carries.empty()); }

  // A local run reads its inputs in place, so a caller may change them between runs. A stream is
  // left alone, since sending it again would rewind it.
  void SendFeedIfChanged(Exchange& exchange, const FeedSpec& feed, const Control& control) {
    if (sent_feed_ && Streams()) return;
    std::vector<size_t> hashes;
    FeedJob job{JobFor(control), {}, feed.sequences, feed.carries, feed.first_run};
    job.kept_states = feed.kept_states;
    int64_t total = 0;
    for (int32_t index = 0; index < std::ssize(feed.inputs); ++index) {
      const Tensor& input = feed.inputs[index];
      if (!input.defined()) {
        job.omitted_states.push_back(index);
        continue;
      }
      const std::span<const std::byte> bytes = ElementBytes(input);
      hashes.push_back(std::hash<std::string_view>()(
          {reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
      job.inputs.push_back(HeaderOf(lamina::ViewOf(input)));
      total += std::ssize(bytes);
    }
    if (sent_feed_ == hashes) return;
    sent_feed_.reset();
    exchange.Send(job);
    DecodeAs<Ready>(exchange.Next());
    for (const Tensor& input : feed.inputs) {
      if (input.defined()) exchange.Upload("uploading the inputs", ElementBytes(input), total);
    }
    exchange.ExpectDone();
    sent_feed_ = std::move(hashes);
  }

  static std::vector<Tensor> Download(Exchange& exchange,
                                      const std::vector<TensorHeader>& headers) {
    std::vector<Tensor> tensors = AllocateTensors(headers);
    ReceiveElements([&] { return exchange.Next(); }, tensors);
    return tensors;
  }

  std::span<const TensorView> RunOnce(const RunJob& job, CaptureSink sink, const Control& control) {
    const std::vector<bool> is_state = PlannedStateOutputs(def());
    std::vector<TensorId> results;
    for (size_t index = 0; index < is_state.size(); ++index) {
      if (!is_state[index]) results.push_back(def().outputs[index].tensor);
    }
    InJob(control, [&](Exchange& exchange) {
      exchange.Send(job);
      Frame reply = exchange.Next();
      for (; job.capture && reply.holds<Captured>(); reply = exchange.Next()) {
        const auto header = DecodeAs<Captured>(reply);
        CheckCaptured(def(), header);
        const CapturedCall call{header.call, Download(exchange, header.outputs)};
        exchange.CallBack([&] { sink(call); });
      }
      const auto outputs = DecodeAs<Outputs>(reply);
      CheckTensors(def(), results, outputs.tensors);
      views_.clear();
      outputs_.clear();
      outputs_ = Download(exchange, outputs.tensors);
      exchange.ExpectDone();
    });
    auto result = outputs_.begin();
    for (const bool stayed : is_state)
      views_.push_back(stayed ? TensorView() : lamina::ViewOf(*result++));
    return views_;
  }

  std::shared_ptr<AgentLink> link_;
  std::shared_ptr<const VerifiedProgram> program_;
  AgentLink::Lease lease_;
  LoadJob load_;
  std::optional<FeedSpec> feed_;
  std::optional<std::vector<size_t>> sent_feed_;  // A hash of each input that the agent has.
  std::vector<Tensor> outputs_;
  std::vector<TensorView> views_;
};

class RemoteBackend final : public Backend {
 public:
  RemoteBackend(Endpoint endpoint, const Control& control)
      : link_(std::make_shared<AgentLink>(std::move(endpoint), control)) {}

  const MachineInfo& info() override { return link_->description().machine; }
  MachineInfo InfoWithGpu() override {
    MachineInfo machine;
    AgentLink::Lease none;
    link_->RunJob(none, Control{}, [&](Exchange& exchange) {
      exchange.Send(DescribeGpu{});
      machine = DecodeAs<Description>(exchange.Next()).machine;
    });
    return machine;
  }
  std::string release() override { return link_->abilities().release(); }
  int default_threads() override { return link_->description().default_threads; }
  Loadable LoadableOf(const std::shared_ptr<const Registry>& registry) override {
    return {link_->abilities().Restrict(registry), link_->abilities().newest_program_format()};
  }

  std::unique_ptr<Session> Load(std::shared_ptr<const VerifiedProgram> program,
                                const SessionOptions& options, const Control& control) override {
    for (const DeclinedRewrite& declined : program->def().declined) {
      if (declined.rewrite != kKeepDenormals || !control.note) continue;
      control.note(
          fmt::format("this agent flushes denormals, which can change the result of layer '{}'; a "
                      "newer lamina-agent keeps them",
                      declined.layer));
      break;
    }
    auto session = std::make_unique<RemoteSession>(link_, std::move(program), options);
    session->Load(control);
    return session;
  }

 private:
  std::shared_ptr<AgentLink> link_;
};

}  // namespace
}  // namespace lamina::remote

namespace lamina {

Machine Connect(const std::string& address, const ConnectOptions& options) {
  remote::Endpoint endpoint = remote::ParseEndpoint(address);
  if (!options.key_file.empty() && !options.key.empty()) {
    ThrowInvalid("give either a key or a key file, not both");
  }
  if (!options.key_file.empty()) endpoint.key = remote::KeyFromFile(options.key_file);
  if (!options.key.empty()) endpoint.key = remote::KeyFromText(options.key);
  if (endpoint.key && endpoint.scheme != remote::Endpoint::Scheme::kTcp) {
    ThrowInvalid("a key is used only with tcp://");
  }
  return Machine(std::make_shared<remote::RemoteBackend>(std::move(endpoint), options.control));
}

}  // namespace lamina
