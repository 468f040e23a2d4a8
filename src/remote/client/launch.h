#pragma once

#include "remote/client/transport.h"

namespace lamina::remote {

// Starts an agent through ssh or adb, the device's own or else a copy of this machine's.
Transport LaunchAgent(const Endpoint& endpoint, const Control& control);

}  // namespace lamina::remote
