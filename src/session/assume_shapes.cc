#include "session/assume_shapes.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/options/option_spelling.h"
#include "session/input_influence.h"
#include "session/usual_sizes.h"
#include "session/usual_values.h"

namespace lamina {
namespace {

constexpr size_t kMostTrials = 256;  // For each rank, where the model gives none.

// Open dimensions that take one size.
struct OpenDim {
  struct Place {
    size_t port = 0;  // Among the open inputs.
    int axis = 0;
  };

  std::string name;  // Empty if it stands in one place only.
  DimRole role = DimRole::kBatch;
  std::vector<Place> places;
};

// Exporters give one name to dimensions that differ. Within one input, that can be seen.
bool IsOwnName(const PortInfo& input, const std::string& name) {
  const bool is_placeholder = name.empty() || name == "?" || name == "None" || name == "-1";
  return !is_placeholder && std::count(input.dim_names.begin(), input.dim_names.end(), name) == 1;
}

std::vector<OpenDim> FindOpenDims(const std::vector<PortInfo>& open) {
  std::vector<OpenDim> dims;
  for (size_t port = 0; port < open.size(); ++port) {
    const PortInfo& input = open[port];
    for (int axis = 0; axis < input.shape.rank(); ++axis) {
      if (IsKnown(input.shape[axis])) continue;
      const std::string name = IsOwnName(input, input.dim_names[axis]) ? input.dim_names[axis] : "";
      auto dim = std::find_if(dims.begin(), dims.end(), [&](const OpenDim& old) {
        return !name.empty() && old.name == name;
      });
      if (dim == dims.end()) dim = dims.insert(dim, {name, RoleOfDim(input, axis)});
      dim->places.push_back({port, axis});
    }
  }
  return dims;
}

// What to change together: the dimensions of one role, then those of each input, then each alone.
std::vector<std::vector<size_t>> GroupsToChange(const std::vector<OpenDim>& dims) {
  std::map<std::tuple<int, DimRole, size_t>, std::vector<size_t>> by_key;
  for (size_t dim = 0; dim < dims.size(); ++dim) {
    by_key[{0, dims[dim].role, 0}].push_back(dim);
    by_key[{1, dims[dim].role, dims[dim].places.front().port}].push_back(dim);
    by_key[{2, dims[dim].role, dim}].push_back(dim);
  }
  std::vector<std::vector<size_t>> groups;
  for (const auto& [key, group] : by_key) {
    if (std::find(groups.begin(), groups.end(), group) == groups.end()) groups.push_back(group);
  }
  return groups;
}

// Starts from the usual sizes, and keeps each change with which the model gets further.
class ShapeSearch {
 public:
  ShapeSearch(const Program::Impl& program, std::vector<PortInfo> open,
              FunctionRef<void(const ShapesByInput&)> run)
      : program_(program), open_(std::move(open)), run_(run) {
    for (PortInfo& input : open_) {
      inputs_.push_back(FindPort(program.inputs, input.name, "input"));
      // A sequence gets one element, whose dimensions are chosen like a tensor's.
      const std::optional<Shape> element =
          ElementOfSequenceInput(program.def(), program.def().inputs[inputs_.back()].tensor);
      if (!element) continue;
      if (input.role == PortRole::kValues) sequences_.push_back(input.name);
      input.shape = input.role == PortRole::kValues ? *element : Shape{1, element->rank()};
      input.dim_names.assign(input.shape.rank(), "");
    }
    dims_ = FindOpenDims(open_);
  }

  // False if the model fails at a layer that the open inputs reach, whatever was tried.
  bool Run() {
    const std::vector<int64_t> usual = FirstSizes();
    Try(usual);
    while (!suspects_.empty()) {
      if (!ChangeOneGroup()) return false;
    }
    // Some dimensions changed only because others of their group had to.
    for (size_t dim = 0; dim < dims_.size(); ++dim) {
      std::vector<int64_t> sizes = sizes_;
      sizes[dim] = usual[dim];
      Try(sizes);
    }
    return true;
  }

  ShapesByInput shapes() const { return ShapesFor(sizes_); }

  // `declared` are the open inputs, as the model has them.
  std::string Failure(const std::vector<PortInfo>& declared) const {
    std::vector<std::string> names;
    NamedShapes nearest;
    for (size_t port = 0; port < open_.size(); ++port) {
      if (!IsSuspect(port)) continue;
      const std::string& name = open_[port].name;
      names.push_back(fmt::format("'{}' ({})", name, DeclaredShape(declared[port])));
      nearest.emplace_back(name, shapes().at(name));
    }
    return fmt::format(
        "the model leaves the shape of input {} open, and takes none of the sizes that were tried. "
        "Give the sizes that it was made for, or the data itself. It got furthest with {}: {}",
        Join(names, " and "), SpellShapes(nearest), failure_);
  }

