#include "runtime/device_executor.h"

#include "base/memory.h"
#include "kernels/opencl/texels.h"
#include "kernels/opencl/transfer.h"
#include "program/plan/textures.h"

namespace lamina {
namespace {

using opencl::CommandTimes;
using opencl::Image;

// Labels each call's commands, and brings operands to the host for a probe that looks at them.
class DeviceProbe final : public Probe {
 public:
  DeviceProbe(const ProgramDef& program, opencl::Queue& queue, Probe& probe)
      : program_(program), queue_(queue), probe_(probe) {}

  void OnCall(const CallEvent& event, FunctionRef<void()> run) override {
    queue_.set_label(event.call);
    const Call& call = program_.calls[event.call];
    const bool writes_texture =
        event.op != nullptr && program_.tensors[call.outputs[0]].device != DeviceKind::kCpu;
    if (!writes_texture || !probe_.wants_values()) return probe_.OnCall(event, run);

    const TensorView& texture = event.op->output(0);
    const Tensor copy = Tensor::Uninitialized(texture.dtype, texture.shape);
    TensorView output = ViewOf(copy);
    Operation on_host = *event.op;
    on_host.outputs = {&output, 1};
    CallEvent host_event = event;
    host_event.op = &on_host;
    probe_.OnCall(host_event, [&] {
      run();
      queue_.set_label(opencl::Queue::kUntimed);
      opencl::Download(Image::Of(texture), AllocateBytes(opencl::StagingBytes(texture.shape)).get(),
                       output);
    });
  }

  void OnEnterFunction(FunctionId function) override { probe_.OnEnterFunction(function); }
  void OnLeaveFunction(FunctionId function) override { probe_.OnLeaveFunction(function); }
  bool wants_instructions() const override { return probe_.wants_instructions(); }
  void OnInstruction(Opcode opcode) override { probe_.OnInstruction(opcode); }

 private:
  const ProgramDef& program_;
  opencl::Queue& queue_;
  Probe& probe_;
};

DeviceSpan::Kind SpanKindOf(CommandTimes::Kind kind) {
  if (kind == CommandTimes::Kind::kKernel) return DeviceSpan::Kind::kKernel;
  return kind == CommandTimes::Kind::kWrite ? DeviceSpan::Kind::kUpload
                                            : DeviceSpan::Kind::kDownload;
}

class DeviceExecutor final : public Executor {
 public:
  DeviceExecutor(const ProgramDef& program, HostExecutorFactory make_host)
      : handles_(program.tensors.size()) {
    const TextureNeeds needs = FindTextureNeeds(program);
    const TexturePlan plan = TexturePlanOf(program, needs);
    images_.reserve(plan.textures.size());
    for (const TextureSpec& spec : plan.textures) {
      images_.emplace_back(queue_, spec.dtype).Reserve(spec.extent.width, spec.extent.height);
    }
    for (size_t index = 0; index < needs.tensors.size(); ++index) {
      const TensorId id = needs.tensors[index];
      Image& image = images_[plan.assignment[index]];
      handles_[id] = &image;
      if (program.tensors[id].is_constant)
        UploadConstant(DeclaredView(program, id), needs.requests[index].spec, image);
    }
    host_ = make_host(handles_);
  }

  ExecutorKind kind() const override { return host_->kind(); }
  const ProgramDef& program() const override { return host_->program(); }
  std::span<const TensorView> outputs() const override { return host_->outputs(); }
  void SetNextRun(uint64_t number) override { host_->SetNextRun(number); }
  double device_build_us() const override { return queue_.build_us(); }

  MemoryUse memory_use() const override {
    MemoryUse use = host_->memory_use();
    for (const Image& image : images_) use.texture_bytes += image.AllocatedBytes();
    return use;
  }

  void Run(std::span<const TensorView> inputs, Probe* probe, const StopSignal& stop) override {
    std::optional<DeviceProbe> device_probe;
    if (probe != nullptr) device_probe.emplace(program(), queue_, *probe);
    try {
      host_->Run(inputs, device_probe ? &*device_probe : nullptr, stop);
    } catch (...) {
      queue_.Finish();  // So that the next run is not charged for this one's commands.
      throw;
    }
    const std::span<const CommandTimes> commands = queue_.Finish();
    stop.Check();
    if (probe == nullptr) return;
    for (const CommandTimes& command : commands) {
      probe->OnDeviceSpan({command.label, SpanKindOf(command.kind), command.queued_ns,
                           command.start_ns, command.end_ns});
    }
  }

 private:
  static void UploadConstant(const TensorView& constant, const TextureSpec& spec, Image& image) {
    const std::shared_ptr<std::byte> texels = AllocateBytes(spec.size_bytes());
    if (spec.scope == TextureScope::kWeight) {
      opencl::PackWeights(constant, spec.dtype, texels.get());
    } else {
      opencl::PackActivation(constant, spec.dtype, texels.get());
    }
    image.Write(spec.extent.width, spec.extent.height, texels.get());
  }

  opencl::Queue queue_;
  std::vector<Image> images_;
  std::vector<void*> handles_;
  std::unique_ptr<Executor> host_;
};

}  // namespace

std::unique_ptr<Executor> MakeDeviceExecutor(const ProgramDef& program,
                                             HostExecutorFactory make_host) {
  return std::make_unique<DeviceExecutor>(program, make_host);
}

}  // namespace lamina
