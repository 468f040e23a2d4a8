#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"

namespace lamina {

// Reads the members of one JSON object into fields. A member that is missing or null leaves its
// field as it is, and an unknown one is passed over, so that releases can read each other's files.
// Any other fault throws an error that names the member.
class JsonReader {
 public:
  // Takes an object as editors and shells save it: in what DecodeText takes, with comments or
  // trailing commas, with names in any letter case, and with other lines before and after it.
  static JsonReader Parse(std::string_view bytes);

  bool Has(std::string_view name) const;  // With a value other than null.
  bool HasNumber(std::string_view name) const;
  bool HasNull(std::string_view name) const;
  void Require(std::string_view name) const;

  // Numbers are taken for times, sizes and counts, and so must be neither negative nor absurdly
  // large, but for percentages. The reader that this returns takes any that fit their field.
  JsonReader AnyNumber() const;

  // For a string, a bool, a number, or a vector of strings or numbers.
  template <typename T>
  void operator()(std::string_view name, T& field) const;

  template <typename T>
  void operator()(std::string_view name, std::optional<T>& field) const {
    if (Has(name)) (*this)(name, field.emplace());
  }

  template <typename T>
  T Get(std::string_view name, T if_missing = {}) const {
    (*this)(name, if_missing);
    return if_missing;
  }

  void ReadObject(std::string_view name, FunctionRef<void(const JsonReader&)> read) const;
  // Calls `read` for each object in a list.
  void ReadList(std::string_view name, FunctionRef<void(const JsonReader&)> read) const;

 private:
  explicit JsonReader(std::shared_ptr<const void> object) : object_(std::move(object)) {}

  // Has no type, since the parser's header takes seconds to compile wherever it is included.
  std::shared_ptr<const void> object_;
  bool any_number_ = false;
};

}  // namespace lamina
