#include "report/layer_names.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/format.h"
#include "report/text.h"

namespace lamina {
namespace {

using LayerPath = std::vector<std::string>;

// Exporters write "/layer1/layer1.0/conv1/Conv" for the path {"layer1.0", "conv1", "Conv"}.
LayerPath SplitLayerPath(std::string_view name, char separator) {
  LayerPath path;
  while (!name.empty()) {
    const std::string_view part = name.substr(0, name.find(separator));
    name.remove_prefix(std::min(part.size() + 1, name.size()));
    if (part.empty()) continue;
    if (!path.empty() && part.starts_with(path.back() + ".")) path.pop_back();
    path.emplace_back(part);
  }
  return path;
}

// Removes the leading parts that are common to all paths of more than one part.
void DropSharedParts(std::vector<LayerPath>& paths) {
  const LayerPath* first = nullptr;
  size_t shared = 0;
  size_t nested = 0;
  for (const LayerPath& path : paths) {
    if (path.size() < 2) continue;
    if (nested++ == 0) {
      first = &path;
      shared = path.size() - 1;
    }
    const auto limit = path.begin() + static_cast<ptrdiff_t>(std::min(shared, path.size() - 1));
    shared = std::mismatch(path.begin(), limit, first->begin()).first - path.begin();
  }
  if (nested < 2) return;
  for (LayerPath& path : paths) {
    if (path.size() > 1) path.erase(path.begin(), path.begin() + static_cast<ptrdiff_t>(shared));
  }
}

std::vector<std::string> ModulesAtDepth(const std::vector<LayerPath>& paths, size_t depth,
                                        char separator) {
  std::vector<std::string> modules;
  modules.reserve(paths.size());
  for (const LayerPath& path : paths) {
    const size_t parts = path.empty() ? 0 : std::min(depth, path.size() - 1);
    modules.push_back(Join({path.begin(), path.begin() + static_cast<ptrdiff_t>(parts)},
                           std::string(1, separator)));
  }
  return modules;
}

}  // namespace

std::vector<std::string> ShortenNames(const std::vector<std::string>& names) {
  std::vector<LayerPath> paths;
  paths.reserve(names.size());
  // Converters from TensorFlow Lite join the names of all the layers that they fused.
  for (const std::string& name : names) {
    paths.push_back(SplitLayerPath(std::string_view(name).substr(0, name.find(';')), '/'));
  }
  DropSharedParts(paths);

  std::vector<std::string> labels;
  std::map<std::string, std::set<std::string_view>> names_by_label;
  for (size_t i = 0; i < names.size(); ++i) {
    labels.push_back(Join(paths[i], "/"));
    names_by_label[labels[i]].insert(names[i]);
  }
  for (size_t i = 0; i < names.size(); ++i) {
    if (labels[i].empty() || names_by_label[labels[i]].size() > 1) labels[i] = names[i];
  }
  return labels;
}

std::vector<std::string> ModulePaths(const std::vector<std::string>& names, int depth) {
  const bool slashes = std::any_of(names.begin(), names.end(), [](const std::string& name) {
    return name.find('/') != std::string::npos;
  });
  const char separator = slashes ? '/' : '.';
  std::vector<LayerPath> paths;
  paths.reserve(names.size());
  for (const std::string& name : names) {
    paths.push_back(SplitLayerPath(std::string_view(name).substr(0, name.find(';')), separator));
  }
  DropSharedParts(paths);
  if (depth > 0) return ModulesAtDepth(paths, depth, separator);

  // One module that holds most of the model, such as "encoder", says little.
  constexpr size_t kDeepestChoice = 6;
  for (size_t parts = 1;; ++parts) {
    std::vector<std::string> modules = ModulesAtDepth(paths, parts, separator);
    std::map<std::string_view, size_t> sizes;
    size_t largest = 0;
    for (const std::string& module : modules) {
      if (!module.empty()) largest = std::max(largest, ++sizes[module]);
    }
    if (2 * largest <= names.size() || parts == kDeepestChoice) return modules;
  }
}

}  // namespace lamina
