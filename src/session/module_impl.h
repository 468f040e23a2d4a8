#pragma once

#include "lamina/runtime.h"
#include "session/model_inputs.h"
#include "session/program_impl.h"
#include "session/session.h"

namespace lamina {

class Module::Impl {
 public:
  Impl(const Program& program, const ModuleOptions& options);

  const Program& program() const { return program_; }
  const ProgramDef& def() const { return program_.impl().def(); }
  // As given, but with the executor and thread count that were chosen.
  const ModuleOptions& options() const { return options_; }
  Control& control() { return options_.control; }

  const ModelInputs& inputs() const { return inputs_; }
  // The next run starts from the first frame, but a carried state goes on from where it is.
  ModelInputs& ChangeInputs();
  // The same, for changing the input `name`. If its default is compiled in, the module first moves
  // to a program that takes it.
  ModelInputs& ChangeInput(std::string_view name);
  // A module of `twin`, which has the same inputs and outputs, with this one's options and inputs.
  // It starts from the first frame.
  Module Clone(const Program& twin);
  const Program& unfused_program();  // Built on first use.

  std::vector<std::string> SeedMissingInputs(const ShapesByInput& shapes);

  void Run();
  // A capture that does not advance leaves the outputs of the last run as they are.
  void Capture(const CaptureOptions& options, CaptureSink sink);
  BenchSamples Benchmark(const BenchOptions& options);
  ProfileSamples Profile(const ProfileOptions& options);
  Decoded Decode(const DecodeRequest& request);
  DecodingSamples MeasureDecoder(const DecodingWork& work);

  // Of the last run. Throws if there was none.
  TensorView output(int index);
  Tensor GetState(std::string_view name);
  // The position in the input sequences that the next run will take.
  int64_t frame() const { return feed_is_current_ ? runs_ % inputs_.sequence_length() : 0; }
  // Random operators draw by this count.
  uint64_t finished_runs() const { return finished_runs_; }

 private:
  // Calls `work`, which fails if the program's or an input's file has changed. If a layer refuses
  // its operands, the error says which inputs were made up.
  template <typename Work>
  auto Checked(const Work& work) const;
  std::unique_ptr<Session> LoadSession(const Program& program, const ModuleOptions& options);
  Session& FedSession();
  Session& SessionForMeasuring();
  // Has `inputs` start from the state that the runs since the feed was set have left.
  void PassStateTo(ModelInputs& inputs);
  // Replaces the states that were left in the session by their values.
  void FetchStateInto(ModelInputs& inputs);
  void DetachOutputs();
  void FinishRun(std::span<const TensorView> outputs);

  Program program_;
  std::vector<Program> earlier_programs_;  // Callers may still refer to their names and ports.
  std::optional<Program> unfused_program_;
  ModuleOptions options_;
  std::unique_ptr<Session> session_;
  ModelInputs inputs_;
  bool feed_is_current_ = false;
  int64_t runs_ = 0;  // Since the feed was set.
  uint64_t finished_runs_ = 0;

  bool has_outputs_ = false;
  std::span<const TensorView> outputs_;    // The session's, or else views of `detached_`.
  std::map<int, Tensor> fetched_outputs_;  // States that the session left out, once asked for.
  std::vector<Tensor> detached_;
  std::vector<TensorView> detached_views_;
};

ExecutorKind ParseExecutor(std::string_view name);

}  // namespace lamina
