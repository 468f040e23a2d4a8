#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <string>
#include <vector>

#include "base/tensor/dtype.h"
#include "lamina/runtime.h"

// Finds and runs the programs that tests/fixtures/README.md describes, from the project's root.
namespace lamina {

inline std::vector<std::filesystem::path> StoredFiles(std::string_view extension) {
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator("tests/fixtures")) {
    if (entry.path().extension() == extension) files.push_back(entry.path());
  }
  std::sort(files.begin(), files.end());
  return files;
}

inline const std::filesystem::path kStoredDecoder = "tests/fixtures/format-2/decoder";

// All programs but decoders, which are stepped and not run.
inline std::vector<std::filesystem::path> StoredProgramsToRun() {
  std::vector<std::filesystem::path> paths = StoredFiles(".lam");
  std::erase_if(paths, [](const auto& path) { return path.parent_path() == kStoredDecoder; });
  return paths;
}

// `kind` is "input" or "output".
inline Tensor StoredValue(std::filesystem::path program, const std::string& kind,
                          const std::string& port) {
  const std::filesystem::path shared = program.parent_path() / (kind + "." + port + ".npy");
  if (std::filesystem::exists(shared)) return ReadNpy(shared);
  return ReadNpy(program.replace_extension(port + ".npy"));
}

inline void ExpectStoredResults(Module& module, const std::filesystem::path& program,
                                double tolerance = 1e-4) {
  for (const PortInfo& input : module.program().inputs()) {
    module.SetInput(input.name, StoredValue(program, "input", input.name));
  }
  module.Run();
  for (const PortInfo& output : module.program().outputs()) {
    const Tensor actual = module.GetOutput(output.name);
    const Tensor expected = StoredValue(program, "output", output.name);
    ASSERT_EQ(actual.dtype(), expected.dtype()) << program;
    ASSERT_EQ(actual.shape(), expected.shape()) << program;
    for (int64_t index = 0, count = expected.shape().element_count(); index < count; ++index) {
      ASSERT_NEAR(LoadAsDouble(actual.dtype(), actual.data(), index),
                  LoadAsDouble(expected.dtype(), expected.data(), index), tolerance)
          << program << ", element " << index << " of " << output.name;
    }
  }
}

}  // namespace lamina
