#include "kernels/variant_check.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <list>
#include <set>

#include "kernels/cpu/simd/dispatch.h"
#include "kernels/guarded_memory.h"
#include "ops/forms/rows.h"
#include "platform/denormals.h"

namespace lamina {
namespace {

using Guard = GuardedMemory::Guard;

constexpr int kNotInPlace = -1;
constexpr int64_t kPitchGap = 3;  // Odd, so that pitched rows lose any alignment.

// One way of presenting a case to a kernel.
struct Arrangement {
  Target isa = Target::kGeneric;
  int threads = 1;
  Guard guard = Guard::kAfter;
  bool pitched = false;
  int in_place_input = kNotInPlace;
  std::optional<RowRange> rows;
  KernelParameters parameters;

  std::string ToString() const {
    std::string text = fmt::format("{}, {} threads", TargetName(isa), threads);
    if (pitched) text += ", pitched";
    if (in_place_input != kNotInPlace)
      text += fmt::format(", in place of input {}", in_place_input);
    if (rows) text += fmt::format(", rows [{}, {})", rows->begin, rows->end);
    return text;
  }
};

std::string DescribeCase(const VariantCase& test) {
  std::string text(test.op);
  for (const Tensor& input : test.inputs) {
    text += input.defined()
                ? fmt::format(" {}[{}]", DTypeName(input.dtype()), input.shape().ToString())
                : " -";
  }
  for (const Attribute& attribute : test.attributes.entries()) {
    text += " " + attribute.name + "=";
    if (const auto* integer = std::get_if<int64_t>(&attribute.value))
      text += fmt::format("{}", *integer);
    if (const auto* real = std::get_if<float>(&attribute.value)) text += fmt::format("{}", *real);
    if (const auto* word = std::get_if<std::string>(&attribute.value)) text += *word;
    if (const auto* list = std::get_if<std::vector<int64_t>>(&attribute.value)) {
      for (const int64_t item : *list) text += fmt::format("{},", item);
    }
  }
  return text;
}

// An operation together with the views that it refers to.
struct OwnedOperation {
  const VariantCase* test = nullptr;
  std::vector<TensorView> inputs;
  std::vector<TensorView> outputs;

  Operation get() {
    return {&GetOp(test->op), test->opset, &test->attributes, inputs, outputs, test->constants};
  }
};

// The case as a variant's rules see it: without the values that arrive only at run time.
OwnedOperation DescribeOperation(const VariantCase& test, bool hide_dimensions) {
  OwnedOperation described{&test, {}, std::vector<TensorView>(test.output_count)};
  const InputSet shape_inputs = GetOp(test.op).shape_inputs;
  for (int index = 0; index < std::ssize(test.inputs); ++index) {
    TensorView& view = described.inputs.emplace_back(ViewOf(test.inputs[index]));
    if (test.constants.Has(index)) continue;
    if (hide_dimensions || !shape_inputs.Has(index)) view.data = nullptr;
    if (hide_dimensions && !shape_inputs.Has(index))
      view.shape = FilledShape(view.rank(), kUnknownDim);
  }
  InferOutputs(described.get());
  return described;
}

// A tensor, or some rows of one, in guarded memory.
class PlacedTensor {
 public:
  PlacedTensor(const TensorView& view, std::optional<RowRange> rows, Guard guard)
      : PlacedTensor(view, RowLines::Of(view), rows.value_or(RowRange{0, RowCount(view.shape)}),
                     guard) {}
  PlacedTensor(const TensorView& view, RowLines lines, RowRange rows, Guard guard)
      : line_bytes_(lines.length * ElementSize(view.dtype)),
        pitch_bytes_(lines.pitch * ElementSize(view.dtype)),
        first_line_(rows.begin * lines.per_row),
        lines_(view.count() == 0 ? 0 : rows.size() * lines.per_row),
        memory_(lines_ == 0 ? 0 : (lines_ - 1) * pitch_bytes_ + line_bytes_, guard) {}

  void* row_zero() const {
    return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(memory_.data()) -
                                   first_line_ * pitch_bytes_);
  }

  void CopyFrom(const Tensor& whole) {
    for (int64_t line = 0; line < lines_; ++line) {
      std::memcpy(Line(line), LineOf(whole, line), line_bytes_);
    }
  }

  bool SurroundingsAreIntact() const {
    for (int64_t line = 0; line + 1 < lines_; ++line) {
      if (!IsPoison(Line(line) + line_bytes_, pitch_bytes_ - line_bytes_)) return false;
    }
    return memory_.MarginIsIntact();
  }

