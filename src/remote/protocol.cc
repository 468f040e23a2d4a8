#include "remote/protocol.h"

#include "base/option_spelling.h"
#include "lamina/version.h"
#include "program/format/program_file.h"

namespace lamina::remote {

Hello OwnHello() { return {kProtocolVersion, kProgramFormatVersion, std::string(Version())}; }

void CheckVersions(const Hello& client, const Hello& agent) {
  if (client.protocol_version == agent.protocol_version &&
      client.program_version == agent.program_version) {
    return;
  }
  const auto describe = [](const Hello& hello) {
    return fmt::format("Lamina {} (protocol {}, program format {})", hello.release,
                       hello.protocol_version, hello.program_version);
  };
  ThrowDevice(
      "the agent is {}, and the client is {}: run the lamina-agent of the client's release, which "
      "ssh:// and adb:// copy over by themselves",
      describe(agent), describe(client));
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