 private:
  std::vector<int64_t> SizesOf(const OpenDim& dim) const {
    return SizesToTry(program_.def(), inputs_[dim.places.front().port], dim.role);
  }

  std::vector<int64_t> FirstSizes() const {
    const std::vector<int64_t>& image = program_.hints.image_size;
    std::vector<int64_t> sizes;
    sizes.reserve(dims_.size());
    for (size_t dim = 0; dim < dims_.size(); ++dim) {
      const DimRole role = dims_[dim].role;
      const bool is_width = dim > 0 && dims_[dim - 1].role == DimRole::kImage;
      const bool is_known = role == DimRole::kImage && !image.empty();
      sizes.push_back(is_known ? (is_width ? image.back() : image.front())
                               : UsualSizes(role).front());
    }
    return sizes;
  }

  ShapesByInput ShapesFor(const std::vector<int64_t>& sizes) const {
    ShapesByInput shapes;
    for (const PortInfo& input : open_) shapes[input.name] = input.shape;
    for (size_t dim = 0; dim < dims_.size(); ++dim) {
      for (const auto& [port, axis] : dims_[dim].places)
        shapes[open_[port].name][axis] = sizes[dim];
    }
    for (const std::string& name : sequences_) shapes[name] = Shape{shapes[name].element_count()};
    return shapes;
  }

  bool IsSuspect(size_t port) const {
    return std::find(suspects_.begin(), suspects_.end(), inputs_[port]) != suspects_.end();
  }

  bool IsSuspect(const std::vector<size_t>& group) const {
    return std::any_of(group.begin(), group.end(), [this](size_t dim) {
      return std::any_of(dims_[dim].places.begin(), dims_[dim].places.end(),
                         [this](const OpenDim::Place& place) { return IsSuspect(place.port); });
    });
  }

  bool ChangeOneGroup() {
    for (const std::vector<size_t>& group : GroupsToChange(dims_)) {
      if (tried_.size() == kMostTrials) break;
      if (!IsSuspect(group)) continue;
      for (const int64_t size : SizesOf(dims_[group.front()])) {
        std::vector<int64_t> sizes = sizes_;
        for (const size_t dim : group) sizes[dim] = size;
        if (Try(sizes)) return true;
      }
    }
    return false;
  }

  // Returns whether these sizes are the best so far.
  bool Try(const std::vector<int64_t>& sizes) {
    if (tried_.size() == kMostTrials || !tried_.insert(sizes).second) return false;
    try {
      run_(ShapesFor(sizes));
      suspects_.clear();
      failed_call_ = static_cast<CallId>(program_.def().calls.size());
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kDevice) throw;
      const CallId call = FailedCall(program_.def(), error);
      if (tried_.size() > 1 && call <= failed_call_) return false;
      failed_call_ = call;
      failure_ = error.what();
      suspects_ = InputsBehind(program_.def(), call, inputs_);
    }
    sizes_ = sizes;
    return true;
  }

  const Program::Impl& program_;
  std::vector<PortInfo> open_;
  std::vector<int> inputs_;             // Their positions in the model.
  std::vector<std::string> sequences_;  // Those whose values lie in one vector.
  FunctionRef<void(const ShapesByInput&)> run_;
  std::vector<OpenDim> dims_;
  std::set<std::vector<int64_t>> tried_;

  // The best trial so far.
  std::vector<int64_t> sizes_;
  CallId failed_call_ = -1;
  std::string failure_;
  std::vector<int> suspects_;  // The open inputs that could have caused its failure.
};

std::vector<PortInfo> WithRank(std::vector<PortInfo> open, int rank) {
  for (PortInfo& input : open) {
    if (input.shape.has_rank()) continue;
    input.shape = FilledShape(rank, kUnknownDim);
    input.dim_names.resize(rank);
  }
  return open;
}

}  // namespace

ShapesByInput AssumeShapes(const Program::Impl& program, const std::vector<PortInfo>& open,
                           FunctionRef<void(const ShapesByInput&)> run) {
  const bool have_ranks = std::all_of(open.begin(), open.end(),
                                      [](const PortInfo& input) { return input.shape.has_rank(); });
  std::string failure;
  for (const int rank : {2, 4, 3, 1, 0}) {
    ShapeSearch search(program, WithRank(open, rank), run);
    if (search.Run()) return search.shapes();
    if (failure.empty()) failure = search.Failure(open);
    if (have_ranks) break;
  }
  throw Error(ErrorKind::kInvalid, failure);
}

}  // namespace lamina
