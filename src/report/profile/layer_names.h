#pragma once

#include <string>
#include <vector>

namespace lamina {

// The module that each layer name lies in, such as "layer1.0" for "/layer1/layer1.0/conv1/Conv",
// or "" for a name with no path. `depth` counts the parts after those that all names share, and 0
// goes deeper wherever one module holds most of the names.
std::vector<std::string> ModulePaths(const std::vector<std::string>& names, int depth);

// Each name with "*" for the index of its repeated block, and without the exporter's count of its
// operation: "layers.*/attn/Add" for "/model/layers.7/attn/Add_1". A name with no path gives "".
std::vector<std::string> RolePaths(const std::vector<std::string>& names);

}  // namespace lamina
