#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace lamina {

// Writes JSON in the order given. Any bytes are a valid string, and a number that is not finite
// becomes null. The text is also safe inside an HTML script element.
//
//   JsonWriter json;
//   json.BeginObject().Field("schema", 1).Key("rows").BeginArray();
//   json.BeginObject(JsonWriter::kOneLine).Field("name", name).Field("layers", ids).End();
//   return json.Finish();
class JsonWriter {
 public:
  enum Spacing : uint8_t { kIndented, kOneLine };

  JsonWriter& BeginObject(Spacing spacing = kIndented) { return Begin('{', '}', spacing); }
  JsonWriter& BeginArray(Spacing spacing = kIndented) { return Begin('[', ']', spacing); }
  JsonWriter& End();
  JsonWriter& Key(std::string_view key);
  JsonWriter& Null() { return Literal("null"); }

  // A string, a number, a bool, or a container of those.
  template <typename T>
  JsonWriter& Value(const T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      return Literal(value ? "true" : "false");
    } else if constexpr (std::is_integral_v<T>) {
      return Literal(std::to_string(value));
    } else if constexpr (std::is_floating_point_v<T>) {
      return Number(value);
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      return String(value);
    } else {
      BeginArray(kOneLine);
      for (const auto& element : value) Value(element);
      return End();
    }
  }

  template <typename T>
  JsonWriter& Field(std::string_view key, const T& value) {
    return Key(key).Value(value);
  }

  // A field without a value is left out.
  template <typename T>
  JsonWriter& Field(std::string_view key, const std::optional<T>& value) {
    return value ? Field(key, *value) : *this;
  }

  // Ends whatever is still open, and returns the text with a final line break.
  std::string Finish();

 private:
  struct Level {
    char closer;
    bool one_line;
    bool empty;
  };

  JsonWriter& Begin(char opener, char closer, Spacing spacing);
  JsonWriter& Literal(std::string_view text);
  JsonWriter& Number(double value);
  JsonWriter& String(std::string_view text);
  void StartElement();
  void BreakLine();

  std::string text_;
  std::vector<Level> levels_;
  bool after_key_ = false;
};

}  // namespace lamina
