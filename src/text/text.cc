#include "text/text.h"

#include <utf8cpp/utf8.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <utility>

#include "base/format.h"
#include "base/text/valid_utf8.h"

namespace lamina {
namespace {

constexpr size_t kLongestAbbreviatedPath = 1024;
constexpr int kShortestStem = 4;

// Takes the first character off valid UTF-8, which is not empty.
char32_t TakeCharacter(std::string_view& text) {
  const char* next = text.data();
  const char32_t code = utf8::next(next, text.data() + text.size());
  text.remove_prefix(next - text.data());
  return code;
}

// Whether it moves the cursor, or turns the direction of what follows.
bool IsControl(char32_t code) {
  constexpr std::pair<char32_t, char32_t> kControls[] = {{0, 0x1F},        {0x7F, 0x9F},
                                                         {0x61C, 0x61C},   {0x200E, 0x200F},
                                                         {0x2028, 0x202E}, {0x2066, 0x2069}};
  return std::any_of(std::begin(kControls), std::end(kControls),
                     [code](auto range) { return code >= range.first && code <= range.second; });
}

// wcwidth would need a UTF-8 locale, which a library must not set.
int TakeColumns(std::string_view& text) {
  return utf8proc_charwidth(static_cast<utf8proc_int32_t>(TakeCharacter(text)));
}

std::string_view LeadingColumns(std::string_view text, int width) {
  size_t size = 0;
  for (std::string_view rest = text; !rest.empty(); size = text.size() - rest.size()) {
    width -= TakeColumns(rest);
    if (width < 0) break;
  }
  return text.substr(0, size);
}

std::string ElideMiddle(std::string_view text, int width) {
  // Names differ most at their ends, so the end gets the larger part.
  const std::string_view head = LeadingColumns(text, (width - 1) * 2 / 5);
  const int tail_width = width - 1 - DisplayWidth(head);
  for (int left = DisplayWidth(text); left > tail_width && !text.empty();) {
    left -= TakeColumns(text);
  }
  return fmt::format("{}…{}", head, text);
}

// Cuts each part of a path to `stem_width` columns, but keeps the number that ends it: that is
// what tells one repeated block from the next.
std::string AbbreviatePath(std::string_view path, int stem_width) {
  std::string shorter;
  while (!path.empty()) {
    const std::string_view part = path.substr(0, std::min(path.find('/'), path.size() - 1) + 1);
    path.remove_prefix(part.size());
    const std::string_view stem = part.substr(0, part.find_last_not_of("0123456789._:#+ /") + 1);
    if (DisplayWidth(stem) <= stem_width) {
      shorter += part;
    } else {
      // A short stub reads best as the start of a word. In a long one the end matters too.
      shorter += stem_width < 16 ? fmt::format("{}…", LeadingColumns(stem, stem_width - 1))
                                 : ElideMiddle(stem, stem_width);
      shorter += part.substr(stem.size());
    }
  }
  return shorter;
}

std::string WithThreeDigits(double value, std::string_view suffix) {
  const double size = std::abs(value);
  return fmt::format("{:.{}f}{}", value, size < 9.995 ? 2 : size < 99.95 ? 1 : 0, suffix);
}

}  // namespace

std::string LowerCaseAscii(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

std::string TerminalText(std::string_view text) {
  const std::string valid = ValidUtf8(text);
  std::string safe;
  for (std::string_view rest = valid; !rest.empty();) {
    const uint32_t code = TakeCharacter(rest);
    if (!IsControl(code)) {
      utf8::append(code, std::back_inserter(safe));
    } else {
      safe += code < 0x100 ? fmt::format("\\x{:02x}", code) : fmt::format("\\u{:04x}", code);
    }
  }
  return safe;
}

std::string CsvText(std::string_view text, bool keep_encoding) {
  // CSV is often printed to a terminal, so control characters are spelled out here too.
  std::string field;
  for (size_t bad = 0; keep_encoding && (bad = utf8::find_invalid(text)) != std::string::npos;) {
    field += TerminalText(text.substr(0, bad)) + text[bad];
    text.remove_prefix(bad + 1);
  }
  field += TerminalText(text);
  const size_t first = field.find_first_not_of(' ');
  if (first != std::string::npos && field.find_first_of("=+-@", first) == first) {
    field.insert(0, 1, '\'');
  }
  if (field.find_first_of(",;\"") == std::string::npos) return field;
  std::string quoted = "\"";
  for (const char c : field) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

std::string HtmlText(std::string_view text) {
  std::string escaped;
  for (const char c : TerminalText(text)) {
    if (std::string_view("<>&\"'").find(c) == std::string_view::npos) {
      escaped += c;
    } else {
      escaped += fmt::format("&#{};", static_cast<int>(c));
    }
  }
  return escaped;
}

int DisplayWidth(std::string_view text) {
  const std::string valid = ValidUtf8(text);
  int64_t width = 0;
  for (std::string_view rest = valid; !rest.empty();) width += TakeColumns(rest);
  return static_cast<int>(std::min<int64_t>(width, 1 << 24));
}

std::string Elide(std::string_view bytes, int width) {
  std::string text = ValidUtf8(bytes);
  if (DisplayWidth(text) <= width) return text;
  if (width <= 0) return "";
  if (text.find('/') != std::string_view::npos && text.size() <= kLongestAbbreviatedPath) {
    for (int stem_width = std::min(width, 64); stem_width >= kShortestStem; --stem_width) {
      std::string path = AbbreviatePath(text, stem_width);
      if (DisplayWidth(path) <= width) return path;
    }
  }
  return ElideMiddle(text, width);
}

std::string WrapText(std::string_view label, std::string_view text, int width) {
  const int indent = DisplayWidth(label);
  const std::string safe = TerminalText(text);
  std::string wrapped(label);
  int column = indent;
  for (size_t begin = 0; begin < safe.size();) {
    size_t end = std::min(safe.find(' ', begin), safe.size());
    const bool is_number = safe.find_first_not_of("(0123456789.", begin) == end && end > begin;
    if (is_number) end = std::min(safe.find(' ', end + 1), safe.size());  // With its unit.
    const std::string word =
        Elide(std::string_view(safe).substr(begin, end - begin), std::max(width - indent, 20));
    const int columns = DisplayWidth(word);
    if (begin > 0 && column + 1 + columns > width) {
      wrapped += '\n' + std::string(indent, ' ');
      column = indent;
    } else if (begin > 0) {
      wrapped += ' ';
      ++column;
    }
    wrapped += word;
    column += columns;
    begin = end + 1;
  }
  return wrapped + '\n';
}

std::string FormatDuration(double microseconds) {
  const double size = std::abs(microseconds);
  if (size < 0.9995) return fmt::format("{:.0f} ns", microseconds * 1e3);
  if (size < 999.5) return WithThreeDigits(microseconds, " us");
  if (size < 999.5e3) return WithThreeDigits(microseconds / 1e3, " ms");
  return WithThreeDigits(microseconds / 1e6, " s");
}

std::string FormatPercent(double fraction) { return fmt::format("{:.1f}%", fraction * 100); }

std::string FormatCount(double count) {
  if (std::abs(count) < 1e4 && count == std::round(count)) return fmt::format("{:.0f}", count);
  if (count > 0 && count < 0.005) return "<0.01";
  constexpr std::array kPrefixes = {"", "k", "M", "G", "T", "P"};
  size_t prefix = 0;
  for (; std::abs(count) >= 999.5 && prefix + 1 < kPrefixes.size(); ++prefix) count /= 1e3;
  return WithThreeDigits(count, kPrefixes[prefix]);
}

std::string Plural(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string Styled(std::string_view text, Style style, bool color) {
  constexpr std::array kCodes = {0, 1, 2, 31, 32, 33, 36};
  if (!color || style == Style::kPlain || text.empty()) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", kCodes[static_cast<size_t>(style)], text);
}

}  // namespace lamina
