#pragma once

#include <chrono>
#include <string_view>

#include "lamina/control.h"

namespace lamina::cli {

// Standard output for results; standard error for everything else.
class Console {
 public:
  Console();
  ~Console() { ClearProgress(); }
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;

  // A reader that has gone, as `head` does, is no error. Any other failure throws.
  void Print(std::string_view text);
  bool prints_color() const;
  int table_width() const;

  void Note(std::string_view text) { Say("note", text); }
  void Warning(std::string_view text) { Say("warning", text); }
  void Failure(std::string_view text) { Say("failed", text); }
  void Error(std::string_view text) { Say("error", text); }

  // One line that rewrites itself. Only terminals get it, and only once the work proves slow.
  void Progress(std::string_view what, int64_t done, int64_t total);

  // Shows the notes, warnings and progress of the work that gets `control`.
  void Follow(Control& control);

 private:
  void Say(std::string_view label, std::string_view text);
  void ClearProgress();

  bool shows_progress_;
  bool progress_is_shown_ = false;
  std::chrono::steady_clock::time_point next_progress_;
};

}  // namespace lamina::cli
