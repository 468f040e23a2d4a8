// The first bytes choose calls of the C API and their arguments, and the rest is a program.

#include <cstdlib>
#include <cstring>
#include <vector>

#include "capi/handles.h"
#include "fuzzing.h"

namespace lamina {
namespace {

constexpr size_t kScriptBytes = 64;
constexpr int64_t kMostCallerBytes = 1 << 18;

class Caller {
 public:
  Caller(std::string_view script, const lamina_program* program)
      : script_(script), program_(program), def_(program->verified->def()) {}
  ~Caller() { lamina_instance_destroy(instance_); }
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;

  void Play() {
    lamina_sizes sizes = {.struct_size = sizeof(sizes)};
    const int threads = Next() % 3;
    if (def_.device != DeviceKind::kCpu || (def_.plan && def_.plan->threads > 4) ||
        (def_.vm_plan && def_.vm_plan->threads > 4) ||
        lamina_program_sizes(program_, threads, &sizes) != LAMINA_OK ||
        sizes.memory_bytes > kMostCallerBytes) {
      return;
    }
    const lamina_options options = {sizeof(options), threads, Buffer(sizes.memory_bytes),
                                    sizes.memory_bytes};
    if (lamina_instance_create(program_, &options, &instance_) != LAMINA_OK) return;
    for (size_t index = 0; index < std::min<size_t>(def_.inputs.size(), 8); ++index) {
      SetInput(index, false);
    }
    while (!script_.empty()) Step();
  }

 private:
  uint8_t Next() {
    if (script_.empty()) return 0;
    const auto byte = static_cast<uint8_t>(script_[0]);
    script_.remove_prefix(1);
    return byte;
  }

  // Of exactly that size, so that the sanitizer sees any access past it.
  void* Buffer(size_t size) {
    return buffers_.emplace_back(Tensor::Zeros(DType::kUint8, {static_cast<int64_t>(size)})).data();
  }

  void SetInput(size_t index, bool at_random) {
    lamina_port port = {.struct_size = sizeof(port)};
    if (lamina_program_input(program_, index, &port) != LAMINA_OK) return;
    Shape shape;
    for (int axis = 0; axis < port.rank; ++axis) {
      const int64_t open = at_random ? Next() % 8 : std::max<int64_t>(port.min_dims[axis], 2);
      shape.push_back(port.dims[axis] >= 0 ? port.dims[axis] : open);
    }
    const int64_t size = ByteSize(static_cast<DType>(port.dtype), shape);
    if (size > kMostCallerBytes) return;
    lamina_instance_set_shape(instance_, index, shape.begin(), shape.rank());
    const size_t given = at_random && Next() % 2 == 0 ? Next() : size;
    lamina_instance_set_input(instance_, index, Buffer(given), given);
  }

  void SetOutput(size_t index) {
    lamina_port port = {.struct_size = sizeof(port)};
    if (lamina_program_output(program_, index, &port) != LAMINA_OK) return;
    const bool is_exact =
        Next() % 4 != 0 && port.max_bytes >= 0 && port.max_bytes < kMostCallerBytes;
    const size_t size = is_exact ? port.max_bytes : Next();
    lamina_instance_set_output(instance_, index, Buffer(size), size);
  }

  // The C API takes no probe, so a trial without it shows whether a run would be slow.
  bool IsQuickToRun() {
    try {
      for (size_t index = 0; index < def_.inputs.size(); ++index) {
        instance_->inputs().RequireSet(index);
      }
    } catch (const Error&) {
      return true;
    }
    std::vector<Tensor> copies;
    std::vector<TensorView> views;
    for (const TensorView& view : instance_->inputs().views()) {
      views.push_back(ViewOf(copies.emplace_back(Tensor::Copy(view.dtype, view.shape, view.data))));
    }
    ThreadPool pool(1);
    WorkLimit limit;
    try {
      MakeExecutor(program_->verified, ExecutorKind::kVm, pool)->Run(views, &limit, StopSignal(1));
    } catch (const Error& error) {
      return error.kind() == ErrorKind::kInvalid;
    }
    return true;
  }

  void Run() {
    if (++runs_ > 2 || !IsQuickToRun() || lamina_instance_run(instance_) != LAMINA_OK) return;
    lamina_tensor output;
    for (size_t index = 0; lamina_instance_output(instance_, index, &output) == LAMINA_OK;
         ++index) {
      if (output.size_bytes > 0)
        std::memcpy(Buffer(output.size_bytes), output.data, output.size_bytes);
    }
  }

  void Step() {
    const uint8_t choice = Next();
    const size_t index = choice / 64;
    lamina_layer layer = {.struct_size = sizeof(layer)};
    switch (choice % 10) {
      case 0:
        return SetInput(index, true);
      case 1:
        return SetOutput(index);
      case 2:
        lamina_instance_reset(instance_);
        break;
      case 3:
        if (index == 0) lamina_instance_cancel(instance_);
        break;
      case 4:
        if (++recordings_ <= 2) lamina_instance_record(instance_, index);
        break;
      case 5:
        lamina_instance_layer(instance_, Next(), &layer);
        break;
      case 6:
        if (index == 0) lamina_instance_save_profile(instance_, "/dev/null");
        break;
      case 7: {
        const int64_t tokens[] = {Next(), Next()};
        const float* logits = nullptr;
        if (++runs_ <= 4) lamina_instance_feed(instance_, tokens, index % 3, &logits);
        break;
      }
      default:
        Run();
    }
  }

  std::string_view script_;
  const lamina_program* program_;
  const ProgramDef& def_;
  std::vector<Tensor> buffers_;
  lamina_instance* instance_ = nullptr;
  int runs_ = 0;
  int recordings_ = 0;
};

}  // namespace
}  // namespace lamina

void Fuzz(std::string_view input) {
  if (input.size() < lamina::kScriptBytes) return;
  const std::string_view image = input.substr(lamina::kScriptBytes);
  lamina_program* loaded = nullptr;
  const lamina_status status =
      lamina_program_load_bytes(image.data(), image.size(), nullptr, &loaded);
  // That would be an exception which is not Lamina's own.
  if (status == LAMINA_DEVICE_FAILED) std::abort();
  if (status != LAMINA_OK) return;
  const std::unique_ptr<lamina_program, void (*)(lamina_program*)> program(loaded,
                                                                           lamina_program_destroy);
  lamina::Caller(input.substr(0, lamina::kScriptBytes), loaded).Play();
}
