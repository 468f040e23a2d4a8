#pragma once

#include <chrono>
#include <string>

#include "remote/protocol.h"

namespace lamina::remote {

// One line of the agent's job log. It is written when the job ends, however that happens.
class JobRecord {
 public:
  // With an empty path, nothing is recorded.
  JobRecord(std::string log_path, const Message& request, int client);
  ~JobRecord();
  JobRecord(const JobRecord&) = delete;
  JobRecord& operator=(const JobRecord&) = delete;

  // Throws unless lines can be added to this file.
  static void CheckLog(const std::string& log_path);

  int64_t uploaded_bytes = 0;

 private:
  std::string log_path_;
  const char* kind_;
  int client_;
  std::chrono::system_clock::time_point start_ = std::chrono::system_clock::now();
};

}  // namespace lamina::remote
