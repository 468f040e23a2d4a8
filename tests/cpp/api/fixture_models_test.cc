#include <gtest/gtest.h>

#include <set>

#include "kernels/registry.h"
#include "lamina/compiler.h"
#include "session/program_impl.h"
#include "stored_programs.h"

namespace lamina {
namespace {

// tests/python/test_reproducible_programs.py compiles these models, with these options, as several
// hosts would. It says nothing about a variant that none of them uses.
TEST(FixtureModels, UseEveryVariant) {
  std::vector<BuildOptions> settings = {{.target = "aarch64", .device = "opencl", .threads = 1}};
  for (const char* target : {"generic", "x86-64-v3", "x86-64-v4", "aarch64"}) {
    settings.push_back({.target = target, .threads = 4});
  }
  settings.push_back({.target = "aarch64", .threads = 1, .prefer = "size"});
  settings.push_back({.target = "x86-64-v4+avx512bf16", .threads = 1, .precision = "bfloat16"});
  settings.push_back({.target = "x86-64-v4+adders", .threads = 1});
  settings.push_back({.target = "aarch64+fp16", .threads = 1, .precision = "float16"});
  std::set<const Variant*> used;
  const auto build = [&used](const std::string& path, const BuildOptions& options) {
    const Program program = Build(Source::Open(path), options);
    for (const Call& call : program.impl().def().calls) used.insert(call.variant);
  };
  for (const auto& path : StoredFiles(".onnx")) {
    for (const BuildOptions& options : settings) build(path, options);
  }
  build(kStoredDecoder / "model.onnx", {.exact = true, .context = 16});
  for (const Variant* variant : BuiltInRegistry()->variants()) {
    EXPECT_TRUE(variant->retired || used.contains(variant))
        << variant->id << " for " << variant->op << " needs a model: see tests/fixtures/README.md";
  }
}

}  // namespace
}  // namespace lamina
