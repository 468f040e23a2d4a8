#include "ops/families/tensor/strings.h"

#include <algorithm>

#include "base/options/parse.h"
#include "base/tensor/string_element.h"
#include "ops/families/families.h"
#include "ops/numbers.h"
#include "ops/operands.h"

namespace lamina {
namespace {

constexpr TypeSet kStringType = {DType::kString};

std::span<StringElement> StringsOf(const TensorView& tensor) {
  return {tensor.as<StringElement>(), static_cast<size_t>(tensor.count())};
}

// Sets each output to `combine` of the two inputs' strings, which are broadcast.
template <typename Result, typename Combine>
void CombineStrings(const Operation& op, const Combine& combine) {
  const Shape& shape = op.output(0).shape;
  const std::array strides = {BroadcastStrides(op.input(0).shape, shape),
                              BroadcastStrides(op.input(1).shape, shape)};
  auto* next = op.output(0).as<Result>();
  ForEachRun(shape, strides, [&](const StridedRun& run) {
    for (int64_t index = 0; index < run.length; ++index) {
      *next++ = combine(op.input(0).as<StringElement>()[run.At(0, index)].text(),
                        op.input(1).as<StringElement>()[run.At(1, index)].text());
    }
  });
}

void InferStringConcat(const Operation& op) {
  for (const int input : {0, 1}) RequireType(op, input, kStringType);
  SetOutput(op, 0, DType::kString, Broadcast(op.input(0).shape, op.input(1).shape));
}

void RunStringConcat(const Operation& op, Workspace) {
  CombineStrings<StringElement>(op, [](std::string_view a, std::string_view b) {
    StringElement joined(a);
    joined.Append(b);
    return joined;
  });
}

// Returns the number of parts, and stores them unless `parts` is null.
int64_t SplitString(const Operation& op, std::string_view text, StringElement* parts) {
  constexpr std::string_view kWhitespace = " \t\n\v\f\r";
  const std::string_view delimiter = op.attrs->String("delimiter", "");
  const int64_t max_splits = op.attrs->Int("maxsplit", -1);
  for (int64_t count = 0;; ++count) {
    if (delimiter.empty()) text = Trimmed(text, kWhitespace);
    if (text.empty() && (count == 0 || delimiter.empty())) return count;
    size_t end = delimiter.empty() ? text.find_first_of(kWhitespace) : text.find(delimiter);
    if (count == max_splits) end = std::string_view::npos;
    if (parts != nullptr) parts[count] = StringElement(text.substr(0, end));
    if (end == std::string_view::npos) return count + 1;
    text.remove_prefix(end + delimiter.size());
  }
}

void InferStringSplit(const Operation& op) {
  RequireType(op, 0, kStringType);
  SplitString(op, "", nullptr);  // Checks the attributes.
  int64_t most_parts = kUnknownDim;
  if (IsReadable(op, 0)) {
    most_parts = 0;
    for (const StringElement& string : StringsOf(op.input(0))) {
      most_parts = std::max(most_parts, SplitString(op, string.text(), nullptr));
    }
  }
  Shape shape = op.input(0).shape;
  SetOutput(op, 1, DType::kInt64, shape);
  if (shape.has_rank()) shape.push_back(most_parts);
  SetOutput(op, 0, DType::kString, shape);
}

void RunStringSplit(const Operation& op, Workspace) {
  FillTensor(op.output(0), nullptr);
  auto* parts = op.output(0).as<StringElement>();
  auto* counts = op.output(1).as<int64_t>();
  for (const StringElement& string : StringsOf(op.input(0))) {
    *counts++ = SplitString(op, string.text(), parts);
    parts += op.output(0).shape.back();
  }
}

enum class LetterCase { kUnchanged, kLower, kUpper };

LetterCase ReadLetterCase(const Operation& op) {
  return static_cast<LetterCase>(ReadChoice(op, "case_change_action", {"NONE", "LOWER", "UPPER"}));
}

StringElement InCase(std::string_view text, LetterCase wanted) {
  if (wanted == LetterCase::kUnchanged) return StringElement(text);
  const char from = wanted == LetterCase::kLower ? 'A' : 'a';
  StringElement changed;
  for (char letter : text) {
    if (static_cast<uint8_t>(letter) > 127) {
      ThrowUnsupported("changing or ignoring case is supported only for ASCII, not for '{}'", text);
    }
    if (letter >= from && letter <= from + ('z' - 'a')) letter ^= 'a' ^ 'A';
    changed.Append({&letter, 1});
  }
  return changed;
}

bool IsStopword(const Operation& op, std::string_view text) {
  const LetterCase compared =
      op.attrs->Flag("is_case_sensitive") ? LetterCase::kUnchanged : LetterCase::kLower;
  const std::span<const std::string> stopwords = op.attrs->Strings("stopwords");
  return std::any_of(stopwords.begin(), stopwords.end(), [&](const std::string& word) {
    return InCase(word, compared).text() == InCase(text, compared).text();
  });
}

// When every word is dropped, one empty string is left.
void InferStringNormalizer(const Operation& op) {
  RequireType(op, 0, kStringType);
  RequireRank(op, 0, 1, 2);
  if (op.input(0).rank() == 2) RequireShape(op, 0, {1, kUnknownDim});
  ReadLetterCase(op);
  int64_t kept = kUnknownDim;
  if (IsReadable(op, 0)) {
    kept = 0;
    for (const StringElement& word : StringsOf(op.input(0))) kept += !IsStopword(op, word.text());
    kept = std::max<int64_t>(kept, 1);
  }
  Shape shape = op.input(0).shape;
  if (shape.has_rank()) shape[shape.rank() - 1] = kept;
  SetOutput(op, 0, DType::kString, shape);
}

void RunStringNormalizer(const Operation& op, Workspace) {
  FillTensor(op.output(0), nullptr);
  auto* next = op.output(0).as<StringElement>();
  for (const StringElement& word : StringsOf(op.input(0))) {
    if (!IsStopword(op, word.text())) *next++ = InCase(word.text(), ReadLetterCase(op));
  }
}

// Floats get the eight digits, and the names for NaN and infinity, that ONNX Runtime writes.
template <typename Wide>
StringElement SpelledNumber(Wide value) {
  std::array<char, 32> digits{};
  const char* end = nullptr;
  if constexpr (std::is_floating_point_v<Wide>) {
    if (IsNan(value)) return StringElement("NaN");
    end = std::abs(value) > std::numeric_limits<Wide>::max()
              ? fmt::format_to(digits.data(), "{:G}", value)
              : fmt::format_to(digits.data(), "{:.8g}", value);
  } else {
    end = fmt::format_to(digits.data(), "{}", value);
  }
  return StringElement({digits.data(), end});
}

void StoreParsedNumber(std::string_view text, const TensorView& to, int64_t index) {
  if (const std::optional<int64_t> integer = ParseInteger(text); integer && !IsFloat(to.dtype)) {
    return StoreNumber(to, index, *integer);
  }
  const std::optional<double> real = ParseReal(text);
  if (!real) ThrowInvalid("the string '{}' is not a number", text);
  StoreNumber(to, index, *real);
}

constexpr OpDef kStringOps[] = {
    {.name = "StringConcat",
     .since_opset = 20,
     .inputs = {2, 2},
     .infer = InferStringConcat,
     .run = RunStringConcat},
    {.name = "StringSplit",
     .since_opset = 20,
     .outputs = {2, 2},
     .attributes = "delimiter maxsplit",
     .infer = InferStringSplit,
     .shape_inputs = {0},
     .run = RunStringSplit},
    {.name = "StringNormalizer",
     .since_opset = 10,
     .attributes = "case_change_action is_case_sensitive locale stopwords",
     .infer = InferStringNormalizer,
     .shape_inputs = {0},
     .run = RunStringNormalizer},
};

}  // namespace

void CompareStrings(const Operation& op) { CombineStrings<bool>(op, std::equal_to<>()); }

void CastStrings(const TensorView& from, const TensorView& to) {
  for (int64_t index = 0; index < from.count(); ++index) {
    if (from.dtype == DType::kString) {
      StoreParsedNumber(from.as<StringElement>()[index].text(), to, index);
      continue;
    }
    DispatchWide(from.dtype, [&]<typename Wide>(Wide) {
      to.as<StringElement>()[index] = SpelledNumber(LoadNumber<Wide>(from, index));
    });
  }
}

Family<OpDef> StringOps() { return kFamilyOf<kStringOps>; }

}  // namespace lamina
