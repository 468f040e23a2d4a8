// The reports that come from running a decoder.

#include <algorithm>

#include "api/decoder/context_use.h"
#include "api/folders.h"
#include "api/report_context.h"
#include "api/seeded_inputs.h"
#include "lamina/debug.h"
#include "measure/statistics.h"
#include "report/outputs_report.h"
#include "report/profile/phases.h"
#include "session/decoder/decoder_impl.h"
#include "session/npy.h"

namespace lamina {
namespace {

const std::string& TokensName(Decoder& decoder) {
  const ProgramDef& def = decoder.impl().def();
  return def.inputs[def.decoder->tokens].name;
}

void NoteSeededPrompt(const DecodeOptions& asked, std::vector<std::string>& notes) {
  if (asked.prompt.empty()) notes.emplace_back("The prompt is made of seeded random tokens.");
}

// The inputs that the decoder supplies have no one shape, and the user need not know of them.
ReportContext ContextOfDecoding(Decoder& decoder, const DecodeOptions& asked,
                                const DecodingWork& work) {
  ReportContext context = ContextOf(decoder.impl().module());
  const ProgramDef& def = decoder.impl().def();
  std::vector<std::string>& shapes = context.input_shapes;
  shapes[def.decoder->tokens] = fmt::format("{}=1x{}", TokensName(decoder), work.prompt.size());
  shapes[def.decoder->length].clear();
  for (const State& state : def.states) shapes[state.input].clear();
  std::erase(shapes, "");
  NoteSeededPrompt(asked, context.notes);
  return context;
}

DecodingWork WorkFor(Decoder& decoder, const DecodeOptions& asked) {
  DecodeOptions complete = decoder.impl().Complete(asked);
  return {std::move(complete.prompt), complete.new_tokens};
}

}  // namespace

Report Bench(Decoder& decoder, const DecodeOptions& work, const BenchOptions& options) {
  DecodingWork timed = WorkFor(decoder, work);
  timed.bench = options;
  const DecodingSamples samples = decoder.impl().Measure(timed);
  BenchReport report =
      MakeBenchReport(samples.generations, options, ContextOfDecoding(decoder, work, timed));
  report.decoding = SummarizeDecoding(timed, samples);
  return Report::Of(std::move(report));
}

Report Profile(Decoder& decoder, const DecodeOptions& work, const ProfileOptions& options) {
  DecodingWork timed = WorkFor(decoder, work);
  timed.by_layer = true;
  timed.profile = options;
  const DecodingSamples samples = decoder.impl().Measure(timed);
  const ProgramDef& def = decoder.impl().def();
  const ReportContext context = ContextOfDecoding(decoder, work, timed);
  ProfileReport report = JoinPhases(MakeProfileReport(def, samples.prefill, options, context),
                                    MakeProfileReport(def, samples.token, options, context));
  report.decoding = SummarizeDecoding(timed, samples);

  std::vector<int64_t> lengths;
  for (const LengthSamples& point : samples.by_length) lengths.push_back(point.length);
  report.context_use = DescribeContext(decoder.program(), report, lengths);
  for (size_t index = 0; index < lengths.size(); ++index) {
    report.context_use->points[index].token_us = Median(samples.by_length[index].token_us);
  }
  return Report::Of(std::move(report));
}

Report RunAndReport(Decoder& decoder, const DecodeOptions& work, const std::string& output_dir) {
  DecodingWork asked = WorkFor(decoder, work);
  if (!output_dir.empty()) MakeFolders(output_dir);
  decoder.Reset();
  const Decoded decoded = decoder.impl().Continue(
      {.tokens = std::move(asked.prompt), .new_tokens = asked.new_tokens, .all_logits = true});

  RunReport report{.model = decoder.program().name()};
  FileSet files;
  for (const NamedOutput& output :
       {NamedOutput{"tokens", decoded.tokens}, NamedOutput{"logits", decoded.logits}}) {
    RunReport::Output& listed = report.outputs.emplace_back(SummarizeOutput(output));
    if (output_dir.empty()) continue;
    listed.file = JoinPath(output_dir, output.name + ".npy");
    WriteNpy(files.Add(listed.file), output.value);
  }
  files.Commit();

  NoteSeededPrompt(work, report.notes);
  DescribeSeededInputs(decoder.impl().module(), report.notes, report.warnings);
  const Control& control = decoder.control();
  if (control.note) std::for_each(report.notes.begin(), report.notes.end(), control.note);
  return Report::Of(std::move(report));
}

}  // namespace lamina
