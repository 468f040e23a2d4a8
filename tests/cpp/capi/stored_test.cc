// The C API on the programs that releases have stored.

#include <array>
#include <set>
#include <thread>

#include "c_handles.h"
#include "capi/contents.h"
#include "stored_programs.h"

namespace lamina {
namespace {

using namespace c_testing;

constexpr const char* kGraph = "tests/fixtures/format-1/graph.lam";
constexpr const char* kLoops = "tests/fixtures/format-1/control_flow/vm.lam";

std::vector<Tensor> SetStoredInputs(const CProgram& program, const CInstance& instance,
                                    const std::filesystem::path& path) {
  std::vector<Tensor> inputs;
  for (size_t index = 0; index < InfoOf(program).input_count; ++index) {
    inputs.push_back(StoredValue(path, "input", PortOf(lamina_program_input, program, index).name));
    SetInput(instance, index, inputs.back());
  }
  return inputs;
}

// With outputs in buffers that are aligned only for their type, and given only for the second run.
void ExpectStoredResultsInC(const CProgram& program, const std::filesystem::path& path,
                            int threads = 0) {
  Tensor memory = Memory(SizesOf(program, threads).memory_bytes);
  const CInstance instance =
      Create(program, {.threads = threads,
                       .memory = memory.data(),
                       .memory_bytes = SizesOf(program, threads).memory_bytes});
  const std::vector<Tensor> inputs = SetStoredInputs(program, instance, path);
  Ok(lamina_instance_run(instance.get()));
  Ok(lamina_instance_reset(instance.get()));
  std::vector<Tensor> expected;
  std::vector<Tensor> buffers;
  for (size_t index = 0; index < InfoOf(program).output_count; ++index) {
    const Tensor& value = expected.emplace_back(
        StoredValue(path, "output", PortOf(lamina_program_output, program, index).name));
    Tensor& buffer = buffers.emplace_back(Memory(value.size_bytes() + 8));
    Ok(lamina_instance_set_output(instance.get(), index, buffer.values<char>().data() + 8,
                                  value.size_bytes()));
  }
  Ok(lamina_instance_run(instance.get()));
  for (size_t index = 0; index < expected.size(); ++index) {
    const Tensor actual = OutputOf(instance, index);
    ASSERT_EQ(actual.data(), buffers[index].values<char>().data() + 8) << path;
    ASSERT_EQ(actual.shape(), expected[index].shape()) << path;
    double worst = 0;
    for (int64_t at = 0, count = actual.shape().element_count(); at < count; ++at) {
      const double error = std::abs(LoadAsDouble(actual.dtype(), actual.data(), at) -
                                    LoadAsDouble(actual.dtype(), expected[index].data(), at));
      if (std::isnan(error) || error > worst) worst = error;
    }
    EXPECT_LE(worst, 1e-4) << path << ", output " << index;
  }
}

TEST(CApi, RunsTheStoredProgramsInTheCallersMemory) {
  std::set<std::filesystem::path> models;
  for (const auto& path : StoredProgramsToRun()) {
    const Program reference = Program::Load(path);
    if (reference.device() != "cpu") continue;
    const bool is_new = models.insert(path.parent_path() / reference.name()).second;
    if (is_new || path.stem().string().find("budget") != std::string::npos) {
      ExpectStoredResultsInC(LoadFile(path), path);
    }
  }
  EXPECT_GE(models.size(), 20);
}

TEST(CApi, HasEveryBuiltInOperatorAndVariant) {
  std::set<const void*> linked;
  for (const auto& family : capi::LinkedContents().op_families) {
    for (const OpDef* op : family.entries()) linked.insert(op);
  }
  for (const auto& family : capi::LinkedContents().variant_families) {
    for (const Variant* variant : family.entries()) linked.insert(variant);
  }
  for (const OpDef* op : BuiltInRegistry()->ops()) EXPECT_TRUE(linked.contains(op)) << op->name;
  for (const Variant* variant : BuiltInRegistry()->variants()) {
    EXPECT_TRUE(linked.contains(variant)) << variant->id << " is in no families.h";
  }
}

TEST(CApi, InstancesShareAProgramAcrossThreads) {
  for (const char* path : {kGraph, kLoops}) {
    const CProgram program = LoadFile(path);
    std::array<std::thread, 3> users;
    for (std::thread& user : users) {
      user = std::thread([&] { ExpectStoredResultsInC(program, path, 2); });
    }
    for (std::thread& user : users) user.join();
  }
}

TEST(CApi, LoadsBytesAtAnyAddressAndOutlivesItsProgram) {
  const SharedBytes file = MapFile(kGraph);
  const std::string shifted = " " + std::string(file.text());
  for (const char* bytes : {file.text().data(), shifted.data() + 1}) {
    lamina_program* loaded = nullptr;
    Ok(lamina_program_load_bytes(bytes, file.bytes.size(), nullptr, &loaded));
    CProgram program(loaded);
    ExpectStoredResultsInC(program, kGraph);
    const CInstance instance = Create(program);
    const std::vector<Tensor> inputs = SetStoredInputs(program, instance, kGraph);
    program.reset();
    Ok(lamina_instance_run(instance.get()));
  }
}

TEST(CApi, CancelsAnEndlessRunAndRunsAgain) {
  const CProgram program = LoadFile(kLoops);
  const CInstance instance = Create(program);
  std::vector<Tensor> inputs = SetStoredInputs(program, instance, kLoops);
  lamina_instance_cancel(instance.get());
  EXPECT_TRUE(Refused(lamina_instance_run(instance.get()), "cancelled", LAMINA_CANCELLED));
  Ok(lamina_instance_run(instance.get()));

  size_t index = 0;
  Ok(lamina_program_find_input(program.get(), "trips", &index));
  int64_t& trips = inputs[index].values<int64_t>()[0];
  const int64_t few = std::exchange(trips, int64_t{1} << 40);
  std::thread canceller([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    lamina_instance_cancel(instance.get());
  });
  EXPECT_TRUE(Refused(lamina_instance_run(instance.get()), "cancelled", LAMINA_CANCELLED));
  canceller.join();
  trips = few;
  Ok(lamina_instance_run(instance.get()));
}

TEST(CApi, NamesWhatIsWrongWithAProgramOrOptions) {
  lamina_program* none = nullptr;
  EXPECT_TRUE(Refused(lamina_program_load_file("absent.lam", nullptr, &none), "open absent.lam"));
  EXPECT_TRUE(Refused(lamina_program_load_file("LICENSE", nullptr, &none), "not a compiled"));
  EXPECT_TRUE(Refused(lamina_program_load_file(nullptr, nullptr, &none), "`path` is NULL"));
  EXPECT_TRUE(
      Refused(lamina_program_load_file(std::string(3000, 'x').c_str(), nullptr, &none), "xx"));
  EXPECT_EQ(none, nullptr);

  const CProgram program = LoadFile(kGraph);
  lamina_sizes unmarked = {};
  EXPECT_TRUE(Refused(lamina_program_sizes(program.get(), 1, &unmarked), "struct_size of 0"));
  size_t index = 0;
  EXPECT_TRUE(Refused(lamina_program_find_output(program.get(), "z", &index), "it has 'y'"));

  const size_t size = SizesOf(program).memory_bytes;
  Tensor memory = Memory(size + 1);
  char* start = memory.values<char>().data();
  lamina_instance* instance = nullptr;
  const auto create = [&](lamina_options options) {
    options.struct_size = sizeof(options);
    return lamina_instance_create(program.get(), &options, &instance);
  };
  EXPECT_TRUE(Refused(create({.threads = -1}), "thread count is -1"));
  EXPECT_TRUE(Refused(create({.memory = start + 1, .memory_bytes = size}), "aligned to 64"));
  EXPECT_TRUE(Refused(create({.memory = start, .memory_bytes = size - 1}), "the program needs"));

  struct {
    lamina_options options = {.struct_size = sizeof(lamina_options) + sizeof(int64_t)};
    int64_t added = 1;
  } later;
  EXPECT_TRUE(Refused(lamina_instance_create(program.get(), &later.options, &instance),
                      "sets a member", LAMINA_UNSUPPORTED));
  later.added = 0;
  Ok(lamina_instance_create(program.get(), &later.options, &instance));
  lamina_instance_destroy(instance);
}

TEST(CApi, NamesWhatIsWrongWithABuffer) {
  const CProgram program = LoadFile(kGraph);
  const CInstance owner = Create(program);
  lamina_instance* instance = owner.get();
  const int64_t input_bytes = PortOf(lamina_program_input, program, 0).max_bytes;
  const int64_t output_bytes = PortOf(lamina_program_output, program, 0).max_bytes;
  Tensor memory = Tensor::Zeros(DType::kUint8, {input_bytes + output_bytes + 1});
  char* start = memory.values<char>().data();
  lamina_tensor output;
  EXPECT_TRUE(Refused(lamina_instance_run(instance), "input 'x' has not been set"));
  EXPECT_TRUE(Refused(lamina_instance_output(instance, 0, &output), "only after a run"));
  EXPECT_TRUE(Refused(lamina_instance_set_input(instance, 1, start, 4), "no input 1"));
  EXPECT_TRUE(Refused(lamina_instance_set_input(instance, 0, start, 4), "bytes, not 4"));
  EXPECT_TRUE(Refused(lamina_instance_set_input(instance, 0, start + 1, input_bytes), "aligned"));
  EXPECT_TRUE(Refused(lamina_instance_set_shape(instance, 0, nullptr, 0), "not scalar"));
  EXPECT_TRUE(Refused(lamina_instance_set_output(instance, 0, start, 1), "has only 1"));
  Ok(lamina_instance_set_input(instance, 0, start, input_bytes));
  Ok(lamina_instance_set_output(instance, 0, start + input_bytes - 4, output_bytes));
  EXPECT_TRUE(Refused(lamina_instance_run(instance), "output 'y' overlaps input 'x'"));
  Ok(lamina_instance_set_output(instance, 0, start + input_bytes, output_bytes));
  Ok(lamina_instance_run(instance));
  EXPECT_TRUE(Refused(lamina_instance_save_profile(instance, "x"), "lamina_instance_record"));
  EXPECT_TRUE(Refused(lamina_instance_record(instance, SIZE_MAX), "too many", LAMINA_OVER_LIMIT));
  Ok(lamina_instance_record(instance, 1));
  EXPECT_TRUE(Refused(lamina_instance_save_profile(instance, "x"), "no run has been recorded"));
}

}  // namespace
}  // namespace lamina
