#pragma once

#include <limits>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/error.h"
#include "lamina/operators.h"
#include "lamina/tensor.h"

namespace lamina {

// Programs take and give only tensors. A sequence, map or optional has a port under its own name,
// and further ports that describe it. These come after the model's own, which keep their positions.
enum class PortRole : uint8_t {
  kValues = 0,    // A tensor, a map's values, or all the values of a sequence in one vector.
  kShapes = 1,    // "NAME:shapes": int64 [elements, rank], padded with -1 where ranks differ.
  kKeys = 2,      // "NAME:keys": a map's key for each position on the last axis of its values.
  kPresence = 3,  // "NAME:present": whether an optional holds anything. Setting NAME sets it.
  kState = 4,     // A variable of the model, which is carried from the output "NAME:next" to NAME.
};

// The sizes that a dimension may have, both ends included. By default, any.
struct DimRange {
  DimRange() = default;
  DimRange(int64_t size) : least(size), most(size) {}  // NOLINT(google-explicit-constructor)
  DimRange(int64_t smallest, int64_t largest) : least(smallest), most(largest) {}

  bool has_limit() const { return most < std::numeric_limits<int64_t>::max(); }
  bool operator==(const DimRange&) const = default;

  int64_t least = 0;
  int64_t most = std::numeric_limits<int64_t>::max();
};

// An input or output of a model.
struct PortInfo {
  std::string name;
  DType dtype = DType::kUndefined;
  Shape shape;                         // -1 for a dimension that is known only at run time.
  std::vector<std::string> dim_names;  // By axis; empty where the model names none.
  PortRole role = PortRole::kValues;
  std::vector<DimRange> ranges;  // By axis; empty unless an input was compiled for a range.
  std::string alias;             // A second name that it answers to: the one in a TFLite signature.
};

// A compiled and verified model. It is immutable, cheap to copy, and safe to share among threads.
class Program {
 public:
  struct Impl;

  // Loads a .lam file. The weights of a large one stay mapped, and if it is changed in place, using
  // the program is an error from then on.
  static Program Load(const std::string& path, const OperatorRegistry& operators = {});
  // Reads the whole file, which may then change freely.
  static Program LoadCopy(const std::string& path, const OperatorRegistry& operators = {});
  static Program FromBytes(std::string_view bytes, const OperatorRegistry& operators = {});
  explicit Program(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  // Writes a .lam file, whole or not at all.
  void Save(const std::string& path) const;

  const std::string& name() const;
  const std::vector<PortInfo>& inputs() const;
  // The model's inputs whose defaults were compiled in, which inputs() leaves out. A module that is
  // given a value for one compiles the model again. A program that was loaded has none.
  const std::vector<PortInfo>& inputs_with_defaults() const;
  const std::vector<PortInfo>& outputs() const;
  // For each input that is carried from run to run, the output that feeds it.
  std::map<std::string, std::string> states() const;
  std::string_view target() const;    // Such as "x86-64-v3".
  std::string_view device() const;    // "cpu" or "opencl".
  std::string_view executor() const;  // The compiler's choice: "graph" or "vm".
  // Whether all its shapes are fixed, so that it can run on the graph executor.
  bool is_static() const;
  // Whether its memory is known before it runs: it is static, or all its sizes have bounds.
  bool has_plan() const;
  // The most tokens that a decoder's cache holds, or 0 if it was not compiled as a decoder.
  int64_t context() const;

  const Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<const Impl> impl_;
};

}  // namespace lamina
