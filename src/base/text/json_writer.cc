#include "base/text/json_writer.h"

#include <cmath>

#include "base/format.h"
#include "base/text/valid_utf8.h"

namespace lamina {

JsonWriter& JsonWriter::Begin(char opener, char closer, Spacing spacing) {
  StartElement();
  text_ += opener;
  const bool one_line = spacing == kOneLine || (!levels_.empty() && levels_.back().one_line);
  levels_.push_back({closer, one_line, true});
  return *this;
}

JsonWriter& JsonWriter::End() {
  const Level level = levels_.back();
  levels_.pop_back();
  if (!level.one_line && !level.empty) BreakLine();
  text_ += level.closer;
  return *this;
}

JsonWriter& JsonWriter::Key(std::string_view key) {
  String(key);
  text_ += ": ";
  after_key_ = true;
  return *this;
}

std::string JsonWriter::Finish() {
  while (!levels_.empty()) End();
  text_ += '\n';
  return std::move(text_);
}

JsonWriter& JsonWriter::Literal(std::string_view text) {
  StartElement();
  text_ += text;
  return *this;
}

JsonWriter& JsonWriter::Number(double value) {
  // The shortest digits that read back as the same number, so that sums survive a file.
  return std::isfinite(value) ? Literal(fmt::format("{}", value)) : Null();
}

JsonWriter& JsonWriter::String(std::string_view text) {
  StartElement();
  text_ += '"';
  for (const char c : ValidUtf8(text)) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x20 || byte == 0x7F || c == '<') {
      text_ += fmt::format("\\u{:04x}", byte);
      continue;
    }
    if (c == '"' || c == '\\') text_ += '\\';
    text_ += c;
  }
  text_ += '"';
  return *this;
}

void JsonWriter::StartElement() {
  if (after_key_ || levels_.empty()) {
    after_key_ = false;
    return;
  }
  Level& level = levels_.back();
  if (!level.empty) text_ += level.one_line ? ", " : ",";
  if (!level.one_line) BreakLine();
  level.empty = false;
}

void JsonWriter::BreakLine() {
  text_ += '\n';
  text_.append(2 * levels_.size(), ' ');
}

}  // namespace lamina
