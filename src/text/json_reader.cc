#include "text/json_reader.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text/valid_utf8.h"
#include "text/decode.h"
#include "text/text.h"

namespace lamina {
namespace {

using Json = nlohmann::json;

constexpr int kDeepestJson = 32;
constexpr size_t kLongestJsonBytes = size_t{1} << 30;
// Far past any real figure, and small enough that sums and products of them stay finite.
constexpr double kLargestQuantity = 1e30;

// Where the first line that opens an object does so.
size_t FindObjectStart(const std::string& text) {
  for (size_t at = text.find_first_not_of(" \t\r\n"); at != std::string::npos;
       at = text.find_first_not_of(" \t\r\n", text.find_first_of("\r\n", at))) {
    if (text[at] == '{') return at;
  }
  ThrowInvalid("{}", text.empty() ? "the file is empty" : "it holds no JSON object");
}

// The position of the last character of the string or comment that starts at `at`, if one does.
size_t SkipStringOrComment(const std::string& text, size_t at) {
  if (text[at] == '"') {
    while (++at < text.size() && text[at] != '"') at += text[at] == '\\' ? 1 : 0;
  } else if (text.compare(at, 2, "//") == 0) {
    at = text.find_first_of("\r\n", at);
  } else if (text.compare(at, 2, "/*") == 0) {
    at = std::min(text.find("*/", at + 2), text.size()) + 1;
  }
  return std::min(at, text.size());
}

// Removes what the parser has no option for: the lines around the object, and trailing commas.
// They become blanks, so that the line numbers in its messages are right.
void IsolateObject(std::string& text) {
  const size_t start = FindObjectStart(text);
  std::replace_if(
      text.begin(), text.begin() + static_cast<ptrdiff_t>(start), [](char c) { return c != '\n'; },
      ' ');
  char* comma = nullptr;
  int depth = 0;
  for (size_t at = start; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '{' || c == '[') {
      if (++depth > kDeepestJson) ThrowOverLimit("it nests deeper than {}", kDeepestJson);
    } else if (c == '}' || c == ']') {
      if (comma != nullptr) *comma = ' ';
      if (--depth == 0) return text.resize(at + 1);
    }
    if (static_cast<unsigned char>(c) > ' ' && c != '/') comma = c == ',' ? &text[at] : nullptr;
    if (c == '"' || c == '/') at = SkipStringOrComment(text, at);
  }
}

const Json* FindMember(const void* untyped_object, std::string_view name) {
  const Json& object = *static_cast<const Json*>(untyped_object);
  if (const auto exact = object.find(name); exact != object.end()) return &*exact;
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    if (key.size() == name.size() && LowerCaseAscii(key) == name) return &value;
  }
  return nullptr;
}

[[noreturn]] void ThrowWrongType(const Json& value, std::string_view name, const char* wanted) {
  const char* found = value.is_string()    ? "text"
                      : value.is_number()  ? "a number"
                      : value.is_boolean() ? "true or false"
                      : value.is_array()   ? "a list"
                      : value.is_object()  ? "an object"
                                           : "null";
  ThrowInvalid("'{}' is {}, but should be {}", name, found, wanted);
}

// A long double holds every 64-bit integer exactly, on x86-64 and on ARM64.
std::optional<long double> NumberOf(const Json& value) {
  if (value.is_number()) return value.get<long double>();
  if (!value.is_string()) return std::nullopt;
  // Spreadsheets and some converters put numbers in quotes.
  const auto& text = value.get_ref<const std::string&>();
  double number = 0;
  const char* end = text.data() + text.size();
  const std::from_chars_result parsed = std::from_chars(text.data(), end, number);
  if (parsed.ec != std::errc() || parsed.ptr != end || !std::isfinite(number)) return std::nullopt;
  return number;
}

struct JsonConverter {
  std::string_view name;
  bool any_number;

  void Convert(const Json& value, std::string& text) const {
    if (!value.is_string()) ThrowWrongType(value, name, "text");
    text = value.get<std::string>();
  }

  void Convert(const Json& value, bool& flag) const {
    if (!value.is_boolean()) ThrowWrongType(value, name, "true or false");
    flag = value.get<bool>();
  }

