#include "report/profile/layer_names.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/format.h"
#include "text/text.h"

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

// Removes leading parts for as long as `share` of the paths that have several start alike.
void DropSharedParts(std::vector<LayerPath>& paths, double share) {
  constexpr int kMostDropped = 16;
  const auto nested = static_cast<double>(std::count_if(
      paths.begin(), paths.end(), [](const LayerPath& path) { return path.size() > 1; }));
  for (int dropped = 0; dropped < kMostDropped && nested > 1; ++dropped) {
    std::map<std::string_view, double> counts;
    std::string shared;
    for (const LayerPath& path : paths) {
      if (path.size() > 1 && ++counts[path[0]] >= share * nested) shared = path[0];
    }
    if (shared.empty()) return;
    for (LayerPath& path : paths) {
      if (path.size() > 1 && path[0] == shared) path.erase(path.begin());
    }
  }
}

// Converters from TensorFlow Lite join the names of all the layers that they fused with semicolons.
std::vector<LayerPath> SplitLayerPaths(const std::vector<std::string>& names, char separator) {
  std::vector<LayerPath> paths;
  paths.reserve(names.size());
  for (const std::string& name : names) {
    paths.push_back(SplitLayerPath(std::string_view(name).substr(0, name.find(';')), separator));
  }
  return paths;
}

std::string ModuleAtDepth(const LayerPath& path, ptrdiff_t depth, char separator) {
  const ptrdiff_t parts = path.empty() ? 0 : std::min(depth, std::ssize(path) - 1);
  return Join({path.begin(), path.begin() + parts}, std::string(1, separator));
}

char SeparatorOf(const std::vector<std::string>& names) {
  const auto has_slash = [](const std::string& name) {
    return name.find('/') != std::string::npos;
  };
  return std::any_of(names.begin(), names.end(), has_slash) ? '/' : '.';
}

// Replaces each number that stands alone, as in "layers.7" or "block_2", but not in "fc1".
std::string WithoutIndices(std::string_view part) {
  constexpr std::string_view kDigits = "0123456789";
  const auto is_edge = [part](size_t at) {
    return at >= part.size() || std::string_view("._-:#").find(part[at]) != std::string_view::npos;
  };
  std::string text;
  for (size_t at = 0; at < part.size();) {
    const size_t end = std::min(part.find_first_not_of(kDigits, at), part.size());
    const size_t length = std::max<size_t>(end - at, 1);
    const bool is_index = end > at && (at == 0 || is_edge(at - 1)) && is_edge(end);
    text += is_index ? "*" : part.substr(at, length);
    at += length;
  }
  return text;
}

}  // namespace

std::vector<std::string> ShortenNames(const std::vector<std::string>& names) {
  std::vector<LayerPath> paths = SplitLayerPaths(names, '/');
  DropSharedParts(paths, 0.75);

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
  const char separator = SeparatorOf(names);
  std::vector<LayerPath> paths = SplitLayerPaths(names, separator);
  DropSharedParts(paths, 1);
  std::vector<std::string> modules;
  modules.reserve(paths.size());
  for (const LayerPath& path : paths) {
    modules.push_back(ModuleAtDepth(path, std::max(depth, 1), separator));
  }
  // One module that holds most of the model, such as "encoder", says little, and is divided.
  constexpr int kDeepestChoice = 6;
  for (int parts = 2; depth <= 0 && parts <= kDeepestChoice; ++parts) {
    std::map<std::string, size_t> sizes;
    for (const std::string& module : modules) ++sizes[module];
    for (size_t i = 0; i < paths.size(); ++i) {
      if (2 * sizes[modules[i]] > paths.size())
        modules[i] = ModuleAtDepth(paths[i], parts, separator);
    }
  }
  return modules;
}

std::vector<std::string> RolePaths(const std::vector<std::string>& names) {
  const char separator = SeparatorOf(names);
  std::vector<LayerPath> paths = SplitLayerPaths(names, separator);
  for (LayerPath& path : paths) {
    if (path.size() < 2) path.clear();
  }
  DropSharedParts(paths, 0.9);  // A model's head is often outside the module that holds the rest.
  std::vector<std::string> roles;
  roles.reserve(names.size());
  for (LayerPath& path : paths) {
    for (std::string& part : path) part = WithoutIndices(part);
    std::string& role = roles.emplace_back(Join(path, std::string(1, separator)));
    while (role.ends_with("_*") || role.ends_with("#*")) role.resize(role.size() - 2);
  }
  return roles;
}

}  // namespace lamina
