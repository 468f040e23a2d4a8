#include "fit/error/judge.h"
#include "fit/decoders.h"

#include <algorithm>

namespace lamina::fit {
namespace {

constexpr int64_t kMostRememberedBytes = 32 << 20;

// State is judged by what it does to the other outputs, unless there are none.
std::vector<Tensor> RunForOutputs(Module& module) {
  module.Run();
  const std::map<std::string, std::string> states = module.program().states();
  std::vector<Tensor> outputs;
  std::vector<Tensor> carried;
  int index = 0;
  for (const PortInfo& port : module.program().outputs()) {
    const auto is_fed = [&](const auto& state) { return state.second == port.name; };
    const bool is_state = std::any_of(states.begin(), states.end(), is_fed);
    if (!is_state || outputs.empty())
      (is_state ? carried : outputs).push_back(module.GetOutput(index));
    ++index;
  }
  return outputs.empty() ? carried : outputs;
}

}  // namespace

Judge::Judge(const Program& source, SamplePart samples, FidelityMeter meter, const Host& host)
    : source_(host.Load(source)),
      samples_(std::move(samples)),
      meter_(std::move(meter)),
      host_(host) {}

Fidelity Judge::Compare(const Program& program, std::string_view what) {
  if (std::ssize(remembered_) < samples_.size()) remembered_.clear();
  Module module = host_.Load(program);
  if (program.context() > 0) {
    Decoder decoder(std::move(module));
    return CompareWith(what, [&](int64_t /*place*/, const Tensors& sample) {
      return std::vector{LogitsOfSample(decoder, sample)};
    });
  }
  return CompareWith(what, [&](int64_t place, const Tensors& sample) {
    samples_.Feed(module, place, sample);
    return RunForOutputs(module);
  });
}

Fidelity Judge::CompareWith(std::string_view what, Runner run) {
  FidelityMeter meter = meter_;
  for (int64_t place = 0; place < samples_.size(); ++place) {
    host_.Progress(what, place, samples_.size());
    const Tensors sample = samples_.Read(place);
    meter.Add(Expected(place, sample), run(place, sample));
  }
  return meter.Result();
}

bool Judge::HasAnswers() {
  samples_.Feed(source_, 0, samples_.Read(0));
  const std::vector<Tensor> outputs = RunForOutputs(source_);
  FidelityMeter meter(nullptr, /*has_logits=*/false);
  meter.Add(outputs, outputs);
  return meter.Result().agreement.has_value();
}

std::vector<Tensor> Judge::Expected(int64_t place, const Tensors& sample) {
  if (place < std::ssize(remembered_)) return remembered_[place];
  samples_.Feed(source_, place, sample);
  std::vector<Tensor> outputs = RunForOutputs(source_);
  for (const Tensor& output : outputs) remembered_bytes_ += output.size_bytes();
  if (remembered_bytes_ <= kMostRememberedBytes) remembered_.push_back(outputs);
  return outputs;
}

}  // namespace lamina::fit
