#include "session/model_inputs.h"

#include <algorithm>

#include "base/error.h"
#include "base/options/option_spelling.h"
#include "base/tensor/dim_ranges.h"
#include "base/tensor/mapped_tensors.h"
#include "runtime/executor.h"
#include "session/program_impl.h"
#include "session/tensor_conversion.h"
#include "session/usual_values.h"

namespace lamina {
namespace {

// SplitMix64, which gives the same numbers on every machine and standard library.
uint64_t NextSeededBits(uint64_t& state) {
  uint64_t bits = state += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

double SeededValue(DType dtype, int64_t index_limit, uint64_t bits) {
  if (IsFloat(dtype)) return static_cast<double>(bits >> 40) / (1 << 24);
  if (index_limit > 0) return static_cast<double>(bits % index_limit);
  if (dtype == DType::kUint8) return static_cast<uint8_t>(bits);
  if (dtype == DType::kInt8) return static_cast<int8_t>(bits);
  return 1;
}

Tensor ConvertedForInput(const PortInfo& input, const Tensor& value, const Control& control) {
  const DType given = value.dtype();
  if (given == input.dtype) return value;
  const bool same_kind =
      (IsFloat(given) && IsFloat(input.dtype)) || (IsInteger(given) && IsInteger(input.dtype));
  if (!same_kind) {
    ThrowInvalid("input '{}' must be {}, but the data is {}", input.name, DTypeName(input.dtype),
                 DTypeName(given));
  }
  Tensor converted;
  try {
    converted = Converted(value, input.dtype);
  } catch (const Error& error) {
    RethrowWithContext(error, fmt::format("input '{}'", input.name));
  }
  if (control.note) {
    control.note(fmt::format("input '{}' was converted from {} to {}", input.name, DTypeName(given),
                             DTypeName(input.dtype)));
  }
  return converted;
}

}  // namespace

ModelInputs::ModelInputs(Program program)
    : program_(std::move(program)), slots_(program_.inputs().size()) {
  for (const auto& [input, output] : program_.states()) AddCarry(output, input);
}

void ModelInputs::MoveTo(Program wider) {
  program_ = std::move(wider);
  slots_.resize(program_.inputs().size());
}

int ModelInputs::IndexOf(std::string_view name) const {
  return FindInput(program_.inputs(), name, /*is_stored=*/!program_.impl().build_twin);
}

std::optional<int> ModelInputs::FindPart(std::string_view owner, PortRole role) const {
  for (int i = 0; i < std::ssize(slots_); ++i) {
    const PortInfo& port = program_.inputs()[i];
    if (port.role == role && port.name == PortName(owner, role)) return i;
  }
  return std::nullopt;
}

void ModelInputs::Set(std::string_view name, const Tensor& value, bool is_sequence,
                      const Control& control) {
  const int index = IndexOf(name);
  const PortInfo& input = program_.inputs()[index];
  if (!value.defined()) ThrowInvalid("the tensor for input '{}' is undefined", name);
  const Shape shape = is_sequence ? SliceShape(name, value.shape()) : value.shape();
  CheckInput(program_.impl().def(), index, {input.dtype, shape, const_cast<void*>(value.data())});
  const Tensor converted = ConvertedForInput(input, value, control);
  if (const auto file = FileBehind(value)) file->RequireUnchanged();
  slots_[index] = {.value = converted, .is_sequence = is_sequence, .file = FileBehind(converted)};
  if (const std::optional<int> presence = FindPart(name, PortRole::kPresence)) {
    constexpr bool kPresent = true;
    slots_[*presence] = {Tensor::Copy(DType::kBool, {}, &kPresent)};
  }
}

void ModelInputs::RequireUnchanged() const {
  for (const Slot& slot : slots_) {
    if (slot.file != nullptr) slot.file->RequireUnchanged();
  }
}

void ModelInputs::AddCarry(std::string_view output_name, std::string_view input_name) {
  const Carry carry{FindPort(program_.outputs(), output_name, "output"), IndexOf(input_name)};
  CheckCanCarry(program_.outputs()[carry.output], program_.inputs()[carry.input]);
  if (IsPlanned(carry.input) && IsCarried(carry.input) &&
      CarryTo(input_name).output != carry.output) {
    ThrowInvalid("the program already carries another output to input '{}'", input_name);
  }
  std::erase_if(carries_, [&](const Carry& old) { return old.input == carry.input; });
  carries_.push_back(carry);
  if (slots_[carry.input].is_seeded) slots_[carry.input] = {};
  for (const PortRole role : {PortRole::kShapes, PortRole::kKeys, PortRole::kPresence}) {
    if (FindPart(input_name, role))
      AddCarry(PortName(output_name, role), PortName(input_name, role));
  }
}

void ModelInputs::FillDefaults() {
  const ProgramDef& def = program_.impl().def();
  for (size_t i = 0; i < slots_.size(); ++i) {
    const Port& port = def.inputs[i];
    if (slots_[i].value.defined()) continue;
    if (port.default_tensor != kNoTensor) {
      const TensorView value = DeclaredView(def, port.default_tensor);
      slots_[i] = {Tensor::Borrow(value.dtype, value.shape, value.data, program_.impl().verified)};
    }
    if (port.role != PortRole::kValues || !FindPart(port.name, PortRole::kPresence)) continue;
    for (const PortRole role : {PortRole::kValues, PortRole::kShapes, PortRole::kPresence}) {
      const std::optional<int> part = FindPart(port.name, role);
      if (!part || slots_[*part].value.defined()) continue;
      const PortInfo& input = program_.inputs()[*part];
      slots_[*part] = {Tensor::Zeros(input.dtype, WithOpenDimsAsZero(input.shape))};
    }
  }
}

bool ModelInputs::IsCarried(int input) const {
  return std::any_of(carries_.begin(), carries_.end(),
                     [input](const Carry& carry) { return carry.input == input; });
}

std::map<std::string, int64_t> ModelInputs::NamedDims(
    const std::map<std::string, Shape>& shapes) const {
  const std::vector<PortInfo>& inputs = program_.inputs();
  std::map<std::string, int64_t> dims;
  for (const auto& [name, shape] : shapes) {
    LearnNamedDims(inputs[FindPort(inputs, name, "input")], shape, dims);
  }
  for (size_t i = 0; i < slots_.size(); ++i) {
    const Slot& slot = slots_[i];
    if (!slot.value.defined()) continue;
    const Shape& shape = slot.value.shape();
    LearnNamedDims(inputs[i], slot.is_sequence ? SliceShape(inputs[i].name, shape) : shape, dims);
  }
  return dims;
}

std::vector<Shape> ModelInputs::ShapesOfRun(const ShapesByInput& shapes) const {
  const std::map<std::string, int64_t> dims = NamedDims(shapes);
  std::vector<Shape> known;
  for (size_t i = 0; i < slots_.size(); ++i) {
    const PortInfo& input = program_.inputs()[i];
    const Slot& slot = slots_[i];
    if (slot.value.defined()) {
      const Shape& shape = slot.value.shape();
      known.push_back(slot.is_sequence ? SliceShape(input.name, shape) : shape);
    } else {
      const Shape shape =
          shapes.contains(input.name) ? shapes.at(input.name) : WithNamedDims(input, dims);
      // State tends to grow, so it starts small.
      const auto end = IsCarried(static_cast<int>(i)) ? &DimRange::least : &DimRange::most;
      known.push_back(WithEndsOfRanges(input, shape, end));
    }
  }
  return known;
}

std::vector<PortInfo> ModelInputs::OpenInputs(const ShapesByInput& shapes) const {
  const std::vector<Shape> known = ShapesOfRun(shapes);
  std::vector<PortInfo> open;
  for (size_t i = 0; i < known.size(); ++i) {
    if (known[i].is_static()) continue;
    open.push_back(program_.inputs()[i]);
    open.back().shape = known[i];
    open.back().dim_names.resize(known[i].rank());
  }
  return open;
}

std::vector<std::string> ModelInputs::Complete(bool seed, ShapesByInput shapes,
                                               const ShapesByInput& assumed) {
  const ProgramDef& def = program_.impl().def();
  FillDefaults();
  for (int i = 0; i < std::ssize(slots_); ++i) {
    if (seed || slots_[i].value.defined() || IsCarried(i)) continue;
    ThrowInvalid("input '{}' has not been set", def.inputs[i].name);
  }
  for (const auto& [name, shape] : assumed) shapes[name] = shape;
  const std::vector<PortInfo> open = OpenInputs(shapes);
  if (!open.empty()) ThrowShapesNeeded(open, ", or give the data itself");

  const std::vector<Shape> known = ShapesOfRun(shapes);
  std::vector<std::string> seeded;
  for (int i = 0; i < std::ssize(slots_); ++i) {
    if (slots_[i].value.defined()) continue;
    const PortInfo& input = program_.inputs()[i];
    Slot slot{.is_seeded = !IsCarried(i), .has_assumed_shape = assumed.contains(input.name)};
    if (IsCarried(i)) {
      slot.value = ZeroState(input.dtype, known[i]).value;
      slot.is_zeros = true;
    } else if (std::optional<Tensor> usual = UsualValue(def, i, known)) {
      slot.value = *std::move(usual);
      slot.has_usual_value = true;
    } else {
      slot.value = SeededTensor(input.dtype, known[i], def.inputs[i].index_limit, i);
    }
    CheckInput(def, i, ViewOf(slot.value));
    if (slot.is_seeded) seeded.push_back(input.name);
    slots_[i] = std::move(slot);
  }
  return seeded;
}

ShapesByInput ModelInputs::assumed_shapes() const {
  ShapesByInput shapes = program_.impl().hints.assumed_shapes;
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (slots_[i].has_assumed_shape) shapes[program_.inputs()[i].name] = slots_[i].value.shape();
  }
  return shapes;
}

std::string ModelInputs::AssumedOptions() const {
  const ShapesByInput shapes = assumed_shapes();
  std::vector<std::string> options;
  if (!shapes.empty()) options.push_back(SpellShapes({shapes.begin(), shapes.end()}));
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (!slots_[i].has_usual_value || program_.inputs()[i].role == PortRole::kShapes) continue;
    const TensorView value = ViewOf(slots_[i].value);
    if (!IsInteger(value.dtype) || value.count() != 1) continue;
    options.push_back(
        SpellOption("input", fmt::format("{}={}", program_.inputs()[i].name, value.IntAt(0))));
  }
  return Join(options, " ");
}

