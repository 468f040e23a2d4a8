#include <algorithm>

#include "base/error.h"
#include "program/format/program_file.h"
#include "session/program_impl.h"

namespace lamina {
namespace {

std::vector<PortInfo> DescribePorts(const ProgramDef& program, const std::vector<Port>& ports) {
  std::vector<PortInfo> described;
  described.reserve(ports.size());
  for (const Port& port : ports) {
    const TensorDef& tensor = program.tensors[port.tensor];
    described.push_back(DescribePort(port.name, tensor.dtype, tensor.shape, program.symbols));
  }
  return described;
}

}  // namespace

PortInfo DescribePort(const std::string& name, DType dtype, const Shape& shape,
                      const std::vector<std::string>& symbols) {
  PortInfo port{name, dtype, shape, std::vector<std::string>(shape.rank())};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!IsSymbol(shape[axis])) continue;
    const int64_t symbol = SymbolIndex(shape[axis]);
    if (symbol < std::ssize(symbols)) port.dim_names[axis] = symbols[symbol];
    port.shape[axis] = kUnknownDim;
  }
  return port;
}

std::string DeclaredShape(const PortInfo& port) {
  std::vector<std::string> dims = port.dim_names;
  if (std::all_of(dims.begin(), dims.end(), [](const std::string& dim) { return dim.empty(); })) {
    return port.shape.ToString();
  }
  for (int axis = 0; axis < port.shape.rank(); ++axis) {
    if (dims[axis].empty()) dims[axis] = Shape{port.shape[axis]}.ToString();
  }
  return Join(dims, " x ");
}

int FindPort(const std::vector<PortInfo>& ports, std::string_view name, std::string_view role) {
  for (int i = 0; i < std::ssize(ports); ++i) {
    if (ports[i].name == name) return i;
  }
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const PortInfo& port : ports) names.push_back(fmt::format("'{}'", port.name));
  ThrowInvalid("the model has no {} called '{}'; it has {}", role, name,
               names.empty() ? "none" : Join(names, ", "));
}

std::string ShapeOptionFor(const PortInfo& input) {
  Shape example = input.shape.has_rank() ? input.shape : Shape{1};
  for (int axis = 0; axis < example.rank(); ++axis) {
    if (!IsKnown(example[axis])) example[axis] = 1;
  }
  const bool needs_quotes =
      input.name.find_first_of(" \t\"$&()*;<>?[]\\`|{}#!") != std::string::npos;
  return fmt::format("--shape {0}{1}={2}{0}", needs_quotes ? "'" : "", input.name,
                     example.ToString());
}

void ThrowShapesNeeded(const std::vector<PortInfo>& inputs, std::string_view remedy) {
  std::vector<std::string> shapes;
  std::vector<std::string> options;
  for (const PortInfo& input : inputs) {
    shapes.push_back(fmt::format("'{}' ({})", input.name, DeclaredShape(input)));
    options.push_back(ShapeOptionFor(input));
  }
  ThrowInvalid(
      "the model leaves the shape of input {} open. Give the sizes that you want, as in {}{}",
      Join(shapes, " and "), Join(options, " "), remedy);
}

Program MakeProgram(ProgramDef def, std::function<Program(Twin)> build_twin) {
  auto impl = std::make_shared<Program::Impl>();
  impl->verified = Verify(std::move(def));
  impl->inputs = DescribePorts(impl->def(), impl->def().inputs);
  impl->outputs = DescribePorts(impl->def(), impl->def().outputs);
  impl->build_twin = std::move(build_twin);
  return Program(std::move(impl));
}

Program LoadProgram(const SharedBytes& image, const std::string& path,
                    const OperatorRegistry& operators) {
  try {
    return MakeProgram(ReadProgram(image, operators.impl()));
  } catch (const Error& error) {
    if (path.empty()) throw;
    RethrowWithContext(error, path);
  }
}

Program Program::Load(const std::string& path, const OperatorRegistry& operators) {
  return LoadProgram(MapFile(path), path, operators);
}

Program Program::FromBytes(std::string_view bytes, const OperatorRegistry& operators) {
  return LoadProgram(CopyBytes(bytes), "", operators);
}

void Program::Save(const std::string& path) const {
  AtomicFile file(path);
  WriteProgram(impl_->def(), [&](std::span<const std::byte> bytes) { file.Write(bytes); });
  file.Commit();
}

const std::string& Program::name() const { return impl_->def().model_name; }
const std::vector<PortInfo>& Program::inputs() const { return impl_->inputs; }
const std::vector<PortInfo>& Program::outputs() const { return impl_->outputs; }
std::string_view Program::target() const { return TargetName(impl_->def().processor.target); }
std::string_view Program::device() const { return DeviceName(impl_->def().device); }
std::string_view Program::executor() const { return ExecutorName(impl_->def().executor); }
bool Program::is_static() const { return impl_->def().plan.has_value(); }

}  // namespace lamina
