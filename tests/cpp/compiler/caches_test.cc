#include <gmock/gmock-matchers.h>
#include <gtest/gtest.h>

#include <numeric>

#include "compiler/allocation_count.h"
#include "compiler/memory_testing.h"
#include "error_of.h"
#include "ops/fused.h"
#include "program/state.h"
#include "runtime/decoder/stepper.h"

// What the compiler makes of a decoder's caches, however the model spells them.
namespace lamina {
namespace {

using namespace memory_testing;

constexpr int64_t kVocabulary = 50;

enum class CacheSpelling : uint8_t {
  kInsideAttention,
  kConcat,
  kLengthFirst,   // [batch, length, heads, depth]
  kKeysTurned,    // The keys are [batch, heads, depth, length].
  kPastAlsoRead,  // By something besides the Concat.
  kRecomputed,    // The present is not the Concat itself.
};

// One layer with four heads of queries, and two of keys and values.
class TinyDecoder {
 public:
  explicit TinyDecoder(CacheSpelling spelling) : spelling_(spelling) {
    Value* tokens = network_.Input({1, kUnknownDim});
    tokens->dtype = DType::kInt64;
    x_ = network_.Op("Gather", {network_.Weights({kVocabulary, 32}), tokens});
    Value* mixed =
        spelling == CacheSpelling::kInsideAttention ? AttendWithPast() : AttendToPresent();
    Value* hidden = network_.Op("Tanh", {network_.Op("Add", {mixed, x_})});
    outputs_.insert(outputs_.begin(), Dense(hidden, kVocabulary));
  }

  ProgramDef Compile(int64_t context, CompileOptions options = {}, DType type = DType::kUndefined) {
    options.decoder = {.tokens = "input0",
                       .logits = "output0",
                       .caches = caches_,
                       .context = context,
                       .chunk = 8,
                       .cache_type = type};
    return network_.Compile(outputs_, options);
  }

  // The model as it is, run once on empty caches. Gives every position's logits.
  std::vector<float> WholeSequence(std::span<const int64_t> tokens) {
    const ProgramDef program =
        network_.Compile(outputs_, {.fuse = false, .reference_kernels = true});
    std::vector<Tensor> inputs = {
        Tensor::Copy(DType::kInt64, {1, std::ssize(tokens)}, tokens.data())};
    for (const Shape& shape : empty_pasts_) inputs.push_back(Tensor::Zeros(DType::kFloat32, shape));
    ThreadPool pool(1);
    const auto executor = MakeExecutor(Verify(program), program.executor, pool);
    executor->Run(ViewsOf(inputs), nullptr, {});
    const TensorView& logits = executor->outputs()[0];
    return {logits.as<float>(), logits.as<float>() + logits.count()};
  }

 private:
  Value* Dense(Value* x, int64_t width) {
    return network_.Op("MatMul", {x, network_.Weights({32, width})});
  }
  Value* Turn(Value* x, const Ints& order) {
    return network_.Op("Transpose", {x}, {{"perm", order}});
  }
  Value* Heads(int64_t count) {
    return network_.Op("Reshape", {Dense(x_, count * 8), network_.Constant({0, 0, count, 8})});
  }

  Value* Past(Shape shape, int axis) {
    shape[axis] = 0;
    empty_pasts_.push_back(shape);
    shape[axis] = kUnknownDim;
    Value* past = network_.Input(shape);
    caches_.push_back({past->name, fmt::format("output{}", caches_.size() + 1), axis});
    return past;
  }

  Value* AttendWithPast() {
    const std::vector<Value*> results = network_.Node(
        "Attention",
        {Dense(x_, 32), Dense(x_, 16), Dense(x_, 16), nullptr, Past({1, 2, 0, 8}, 2),
         Past({1, 2, 0, 8}, 2)},
        3, {{"is_causal", int64_t{1}}, {"q_num_heads", int64_t{4}}, {"kv_num_heads", int64_t{2}}});
    outputs_ = {results[1], results[2]};
    return results[0];
  }

  // Gives [batch, heads, length, depth].
  Value* Present(bool is_keys) {
    const bool turned = is_keys && spelling_ == CacheSpelling::kKeysTurned;
    const bool length_first = spelling_ == CacheSpelling::kLengthFirst;
    const int axis = length_first ? 1 : turned ? 3 : 2;
    Value* rows =
        length_first ? Heads(2) : Turn(Heads(2), turned ? Ints{0, 2, 3, 1} : Ints{0, 2, 1, 3});
    past_ = Past(rows->shape, axis);
    past_length_ =
        network_.Op("Gather", {network_.Op("Shape", {past_}), network_.Constant({axis})});
    Value* present = network_.Op("Concat", {past_, rows}, {{"axis", int64_t{axis}}});
    if (spelling_ == CacheSpelling::kRecomputed) present = network_.Op("Relu", {present});
    outputs_.push_back(present);
    return axis == 2 ? present : Turn(present, turned ? Ints{0, 1, 3, 2} : Ints{0, 2, 1, 3});
  }

  Value* CountUpTo(Value* tensor, int64_t axis) {
    const auto scalar = [this](Value* vector) { return network_.Op("Squeeze", {vector}); };
    Value* size =
        network_.Op("Gather", {network_.Op("Shape", {tensor}), network_.Constant({axis})});
    return network_.Op(
        "Range", {scalar(network_.Constant({0})), scalar(size), scalar(network_.Constant({1}))});
  }