  // Describes the first element that is further than `allowed` from its place in `whole`.
  std::string FirstDifference(const Tensor& whole, double allowed) const {
    const int64_t length = line_bytes_ / ElementSize(whole.dtype());
    for (int64_t line = 0; line < lines_; ++line) {
      if (std::memcmp(Line(line), LineOf(whole, line), line_bytes_) == 0) continue;
      for (int64_t index = 0; index < length; ++index) {
        const double actual = LoadAsDouble(whole.dtype(), Line(line), index);
        const double expected = LoadAsDouble(whole.dtype(), LineOf(whole, line), index);
        if (actual == expected || std::abs(actual - expected) <= allowed) continue;
        if (std::isnan(actual) && std::isnan(expected)) continue;
        return fmt::format("element {} is {}, not {} (within {:.3g})",
                           (first_line_ + line) * length + index, actual, expected, allowed);
      }
    }
    return "";
  }

 private:
  std::byte* Line(int64_t line) const { return memory_.data() + line * pitch_bytes_; }
  const std::byte* LineOf(const Tensor& whole, int64_t line) const {
    return static_cast<const std::byte*>(whole.data()) + (first_line_ + line) * line_bytes_;
  }

  int64_t line_bytes_;
  int64_t pitch_bytes_;
  int64_t first_line_;
  int64_t lines_;
  GuardedMemory memory_;
};

double AllowedError(const Tensor& expected, double tolerance) {
  if (!IsFloat(expected.dtype())) return tolerance;
  const int64_t count = expected.shape().element_count();
  double largest = 0;
  for (int64_t index = 0; index < count; ++index) {
    const double value = std::abs(LoadAsDouble(expected.dtype(), expected.data(), index));
    if (std::isfinite(value)) largest = std::max(largest, value);
  }
  return tolerance * largest;
}

ThreadPool& TestPool(int threads) {
  static ThreadPool single(1);
  static ThreadPool several(3);
  return threads == 1 ? single : several;
}

// Runs one variant on one case, in all the arrangements that it declares.
class VariantChecker {
 public:
  VariantChecker(const Variant& variant, const OwnedOperation& described,
                 const std::vector<Tensor>& expected)
      : variant_(variant),
        test_(*described.test),
        described_(described),
        expected_(expected),
        name_(fmt::format("{} on {}", variant.id, DescribeCase(test_))),
        packed_(test_.inputs.size()) {
    double tolerance = test_.tolerance;
    for (const VariantTolerance& special : test_.variant_tolerances) {
      if (special.variant == variant.id) tolerance = special.tolerance;
    }
    for (const Tensor& output : expected)
      allowed_errors_.push_back(AllowedError(output, tolerance));
    for (int input = 0; input < std::ssize(test_.inputs); ++input) {
      if (IsPacked(input)) Pack(input);
    }
  }

  void CheckAll() {
    for (const Arrangement& arrangement : Arrangements()) {
      const std::string where = fmt::format("{} ({})", name_, arrangement.ToString());
      GuardedMemory::DescribeFaults(where);
      const std::string fault = FirstFault(arrangement);
      ASSERT_TRUE(fault.empty()) << where << ": " << fault;
    }
  }

 private:
  bool IsPacked(int input) const {
    return variant_.packed_inputs.Has(input) && test_.inputs[input].defined();
  }

  // Packing over two different backgrounds shows any byte that is left unwritten.
  void Pack(int input) {
    GuardedMemory::DescribeFaults("the packing of " + name_);
    const Operation op = described_.get();
    const int64_t size = variant_.packed_bytes(op, input);
    const GuardedMemory poisoned(size, Guard::kBefore);
    const GuardedMemory memory(PackScratchBytes(variant_, op), Guard::kAfter);
    const Workspace scratch({memory.data(), static_cast<size_t>(memory.size())});
    variant_.pack(op, input, {poisoned.data(), static_cast<size_t>(size)}, scratch);
    packed_[input] = Tensor::Zeros(DType::kUint8, {size});
    variant_.pack(op, input, packed_[input].values<std::byte>(), scratch);
    EXPECT_TRUE(poisoned.MarginIsIntact()) << name_ << ": packing overruns input " << input;
    EXPECT_EQ(std::memcmp(poisoned.data(), packed_[input].data(), size), 0)
        << name_ << ": packing leaves bytes of input " << input << " unwritten";
  }

  bool CanRunInPlace(int input) const {
    const Tensor& tensor = test_.inputs[input];
    return variant_.in_place_inputs.Has(input) && tensor.defined() && !IsPacked(input) &&
           !test_.constants.Has(input) && tensor.shape() == expected_[0].shape() &&
           ElementSize(tensor.dtype()) == ElementSize(expected_[0].dtype());
  }

