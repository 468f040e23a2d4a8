#pragma once

#include <span>

namespace lamina {

// Restricts the calling thread to `cores`, or throws.
void PinThread(std::span<const int> cores);

// As many threads as the affinity mask and the cgroups' quota can keep running on big cores.
int DefaultThreadCount();

}  // namespace lamina