  template <typename Item>
  void Convert(const Json& value, std::vector<Item>& items) const {
    if (!value.is_array()) ThrowWrongType(value, name, "a list");
    items.clear();
    for (const Json& item : value) Convert(item, items.emplace_back());
  }

  template <typename Number>
  void Convert(const Json& value, Number& number) const {
    const std::optional<long double> parsed = NumberOf(value);
    if (!parsed) ThrowWrongType(value, name, "a number");
    const long double given = *parsed;
    long double most = std::numeric_limits<Number>::max();
    if (!any_number) most = std::min<long double>(most, kLargestQuantity);
    const long double least =
        any_number || name.ends_with("_percent") ? -most - (std::is_integral_v<Number> ? 1 : 0) : 0;
    if (given > most || given < least) {
      ThrowInvalid("'{}' is {}, which is out of range", name, static_cast<double>(given));
    }
    number = static_cast<Number>(given);
  }
};

}  // namespace

JsonReader JsonReader::Parse(std::string_view bytes) {
  if (bytes.size() > kLongestJsonBytes) {
    ThrowOverLimit("it is longer than {}", FormatBytes(kLongestJsonBytes));
  }
  std::string text = ValidUtf8(DecodeText(bytes));
  IsolateObject(text);
  try {
    return JsonReader(std::make_shared<const Json>(
        Json::parse(text, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true)));
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // It starts with the library's own code.
    ThrowInvalid("it is not valid JSON: {}",
                 Elide(TerminalText(message.substr(message.find(']') + 2)), 200));
  }
}

bool JsonReader::Has(std::string_view name) const {
  const Json* value = FindMember(object_.get(), name);
  return value != nullptr && !value->is_null();
}

bool JsonReader::HasNumber(std::string_view name) const {
  const Json* value = FindMember(object_.get(), name);
  return value != nullptr && NumberOf(*value).has_value();
}

bool JsonReader::HasNull(std::string_view name) const {
  const Json* value = FindMember(object_.get(), name);
  return value != nullptr && value->is_null();
}

void JsonReader::Require(std::string_view name) const {
  if (!Has(name)) ThrowInvalid("'{}' is missing", name);
}

JsonReader JsonReader::AnyNumber() const {
  JsonReader reader = *this;
  reader.any_number_ = true;
  return reader;
}

template <typename T>
void JsonReader::operator()(std::string_view name, T& field) const {
  const Json* value = FindMember(object_.get(), name);
  if (value == nullptr || value->is_null()) return;
  JsonConverter{name, any_number_}.Convert(*value, field);
}

template void JsonReader::operator()(std::string_view, std::string&) const;
template void JsonReader::operator()(std::string_view, bool&) const;
template void JsonReader::operator()(std::string_view, int32_t&) const;
template void JsonReader::operator()(std::string_view, int64_t&) const;
template void JsonReader::operator()(std::string_view, float&) const;
template void JsonReader::operator()(std::string_view, double&) const;
template void JsonReader::operator()(std::string_view, std::vector<std::string>&) const;
template void JsonReader::operator()(std::string_view, std::vector<int32_t>&) const;
template void JsonReader::operator()(std::string_view, std::vector<int64_t>&) const;
template void JsonReader::operator()(std::string_view, std::vector<double>&) const;

void JsonReader::ReadObject(std::string_view name,
                            FunctionRef<void(const JsonReader&)> read) const {
  if (!Has(name)) return;
  const Json* value = FindMember(object_.get(), name);
  if (!value->is_object()) ThrowWrongType(*value, name, "an object");
  read(JsonReader({object_, value}));
}

void JsonReader::ReadList(std::string_view name, FunctionRef<void(const JsonReader&)> read) const {
  if (!Has(name)) return;
  const Json& list = *FindMember(object_.get(), name);
  if (!list.is_array()) ThrowWrongType(list, name, "a list");
  for (size_t i = 0; i < list.size(); ++i) {
    try {
      if (!list[i].is_object()) ThrowWrongType(list[i], "the item", "an object");
      read(JsonReader({object_, &list[i]}));
    } catch (const Error& error) {
      RethrowWithContext(error, fmt::format("{}[{}]", name, i));
    }
  }
}

}  // namespace lamina
