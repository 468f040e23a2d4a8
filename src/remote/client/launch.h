#pragma once

#include "remote/client/transport.h"

namespace lamina::remote {

// Starts an agent through ssh or adb, first copying it over if it is missing or stale.
Transport LaunchAgent(const Endpoint& endpoint, const Control& control);

}  // namespace lamina::remote
