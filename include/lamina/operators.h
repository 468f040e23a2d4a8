#pragma once

// Operators of your own. Add them to an OperatorRegistry, and give that to Source::Open or
// Program::Load. They run on this machine's CPU, on both executors, and have rows in every report.

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/tensor.h"

namespace lamina {

class Registry;
struct Operation;

struct TensorType {
  DType dtype = DType::kUndefined;
  Shape shape;
};

// One node of a custom operator. It is valid only during the function that it is passed to.
class OperatorCall {
 public:
  explicit OperatorCall(const Operation& op, std::span<std::byte> workspace = {})
      : op_(op), workspace_(workspace) {}

  // In `infer`, dimensions may be negative and the rank may be unknown, for what only a run shows.
  TensorType input_type(int index) const;

  // For `run` alone. The tensors are borrowed, and float16 arrives as float32.
  Tensor input(int index) const;
  Tensor output(int index) const;
  std::span<std::byte> workspace() const { return workspace_; }  // Aligned to 64 bytes.

  // The node's attributes. An absent list is empty.
  int64_t Int(std::string_view name, int64_t fallback) const;
  float Float(std::string_view name, float fallback) const;
  std::string_view String(std::string_view name, std::string_view fallback) const;
  std::span<const int64_t> Ints(std::string_view name) const;
  std::span<const float> Floats(std::string_view name) const;

 private:
  const Operation& op_;
  std::span<std::byte> workspace_;
};

// Its functions may be called from several threads at once. To refuse a node or its data, they
// throw.
struct CustomOperator {
  std::string name;  // The ONNX domain and type, as in "com.example.Swirl".
  int inputs = 1;
  int outputs = 1;
  std::vector<std::string> attributes;  // A node with any other is refused.

  // The outputs' types, from the inputs' types and the attributes. It must refuse whatever `run`
  // cannot take. Given static shapes, it gives static shapes.
  std::function<std::vector<TensorType>(const OperatorCall&)> infer;
  // Writes every element of the outputs. It is not called when all are empty. A node is never
  // folded into a constant nor merged with another, but is dropped if nothing reads its outputs.
  std::function<void(const OperatorCall&)> run;

  // Optional, from static shapes. The workspace is planned in the arena, and counts against a
  // budget.
  std::function<int64_t(const OperatorCall&)> workspace_bytes;
  std::function<double(const OperatorCall&)> flops;
};

// Lamina's operators, and any that are added. Sources and programs keep what it held when they were
// opened, so it may change or go afterwards.
class OperatorRegistry {
 public:
  OperatorRegistry();

  void Add(CustomOperator op);  // Throws if the name is taken.

  const std::shared_ptr<const Registry>& impl() const { return impl_; }

 private:
  std::shared_ptr<const Registry> impl_;
};

}  // namespace lamina