  // Up to three strips that cover the output between them.
  std::vector<RowRange> RowRanges(CaseRandom& random) const {
    if (!variant_.computes_rows || !HasRows(OwnedOperation(described_).get())) return {};
    const int64_t count = RowCount(expected_[0].shape());
    const int64_t begin = random.Int(std::min<int64_t>(1, count - 1), count - 1);
    const int64_t end = random.Int(begin + 1, count);
    std::vector<RowRange> ranges = {{0, begin}, {begin, end}, {end, count}};
    std::erase_if(ranges, [](RowRange range) { return range.size() == 0; });
    return ranges;
  }

  std::vector<Arrangement> Arrangements() const {
    CaseRandom random(expected_[0].size_bytes() + name_.size());
    const bool takes_pitches = variant_.pitched_output || !variant_.pitched_inputs.empty();
    std::vector<Arrangement> all;
    for (const Target isa : cpu::HostIsas()) {
      const auto varied = [&] {
        return Arrangement{isa, random.Pick({1, 3}), random.Pick({Guard::kBefore, Guard::kAfter}),
                           takes_pitches && random.OneIn(2)};
      };
      all.push_back({isa, 1, Guard::kAfter});
      all.push_back({isa, 3, Guard::kBefore, takes_pitches});
      for (const RowRange rows : RowRanges(random)) all.emplace_back(varied()).rows = rows;
      for (int input = 0; input < std::ssize(test_.inputs); ++input) {
        if (!CanRunInPlace(input)) continue;
        Arrangement& in_place = all.emplace_back(varied());
        in_place.in_place_input = input;
        in_place.pitched &= variant_.pitched_output && variant_.pitched_inputs.Has(input);
      }
    }
    for (const TunableParameter& parameter : variant_.parameters) {
      Arrangement& tuned = all.emplace_back(Arrangement(all[random.Int(0, std::ssize(all) - 1)]));
      tuned.parameters[std::string(parameter.name)] =
          parameter.values[random.Int(0, std::ssize(parameter.values) - 1)];
    }
    return all;
  }

  OwnedOperation Arrange(const Arrangement& arrangement) const {
    OwnedOperation arranged = described_;
    const auto add_pitch = [&](TensorView& view, int64_t gap) {
      if (arrangement.pitched && view.rank() >= 2) view.pitch = view.shape.back() + gap;
    };
    if (variant_.pitched_output) add_pitch(arranged.outputs[0], kPitchGap);
    for (int input = 0; input < std::ssize(arranged.inputs); ++input) {
      if (IsPacked(input)) arranged.inputs[input].data = const_cast<void*>(packed_[input].data());
      if (!variant_.pitched_inputs.Has(input) || test_.constants.Has(input)) continue;
      add_pitch(arranged.inputs[input],
                kPitchGap + (input == arrangement.in_place_input ? 0 : input + 1));
    }
    return arranged;
  }

  std::string FirstFault(const Arrangement& arrangement) const {
    OwnedOperation arranged = Arrange(arrangement);
    const Operation op = arranged.get();
    // A program may run anywhere, so its target is often not the instruction set in use.
    const KernelSetup setup{arrangement.threads,
                            arrangement.guard == Guard::kBefore ? Target::kGeneric : Target::kX86V4,
                            &arrangement.parameters};
    const GuardedMemory workspace(WorkspaceBytes(variant_, op, setup), arrangement.guard);
    const std::unique_ptr<Kernel> kernel = variant_.prepare(op, {setup, arrangement.isa});

    std::list<PlacedTensor> placed;
    std::vector<PlacedTensor*> inputs(op.input_count());
    std::vector<PlacedTensor*> outputs;
    for (int index = 0; index < op.input_count(); ++index) {
      if (!op.has_input(index)) continue;
      if (IsPacked(index)) {
        const bool ends_aligned = packed_[index].size_bytes() % kAlignment == 0;
        inputs[index] = &placed.emplace_back(ViewOf(packed_[index]), std::nullopt,
                                             ends_aligned ? arrangement.guard : Guard::kBefore);
      } else {
        const auto rows =
            arrangement.rows ? op.def->input_rows(op, index, *arrangement.rows) : std::nullopt;
        inputs[index] = &placed.emplace_back(op.input(index), rows, arrangement.guard);
      }
      inputs[index]->CopyFrom(Source(index));
    }
    for (const TensorView& output : op.outputs) {
      const bool in_place = outputs.empty() && arrangement.in_place_input != kNotInPlace;
      outputs.push_back(in_place
                            ? inputs[arrangement.in_place_input]
                            : &placed.emplace_back(output, arrangement.rows, arrangement.guard));
    }
    for (int index = 0; index < op.input_count(); ++index) {
      if (op.has_input(index)) arranged.inputs[index].data = inputs[index]->row_zero();
    }
    for (int index = 0; index < op.output_count(); ++index)
      op.output(index).data = outputs[index]->row_zero();

    {
      const platform::FlushDenormals flush;
      kernel->Run(op, {TestPool(arrangement.threads),
                       {workspace.data(), static_cast<size_t>(workspace.size())},
                       arrangement.rows});
    }
    if (!workspace.MarginIsIntact()) return "it writes outside its workspace";
    return FirstOperandFault(inputs, outputs);
  }