FeedSpec ModelInputs::feed() const {
  FeedSpec spec{.carries = carries_};
  for (int i = 0; i < std::ssize(slots_); ++i) {
    spec.inputs.push_back(slots_[i].value);
    if (slots_[i].is_sequence) spec.sequences.push_back(i);
  }
  return spec;
}

std::vector<Tensor> ModelInputs::at_frame(int64_t frame) const {
  std::vector<Tensor> values;
  for (const Slot& slot : slots_) {
    const Tensor& value = slot.value;
    const bool is_sequence = slot.is_sequence;
    const Shape shape = SubShape(value.shape(), is_sequence ? 1 : 0, value.shape().rank());
    const int64_t offset =
        is_sequence ? frame % value.shape()[0] * ByteSize(value.dtype(), shape) : 0;
    values.push_back(
        Tensor::Borrow(value.dtype(), shape, static_cast<const std::byte*>(value.data()) + offset));
  }
  return values;
}

int64_t ModelInputs::sequence_length() const {
  for (const Slot& slot : slots_) {
    if (slot.is_sequence) return slot.value.shape()[0];
  }
  return 1;
}

std::vector<int> ModelInputs::seeded_inputs() const {
  std::vector<int> seeded;
  for (int i = 0; i < std::ssize(slots_); ++i) {
    if (slots_[i].is_seeded) seeded.push_back(i);
  }
  return seeded;
}

Tensor SeededTensor(DType dtype, const Shape& shape, int64_t index_limit, uint64_t seed) {
  if (dtype == DType::kString) return Tensor::Zeros(dtype, shape);
  Tensor tensor = Tensor::Uninitialized(dtype, shape);
  const int64_t count = shape.element_count();
  for (int64_t i = 0; i < count; ++i) {
    StoreFromDouble(dtype, tensor.data(), i, SeededValue(dtype, index_limit, NextSeededBits(seed)));
  }
  return tensor;
}

}  // namespace lamina
