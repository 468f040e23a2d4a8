#include "measure/ledger.h"

#include <algorithm>

namespace lamina {
namespace {

double TicksBetween(int64_t start, int64_t end) {
  return static_cast<double>(std::max<int64_t>(end - start, 0));
}

}  // namespace

void Accounts::CloseRun() {
  for (Account& account : accounts_) {
    if (account.count == 0) continue;
    account.runs.resize(run_count_);
    account.runs.push_back(static_cast<float>(account.ticks));
    account.ticks = 0;
  }
  ++run_count_;
}

std::vector<float> Accounts::Microseconds(size_t id, double us_per_tick) const {
  std::vector<float> times = accounts_[id].runs;
  for (float& time : times) time = static_cast<float>(time * us_per_tick);
  return times;
}

Ledger::Ledger(const ProgramDef& program)
    : calls_(program.calls.size()),
      functions_(program.functions.size()),
      opcodes_(kOpcodeCount),
      inclusive_ticks_(program.functions.size()),
      device_ticks_(program.calls.size()),
      queued_ticks_(program.calls.size()),
      open_frames_(program.functions.size()) {
  stack_.reserve(program.functions.size());
  if (program.vm_plan) prefix_calls_ = program.vm_plan->prefix_calls();
}

void Ledger::Add(std::span<const ProbeEvent> events) {
  for (const ProbeEvent& event : events) {
    if (event.kind == ProbeEvent::Kind::kCall) {
      Charge(event.id, TicksBetween(event.start, event.end), 1);
    } else if (event.kind == ProbeEvent::Kind::kInstruction) {
      EndInstruction(event.start);
      opcode_ = event.id;
      opcode_start_ = event.start;
      ++opcodes_[opcode_].count;
    } else {
      SwitchFunction(event);
    }
  }
}

void Ledger::Charge(CallId call, double ticks, int count) {
  calls_[call].count += count;
  calls_[call].ticks += ticks;
}

void Ledger::SwitchFunction(const ProbeEvent& event) {
  if (!stack_.empty()) {
    functions_[stack_.back().function].ticks += TicksBetween(last_switch_, event.start);
  }
  last_switch_ = event.start;
  if (event.kind == ProbeEvent::Kind::kEnter) {
    stack_.push_back({event.id, event.start});
    ++functions_[event.id].count;
    ++open_frames_[event.id];
    return;
  }
  if (stack_.empty()) return;
  const Frame frame = stack_.back();
  stack_.pop_back();
  if (--open_frames_[frame.function] == 0) {
    inclusive_ticks_[frame.function] += TicksBetween(frame.entered, event.start);
  }
  if (stack_.empty()) EndInstruction(event.start);
}

void Ledger::EndInstruction(int64_t now) {
  if (opcode_ >= 0) opcodes_[opcode_].ticks += TicksBetween(opcode_start_, now);
  opcode_ = -1;
}

void Ledger::AddDeviceSpans(std::span<DeviceSpan> spans, std::span<const ProbeEvent> events,
                            int64_t from, int64_t to) {
  std::sort(spans.begin(), spans.end(),
            [](const DeviceSpan& a, const DeviceSpan& b) { return a.start_ns < b.start_ns; });
  size_t first_event = 0;
  for (const DeviceSpan& span : spans) {
    device_ticks_[span.call] += TicksBetween(span.start_ns, span.end_ns);
    queued_ticks_[span.call] += TicksBetween(span.queued_ns, span.start_ns);
    const int64_t start = std::max(span.start_ns, from);
    const int64_t end = std::min(span.end_ns, to);
    if (end <= start || calls_[span.call].count == 0) continue;
    from = end;  // Spans that overlap each other are charged once, too.
    calls_[span.call].ticks += TicksBetween(start, end);
    while (first_event < events.size() && events[first_event].end <= start) ++first_event;
    for (size_t i = first_event; i < events.size() && events[i].start < end; ++i) {
      const ProbeEvent& event = events[i];
      if (event.kind != ProbeEvent::Kind::kCall) continue;
      calls_[event.id].ticks -=
          TicksBetween(std::max(start, event.start), std::min(end, event.end));
    }
  }
}

void Ledger::CloseRun() {
  calls_.CloseRun();
  functions_.CloseRun();
  opcodes_.CloseRun();
  ++run_count_;
}

void Ledger::Export(double us_per_tick, ProfileSamples& samples) const {
  const double mean_us_per_tick = us_per_tick / run_count_;
  for (int32_t id = 0; id < calls_.size(); ++id) {
    if (calls_[id].count == 0) continue;
    CallSamples& call = samples.calls.emplace_back();
    call.call = id;
    call.strips = calls_[id].count / run_count_;
    // The graph executor makes each call once, in however many strips.
    call.calls = samples.executor == ExecutorKind::kGraph || id < prefix_calls_ ? 1 : call.strips;
    call.device_us = device_ticks_[id] * mean_us_per_tick;
    call.queued_us = queued_ticks_[id] * mean_us_per_tick;
    call.time_us = calls_.Microseconds(id, us_per_tick);
  }
  for (int32_t id = 0; id < functions_.size(); ++id) {
    if (functions_[id].count == 0) continue;
    samples.functions.push_back({.function = id,
                                 .calls = functions_[id].count / run_count_,
                                 .inclusive_us = inclusive_ticks_[id] * mean_us_per_tick,
                                 .self_us = functions_.Microseconds(id, us_per_tick)});
  }
  for (int32_t id = 0; id < opcodes_.size(); ++id) {
    if (opcodes_[id].count == 0) continue;
    samples.opcodes.push_back(
        {id, opcodes_[id].count / run_count_, opcodes_.Microseconds(id, us_per_tick)});
  }
}

}  // namespace lamina
