#pragma once

#include <map>
#include <string>

#include "data/array/stored_array.h"

namespace lamina {

bool LooksLikeZip(std::string_view contents);

// The .npy files of an archive, by array name. A compressed one is inflated as far as it is read,
// into a file that has no name.
std::map<std::string, StoredBytes> OpenNpz(const std::string& path,
                                           const std::shared_ptr<const WatchedFile>& file);

}  // namespace lamina
