#pragma once

#include <map>

#include "base/tensor/dim_ranges.h"
#include "cli/commands.h"
#include "lamina/compiler.h"
#include "lamina/data.h"

namespace lamina::cli {

// How to read images and sounds. Its notes go to the console.
DataOptions ReadDataOptions(const Invocation& invocation);

// What --shape, --dim, --input, --input-sequence and --carry say about a model's inputs.
class InputFlags {
 public:
  // Reads the files. `declared` are those of the source's inputs that the options may name.
  InputFlags(const Invocation& invocation, const Source& source, std::vector<PortInfo> declared);

  // Leaves an input to the caller, and gives the data that the options have for it, if any.
  Tensor TakeInput(const std::string& name);

  // Compiles in the shapes and ranges that follow from the options. Asking for the VM leaves shapes
  // open, unless there is a range.
  void AddShapesTo(BuildOptions& options) const;

  // What --carry, --constant and --outputs ask of the compiler.
  void AddPortsTo(BuildOptions& options) const;

  std::map<std::string, Tensor> values() const;  // Those of --input.

  bool leaves_shapes_open() const { return leaves_shapes_open_; }

  // Whether a carried output has another shape than its input, as a growing cache does.
  bool CarriesChangeShape(const Program& program) const;

  // Sets the inputs, and gives seeded data to the inputs that are left.
  void ApplyTo(Module& module) const;

 private:
  struct Data {
    Tensor tensor;
    bool is_sequence = false;
  };

  std::vector<PortInfo> ReadShapes(const Arguments& arguments, const std::vector<PortInfo>& inputs);
  void ReadData(std::string_view option, const std::string& text,
                const std::vector<PortInfo>& inputs);
  void ReadCarry(const std::string& text, const std::vector<PortInfo>& inputs);
  void ReadOutputs(const std::string& text);
  bool MayBeCarried(const std::string& input) const;
  void InferOtherShapes(const std::vector<PortInfo>& inputs, Console& console);

  bool is_stored_;
  DataOptions data_options_;
  // For the inputs with defaults that the options name. Building with these keeps them as inputs.
  std::map<std::string, Shape> shapes_of_defaults_;
  std::map<std::string, Shape> shapes_;  // To run with, for the inputs that the model leaves open.
  ShapeRanges ranges_;                   // For those that the options limit, but do not fix.
  std::map<std::string, Data> data_;
  std::map<std::string, std::string> carries_;  // The output, by input.
  std::map<std::string, Tensor> constants_;
  std::vector<std::string> outputs_;
  bool carries_auto_ = false;
  std::vector<std::string> outputs_to_pair_;  // For --carry auto.
  bool leaves_shapes_open_ = false;
};

}  // namespace lamina::cli
