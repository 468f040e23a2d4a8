#include "capi/boundary.h"
#include "capi/handles.h"

namespace lamina::capi {

// GCC does not carry their visibility from the header into this namespace.
extern "C" {

LAMINA_API lamina_status lamina_instance_create(const lamina_program* program,
                                                const lamina_options* options,
                                                lamina_instance** instance) {
  return Guard([&] {
    Required(instance, "instance") = nullptr;
    const auto& verified = Required(program, "program").verified;
    const lamina_options asked =
        options != nullptr ? ReadStruct(options, "options") : lamina_options();
    if (asked.memory_bytes > 0) RequireArgument(asked.memory, "options->memory");
    *instance = new lamina_instance(verified, SizesFor(verified->def(), asked.threads),
                                    {static_cast<std::byte*>(asked.memory), asked.memory_bytes});
  });
}

LAMINA_API void lamina_instance_destroy(lamina_instance* instance) { delete instance; }

LAMINA_API lamina_status lamina_instance_set_shape(lamina_instance* instance, size_t input,
                                                   const int64_t* dims, int32_t rank) {
  return Guard(
      [&] { Required(instance, "instance").inputs().SetShape(input, ImportShape(dims, rank)); });
}

LAMINA_API lamina_status lamina_instance_set_input(lamina_instance* instance, size_t input,
                                                   const void* data, size_t size_bytes) {
  return Guard([&] {
    if (size_bytes > 0) RequireArgument(data, "data");
    Required(instance, "instance")
        .inputs()
        .SetData(input, {static_cast<const std::byte*>(data), size_bytes});
  });
}

LAMINA_API lamina_status lamina_instance_set_output(lamina_instance* instance, size_t output,
                                                    void* data, size_t capacity_bytes) {
  return Guard([&] {
    if (capacity_bytes > 0) RequireArgument(data, "data");
    Required(instance, "instance")
        .outputs()
        .SetBuffer(output, {static_cast<std::byte*>(data), capacity_bytes});
  });
}

LAMINA_API lamina_status lamina_instance_run(lamina_instance* instance) {
  return Guard([&] { Required(instance, "instance").Run(); });
}

LAMINA_API lamina_status lamina_instance_output(const lamina_instance* instance, size_t output,
                                                lamina_tensor* tensor) {
  return Guard([&] {
    Required(tensor, "tensor") = ExportTensor(Required(instance, "instance").outputs().Get(output));
  });
}

LAMINA_API lamina_status lamina_instance_feed(lamina_instance* instance, const int64_t* tokens,
                                              size_t count, const float** logits) {
  return Guard([&] {
    Required(logits, "logits") = nullptr;
    if (count > 0) RequireArgument(tokens, "tokens");
    *logits = Required(instance, "instance").Feed({tokens, count}).data();
  });
}

LAMINA_API lamina_status lamina_instance_reset(lamina_instance* instance) {
  return Guard([&] { Required(instance, "instance").Reset(); });
}

LAMINA_API void lamina_instance_cancel(lamina_instance* instance) {
  if (instance != nullptr) instance->Cancel();
}

LAMINA_API lamina_status lamina_instance_record(lamina_instance* instance, size_t runs) {
  return Guard([&] { Required(instance, "instance").Record(runs); });
}

LAMINA_API size_t lamina_instance_layer_count(const lamina_instance* instance) {
  return instance != nullptr && instance->is_recording() ? instance->recorder().rows().size() : 0;
}

LAMINA_API lamina_status lamina_instance_layer(const lamina_instance* instance, size_t index,
                                               lamina_layer* layer) {
  return Guard([&] {
    const Recorder& recorder = Required(instance, "instance").recorder();
    RequireIndex(index, recorder.rows().size(), "layer");
    const ProfileRow& row = recorder.rows()[index];
    WriteStruct<lamina_layer>({.name = row.name.c_str(),
                               .op = row.op.c_str(),
                               .kernel = row.kernel.c_str(),
                               .time_us = recorder.LatestUs(index)},
                              layer, "layer");
  });
}

LAMINA_API lamina_status lamina_instance_save_profile(const lamina_instance* instance,
                                                      const char* path) {
  return Guard([&] {
    RequireArgument(path, "path");
    WriteFile(path, Required(instance, "instance").RecordedJson());
  });
}

}  // extern "C"

}  // namespace lamina::capi
