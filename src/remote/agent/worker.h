#pragma once

#include "base/file.h"
#include "platform/process/signals.h"
#include "remote/agent/agent.h"
#include "remote/channel.h"

namespace lamina::remote {

// Asks a worker to end its job between two kernels. The parent must have it blocked while it forks.
inline constexpr platform::Signal kCancelSignal = platform::Signal::kUser;

// Whether the client's time-out comes no later than the agent's own limit.
bool ClientSetsTimeLimit(const Job& job, const AgentOptions& options);

// The life of a worker process: it takes the jobs of one session from its parent, starting with the
// one that loads `image`, until the parent hangs up.
void ServeSession(Channel& parent, const SharedBytes& image, const AgentOptions& options);

}  // namespace lamina::remote
