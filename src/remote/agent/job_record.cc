#include "remote/agent/job_record.h"

#include <cinttypes>
#include <cstdio>

#include "base/error.h"

namespace lamina::remote {
namespace {

const char* JobKind(const Message& request) {
  if (std::holds_alternative<LoadJob>(request)) return "load";
  if (std::holds_alternative<FeedJob>(request)) return "feed";
  if (std::holds_alternative<ReadStateJob>(request)) return "state";
  if (std::holds_alternative<BenchJob>(request)) return "bench";
  if (const auto* decoding = std::get_if<MeasureDecoderJob>(&request)) {
    return decoding->work.by_layer ? "profile" : "bench";
  }
  return std::holds_alternative<ProfileJob>(request) ? "profile" : "run";
}

int64_t UnixMicroseconds(std::chrono::system_clock::time_point time) {
  return std::chrono::duration_cast<std::chrono::microseconds>(time.time_since_epoch()).count();
}

}  // namespace

JobRecord::JobRecord(std::string log_path, const Message& request, int client)
    : log_path_(std::move(log_path)), kind_(JobKind(request)), client_(client) {}

// The file is opened for each line, so that it can be rotated.
JobRecord::~JobRecord() {
  std::FILE* log = log_path_.empty() ? nullptr : std::fopen(log_path_.c_str(), "a");
  if (log == nullptr) return;
  std::fprintf(log,
               R"({"job": "%s", "client": %d, "start_us": %)" PRId64 R"(, "end_us": %)" PRId64
               R"(, "uploaded_bytes": %)" PRId64 "}\n",
               kind_, client_, UnixMicroseconds(start_),
               UnixMicroseconds(std::chrono::system_clock::now()), uploaded_bytes);
  std::fclose(log);
}

void JobRecord::CheckLog(const std::string& log_path) {
  std::FILE* log = std::fopen(log_path.c_str(), "a");
  if (log == nullptr) ThrowInvalid("cannot write {}: {}", log_path, SystemErrorText());
  std::fclose(log);
}

}  // namespace lamina::remote
