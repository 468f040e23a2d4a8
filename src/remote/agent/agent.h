#pragma once

#include <functional>
#include <optional>
#include <string>

#include "remote/crypto.h"

// The device's side. A listener forks one process for each connection, and that forks one worker
// for each loaded program. Only workers parse and run programs, and each process dies with its
// parent. All of it needs a process with one thread, which ignores SIGPIPE.
namespace lamina::remote {

struct AgentOptions {
  std::optional<Digest> key;
  std::string cache_folder;  // Agents that share one also share their queue.
  std::string job_log;       // A file, or empty.
  int64_t cache_limit_bytes = int64_t{1} << 30;
  int64_t memory_limit_bytes = 0;  // For each worker.
  double time_limit_seconds = 3600;
  double stall_limit_seconds = 10;  // For the handshake, and for silence in the middle of a job.
  std::function<void(std::string_view)> log;
};

// Throws once a client has had its time to introduce itself, however it spaces its bytes.
void CheckHandshakeTime(const Stopwatch& elapsed, const AgentOptions& options);

// Serves one client until it hangs up. Throws if the connection ends in any other way.
void ServeConnection(std::unique_ptr<Stream> stream, const AgentOptions& options);

// Serves TCP clients for ever. `address` is HOST:PORT, or a port on the loopback interface.
[[noreturn]] void Listen(const std::string& address, const AgentOptions& options);

}  // namespace lamina::remote
