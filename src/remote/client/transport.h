#pragma once

#include <memory>
#include <optional>
#include <string>

#include "lamina/control.h"
#include "remote/address.h"
#include "remote/client/command.h"
#include "remote/crypto.h"

namespace lamina::remote {

// Where an agent is, and how to reach it.
struct Endpoint {
  enum class Scheme { kTcp, kSsh, kAdb, kExec };

  std::string address;  // As the user wrote it.
  Scheme scheme = Scheme::kTcp;
  std::string user;
  std::string host;  // For adb, the serial number; for exec, the command.
  std::optional<int> port;
  std::string folder;  // For the agent and its cache, with ssh and adb. Empty: the usual one.
  std::optional<Digest> key;
};

// Refuses any host, user or serial number that ssh or adb could take for an option or shell text.
Endpoint ParseEndpoint(const std::string& address);

// An open way to an agent, before the handshake.
struct Transport {
  std::unique_ptr<Command> command;  // Null for TCP.
  std::unique_ptr<Stream> stream;    // It closes first, which tells the command to end.
};

Transport OpenTransport(const Endpoint& endpoint, const Control& control);

// How long an agent, which has something to say every second, may be silent. It ends early if the
// caller is interrupted.
Patience PatienceFor(const Control& control);

}  // namespace lamina::remote
