#include "cli/console.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/process/standard_streams.h"
#include "lamina/render_options.h"

namespace lamina::cli {
namespace {

constexpr int kTableWidth = 120;
constexpr std::string_view kEraseLine = "\r\x1b[K";

std::string_view EnvironmentValue(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool IsCapableTerminal(StandardStream stream) {
  return IsTerminal(stream) && EnvironmentValue("TERM") != "dumb";
}

bool TakesColor(StandardStream stream) {
  return IsCapableTerminal(stream) && EnvironmentValue("NO_COLOR").empty();
}

int ColumnsOf(StandardStream stream) { return TerminalColumns(stream).value_or(kTableWidth); }

int ColorCodeOf(std::string_view label) {
  constexpr int kDim = 2;
  constexpr int kRed = 31;
  constexpr int kYellow = 33;
  if (label == "note") return kDim;
  return label == "warning" ? kYellow : kRed;
}

}  // namespace

Console::Console()
    : shows_progress_(IsCapableTerminal(StandardStream::kError)),
      next_progress_(std::chrono::steady_clock::now() + std::chrono::milliseconds(300)) {}

void Console::Print(std::string_view text) {
  ClearProgress();
  WriteToStandardOutput(text);
}

bool Console::prints_color() const { return TakesColor(StandardStream::kOutput); }

int Console::table_width() const {
  return std::clamp(ColumnsOf(StandardStream::kOutput), 60, kTableWidth);
}

void Console::Say(std::string_view label, std::string_view text) {
  ClearProgress();
  std::string prefix = fmt::format("{}:", label);
  if (TakesColor(StandardStream::kError))
    prefix = fmt::format("\x1b[{}m{}\x1b[0m", ColorCodeOf(label), prefix);
  WriteToStandardError(prefix + " " + PrintableLines(text));
}

void Console::Progress(std::string_view what, int64_t done, int64_t total) {
  const auto now = std::chrono::steady_clock::now();
  if (!shows_progress_ || now < next_progress_) return;
  next_progress_ = now + std::chrono::milliseconds(80);
  // A line that wrapped could not be erased. The count needs the last few columns.
  const int room = std::max(ColumnsOf(StandardStream::kError) - 8, 10);
  std::string line = PrintableLines(what.substr(0, room));
  line.resize(line.find('\n'));
  if (total > 0) {
    line += fmt::format(" {:.0f}%", 100 * static_cast<double>(done) / static_cast<double>(total));
  } else if (done > 0) {
    line += fmt::format(" {}", done);
  }
  WriteToStandardError(std::string(kEraseLine) + line);
  progress_is_shown_ = true;
}

void Console::Follow(Control& control) {
  control.warning = [this](std::string_view text) { Warning(text); };
  control.note = [this](std::string_view text) { Note(text); };
  control.progress = [this](std::string_view what, int64_t done, int64_t total) {
    Progress(what, done, total);
  };
}

void Console::ClearProgress() {
  if (progress_is_shown_) WriteToStandardError(kEraseLine);
  progress_is_shown_ = false;
}

}  // namespace lamina::cli
