#include <algorithm>

#include "capi/boundary.h"
#include "capi/handles.h"
#include "capi/load.h"
#include "capi/sizes.h"
#include "program/decoder.h"

namespace lamina::capi {
namespace {

const ProgramDef& DefOf(const lamina_program* program) {
  return Required(program, "program").verified->def();
}

lamina_program* NewProgram(const SharedBytes& image, const lamina_registry* registry) {
  const UsersOperators operators = registry != nullptr ? registry->operators : UsersOperators();
  return new lamina_program{LoadImage(image, operators)};
}

lamina_port DescribePort(const ProgramDef& program, const Port& port,
                         std::optional<int64_t> max_bytes) {
  const TensorDef& tensor = program.tensors[port.tensor];
  lamina_port described = {.name = port.name.c_str(),
                           .dtype = static_cast<lamina_dtype>(tensor.dtype),
                           .max_bytes = max_bytes.value_or(-1),
                           .has_default = port.default_tensor != kNoTensor ? 1 : 0};
  described.rank = ExportShape(tensor.shape, described.dims);
  for (int axis = 0; axis < described.rank; ++axis) {
    const DimRange range = RangeOfDim(program, port, axis);
    described.min_dims[axis] = range.least;
    described.max_dims[axis] = range.most;
  }
  return described;
}

int32_t IsState(const ProgramDef& program, int32_t State::*end, size_t index) {
  const auto is_it = [&](const State& state) { return static_cast<size_t>(state.*end) == index; };
  return std::any_of(program.states.begin(), program.states.end(), is_it) ? 1 : 0;
}

size_t FindPort(const std::vector<Port>& ports, const char* name, std::string_view what) {
  RequireArgument(name, "name");
  const auto found = std::find_if(ports.begin(), ports.end(),
                                  [name](const Port& port) { return port.name == name; });
  if (found != ports.end()) return found - ports.begin();
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const Port& port : ports) names.push_back(port.name);
  ThrowInvalid("the model has no {} '{}'; it has '{}'", what, name, Join(names, "', '"));
}

}  // namespace

// GCC does not carry their visibility from the header into this namespace.
extern "C" {

LAMINA_API lamina_status lamina_program_load_file(const char* path, const lamina_registry* registry,
                                                  lamina_program** program) {
  return Guard([&] {
    Required(program, "program") = nullptr;
    RequireArgument(path, "path");
    const SharedBytes image = MapFile(path);
    try {
      *program = NewProgram(image, registry);
    } catch (const Error& error) {
      RethrowWithContext(error, path);
    }
  });
}

LAMINA_API lamina_status lamina_program_load_bytes(const void* bytes, size_t size_bytes,
                                                   const lamina_registry* registry,
                                                   lamina_program** program) {
  return Guard([&] {
    Required(program, "program") = nullptr;
    RequireArgument(bytes, "bytes");
    *program = NewProgram({{static_cast<const std::byte*>(bytes), size_bytes}}, registry);
  });
}

LAMINA_API void lamina_program_destroy(lamina_program* program) { delete program; }

LAMINA_API lamina_status lamina_program_info(const lamina_program* program, lamina_info* info) {
  return Guard([&] {
    const ProgramDef& def = DefOf(program);
    const lamina_info described = {.name = def.model_name.c_str(),
                                   .input_count = def.inputs.size(),
                                   .output_count = def.outputs.size(),
                                   .context = def.decoder ? DecoderContext(def) : 0,
                                   .vocabulary = def.decoder ? DecoderVocabulary(def) : 0};
    WriteStruct(described, info, "info");
  });
}

LAMINA_API lamina_status lamina_program_input(const lamina_program* program, size_t index,
                                              lamina_port* port) {
  return Guard([&] {
    const ProgramDef& def = DefOf(program);
    RequireIndex(index, def.inputs.size(), "input");
    lamina_port described = DescribePort(def, def.inputs[index], MaxInputBytes(def, index));
    described.is_state = IsState(def, &State::input, index);
    WriteStruct(described, port, "port");
  });
}

LAMINA_API lamina_status lamina_program_output(const lamina_program* program, size_t index,
                                               lamina_port* port) {
  return Guard([&] {
    const ProgramDef& def = DefOf(program);
    RequireIndex(index, def.outputs.size(), "output");
    lamina_port described = DescribePort(def, def.outputs[index], MaxOutputBytes(def, index));
    described.is_state = IsState(def, &State::output, index);
    WriteStruct(described, port, "port");
  });
}

LAMINA_API lamina_status lamina_program_find_input(const lamina_program* program, const char* name,
                                                   size_t* index) {
  return Guard([&] { Required(index, "index") = FindPort(DefOf(program).inputs, name, "input"); });
}

LAMINA_API lamina_status lamina_program_find_output(const lamina_program* program, const char* name,
                                                    size_t* index) {
  return Guard(
      [&] { Required(index, "index") = FindPort(DefOf(program).outputs, name, "output"); });
}

LAMINA_API lamina_status lamina_program_sizes(const lamina_program* program, int32_t threads,
                                              lamina_sizes* sizes) {
  return Guard([&] {
    const ProgramDef& def = DefOf(program);
    const InstanceSizes found = SizesFor(def, threads);
    WriteStruct<lamina_sizes>({.memory_bytes = static_cast<size_t>(found.memory_bytes),
                               .is_planned = def.plan || def.vm_plan ? 1 : 0,
                               .constant_bytes = found.total.constant_bytes,
                               .arena_bytes = found.total.arena_bytes,
                               .io_bytes = found.total.io_bytes,
                               .state_bytes = found.total.state_bytes,
                               .texture_bytes = found.total.texture_bytes,
                               .runtime_bytes = found.total.runtime_bytes,
                               .total_bytes = found.total.total_bytes()},
                              sizes, "sizes");
  });
}

}  // extern "C"

}  // namespace lamina::capi
