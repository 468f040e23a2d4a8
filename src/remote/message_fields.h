#pragma once

#include <tuple>

#include "base/options/option_table.h"
#include "remote/protocol.h"

// The schema of the messages. Each type here is a FlatBuffers table with these fields, in this
// order. Measurements and options travel as the structures that the rest of Lamina uses, so listing
// their members replaces a second set of types and the conversions both ways. A test checks that no
// member is left out. Fields are only ever appended, with a default that means what an older peer
// does without them.
namespace lamina::remote {

// Each FieldsOf ties the members of a structure, const or not.
template <typename T, typename Table>
concept TableOf = std::is_same_v<std::remove_const_t<T>, Table>;

template <typename T>
requires std::is_empty_v<T> std::tuple<> FieldsOf(T& /*x*/) { return {}; }

auto FieldsOf(TableOf<Hello> auto& x) {
  return std::tie(x.oldest_protocol, x.oldest_program_format, x.release, x.newest_protocol,
                  x.newest_program_format);
}
auto FieldsOf(TableOf<Failure> auto& x) {
  return std::tie(x.kind, x.message, x.over_budget, x.session_lost, x.connection_lost);
}
auto FieldsOf(TableOf<Core> auto& x) { return std::tie(x.id, x.capacity); }
auto FieldsOf(TableOf<MachineInfo> auto& x) {
  return std::tie(x.cpu, x.system, x.target, x.cores, x.quota_cores, x.memory_bytes, x.devices,
                  x.image_width_limit, x.image_height_limit, x.features);
}
auto FieldsOf(TableOf<KnownOperator> auto& x) { return std::tie(x.name, x.attributes); }
auto FieldsOf(TableOf<KnownVariant> auto& x) { return std::tie(x.id, x.op, x.packing_version); }
auto FieldsOf(TableOf<KnownRequest> auto& x) { return std::tie(x.type, x.added_fields); }
auto FieldsOf(TableOf<Abilities> auto& x) {
  return std::tie(x.newest_opset, x.opcode_count, x.dtypes, x.operators, x.variants, x.requests);
}
auto FieldsOf(TableOf<Description> auto& x) {
  return std::tie(x.machine, x.default_threads, x.abilities);
}
auto FieldsOf(TableOf<TensorHeader> auto& x) { return std::tie(x.dtype, x.dims); }
auto FieldsOf(TableOf<Job> auto& x) { return std::tie(x.session, x.timeout_seconds); }
auto FieldsOf(TableOf<SessionOptions> auto& x) {
  return std::tuple_cat(std::tie(x.executor, x.threads, x.cores),
                        TieOptions<OptionTable<ModuleOptions>::kHostRows>(x.asked));
}
auto FieldsOf(TableOf<LoadJob> auto& x) {
  return std::tie(x.job, x.sha256, x.size_bytes, x.options);
}
auto FieldsOf(TableOf<Carry> auto& x) { return std::tie(x.output, x.input); }
auto FieldsOf(TableOf<FeedJob> auto& x) {
  return std::tie(x.job, x.inputs, x.sequences, x.carries, x.first_run, x.omitted_states,
                  x.kept_states);
}
auto FieldsOf(TableOf<CaptureOptions> auto& x) { return std::tie(x.calls, x.advance); }
auto FieldsOf(TableOf<RunJob> auto& x) { return std::tie(x.job, x.capture, x.options); }
auto FieldsOf(TableOf<BenchOptions> auto& x) { return TieOptions(x); }
auto FieldsOf(TableOf<BenchJob> auto& x) { return std::tie(x.job, x.options); }
auto FieldsOf(TableOf<ProfileOptions> auto& x) { return TieOptions(x); }
auto FieldsOf(TableOf<ProfileJob> auto& x) { return std::tie(x.job, x.options); }
auto FieldsOf(TableOf<ReadStateJob> auto& x) { return std::tie(x.job, x.input); }
auto FieldsOf(TableOf<Unload> auto& x) { return std::tie(x.session); }
auto FieldsOf(TableOf<Note> auto& x) { return std::tie(x.text); }
auto FieldsOf(TableOf<Progress> auto& x) { return std::tie(x.what, x.done, x.total); }
auto FieldsOf(TableOf<Captured> auto& x) { return std::tie(x.call, x.outputs); }
auto FieldsOf(TableOf<Outputs> auto& x) { return std::tie(x.tensors); }
auto FieldsOf(TableOf<Conditions> auto& x) {
  return std::tie(x.threads, x.pinned_cores, x.elapsed_us, x.throttled_us, x.waited_us,
                  x.thermal_events, x.missed_deadlines, x.calibration_us, x.load_calibration_us);
}
auto FieldsOf(TableOf<BenchSamples> auto& x) {
  return std::tie(x.number, x.samples_us, x.conditions);
}
auto FieldsOf(TableOf<CallSamples> auto& x) {
  return std::tie(x.call, x.calls, x.strips, x.flops, x.moved_bytes, x.output_shape,
                  x.workspace_bytes, x.io_bytes, x.constant_bytes, x.live_bytes, x.device_us,
                  x.queued_us, x.counters, x.time_us);
}
auto FieldsOf(TableOf<FunctionSamples> auto& x) {
  return std::tie(x.function, x.calls, x.inclusive_us, x.peak_bytes, x.self_us);
}
auto FieldsOf(TableOf<OpcodeSamples> auto& x) { return std::tie(x.opcode, x.calls, x.time_us); }
auto FieldsOf(TableOf<TimelineSpan> auto& x) {
  return std::tie(x.kind, x.id, x.start_us, x.duration_us, x.live_bytes);
}
auto FieldsOf(TableOf<BandwidthCeiling> auto& x) {
  return std::tie(x.working_set_bytes, x.bytes_per_us);
}
auto FieldsOf(TableOf<Ceilings> auto& x) {
  return std::tie(x.float_ops_per_us, x.int8_ops_per_us, x.bandwidth);
}
auto FieldsOf(TableOf<ProfileSamples> auto& x) {
  return std::tie(x.executor, x.total_us, x.unprofiled_us, x.on_core_us, x.calls, x.functions,
                  x.opcodes, x.timeline, x.timeline_us, x.timeline_truncated, x.reserved_bytes,
                  x.peak_bytes, x.probe_ns_per_call, x.device_build_us, x.counters_available,
                  x.ceilings, x.conditions);
}
auto FieldsOf(TableOf<DecodeRequest> auto& x) {
  return std::tie(x.start, x.tokens, x.new_tokens, x.stop_tokens, x.all_logits);
}
auto FieldsOf(TableOf<DecodeJob> auto& x) { return std::tie(x.job, x.request); }
auto FieldsOf(TableOf<DecodingWork> auto& x) {
  return std::tie(x.prompt, x.new_tokens, x.by_layer, x.bench, x.profile);
}
auto FieldsOf(TableOf<MeasureDecoderJob> auto& x) { return std::tie(x.job, x.work); }
auto FieldsOf(TableOf<LengthSamples> auto& x) { return std::tie(x.length, x.token_us); }
auto FieldsOf(TableOf<DecodingSamples> auto& x) {
  return std::tie(x.prefill_us, x.token_us, x.generations, x.prefill, x.token, x.by_length);
}

// The option that a member of a table stands for, if any.
template <typename Table>
std::string_view OptionNameOf(const Table& table, const void* member) {
  std::string_view name;
  if constexpr (std::is_same_v<Table, SessionOptions>) {
    name = OptionNameOf(table.asked, member);
  } else if constexpr (requires { OptionTable<Table>::kRows; }) {
    ForEachOption(table, [&](const OptionInfo& info, const auto& candidate) {
      if (&candidate == member) name = info.name;
    });
  }
  return name;
}

// A later release may add to these. Their unknown values read as the field's default.
template <typename Enum>
inline constexpr bool kIsOpenEnum = std::is_same_v<Enum, ErrorKind> || std::is_same_v<Enum, Target>;

// The highest value of each enumeration.
constexpr ErrorKind LastOf(ErrorKind) { return ErrorKind::kDevice; }
constexpr DType LastOf(DType) { return static_cast<DType>(UINT8_MAX); }  // ViewOf checks it.
constexpr Target LastOf(Target) { return Target::kAarch64; }
constexpr ExecutorKind LastOf(ExecutorKind) { return ExecutorKind::kVm; }
constexpr SpanKind LastOf(SpanKind) { return SpanKind::kDownload; }

}  // namespace lamina::remote