  std::string FirstOperandFault(const std::vector<PlacedTensor*>& inputs,
                                const std::vector<PlacedTensor*>& outputs) const {
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (!outputs[index]->SurroundingsAreIntact())
        return fmt::format("it writes outside output {}", index);
      const std::string difference =
          outputs[index]->FirstDifference(expected_[index], allowed_errors_[index]);
      if (!difference.empty()) return fmt::format("in output {}, {}", index, difference);
    }
    for (int index = 0; index < std::ssize(inputs); ++index) {
      if (inputs[index] == nullptr || inputs[index] == outputs[0]) continue;
      if (!inputs[index]->SurroundingsAreIntact() ||
          !inputs[index]->FirstDifference(Source(index), 0).empty()) {
        return fmt::format("it writes to input {}", index);
      }
    }
    return "";
  }

  const Tensor& Source(int input) const {
    return IsPacked(input) ? packed_[input] : test_.inputs[input];
  }

  const Variant& variant_;
  const VariantCase& test_;
  OwnedOperation described_;
  const std::vector<Tensor>& expected_;
  std::string name_;
  std::vector<Tensor> packed_;
  std::vector<double> allowed_errors_;
};

std::vector<const Variant*> ApplicableVariants(OwnedOperation& described, bool rounds) {
  const Operation op = described.get();
  std::vector<const Variant*> variants = BuiltInRegistry()->Applicable(op);
  for (const Variant* variant : BuiltInRegistry()->variants()) {
    // Stored programs still call these.
    const bool is_retired = variant->retired && variant->device == DeviceKind::kCpu;
    if (is_retired && variant->op == op.def->name && variant->applies(op))
      variants.push_back(variant);
  }
  std::erase_if(variants, [rounds](const Variant* variant) {
    return IsStorageOnly(variant->compute_dtype) != rounds;
  });
  for (const Variant* variant : variants) {
    const double ns = variant->estimate_ns(op, Processor::Native());
    EXPECT_TRUE(std::isfinite(ns) && ns >= 0) << variant->id << " estimates " << ns << " ns";
  }
  return variants;
}

// Runs after the last test.
class VariantCoverage : public testing::Environment {
 public:
  void Record(const Variant* variant) { checked_.insert(variant); }

  void TearDown() override {
    const testing::UnitTest& tests = *testing::UnitTest::GetInstance();
    if (tests.test_to_run_count() < tests.total_test_count()) return;
    for (const Variant* variant : BuiltInRegistry()->variants()) {
      EXPECT_TRUE(variant->device != DeviceKind::kCpu || checked_.contains(variant))
          << "no test checks the variant " << variant->id << " of " << variant->op;
    }
  }

 private:
  std::set<const Variant*> checked_;
};

auto* const variant_coverage =
    static_cast<VariantCoverage*>(testing::AddGlobalTestEnvironment(new VariantCoverage));

}  // namespace

std::vector<std::string_view> CheckVariants(const VariantCase& test) {
  OwnedOperation described = DescribeOperation(test, /*hide_dimensions=*/false);
  const std::vector<const Variant*> variants = ApplicableVariants(described, test.rounds);
  EXPECT_FALSE(variants.empty()) << "no tuned variant applies to " << DescribeCase(test);
  if (test.needs_dynamic_variant) {
    OwnedOperation vague = DescribeOperation(test, /*hide_dimensions=*/true);
    EXPECT_FALSE(ApplicableVariants(vague, test.rounds).empty())
        << "with unknown dimensions, no tuned variant applies to " << DescribeCase(test);
  }
  if (variants.empty() || AllOutputsEmpty(described.get())) return {};

  const std::vector<Tensor> expected =
      Evaluate(GetOp(test.op), test.opset, test.attributes, test.inputs, test.output_count);
  std::vector<std::string_view> ids;
  for (const Variant* variant : variants) {
    VariantChecker(*variant, described, expected).CheckAll();
    variant_coverage->Record(variant);
    ids.push_back(variant->id);
  }
  return ids;
}

}  // namespace lamina
