#include "lamina/decoder.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "compiler/compile.h"
#include "runtime/decoder/stepper.h"
#include "session/model_inputs.h"
#include "session/program_impl.h"

#include "../compiler/allocation_count.h"

namespace lamina {
namespace {

constexpr int64_t kTinyVocabulary = 11;
constexpr int64_t kTinyContext = 40;

// One head that attends to the embeddings themselves, in chunks of four tokens.
ProgramDef CompileTinyDecoder(DType cache_type = DType::kUndefined) {
  auto model = std::make_unique<Model>();
  model->symbols = {"new", "past"};
  const auto add = [&](const std::string& op, const std::vector<Value*>& inputs, int outputs = 1,
                       Attributes attributes = {}) {
    std::vector<Value*> results;
    results.reserve(outputs);
    for (int index = 0; index < outputs; ++index) {
      results.push_back(model->NewValue(op + std::to_string(index)));
    }
    model->main.Insert(nullptr, op, inputs, results, std::move(attributes))->provenance = {op,
                                                                                           {op}};
    model->layers.push_back({op, op});
    return results;
  };
  const auto weights = [&](const std::string& name, const Shape& shape) {
    return model->NewConstant(name, SeededTensor(DType::kFloat32, shape, 0, name.size()));
  };
  Value* ids = model->NewValue("ids", DType::kInt64, {1, SymbolDim(0)});
  Value* keys = model->NewValue("past_key", DType::kFloat32, {1, 1, SymbolDim(1), 16});
  Value* values = model->NewValue("past_value", DType::kFloat32, keys->shape);
  model->main.inputs = {ids, keys, values};
  Value* x = add("Gather", {weights("table", {kTinyVocabulary, 16}), ids})[0];
  const std::vector<Value*> attended =
      add("Attention", {x, x, x, nullptr, keys, values}, 3,
          {{"is_causal", int64_t{1}}, {"q_num_heads", int64_t{1}}, {"kv_num_heads", int64_t{1}}});
  Value* logits = add("MatMul", {attended[0], weights("head", {16, kTinyVocabulary})})[0];
  model->main.sink().SetInputs({logits, attended[1], attended[2]});
  model->output_names = {"logits", "present_key", "present_value"};
  const DecoderPlan plan = {
      .tokens = "ids",
      .logits = "logits",
      .caches = {{"past_key", "present_key"}, {"past_value", "present_value"}},
      .context = kTinyContext,
      .chunk = 4,
      .cache_type = cache_type};
  return Compile(std::move(model), {.decoder = plan});
}

TEST(DecoderTest, DecodingAllocatesNothing) {
  for (const DType cache_type : {DType::kFloat32, DType::kFloat16, DType::kInt8}) {
    ThreadPool pool(2);
    const auto executor =
        MakeExecutor(Verify(CompileTinyDecoder(cache_type)), ExecutorKind::kVm, pool);
    DecoderStepper stepper(*executor);
    const StopSignal stop;
    const std::vector<int64_t> prompt = {3, 1, 4, 1, 5, 9};
    int64_t token = GreedyToken(stepper.Feed(prompt, nullptr, stop));
    stepper.Feed({&token, 1}, nullptr, stop);

    const int64_t allocations = AllocationCount();
    while (stepper.length() < kTinyContext)
      token = GreedyToken(stepper.Feed({&token, 1}, nullptr, stop));
    stepper.Reset();
    stepper.Feed(std::span(prompt).first(3), nullptr, stop);
    stepper.Feed(prompt, nullptr, stop);
    EXPECT_EQ(AllocationCount(), allocations) << DTypeName(cache_type);
  }
}

TEST(DecoderTest, ChunksAndStepsAgreeUntilTheContextIsFull) {
  const Program program = MakeProgram(CompileTinyDecoder());
  std::vector<int64_t> tokens(kTinyVocabulary);
  std::iota(tokens.begin(), tokens.end(), 0);
  Decoder decoder(program, {.threads = 1});
  const Tensor chunked = decoder.Feed(tokens);
  decoder.Reset();
  const Tensor stepped = decoder.FeedAll(tokens);
  for (int64_t index = 0; index < kTinyVocabulary; ++index) {
    EXPECT_NEAR(stepped.values<float>().last(kTinyVocabulary)[index],
                chunked.values<float>()[index], 1e-4);
  }
  EXPECT_EQ(decoder.Generate({}, kTinyContext - kTinyVocabulary).front(),
            GreedyToken(chunked.values<float>()));
  EXPECT_EQ(decoder.length(), program.context());
  EXPECT_THROW(decoder.Feed(std::span(tokens).first(1)), Error);
  EXPECT_GT(decoder.Benchmark({.new_tokens = 3}, {.repeat = 1, .number = 1}).token_us, 0);
}

TEST(DecoderTest, TheGreedyTokenIsTheFirstOfTheLargest) {
  constexpr int kCount = 200;
  for (int best = 0; best < kCount; ++best) {
    std::vector<float> logits(kCount);
    for (int token = 0; token < kCount; ++token) logits[token] = static_cast<float>(token % 7 - 9);
    logits[(best + 70) % kCount] = NAN;
    logits[best] = logits.back() = -1;
    EXPECT_EQ(GreedyToken(logits), best);
  }
}

TEST(DecoderTest, TheVerifierRefusesPortsThatDoNotFit) {
  const ProgramDef sound = CompileTinyDecoder();
  const std::vector<void (*)(DecoderDef&)> damages = {
      [](DecoderDef& decoder) { decoder.tokens = 9; },
      [](DecoderDef& decoder) { decoder.tokens = 1; },
      [](DecoderDef& decoder) { decoder.length = decoder.tokens; },
      [](DecoderDef& decoder) { decoder.logits = -1; },
      [](DecoderDef& decoder) { decoder.recurrent_inputs = {decoder.tokens}; }};
  for (const auto damage : damages) {
    ProgramDef program = sound;
    damage(*program.decoder);
    EXPECT_THROW(Verify(program), Error);
  }
}

}  // namespace
}  // namespace lamina
