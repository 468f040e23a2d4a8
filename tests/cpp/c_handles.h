#pragma once

#include <gmock/gmock-matchers.h>
#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "lamina/c_api.h"
#include "lamina/tensor.h"

// Owners for the handles of the C API, and short ways to call it.
namespace lamina::c_testing {

struct Destroy {
  void operator()(lamina_program* program) const { lamina_program_destroy(program); }
  void operator()(lamina_instance* instance) const { lamina_instance_destroy(instance); }
  void operator()(lamina_registry* registry) const { lamina_registry_destroy(registry); }
};
using CProgram = std::unique_ptr<lamina_program, Destroy>;
using CInstance = std::unique_ptr<lamina_instance, Destroy>;
using CRegistry = std::unique_ptr<lamina_registry, Destroy>;

inline void Ok(lamina_status status) {
  if (status != LAMINA_OK) throw std::runtime_error(lamina_last_error());
}

inline testing::AssertionResult Refused(lamina_status status, std::string_view words,
                                        lamina_status expected = LAMINA_INVALID) {
  const std::string_view message = lamina_last_error();
  if (status == expected && message.find(words) != std::string_view::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "status " << static_cast<int>(status) << ": " << message;
}

inline CProgram LoadFile(const std::string& path) {
  lamina_program* program = nullptr;
  Ok(lamina_program_load_file(path.c_str(), nullptr, &program));
  return CProgram(program);
}

inline CInstance Create(const CProgram& program, lamina_options options = {}) {
  options.struct_size = sizeof(options);
  lamina_instance* instance = nullptr;
  Ok(lamina_instance_create(program.get(), &options, &instance));
  return CInstance(instance);
}

inline lamina_info InfoOf(const CProgram& program) {
  lamina_info info = {.struct_size = sizeof(info)};
  Ok(lamina_program_info(program.get(), &info));
  return info;
}

inline lamina_sizes SizesOf(const CProgram& program, int threads = 0) {
  lamina_sizes sizes = {.struct_size = sizeof(sizes)};
  Ok(lamina_program_sizes(program.get(), threads, &sizes));
  return sizes;
}

inline lamina_port PortOf(decltype(&lamina_program_input) describe, const CProgram& program,
                          size_t index) {
  lamina_port port = {.struct_size = sizeof(port)};
  Ok(describe(program.get(), index, &port));
  return port;
}

// The instance reads it in place.
inline void SetInput(const CInstance& instance, size_t index, const Tensor& value) {
  Ok(lamina_instance_set_shape(instance.get(), index, value.shape().begin(), value.shape().rank()));
  Ok(lamina_instance_set_input(instance.get(), index, value.data(), value.size_bytes()));
}

inline Tensor OutputOf(const CInstance& instance, size_t index) {
  lamina_tensor output;
  Ok(lamina_instance_output(instance.get(), index, &output));
  return Tensor::Borrow(static_cast<DType>(output.dtype),
                        Shape(std::span<const int64_t>(output.dims, output.rank)), output.data);
}

// Aligned for an instance.
inline Tensor Memory(size_t size) {
  return Tensor::Uninitialized(DType::kUint8, {static_cast<int64_t>(size)});
}

}  // namespace lamina::c_testing
