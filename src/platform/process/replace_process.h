#pragma once

#include <string>
#include <system_error>
#include <vector>

#include "platform/io/descriptor.h"

namespace lamina::platform {

// Turns this process into a program that is found on the PATH. Returns only if that fails.
std::error_code ReplaceThisProcess(std::vector<std::string> arguments);

// Makes a file the standard input, from its start.
std::error_code UseAsStandardInput(const Descriptor& file);

}  // namespace lamina::platform
