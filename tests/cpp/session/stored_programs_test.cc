#include <glob.h>
#include <gtest/gtest.h>

#include <cmath>
#include <set>
#include <thread>

#include "lamina/runtime.h"
#include "program/format/program_file.h"

// Programs that releases have stored must give their results for ever. Run from the project's root.
namespace lamina {
namespace {

// Paths without ".lam".
std::vector<std::string> StoredPrograms() {
  glob_t found{};
  glob("tests/fixtures/*/*.lam", 0, nullptr, &found);
  std::vector<std::string> stems(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  for (std::string& stem : stems) stem.resize(stem.rfind('.'));
  return stems;
}

void ExpectStoredResult(Module& module, const std::string& stem) {
  module.SetInput("x", ReadNpy(stem + ".x.npy"));
  module.Run();
  const Tensor actual = module.GetOutput(0);
  const Tensor expected = ReadNpy(stem + ".y.npy");
  ASSERT_EQ(actual.shape(), expected.shape()) << stem;
  for (size_t index = 0; index < expected.values<float>().size(); ++index) {
    ASSERT_NEAR(actual.values<float>()[index], expected.values<float>()[index], 1e-4) << stem;
  }
}

TEST(StoredPrograms, GiveTheirStoredResults) {
  ASSERT_GE(StoredPrograms().size(), 3);
  for (const std::string& stem : StoredPrograms()) {
    for (const char* executor : {"", "vm"}) {
      for (const int threads : {1, 3}) {
        Module module(Program::Load(stem + ".lam"), {.executor = executor, .threads = threads});
        ExpectStoredResult(module, stem);
      }
    }
  }
}

TEST(StoredPrograms, CoverEveryPacking) {
  std::set<const Variant*> covered;
  for (const std::string& stem : StoredPrograms()) {
    for (const Call& call : ReadProgram(MapFile(stem + ".lam")).calls) covered.insert(call.variant);
  }
  for (const Variant* variant : TunedVariants()) {
    EXPECT_TRUE(variant->packed_inputs.empty() || covered.contains(variant))
        << variant->id << " for " << variant->op << " needs a fixture";
  }
}

TEST(StoredPrograms, RunInSeveralModulesAtOnce) {
  for (const std::string& stem : StoredPrograms()) {
    const Program program = Program::Load(stem + ".lam");
    std::array<std::thread, 3> users;
    for (std::thread& user : users) {
      user = std::thread([&] {
        Module module(program, {.threads = 2});
        for (int run = 0; run < 3; ++run) ExpectStoredResult(module, stem);
      });
    }
    for (std::thread& user : users) user.join();
  }
}

}  // namespace
}  // namespace lamina
