#pragma once

// All that Lamina::runtime offers: loading a .lam file, running it and timing it.

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/control.h"
#include "lamina/measure_options.h"
#include "lamina/program.h"

namespace lamina {

class Backend;

// Where programs run: this machine, or an agent reached with Connect. Copies share a connection.
class Machine {
 public:
  Machine();  // This machine.
  explicit Machine(std::shared_ptr<Backend> backend) : backend_(std::move(backend)) {}

  std::string_view target() const;  // What to compile for.
  int threads() const;              // As many as it can keep running.
  std::string description() const;  // Its processor, threads and system, in one line.

  Backend& backend() const { return *backend_; }

 private:
  std::shared_ptr<Backend> backend_;
};

struct ModuleOptions {
  Machine machine;
  std::string executor;    // "graph" or "vm". Empty: the program's own.
  int threads = 0;         // 0: one for each of `cores`, or else as many as the machine can run.
  std::vector<int> cores;  // To pin the threads to.
  Control control;
};

struct BenchResult {
  std::vector<double> samples_us;  // Each is the time of one run.
  int64_t number = 1;              // Runs in each timed span, as finally used.
  double median_us = 0;
  double mean_us = 0;
  double min_us = 0;
  double max_us = 0;
  double std_us = 0;
};

// A program made ready to run, with its memory and threads. Use it from one thread at a time;
// modules of one program share its weights. After an error it can run again.
class Module {
 public:
  class Impl;

  explicit Module(const Program& program, const ModuleOptions& options = {});
  Module(Module&& other) noexcept;
  Module& operator=(Module&& other) noexcept;
  ~Module();

  const Program& program() const;
  Control& control();

  // The value is read in place by every later run. One of a wider or narrower type of the same kind
  // is converted, with a note.
  void SetInput(std::string_view name, const Tensor& value);
  // Each run takes the next slice of the first axis, and after the last starts again.
  void SetInputSequence(std::string_view name, const Tensor& slices);
  // Each run's `output` becomes the next run's `input`, which starts as zeros unless it is set.
  void Carry(std::string_view output, std::string_view input);
  // A state has its input's name, whether it comes from Carry or from BuildOptions::carry. Reading
  // gives a copy of what the last run left, or else of the first value.
  Tensor GetState(std::string_view input) const;
  void SetState(std::string_view input, const Tensor& value);  // The value is copied.
  // Returns every state to zeros, or to its input's default, and sequences to their first frame.
  void ResetState();
  // Gives seeded data to the inputs that have none, and returns their names. Measurements do this
  // unasked; Run does not. Where neither the program nor `shapes` fixes a shape, it runs the model
  // on usual sizes until some work, and says which in a note.
  std::vector<std::string> SeedMissingInputs(const std::map<std::string, Shape>& shapes = {});
  // The shapes that were chosen in that way.
  std::map<std::string, Shape> assumed_shapes() const;
  // The length of the input sequences, or 1 without any.
  int64_t sequence_length() const;

  void Run();
  // A result of the last run. It is a copy, so it outlives the next run and the module.
  Tensor GetOutput(int index) const;
  Tensor GetOutput(std::string_view name) const;

  BenchResult Benchmark(const BenchOptions& options = {});

  Impl& impl() { return *impl_; }

 private:
  std::unique_ptr<Impl> impl_;
};

// NumPy's .npy files: formats 1 to 3, in either order and with either endianness.
Tensor ReadNpy(const std::string& path);
void WriteNpy(const std::string& path, const Tensor& tensor);

}  // namespace lamina
