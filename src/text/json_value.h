#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lamina {

// A parsed JSON value.
struct JsonValue {
  enum class Type : uint8_t { kNull, kBool, kNumber, kString, kArray, kObject };

  Type type = Type::kNull;
  double number = 0;  // Also a bool's value.
  std::string text;
  std::string key;               // Its name in the enclosing object, in lower case.
  std::vector<JsonValue> items;  // Of an array or an object.

  // The member called `name`, unless it is missing or null.
  const JsonValue* Find(std::string_view name) const;
};

// Parses an object as editors and shells save it: in UTF-8 or UTF-16, with a byte-order mark,
// comments or trailing commas, and with other lines of text before and after it.
JsonValue ParseJsonObject(std::string_view bytes);

}  // namespace lamina
