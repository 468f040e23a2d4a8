#include "remote/protocol.h"

#include "base/options/option_spelling.h"
#include "base/options/parse.h"
#include "lamina/version.h"
#include "program/format/program_file.h"

namespace lamina::remote {

namespace {

bool Overlap(VersionRange a, VersionRange b) {
  return a.oldest <= b.newest && b.oldest <= a.newest;
}

std::string RangeText(VersionRange range) {
  if (range.oldest == range.newest) return std::to_string(range.oldest);
  return fmt::format("{} to {}", range.oldest, range.newest);
}

// The range that follows `label` in `line`, up to a comma or a closing bracket.
std::optional<VersionRange> RangeAfter(std::string_view line, std::string_view label) {
  constexpr std::string_view kTo = " to ";
  const size_t at = line.find(label);
  if (at == std::string_view::npos) return std::nullopt;
  line.remove_prefix(at + label.size());
  line = line.substr(0, line.find_first_of(",)"));
  const size_t to = line.find(kTo);
  const std::optional<int64_t> oldest = ParseInteger(line.substr(0, to));
  const std::optional<int64_t> newest =
      to == std::string_view::npos ? oldest : ParseInteger(line.substr(to + kTo.size()));
  if (!oldest || !newest) return std::nullopt;
  return VersionRange{static_cast<int32_t>(*oldest), static_cast<int32_t>(*newest)};
}

}  // namespace

std::string Hello::ToString() const {
  return fmt::format("{} (protocol {}, program format {})", release, RangeText(protocols()),
                     RangeText(program_formats()));
}

Hello OwnHello() {
  return {.oldest_protocol = kFirstProtocol,
          .oldest_program_format = 1,
          .release = std::string(Version()),
          .newest_protocol = kProtocolVersion,
          .newest_program_format = kProgramFormatVersion};
}

std::optional<Hello> ParseVersionLine(const std::string& line) {
  constexpr std::string_view kName = "lamina-agent ";
  const std::optional<VersionRange> protocols = RangeAfter(line, "(protocol ");
  const std::optional<VersionRange> formats = RangeAfter(line, "program format ");
  if (!line.starts_with(kName) || !protocols || !formats) return std::nullopt;
  const std::string rest = line.substr(kName.size());
  return Hello{protocols->oldest, formats->oldest, rest.substr(0, rest.find(' ')),
               protocols->newest, formats->newest};
}

bool CanWorkTogether(const Hello& client, const Hello& agent) {
  return Overlap(client.protocols(), agent.protocols()) &&
         Overlap(client.program_formats(), agent.program_formats());
}

void CheckVersions(const Hello& client, const Hello& agent) {
  if (CanWorkTogether(client, agent)) return;
  ThrowDevice(
      "the agent is Lamina {}, and the client is Lamina {}: run the lamina-agent of the client's "
      "release, which ssh:// and adb:// copy over by themselves",
      agent.ToString(), client.ToString());
}

Failure FailureFrom(const Error& error) {
  return {error.kind(), error.what(), dynamic_cast<const BudgetError*>(&error) != nullptr};
}

void ThrowFailure(const Failure& failure) {
  const std::string message = RespellFlags(failure.message);
  if (failure.over_budget) throw BudgetError(message);
  throw Error(failure.kind, message);
}

TensorHeader HeaderOf(const TensorView& tensor) {
  return {tensor.dtype, {tensor.shape.begin(), tensor.shape.end()}};
}

TensorView ViewOf(const TensorHeader& header) {
  const TensorView view{DTypeFromOnnx(static_cast<int64_t>(header.dtype)), Shape(header.dims)};
  view.size_bytes();  // Throws for a negative dimension, or a size that overflows.
  return view;
}

}  // namespace lamina::remote
