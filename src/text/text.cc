#include "text/text.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "base/format.h"

namespace lamina {
namespace {

constexpr size_t kLongestAbbreviatedPath = 1024;
constexpr int kShortestStem = 4;
constexpr char32_t kReplacement = 0xFFFD;
constexpr std::string_view kReplacementText = "\xEF\xBF\xBD";

struct Character {
  char32_t code = 0;
  std::string_view text;
};

// Takes the first character off `text`, which is not empty.
Character TakeCharacter(std::string_view& text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const size_t size = lead < 0x80 ? 1 : lead < 0xC0 ? 0 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  bool valid = size != 0 && size <= text.size() && lead < 0xF8;
  char32_t code = size == 1 ? lead : lead & (0x7FU >> size);
  for (size_t i = 1; valid && i < size; ++i) {
    const auto next = static_cast<unsigned char>(text[i]);
    valid = (next & 0xC0U) == 0x80;
    code = (code << 6) | (next & 0x3FU);
  }
  constexpr std::array<char32_t, 5> kSmallestOfSize = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (!valid || code < kSmallestOfSize[size] || code > 0x10FFFF || surrogate) {
    text.remove_prefix(1);
    return {kReplacement, kReplacementText};
  }
  const Character character = {code, text.substr(0, size)};
  text.remove_prefix(size);
  return character;
}

struct CodeRange {
  char32_t first;
  char32_t last;
};

bool InRanges(char32_t code, std::span<const CodeRange> ranges) {
  return std::any_of(ranges.begin(), ranges.end(),
                     [code](CodeRange range) { return code >= range.first && code <= range.last; });
}

bool IsControl(char32_t code) {
  static constexpr CodeRange kControls[] = {{0, 0x1F},        {0x7F, 0x9F},     {0x61C, 0x61C},
                                            {0x200E, 0x200F}, {0x2028, 0x202E}, {0x2066, 0x2069}};
  return InRanges(code, kControls);
}

// wcwidth would need a UTF-8 locale, which a library must not set.
int CharacterWidth(char32_t code) {
  static constexpr CodeRange kMarks[] = {{0x300, 0x36F},   {0x1AB0, 0x1AFF}, {0x1DC0, 0x1DFF},
                                         {0x200B, 0x200D}, {0x20D0, 0x20FF}, {0xFE00, 0xFE0F},
                                         {0xFE20, 0xFE2F}, {0xFEFF, 0xFEFF}};
  static constexpr CodeRange kWide[] = {{0x1100, 0x115F},  {0x2E80, 0xA4CF},   {0xAC00, 0xD7A3},
                                        {0xF900, 0xFAFF},  {0xFE30, 0xFE6F},   {0xFF01, 0xFF60},
                                        {0xFFE0, 0xFFE6},  {0x1F300, 0x1F64F}, {0x1F680, 0x1FAFF},
                                        {0x20000, 0x3FFFD}};
  if (code < 0x300) return 1;
  if (InRanges(code, kMarks)) return 0;
  return InRanges(code, kWide) ? 2 : 1;
}

std::string_view LeadingColumns(std::string_view text, int width) {
  size_t size = 0;
  for (std::string_view rest = text; !rest.empty(); size = text.size() - rest.size()) {
    width -= CharacterWidth(TakeCharacter(rest).code);
    if (width < 0) break;
  }
  return text.substr(0, size);
}

std::string ElideMiddle(std::string_view text, int width) {
  // Names differ most at their ends, so the end gets the larger part.
  const std::string_view head = LeadingColumns(text, (width - 1) * 2 / 5);
  const int tail_width = width - 1 - DisplayWidth(head);
  for (int left = DisplayWidth(text); left > tail_width && !text.empty();) {
    left -= CharacterWidth(TakeCharacter(text).code);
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

std::string ValidUtf8(std::string_view text) {
  std::string valid;
  valid.reserve(text.size());
  while (!text.empty()) valid += TakeCharacter(text).text;
  return valid;
}

std::string TerminalText(std::string_view text) {
  std::string safe;
  while (!text.empty()) {
    const Character character = TakeCharacter(text);
    const auto code = static_cast<uint32_t>(character.code);
    if (!IsControl(character.code)) {
      safe += character.text;
    } else {
      safe += code < 0x100 ? fmt::format("\\x{:02x}", code) : fmt::format("\\u{:04x}", code);
    }
  }
  return safe;
}

std::string CsvText(std::string_view text) {
  // CSV is often printed to a terminal, so control characters are spelled out here too.
  std::string field = TerminalText(text);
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
  int64_t width = 0;
  while (!text.empty()) width += CharacterWidth(TakeCharacter(text).code);
  return static_cast<int>(std::min<int64_t>(width, 1 << 24));
}

std::string Elide(std::string_view text, int width) {
  if (DisplayWidth(text) <= width) return std::string(text);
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
