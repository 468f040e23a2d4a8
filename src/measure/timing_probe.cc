#include "measure/timing_probe.h"

#include <algorithm>
#include <limits>

namespace lamina {
namespace {

constexpr int64_t kShortestLog = 1024;
constexpr int64_t kLongestLog = int64_t{1} << 17;  // 4 MiB.
constexpr size_t kMostTimelineSpans = 20'000;

SpanKind KindOfDeviceSpan(DeviceSpan::Kind kind) {
  if (kind == DeviceSpan::Kind::kKernel) return SpanKind::kDeviceKernel;
  return kind == DeviceSpan::Kind::kUpload ? SpanKind::kUpload : SpanKind::kDownload;
}

}  // namespace

TimingProbe::TimingProbe(const TickClock& clock, Ledger& ledger, int64_t expected_events,
                         bool instructions)
    : clock_(clock),
      ledger_(ledger),
      instructions_(instructions),
      log_(std::clamp(2 * expected_events, kShortestLog, kLongestLog)),
      log_end_(log_.data() + log_.size()),
      next_(log_.data()),
      unread_(log_.data()) {
  device_spans_.reserve(2 * log_.size());
}

void TimingProbe::OnCall(const CallEvent& event, FunctionRef<void()> run) {
  const int64_t start = clock_.Now();
  run();
  Append({start, clock_.Now(), event.live_bytes, event.call, ProbeEvent::Kind::kCall});
}

void TimingProbe::OnDeviceSpan(const DeviceSpan& span) {
  if (device_spans_.size() < device_spans_.capacity()) device_spans_.push_back(span);
}

// The first half of the log stays, for the timeline.
void TimingProbe::Spill() {
  ledger_.Add({unread_, next_});
  spilled_until_ = clock_.Now();
  next_ = unread_ = log_.data() + log_.size() / 2;
}

void TimingProbe::FinishRun(int64_t start, int64_t end, RunRecord* record) {
  ledger_.Add({unread_, next_});
  ledger_.AddDeviceSpans(device_spans_, {unread_, next_}, std::max(start, spilled_until_), end);
  ledger_.CloseRun();
  if (record != nullptr) {
    record->start = start;
    record->end = end;
    record->truncated = unread_ != log_.data();
    record->events.assign(log_.data(), record->truncated ? unread_ : next_);
    record->device_spans = device_spans_;
  }
  ClearLog();
}

void TimingProbe::ClearLog() {
  next_ = unread_ = log_.data();
  device_spans_.clear();
}

double TimingProbe::MeasureNanosecondsPerCall() {
  constexpr int kCalls = kShortestLog / 2;
  Probe* volatile probe = this;  // Executors do not know the probe's type either.
  const CallEvent event;
  int64_t fastest = std::numeric_limits<int64_t>::max();
  for (int attempt = 0; attempt < 8; ++attempt) {
    const int64_t start = SteadyNanoseconds();
    for (int i = 0; i < kCalls; ++i) probe->OnCall(event, [] {});
    fastest = std::min(fastest, SteadyNanoseconds() - start);
    ClearLog();
  }
  return static_cast<double>(fastest) / kCalls;
}

void ExportTimeline(const RunRecord& record, double us_per_tick, ProfileSamples& samples) {
  const auto since_start = [&](int64_t ticks) {
    return static_cast<double>(ticks - record.start) * us_per_tick;
  };
  std::vector<TimelineSpan>& spans = samples.timeline;
  samples.timeline_us = since_start(record.end);
  samples.timeline_truncated = record.truncated;
  std::vector<size_t> open_functions;
  double latest_us = 0;
  for (const ProbeEvent& event : record.events) {
    if (spans.size() == kMostTimelineSpans) {
      samples.timeline_truncated = true;
      break;
    }
    const double start_us = since_start(event.start);
    latest_us = since_start(std::max(event.start, event.end));
    if (event.kind == ProbeEvent::Kind::kCall) {
      spans.push_back(
          {SpanKind::kCall, event.id, start_us, latest_us - start_us, event.live_bytes});
    } else if (event.kind == ProbeEvent::Kind::kEnter) {
      open_functions.push_back(spans.size());
      spans.push_back({SpanKind::kFunction, event.id, start_us});
    } else if (event.kind == ProbeEvent::Kind::kLeave && !open_functions.empty()) {
      TimelineSpan& function = spans[open_functions.back()];
      function.duration_us = start_us - function.start_us;
      open_functions.pop_back();
    }
  }
  for (const size_t open : open_functions) {
    spans[open].duration_us = latest_us - spans[open].start_us;
  }
  for (const DeviceSpan& span : record.device_spans) {
    const double start_us = since_start(span.start_ns);
    if (samples.timeline_truncated && start_us > latest_us) break;
    spans.push_back({KindOfDeviceSpan(span.kind), span.call, start_us,
                     std::max(since_start(span.end_ns) - start_us, 0.0)});
  }
  std::stable_sort(spans.begin(), spans.end(), [](const TimelineSpan& a, const TimelineSpan& b) {
    return a.start_us < b.start_us;
  });
}

}  // namespace lamina
