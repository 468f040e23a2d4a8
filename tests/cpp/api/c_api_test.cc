// The C API on programs that are compiled here, and what it takes from the heap.

#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <numeric>

#include "../compiler/allocation_count.h"
#include "c_handles.h"
#include "compiler/compile.h"
#include "lamina/report.h"
#include "program/image_of.h"
#include "stored_programs.h"

namespace lamina {
namespace {

using namespace c_testing;

class TinyModel {
 public:
  Value* Input(const std::string& name, const Shape& shape) {
    return model_->main.inputs.emplace_back(model_->NewValue(name, DType::kFloat32, shape));
  }
  Node* Add(const std::string& op, const std::vector<Value*>& inputs, const std::string& output) {
    Node* node = model_->main.Insert(nullptr, op, inputs, {model_->NewValue(output)});
    node->provenance = {output, {output}};
    model_->layers.push_back({output, op});
    model_->main.sink().SetInput(model_->main.sink().input_count(), node->output());
    model_->output_names.push_back(output);
    return node;
  }
  SharedBytes Image(const CompileOptions& options) {
    return CopyBytes(ImageOf(Compile(std::move(model_), options)));
  }

 private:
  std::unique_ptr<Model> model_ = std::make_unique<Model>();
};

// sum_out = x + sum_in, and y = Tanh(x). An open `length` is bounded by 8.
SharedBytes RunningSum(int64_t length) {
  TinyModel model;
  Value* x = model.Input("x", {length, 4});
  model.Add("Add", {model.Input("step", {4}), model.Input("sum_in", {4})}, "sum_out");
  model.Add("Tanh", {x}, "y");
  CompileOptions options = {.asked = {.carry_auto = true}};
  if (length < 0) options.asked.shape_ranges["x"] = {{1, 8}, 4};
  return model.Image(options);
}

CProgram LoadBytes(const SharedBytes& image, const lamina_registry* registry = nullptr) {
  lamina_program* program = nullptr;
  Ok(lamina_program_load_bytes(image.bytes.data(), image.bytes.size(), registry, &program));
  return CProgram(program);
}

Tensor Filled(const Shape& shape, float value) {
  Tensor tensor = Tensor::Uninitialized(DType::kFloat32, shape);
  std::fill_n(tensor.values<float>().begin(), shape.element_count(), value);
  return tensor;
}

TEST(CApi, CarriesSetsAndResetsState) {
  for (const int64_t length : {int64_t{2}, kUnknownDim}) {
    const SharedBytes image = RunningSum(length);
    const CProgram program = LoadBytes(image);
    EXPECT_FALSE(PortOf(lamina_program_input, program, 1).is_state);
    EXPECT_TRUE(PortOf(lamina_program_input, program, 2).is_state);
    const CInstance instance = Create(program);
    const Tensor x = Filled({2, 4}, 0);
    const Tensor step = Filled({4}, 3);
    SetInput(instance, 0, x);
    SetInput(instance, 1, step);
    const auto next_sum = [&] {
      Ok(lamina_instance_run(instance.get()));
      return OutputOf(instance, 0).values<float>()[3];
    };
    EXPECT_EQ(next_sum(), 3);
    EXPECT_EQ(next_sum(), 6);
    SetInput(instance, 2, Filled({4}, 100));
    EXPECT_EQ(next_sum(), 103);
    Ok(lamina_instance_reset(instance.get()));
    EXPECT_EQ(next_sum(), 3);
  }
}

TEST(CApi, CarriesAStateThatGrows) {
  TinyModel model;
  Value* before = model.Input("seen_in", {kUnknownDim});
  model.Add("Concat", {before, model.Input("x", {1})}, "seen_out")->attrs.Set("axis", int64_t{0});
  const SharedBytes image = model.Image({.asked = {.carry_auto = true}});
  const CInstance instance = Create(LoadBytes(image));
  Tensor x = Filled({1}, 0);
  SetInput(instance, 1, x);
  EXPECT_TRUE(Refused(lamina_instance_run(instance.get()), "lamina_instance_set_shape"));
  SetInput(instance, 0, Filled({0}, 0));
  for (int pass = 0; pass < 2; ++pass) {
    for (const float value : {1, 2, 3}) {
      x.values<float>()[0] = value;
      Ok(lamina_instance_run(instance.get()));
    }
    const Tensor seen = OutputOf(instance, 0);
    EXPECT_THAT(std::vector(seen.values<float>().begin(), seen.values<float>().end()),
                testing::ElementsAre(1, 2, 3));
    Ok(lamina_instance_reset(instance.get()));
  }
}

TEST(CApi, TakesShapesWithinTheirRangeWithoutAllocating) {
  const SharedBytes image = RunningSum(kUnknownDim);
  const CProgram program = LoadBytes(image);
  const lamina_port port = PortOf(lamina_program_input, program, 0);
  EXPECT_EQ(std::tuple(port.dims[0], port.min_dims[0], port.max_dims[0], port.max_bytes),
            std::tuple(-1, 1, 8, 128));
  EXPECT_EQ(PortOf(lamina_program_output, program, 1).max_bytes, 128);
  const size_t size = SizesOf(program).memory_bytes;
  Tensor memory = Memory(size);
  const CInstance instance = Create(program, {.memory = memory.data(), .memory_bytes = size});
  const Tensor x = Filled({8, 4}, 0.5);
  const Tensor step = Filled({4}, 1);
  SetInput(instance, 0, x);
  SetInput(instance, 1, step);
  Ok(lamina_instance_record(instance.get(), 2));
  Ok(lamina_instance_run(instance.get()));
  const auto* own = static_cast<const char*>(OutputOf(instance, 1).data());
  EXPECT_TRUE(own >= memory.data() && own < memory.values<char>().data() + size);

  Tensor y = Filled({8, 4}, 0);
  Ok(lamina_instance_set_output(instance.get(), 1, y.data(), 128));
  const int64_t allocations = AllocationCount();
  for (const int64_t length : {3, 1, 8, 5}) {
    Ok(lamina_instance_set_shape(instance.get(), 0, std::array{length, int64_t{4}}.data(), 2));
    Ok(lamina_instance_run(instance.get()));
    ASSERT_EQ(OutputOf(instance, 1).shape()[0], length);
  }
  EXPECT_EQ(AllocationCount(), allocations);
  EXPECT_NEAR(y.values<float>()[31], std::tanh(0.5), 1e-6);

  const int64_t too_long[] = {9, 4};
  EXPECT_TRUE(Refused(lamina_instance_set_shape(instance.get(), 0, too_long, 2), "range 1..8x4"));
  Ok(lamina_instance_set_output(instance.get(), 1, y.data(), 64));
  EXPECT_TRUE(Refused(lamina_instance_run(instance.get()), "takes 80 bytes"));
  Ok(lamina_instance_set_input(instance.get(), 0, x.data(), 64));
  EXPECT_TRUE(
      Refused(lamina_instance_run(instance.get()), "'x' takes 80 bytes with the shape 5x4"));
}

TEST(CApi, LoadsWithinRuntimeBytesAndNeverAllocatesInARun) {
  for (const auto& path : StoredProgramsToRun()) {
    const Program reference = Program::Load(path);
    if (!reference.is_static() || reference.device() != "cpu") continue;
    const SharedBytes image = MapFile(path);
    const lamina_sizes sizes = SizesOf(LoadBytes(image));
    Tensor memory = Memory(sizes.memory_bytes);
    const int64_t before = AllocatedBytes();
    TakePeakAllocatedBytes();
    const CInstance instance =
        Create(LoadBytes(image), {.memory = memory.data(), .memory_bytes = sizes.memory_bytes});
    EXPECT_LE(TakePeakAllocatedBytes() - before, sizes.runtime_bytes) << path;

    if (sizes.constant_bytes + sizes.arena_bytes > 1 << 20) continue;  // Slow under sanitizers.
    std::vector<Tensor> buffers;
    for (const PortInfo& port : reference.inputs()) {
      buffers.push_back(StoredValue(path, "input", port.name));
      SetInput(instance, buffers.size() - 1, buffers.back());
    }
    for (size_t index = 0; index < reference.outputs().size(); ++index) {
      const PortInfo& port = reference.outputs()[index];
      Tensor& buffer = buffers.emplace_back(Tensor::Uninitialized(port.dtype, port.shape));
      Ok(lamina_instance_set_output(instance.get(), index, buffer.data(), buffer.size_bytes()));
    }
    Ok(lamina_instance_record(instance.get(), 1));
    const int64_t allocations = AllocationCount();
    Ok(lamina_instance_run(instance.get()));
    EXPECT_EQ(AllocationCount(), allocations) << path;
  }
}

// y = x * gain + sum(offsets), by way of its workspace.
lamina_operator Amplifier() {
  return {.struct_size = sizeof(lamina_operator),
          .name = "test.Amplify",
          .attributes = "gain offsets mode",
          .input_count = 1,
          .output_count = 1,
          .infer = [](void*, const lamina_call* call, const lamina_tensor* inputs,
                      lamina_tensor* outputs) -> const char* {
            const char* mode = "plain";
            if (lamina_call_string(call, "mode", &mode) != LAMINA_OK) return lamina_last_error();
            outputs[0] = inputs[0];
            return std::string_view(mode) == "plain" ? nullptr : "only the plain mode works";
          },
          .run = [](void*, const lamina_call* call, const lamina_tensor* inputs,
                    const lamina_tensor* outputs, void* workspace) -> const char* {
            float gain = 1;
            const int64_t* offsets = nullptr;
            size_t count = 0;
            if (lamina_call_float(call, "gain", &gain) != LAMINA_OK ||
                lamina_call_ints(call, "offsets", &offsets, &count) != LAMINA_OK) {
              return lamina_last_error();
            }
            const auto* x =
                static_cast<float*>(std::memcpy(workspace, inputs->data, inputs->size_bytes));
            for (size_t i = 0; i < inputs->size_bytes / sizeof(float); ++i) {
              static_cast<float*>(outputs->data)[i] =
                  x[i] * gain + static_cast<float>(std::reduce(offsets, offsets + count));
            }
            return nullptr;
          },
          .workspace_bytes = [](void*, const lamina_call*,
                                const lamina_tensor* inputs) { return inputs->size_bytes; }};
}

SharedBytes Amplified(const std::string& mode) {
  OperatorRegistry operators;
  operators.Add({.name = "test.Amplify",
                 .attributes = {"gain", "offsets", "mode"},
                 .infer = [](const OperatorCall& call) { return std::vector{call.input_type(0)}; },
                 .run = [](const OperatorCall&) {}});
  TinyModel model;
  Node* node = model.Add("test.Amplify", {model.Input("x", {4})}, "y");
  node->def = operators.impl()->FindOp(node->op);
  node->attrs = {{"gain", 3.0F}, {"offsets", std::vector<int64_t>{10, 20}}, {"mode", mode}};
  return model.Image({.registry = operators.impl()});
}

TEST(CApi, RunsAnOperatorOfTheCallers) {
  const SharedBytes image = Amplified("plain");
  lamina_registry* created = nullptr;
  Ok(lamina_registry_create(&created));
  CRegistry registry(created);
  lamina_program* none = nullptr;
  const auto load = [&](const SharedBytes& other) {
    return lamina_program_load_bytes(other.bytes.data(), other.bytes.size(), created, &none);
  };
  EXPECT_TRUE(Refused(load(image), "(test.Amplify) needs an operator", LAMINA_UNSUPPORTED));
  const lamina_operator op = Amplifier();
  Ok(lamina_registry_add(created, &op));
  EXPECT_TRUE(Refused(lamina_registry_add(created, &op), "already is an operator"));
  EXPECT_TRUE(Refused(load(Amplified("fancy")), "only the plain mode works"));

  const CInstance instance = Create(LoadBytes(image, created));
  registry.reset();
  const Tensor x = Filled({4}, 2);
  SetInput(instance, 0, x);
  Ok(lamina_instance_run(instance.get()));
  EXPECT_EQ(OutputOf(instance, 0).values<float>()[3], 36);
}

// Makes every kind of call, up to the first that fails. The test's own code must not allocate.
lamina_status UseEverything(const SharedBytes& image, const char* profile_path) {
  lamina_registry* registry = nullptr;
  lamina_program* program = nullptr;
  lamina_instance* instance = nullptr;
  const lamina_operator op = Amplifier();
  const lamina_options options = {.struct_size = sizeof(options), .threads = 2};
  const float zeros[8] = {};
  const int64_t dims[] = {2, 4};
  lamina_status status = LAMINA_OK;
  const auto ok = [&status](lamina_status result) { return (status = result) == LAMINA_OK; };
  lamina_info info = {.struct_size = sizeof(info)};
  if (ok(lamina_registry_create(&registry)) && ok(lamina_registry_add(registry, &op)) &&
      ok(lamina_program_load_bytes(image.bytes.data(), image.bytes.size(), registry, &program)) &&
      ok(lamina_program_info(program, &info)) &&
      ok(lamina_instance_create(program, &options, &instance)) &&
      (info.input_count == 1 || (ok(lamina_instance_set_shape(instance, 0, dims, 2)) &&
                                 ok(lamina_instance_set_input(instance, 0, zeros, 32)))) &&
      ok(lamina_instance_set_input(instance, info.input_count / 2, zeros, 16)) &&
      ok(lamina_instance_record(instance, 2))) {
    if (ok(lamina_instance_run(instance))) {
      if (profile_path != nullptr) ok(lamina_instance_save_profile(instance, profile_path));
    } else if (lamina_instance_run(instance) != LAMINA_OK) {
      status = LAMINA_DEVICE_FAILED;
    }
  }
  lamina_instance_destroy(instance);
  lamina_program_destroy(program);
  lamina_registry_destroy(registry);
  return status;
}

TEST(CApi, FailsCleanlyAtEachAllocation) {
  const std::string path = testing::TempDir() + "c_api_" + std::to_string(getpid()) + ".json";
  const std::pair<SharedBytes, const char*> cases[] = {{RunningSum(2), nullptr},
                                                       {RunningSum(kUnknownDim), nullptr},
                                                       {Amplified("plain"), path.c_str()}};
  for (const auto& [image, profile_path] : cases) {
    Ok(UseEverything(image, profile_path));  // What a process sets up once is no leak.
    int64_t failures = 0;
    int64_t turn = 1;
    for (;; ++turn) {
      const int64_t held = AllocatedBytes();
      const int64_t failing = AllocationCount() + turn;
      FailAllocationAt(failing);
      const lamina_status status = UseEverything(image, profile_path);
      FailAllocationAt(0);
      const bool was_reached = AllocationCount() >= failing;
      ASSERT_EQ(AllocatedBytes(), held) << "allocation " << turn;
      if (!was_reached) break;
      if (status == LAMINA_OK) continue;  // A stable sort does without its buffer.
      ASSERT_EQ(status, LAMINA_OVER_LIMIT) << turn << ": " << lamina_last_error();
      ++failures;
    }
    EXPECT_GT(failures, turn * 9 / 10);
  }
  std::filesystem::remove(path);
}

TEST(CApi, KeepsTheLatestRunsAsAProfile) {
  const std::string path = testing::TempDir() + "c_ring_" + std::to_string(getpid()) + ".json";
  const SharedBytes image = Amplified("plain");
  lamina_registry* created = nullptr;
  Ok(lamina_registry_create(&created));
  const CRegistry registry(created);
  const lamina_operator op = Amplifier();
  Ok(lamina_registry_add(created, &op));
  const CInstance instance = Create(LoadBytes(image, created));
  const Tensor x = Filled({4}, 2);
  SetInput(instance, 0, x);
  Ok(lamina_instance_record(instance.get(), 3));
  ASSERT_EQ(lamina_instance_layer_count(instance.get()), 1);
  double latest_three_us = 0;
  for (int run = 0; run < 5; ++run) {
    Ok(lamina_instance_run(instance.get()));
    lamina_layer layer = {.struct_size = sizeof(layer)};
    Ok(lamina_instance_layer(instance.get(), 0, &layer));
    EXPECT_STREQ(layer.name, "y");
    if (run >= 2) latest_three_us += layer.time_us;
  }
  Ok(lamina_instance_save_profile(instance.get(), path.c_str()));
  const Report report = Report::Load(path);
  std::filesystem::remove(path);
  EXPECT_EQ(report.data<ProfileReport>().runs, 3);
  EXPECT_NEAR(report.data<ProfileReport>().kernels[0].time_us / (latest_three_us / 3), 1, 1e-5);
}

}  // namespace
}  // namespace lamina
