#pragma once

// Names come from untrusted models. Each output format has one function here that keeps them text.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lamina {

std::string LowerCaseAscii(std::string_view text);

// Valid UTF-8, with control and direction-changing characters spelled out, as in "\x1b".
std::string TerminalText(std::string_view text);
// Quoted where needed, and with an apostrophe in front of what a spreadsheet would evaluate.
// With `keep_encoding`, bytes that are not UTF-8 stay, for cells that go back to their own table.
std::string CsvText(std::string_view text, bool keep_encoding = false);
std::string HtmlText(std::string_view text);

// The terminal columns that text takes up: 2 for East Asian characters, 0 for marks.
int DisplayWidth(std::string_view text);
// Valid UTF-8 cut to `width` columns: a path part by part, other text in the middle.
std::string Elide(std::string_view bytes, int width);
// Breaks `text` at spaces into lines of `width` columns. The first starts with `label`, and the
// others are indented as far. Ends with a line break. Applies TerminalText.
std::string WrapText(std::string_view label, std::string_view text, int width);

// Labels for a column of layer names: a shared leading path and repeated parts of a path are
// dropped, so "/layer1/layer1.0/conv1/Conv" becomes "layer1.0/conv1/Conv". Distinct names stay so.
std::vector<std::string> ShortenNames(const std::vector<std::string>& names);

std::string FormatDuration(double microseconds);  // "850 ns", "12.3 us", "1.23 ms", "4.50 s"
std::string FormatPercent(double fraction);       // "12.3%"
std::string FormatCount(double count);            // "12", "1.50", "1.23k", "45.6M", "1.82G"
std::string Plural(int64_t count, std::string_view noun);  // "1 run", "20 runs"

enum class Style : uint8_t { kPlain, kBold, kDim, kRed, kGreen, kYellow, kCyan };
// `text` within ANSI codes, if `color`.
std::string Styled(std::string_view text, Style style, bool color);

}  // namespace lamina
