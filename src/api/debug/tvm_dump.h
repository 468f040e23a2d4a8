#pragma once

#include <string>
#include <vector>

#include "lamina/runtime.h"

namespace lamina {

// Writes the graph, trace and tensor files of TVM's debug executor into a subfolder of `root`, for
// the first run of a static program. `files` holds, by TensorId, the .npy file of each call's
// output. The trace's times come from further runs of a copy of the module.
void WriteTvmDump(Module& module, const std::vector<std::string>& files, const std::string& root);

}  // namespace lamina
