#include <gtest/gtest.h>

#include <cstdio>

#include "lamina/runtime.h"

namespace lamina {
namespace {

using Strings = std::vector<std::string>;

TEST(StringTensors, SurviveANpyFile) {
  const Strings strings = {"", "größer", std::string("a\0b", 3), std::string(255, 'x')};
  const std::string path = testing::TempDir() + "/lamina_strings.npy";
  WriteNpy(path, Tensor::FromStrings({2, 2}, strings));
  const Tensor read = ReadNpy(path);
  std::remove(path.c_str());
  EXPECT_EQ(read.shape(), (Shape{2, 2}));
  EXPECT_EQ(read.strings(), strings);
}

TEST(StringTensors, RefuseWhatTheyCannotHold) {
  EXPECT_THROW(Tensor::FromStrings({}, Strings{std::string(256, 'x')}), Error);
  EXPECT_THROW(Tensor::FromStrings({3}, Strings{"a"}), Error);
  EXPECT_THROW(Tensor::Zeros(DType::kInt8, {1}).strings(), Error);
}

}  // namespace
}  // namespace lamina
