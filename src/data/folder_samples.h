#pragma once

#include "data/data_file.h"

namespace lamina {

// The samples of all the files below `folder`, in the order of their names, with numbers compared
// by value. Hidden files are passed over, and others that cannot serve are left out with a message.
std::unique_ptr<SampleSource> OpenFolderSamples(const std::string& folder,
                                                std::vector<PortInfo> inputs,
                                                const ReaderOptions& options);

}  // namespace lamina
