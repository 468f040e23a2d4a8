#include "text/json_value.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/text.h"

namespace lamina {
namespace {

constexpr size_t kDeepestJson = 32;

void AppendUtf8(char32_t code, std::string& text) {
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  const int tail = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text.push_back(static_cast<char>((0xFF80U >> tail) | (code >> (6 * tail))));
  for (int i = tail - 1; i >= 0; --i) {
    text.push_back(static_cast<char>(0x80U | ((code >> (6 * i)) & 0x3FU)));
  }
}

// PowerShell's redirection writes UTF-16.
std::string FromUtf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](size_t at) -> char32_t {
    const auto first = static_cast<unsigned char>(bytes[at]);
    const auto second = static_cast<unsigned char>(bytes[at + 1]);
    return big_endian ? first * 256U + second : second * 256U + first;
  };
  std::string text;
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if (code >= 0xD800 && code < 0xDC00 && at + 3 < bytes.size()) {
      at += 2;
      code = 0x10000 + ((code & 0x3FFU) << 10) + (unit(at) & 0x3FFU);
    }
    AppendUtf8(code, text);
  }
  return text;
}

std::string DecodeJsonText(std::string_view bytes) {
  const bool big_endian = bytes.starts_with("\xFE\xFF") || bytes.starts_with('\0');
  const bool little_endian = bytes.starts_with("\xFF\xFE") || (bytes.size() > 1 && bytes[1] == 0);
  std::string text = ValidUtf8(big_endian || little_endian ? FromUtf16(bytes, big_endian) : bytes);
  while (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

// Where the first line that opens an object does so.
size_t FindObjectStart(const std::string& text) {
  for (size_t at = text.find_first_not_of(" \t\r\n"); at != std::string::npos;
       at = text.find_first_not_of(" \t\r\n", text.find_first_of("\r\n", at))) {
    if (text[at] == '{') return at;
  }
  ThrowInvalid("{}", text.empty() ? "the file is empty" : "it holds no JSON object");
}

// Blanks out each comma that comes just before a closing bracket.
void BlankTrailingCommas(std::string& text, size_t start) {
  char* comma = nullptr;
  bool in_string = false;
  for (size_t at = start; at < text.size(); ++at) {
    const char c = text[at];
    if (in_string) {
      if (c == '\\') ++at;
      in_string = c != '"';
    } else if (static_cast<unsigned char>(c) > ' ') {
      if (comma != nullptr && (c == ']' || c == '}')) *comma = ' ';
      comma = c == ',' ? &text[at] : nullptr;
      in_string = c == '"';
    }
  }
}

// Receives the parser's events. The names are those that it calls.
class JsonTreeBuilder {
 public:
  using Json = nlohmann::json;

  JsonValue Take() { return std::move(root_); }

  bool null() { return Add({}); }
  bool boolean(bool value) { return Add({JsonValue::Type::kBool, value ? 1.0 : 0.0}); }
  bool number_integer(int64_t value) { return number_float(static_cast<double>(value), ""); }
  bool number_unsigned(uint64_t value) { return number_float(static_cast<double>(value), ""); }
  bool number_float(double value, const std::string& /*spelling*/) {
    return Add({JsonValue::Type::kNumber, value});
  }
  bool string(std::string& text) { return Add({JsonValue::Type::kString, 0, std::move(text)}); }
  bool binary(Json::binary_t& /*bytes*/) { return null(); }
  bool start_object(size_t /*size*/) { return Open(JsonValue::Type::kObject); }
  bool start_array(size_t /*size*/) { return Open(JsonValue::Type::kArray); }
  bool end_object() { return end_array(); }
  bool end_array() {
    open_.pop_back();
    return true;
  }
  bool key(std::string& name) {
    key_ = std::move(name);
    for (char& c : key_) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    return true;
  }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) {
    const std::string_view message = error.what();  // It starts with the library's own code.
    ThrowInvalid("it is not valid JSON: {}",
                 Elide(TerminalText(message.substr(message.find(']') + 2)), 200));
  }

 private:
  bool Add(JsonValue value) {
    value.key = std::exchange(key_, "");
    (open_.empty() ? root_ : open_.back()->items.emplace_back()) = std::move(value);
    return true;
  }

  bool Open(JsonValue::Type type) {
    if (open_.size() == kDeepestJson) ThrowOverLimit("it nests deeper than {}", kDeepestJson);
    Add({type});
    open_.push_back(open_.empty() ? &root_ : &open_.back()->items.back());
    return true;
  }

  JsonValue root_;
  std::vector<JsonValue*> open_;
  std::string key_;
};

}  // namespace

const JsonValue* JsonValue::Find(std::string_view name) const {
  const auto found = std::find_if(items.begin(), items.end(),
                                  [name](const JsonValue& item) { return item.key == name; });
  return found == items.end() || found->type == Type::kNull ? nullptr : &*found;
}

JsonValue ParseJsonObject(std::string_view bytes) {
  std::string text = DecodeJsonText(bytes);
  const size_t start = FindObjectStart(text);
  // Blanked rather than cut, so that line numbers in messages are right.
  std::replace_if(
      text.begin(), text.begin() + static_cast<ptrdiff_t>(start), [](char c) { return c != '\n'; },
      ' ');
  BlankTrailingCommas(text, start);
  JsonTreeBuilder builder;
  nlohmann::json::sax_parse(text, &builder, nlohmann::json::input_format_t::json, /*strict=*/false,
                            /*ignore_comments=*/true);
  return builder.Take();
}

}  // namespace lamina
