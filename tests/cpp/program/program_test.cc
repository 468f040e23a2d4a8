#include <gtest/gtest.h>
#include <sys/mman.h>

#include <cstring>
#include <random>

#include "program/bytecode/disassemble.h"
#include "program/format/file_header.h"
#include "program/image_of.h"
#include "program/model_builder.h"
#include "runtime/executor.h"

namespace lamina {
namespace {

void ExpectRefusal(FunctionRef<void()> work, std::string_view words) {
  const std::string message = MessageOfError(work);
  EXPECT_NE(message.find(words), std::string::npos) << "wanted '" << words << "' in: " << message;
}

TensorDef& FirstConstant(ProgramDef& program) {
  return program.tensors[program.calls[1].inputs[1]];
}

TEST(ProgramFile, KeepsEveryField) {
  ProgramDef program = BranchingLoopProgram();
  program.model_name = "résumé";
  program.processor = Processor::Parse("aarch64+i8mm+nodotprod");
  program.half_textures = true;
  program.image_width_limit = 2048;
  program.inputs[0].index_limit = 77;
  program.layers = {{"a", "Add"}};
  program.removed_layers = {{"b", "dead"}};
  program.tensors[1].quantization = Quantization{0.5F, -3, "real"};
  program.tensors[1].layout = Layout::kChannelsLast;
  program.calls[0].provenance = {"name", {"a"}, {"c", "d"}, "cause"};
  program.calls[0].attrs = {{"i", int64_t{-5}},
                            {"f", 1.5F},
                            {"s", std::string("x\0y", 3)},
                            {"no ints", std::vector<int64_t>{}},
                            {"floats", std::vector<float>{1, 2}},
                            {"strings", std::vector<std::string>{"", "p"}},
                            {"tensor", Tensor::Zeros(DType::kInt16, {2, 3})}};
  const std::string image = ImageOf(program);
  const ProgramDef read = ReadProgram(CopyBytes(image));
  EXPECT_EQ(ImageOf(read), image);
  EXPECT_EQ(Disassemble(read), Disassemble(program));
  EXPECT_EQ(read.model_name, "résumé");
  EXPECT_EQ(read.processor.ToString(), "aarch64+nodotprod+i8mm");
  EXPECT_TRUE(read.half_textures);
  EXPECT_EQ(read.image_width_limit, 2048);
  EXPECT_EQ(read.inputs[0].index_limit, 77);
  EXPECT_EQ(read.layers[0].op_type, "Add");
  EXPECT_EQ(read.removed_layers[0].reason, "dead");
  EXPECT_EQ(read.tensors[1].quantization.value_or(Quantization{}).zero_point, -3);
  EXPECT_EQ(read.tensors[1].layout, Layout::kChannelsLast);
  EXPECT_EQ(read.calls[0].provenance.shared_layers, (std::vector<std::string>{"c", "d"}));
  EXPECT_EQ(read.calls[0].provenance.cause, "cause");
  EXPECT_TRUE(read.calls[0].attrs == program.calls[0].attrs);
}

TEST(ProgramFile, DefaultsAndPortRolesAreVerifiedAndNeedTheirFormat) {
  ProgramDef program = BranchingLoopProgram();
  EXPECT_EQ(FormatVersionFor(program), 1);
  program.inputs[0].default_tensor = program.calls[1].inputs[1];
  EXPECT_EQ(FormatVersionFor(program), kFirstFormatWithPortRoles);
  EXPECT_NO_THROW(Verify(ReadProgram(CopyBytes(ImageOf(program)))));

  const auto expect_refusal = [&](std::string_view words, FunctionRef<void(Port&)> damage) {
    ProgramDef damaged = program;
    damage(damaged.inputs[1]);
    ExpectRefusal([&] { Verify(ReadProgram(CopyBytes(ImageOf(damaged)))); }, words);
  };
  expect_refusal("no tensor 999", [](Port& port) { port.default_tensor = 999; });
  expect_refusal("not a constant", [](Port& port) { port.default_tensor = port.tensor; });
  expect_refusal("of its type",
                 [&](Port& port) { port.default_tensor = program.calls[1].inputs[1]; });
  expect_refusal("does not describe", [](Port& port) { port.role = PortRole::kKeys; });
  expect_refusal("unknown role", [](Port& port) { port.role = static_cast<PortRole>(5); });
}

TEST(ProgramFile, WeightsStayInTheImageAndAreStoredOnce) {
  ProgramDef program = BranchingLoopProgram();
  program.tensors.push_back(FirstConstant(program));
  const SharedBytes image = CopyBytes(ImageOf(program));
  ProgramDef read = ReadProgram(image);
  const std::byte* data = FirstConstant(read).data.bytes.data();
  EXPECT_TRUE(data > image.bytes.data() && data < image.bytes.data() + image.bytes.size());
  EXPECT_EQ((data - image.bytes.data()) % kAlignment, 0);
  EXPECT_EQ(read.tensors.back().data.bytes.data(), data);
}

// The large weight is never touched, so this takes address space but no memory.
TEST(ProgramFile, MayBeLargerThanFourGibibytes) {
  constexpr int64_t kWeightBytes = int64_t{5} << 30;
  constexpr size_t kRoom = kWeightBytes + (1 << 20);
  void* memory = mmap(nullptr, kRoom, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  const std::shared_ptr<void> owner(memory, [](void* mapped) { munmap(mapped, kRoom); });
  auto* image = static_cast<std::byte*>(memory);

  ProgramDef program = BranchingLoopProgram();
  program.tensors.push_back({.dtype = DType::kUint8, .shape = {kWeightBytes}, .is_constant = true});
  program.tensors.back().data.bytes = {image, kWeightBytes};
  program.tensors.push_back(FirstConstant(program));
  program.tensors.back().data = CopyBytes("the end.");
  size_t size = 0;
  WriteProgram(program, [&](std::span<const std::byte> bytes) {
    if (bytes.data() != image) std::memcpy(image + size, bytes.data(), bytes.size());
    size += bytes.size();
  });
  const SharedBytes last = Verify(ReadProgram({{image, size}, owner}))->def().tensors.back().data;
  EXPECT_EQ(last.text(), "the end.");
  EXPECT_GT(last.bytes.data() - image, kWeightBytes);
}

TEST(ProgramFile, NamesWhatIsWrong) {
  const std::string image = ImageOf(BranchingLoopProgram());
  const auto expect = [](const std::string& damaged, std::string_view words) {
    ExpectRefusal([&] { ReadProgram(CopyBytes(damaged)); }, words);
  };
  expect("", "not a compiled Lamina program");
  expect(image.substr(0, 20), "truncated");
  expect(image.substr(0, image.size() - 1), "truncated");
  expect(image + "x", "damaged");
  std::string newer = image;
  newer[offsetof(ProgramFileHeader, format_version)] = 9;
  expect(newer, "format version 9");

  ProgramDef program = BranchingLoopProgram();
  Variant other = ReferenceVariant();
  program.calls[1].variant = &other;
  other.packing_version = 2;
  expect(ImageOf(program), "version 2 of the weight packing of 'reference'");
  other.id = "future";
  expect(ImageOf(program), "'future', a kernel that Lamina");
}

TEST(Verifier, RefusesEachFault) {
  struct Fault {
    std::string_view words;
    void (*apply)(ProgramDef&);
  };
  // Calls: Loop, Mod, Equal, If, Add, Neg, Reshape.
  const std::vector<Fault> faults = {
      {"no main function", [](ProgramDef& p) { p.functions.clear(); }},
      {"no memory plan", [](ProgramDef& p) { p.executor = ExecutorKind::kGraph; }},
      {"no tensor 999", [](ProgramDef& p) { p.calls[1].inputs[0] = 999; }},
      {"no tensor -1", [](ProgramDef& p) { p.calls[1].outputs[0] = kNoTensor; }},
      {"symbol", [](ProgramDef& p) { p.symbols.clear(); }},
      {"has 0 bytes, and needs 8", [](ProgramDef& p) { FirstConstant(p).data = {}; }},
      {"not aligned",
       [](ProgramDef& p) { FirstConstant(p).data.bytes = FirstConstant(p).data.bytes.subspan(1); }},
      {"other than 0 and 1", [](ProgramDef& p) { FirstConstant(p).dtype = DType::kBool; }},
      {"not packed as", [](ProgramDef& p) { FirstConstant(p).is_packed = true; }},
      {"the operator gives int64 scalar",
       [](ProgramDef& p) { p.tensors[p.calls[1].outputs[0]].shape = {3}; }},
      {"no kernel", [](ProgramDef& p) { p.calls[1].variant = BuiltInRegistry()->variants()[0]; }},
      {"no definition", [](ProgramDef& p) { p.calls[1].op = "Add"; }},
      {"read before it is set",
       [](ProgramDef& p) { p.calls[1].inputs[0] = p.calls[1].outputs[0]; }},
      // A tensor of the other branch.
      {"read before it is set",
       [](ProgramDef& p) { p.calls[5].inputs[0] = p.calls[4].outputs[0]; }},
      {"set twice", [](ProgramDef& p) { p.calls[5].outputs[0] = p.calls[4].outputs[0]; }},
      {"not this function's to free",
       [](ProgramDef& p) {
         std::vector<Instruction>& code = p.functions[2].code;
         code.insert(code.end() - 1, {Opcode::kFree, {p.inputs[1].tensor}});
       }},
      {"neither freed nor returned",
       [](ProgramDef& p) { p.functions[0].code.erase(p.functions[0].code.end() - 2); }},
      {"wrong call or target", [](ProgramDef& p) { p.functions[0].code[1].operands[1] = 99; }},
      {"recursive", [](ProgramDef& p) { p.functions[0].code[2].operands[1] = 0; }},
      {"must be allocate",
       [](ProgramDef& p) { p.functions[2].code.erase(p.functions[2].code.begin() + 1); }},
      {"return is missing", [](ProgramDef& p) { p.functions[3].code.pop_back(); }},
      {"never called", [](ProgramDef& p) { p.functions.push_back(p.functions[3]); }},
      {"its subgraph has 0",
       [](ProgramDef& p) {
         p.functions[3].code.back().opcode = Opcode::kFree;
         p.functions[3].code.push_back({Opcode::kReturn});
       }},
      {"trip count is float32", [](ProgramDef& p) { p.calls[0].inputs[0] = p.inputs[1].tensor; }},
      {"outputs are not those", [](ProgramDef& p) { p.outputs.pop_back(); }},
  };
  EXPECT_NO_THROW(Verify(BranchingLoopProgram()));
  for (const Fault& fault : faults) {
    ProgramDef program = BranchingLoopProgram();
    fault.apply(program);
    ExpectRefusal([&] { Verify(program); }, fault.words);
  }
}

TEST(Verifier, LimitsNesting) {
  ModelBuilder b;
  Value* constant = b.Constant<float>({}, {1});
  Graph* graph = &b.main();
  for (int depth = 0; depth < kMaxCallDepth; ++depth) {
    graph = b.Control(*graph, kCallOp, {}, {}).subgraphs[0].get();
  }
  ExpectRefusal([&] { Verify(b.Finish({constant})); }, "nest more than 256");
}

// Under the sanitizers this shows that whatever passes the verifier is safe to run.
TEST(Verifier, DamagedImagesAreRefusedOrRun) {
  const std::string image = ImageOf(BranchingLoopProgram());
  int64_t trips = 5;
  std::array<float, 2> x = {1, 2};
  const std::array<TensorView, 2> inputs = {
      {{DType::kInt64, {}, &trips}, {DType::kFloat32, {2}, x.data()}}};
  ThreadPool pool(1);
  std::mt19937 random(1);
  constexpr int kTrials = 4000;
  int ran = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::string damaged = image;
    damaged[random() % image.size()] = static_cast<char>(random() % (trial % 2 == 0 ? 16 : 256));
    const std::string message = MessageOfError([&] {
      MakeExecutor(Verify(ReadProgram(CopyBytes(damaged))), ExecutorKind::kVm, pool)
          ->Run(inputs, nullptr, StopSignal(1));
    });
    ran += message == "no error" ? 1 : 0;
  }
  EXPECT_GT(ran, kTrials / 10);
  EXPECT_LT(ran, kTrials * 9 / 10);
}

TEST(Lower, FindsTheShortestTableThatAnInputIndexes) {
  ModelBuilder b;
  Value* ids = b.Input(b.main(), DType::kInt32, {2});
  b.Input(b.main(), DType::kInt64, {2});
  Value* wide = b.Op(b.main(), "Cast", {ids}, {{"to", int64_t{7}}});
  Value* column = b.Op(b.main(), "Unsqueeze", {wide, b.Constant<int64_t>({1}, {1})});
  Value* table = b.Constant<float>({2, 3}, {1, 2, 3, 4, 5, 6});
  const ProgramDef program =
      b.Finish({b.Op(b.main(), "Gather", {table, ids}, {{"axis", int64_t{-1}}}),
                b.Op(b.main(), "Gather", {table, column})});
  EXPECT_EQ(program.inputs[0].index_limit, 2);
  EXPECT_EQ(program.inputs[1].index_limit, 0);
}

TEST(Disassemble, ShowsCallsAndJumps) {
  const std::string text = Disassemble(BranchingLoopProgram());
  EXPECT_EQ(text.substr(0, text.find("\n\n")),
            "function __main__(%0: int64[scalar], %1: float32[n])\n"
            "     0  loop_begin  %2, %3 = Loop(%0, _, %1)  ; Loop4\n"
            "     1  loop_test   to 4 when done\n"
            "     2  call        Loop4\n"
            "     3  loop_next   to 1\n"
            "     4  loop_end    %2: float32[unknown], %3: float32[unknown]\n"
            "     5  free        %0, %1\n"
            "     6  return      %2, %3");
}

}  // namespace
}  // namespace lamina