  Value* AttendToPresent() {
    Value* keys = Present(true);
    Value* values = Present(false);
    Value* positions = network_.Op("Add", {CountUpTo(x_, 1), past_length_});
    Value* seen =
        network_.Op("LessOrEqual", {CountUpTo(outputs_[1], caches_[1].length_axis),
                                    network_.Op("Unsqueeze", {positions, network_.Constant({1})})});
    Value* mixed = network_.Op("Attention", {Turn(Heads(4), {0, 2, 1, 3}), keys, values, seen});
    if (spelling_ ==
        CacheSpelling::kPastAlsoRead) {  // The sum of the past is always less than this.
      Value* limit = network_.Op("Exp", {network_.Op("Abs", {network_.Op("ReduceSum", {past_})})});
      mixed = network_.Op("Min", {mixed, network_.Op("Exp", {limit})});
    }
    return network_.Op("Reshape", {Turn(mixed, {0, 2, 1, 3}), network_.Constant({0, 0, 32})});
  }

  Network network_;
  CacheSpelling spelling_;
  Value* x_ = nullptr;
  Value* past_ = nullptr;
  Value* past_length_ = nullptr;
  std::vector<Value*> outputs_;
  std::vector<CachePorts> caches_;
  std::vector<Shape> empty_pasts_;
};

int64_t CallsOf(const ProgramDef& program, std::string_view op) {
  return std::ranges::count(program.calls, op, &Call::op);
}

// Feeds a prompt of two chunks and then single tokens, which fill the context.
void ExpectStepsToMatchWhole(const ProgramDef& program, CacheSpelling spelling, double tolerance) {
  std::vector<int64_t> tokens(20);
  std::iota(tokens.begin(), tokens.end(), 7);
  const std::vector<float> whole = TinyDecoder(spelling).WholeSequence(tokens);
  ThreadPool pool(1);
  const auto executor = MakeExecutor(Verify(program), program.executor, pool);
  DecoderStepper stepper(*executor);
  stepper.Feed(std::vector<int64_t>(20, 3), nullptr, {});  // None of this may show afterwards.
  stepper.Reset();
  for (const int64_t count : {15, 1, 1, 2, 1}) {
    const int64_t allocations = AllocationCount();
    const auto logits =
        stepper.Feed(std::span(tokens).subspan(stepper.length(), count), nullptr, {});
    EXPECT_EQ(AllocationCount(), allocations);
    const auto expected = whole.begin() + (stepper.length() - 1) * kVocabulary;
    EXPECT_LT(RelativeError({logits.begin(), logits.end()}, {expected, expected + kVocabulary}),
              tolerance);
  }
}

TEST(DecoderCaches, EverySpellingAgreesWithOneWholeRun) {
  const std::pair<CacheSpelling, int64_t> copies_by_spelling[] = {
      {CacheSpelling::kInsideAttention, 0}, {CacheSpelling::kConcat, 0},
      {CacheSpelling::kLengthFirst, 0},     {CacheSpelling::kKeysTurned, 0},
      {CacheSpelling::kPastAlsoRead, 1},    {CacheSpelling::kRecomputed, 2}};
  for (const auto& [spelling, copies] : copies_by_spelling) {
    SCOPED_TRACE(static_cast<int>(spelling));
    const ProgramDef program = TinyDecoder(spelling).Compile(20);
    EXPECT_EQ(CallsOf(program, fused::kCacheRead), copies);
    EXPECT_EQ(program.declined.empty(), copies == 0);
    EXPECT_EQ(StateBytes(program), 2 * 20 * 16 * 4);
    ExpectStepsToMatchWhole(program, spelling, 1e-5);
  }
}

TEST(DecoderCaches, NarrowTypesAndPlainKernels) {
  constexpr CacheSpelling kSpelling = CacheSpelling::kConcat;
  const ProgramDef halves = TinyDecoder(kSpelling).Compile(20, {}, DType::kFloat16);
  EXPECT_EQ(StateBytes(halves), 2 * 20 * 16 * 2);
  ExpectStepsToMatchWhole(halves, kSpelling, 1e-3);
  for (const CompileOptions& options :
       {CompileOptions(), {.fuse = false}, {.reference_kernels = true}}) {
    const ProgramDef bytes = TinyDecoder(kSpelling).Compile(20, options, DType::kInt8);
    EXPECT_EQ(StateBytes(bytes), 2 * 20 * 2 * (8 + 4));
    ExpectStepsToMatchWhole(bytes, kSpelling, 1e-2);
  }
  EXPECT_THAT(
      ErrorOf([] { TinyDecoder(CacheSpelling::kKeysTurned).Compile(20, {}, DType::kInt8); }),
      testing::HasSubstr("the cache 'input1' cannot be of int8"));
}

TEST(DecoderCaches, TheArenaHoldsNoCacheAndOneRowOfLogits) {
  const ProgramDef program = TinyDecoder(CacheSpelling::kInsideAttention).Compile(1 << 16);
  ASSERT_TRUE(program.vm_plan);
  EXPECT_LT(program.vm_plan.value_or(VmPlan()).arena_bytes, 64 << 10);
  for (const Call& call : program.calls) {
    if (call.op != fused::kMatMul || call.outputs[0] != program.outputs[0].tensor) continue;
    EXPECT_EQ(program.tensors[call.inputs[0]].shape, Shape({1, 1, 32}));
    return;
  }
  ADD_FAILURE() << "the logits are cut after their product";
}

}  // namespace
}  // namespace lamina
