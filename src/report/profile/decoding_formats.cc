#include "report/profile/decoding_formats.h"

#include "base/format.h"
#include "measure/statistics.h"
#include "report/profile/formats.h"
#include "text/text_table.h"

namespace lamina {
namespace {

void ForEachDecodingField(auto& times, const auto& visit) {
  visit("prompt_tokens", times.prompt_tokens);
  visit("new_tokens", times.new_tokens);
  visit("prefill_us", times.prefill_us);
  visit("token_us", times.token_us);
}

void ForEachContextField(auto& use, const auto& visit) {
  visit("context", use.context);
  visit("cache_bytes_per_token", use.cache_bytes_per_token);
  visit("longest_context", use.longest_context);
}

void ForEachContextPointField(auto& point, const auto& visit) {
  visit("context", point.context);
  visit("total_bytes", point.total_bytes);
  visit("token_us", point.token_us);
}

std::string TokenRateText(double tokens, double time_us) {
  return FormatCount(1e6 * Fraction(tokens, time_us)) + " tokens/s";
}

}  // namespace

std::string DecodingFacts(const DecodingTimes& times, const RenderOptions& options) {
  std::string text = TableFact(
      "Prompt",
      fmt::format("{} for {}, {}", FormatDuration(times.prefill_us),
                  Plural(times.prompt_tokens, "token"),
                  TokenRateText(static_cast<double>(times.prompt_tokens), times.prefill_us)),
      options);
  if (times.token_us <= 0) return text;
  return text + TableFact("Token",
                          fmt::format("{} each after that, {}", FormatDuration(times.token_us),
                                      TokenRateText(1, times.token_us)),
                          options);
}

double TokenBandwidthFraction(const ProfileReport& report) {
  return Fraction(report.token_bytes,
                  report.token_bytes_per_us * report.decoding.value_or(DecodingTimes()).token_us);
}

std::string BandwidthFact(const ProfileReport& report, const RenderOptions& options) {
  if (report.token_bytes_per_us <= 0 || report.isolated) return "";
  return TableFact(
      "Bandwidth",
      fmt::format(
          "a token moves {}, and reaches {:.0f}% of the {:.1f} GB/s measured on that much memory",
          FormatBytes(static_cast<int64_t>(report.token_bytes)),
          100 * TokenBandwidthFraction(report), report.token_bytes_per_us / 1e3),
      options);
}

std::string ContextTable(const ContextUse& use, const RenderOptions& options) {
  TextTable table(
      {{"Context", Align::kRight}, {"Token", Align::kRight}, {"Memory", Align::kRight}});
  for (const ContextUse::Point& point : use.points) {
    table.AddRow({std::to_string(point.context),
                  point.token_us ? FormatDuration(*point.token_us) : "",
                  FormatBytes(point.total_bytes)});
  }
  std::string fact = fmt::format("planned for {}, at {} each", Plural(use.context, "token"),
                                 FormatBytes(use.cache_bytes_per_token));
  if (use.longest_context) {
    fact += fmt::format("; the longest context that fits the budget is {}", *use.longest_context);
  }
  return table.Render(options.width, options.color) + '\n' + TableFact("Cache", fact, options);
}

void WriteDecoding(const std::optional<DecodingTimes>& times, JsonWriter& json) {
  if (!times) return;
  ForEachDecodingField(*times, FieldWriter{json});
  json.Field("tokens_per_s", times->tokens_per_s());
}

void WriteContextUse(const std::optional<ContextUse>& use, JsonWriter& json) {
  if (!use) return;
  const FieldWriter write = {json};
  ForEachContextField(*use, write);
  WriteList("by_context", use->points, json,
            [&](const ContextUse::Point& point) { ForEachContextPointField(point, write); });
}

std::optional<DecodingTimes> ReadDecoding(const JsonReader& document) {
  if (!document.Has("prefill_us")) return std::nullopt;
  DecodingTimes times;
  ForEachDecodingField(times, document);
  return times;
}

std::optional<ContextUse> ReadContextUse(const JsonReader& document) {
  if (!document.Has("context")) return std::nullopt;
  ContextUse use;
  ForEachContextField(use, document);
  document.ReadList("by_context", [&](const JsonReader& read) {
    ForEachContextPointField(use.points.emplace_back(), read);
  });
  return use;
}

}  // namespace lamina
