#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "platform/system_files.h"

namespace lamina::platform {

// A machine whose /proc and /sys hold only what a test puts there.
class FakeBoard {
 public:
  FakeBoard() = default;
  ~FakeBoard() { std::filesystem::remove_all(folder_); }
  FakeBoard(const FakeBoard&) = delete;
  FakeBoard& operator=(const FakeBoard&) = delete;

  void Put(const std::string& path, const std::string& text) const {
    const std::filesystem::path file = folder_ + path;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file) << text;
  }

 private:
  static std::string NewFolder() {
    std::string path = testing::TempDir() + "lamina-board-XXXXXX";
    return mkdtemp(path.data());
  }

  std::string folder_ = NewFolder();
  FakeSystemRoot root_{folder_};
};

}  // namespace lamina::platform
