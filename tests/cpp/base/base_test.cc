#include <dirent.h>
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmath>
#include <limits>

#include "base/cpu_limits.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/options/parse.h"
#include "base/placement.h"
#include "base/stop_signal.h"
#include "base/tensor/tensor_view.h"
#include "base/watched_file.h"
#include "platform/threads.h"

namespace lamina {
namespace {

std::string NewFolder() {
  std::string path = testing::TempDir() + "lamina-XXXXXX";
  return mkdtemp(path.data());
}

int EntriesIn(const std::string& folder) {
  int count = -2;  // "." and ".."
  DIR* listing = opendir(folder.c_str());
  while (readdir(listing) != nullptr) ++count;
  closedir(listing);
  return count;
}

TEST(Float16, EveryValueSurvivesARoundTrip) {
  for (uint32_t bits = 0; bits <= 0xFFFF; ++bits) {
    const float wide = ToFloat(Float16{static_cast<uint16_t>(bits)});
    if (!std::isnan(wide)) {
      ASSERT_EQ(ToFloat16(wide).bits, bits);
    }
  }
}

TEST(Float16, RoundsHalfwayCasesToEven) {
  for (uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const double halfway =
        (double{ToFloat(Float16{bits})} + ToFloat(Float16{static_cast<uint16_t>(bits + 1)})) / 2;
    ASSERT_EQ(ToFloat16(halfway).bits, bits + bits % 2);
    ASSERT_EQ(ToFloat16(std::nextafter(halfway, 0.0)).bits, bits);
  }
  EXPECT_EQ(ToFloat(ToFloat16(65520.0)), std::numeric_limits<float>::infinity());
}

TEST(BFloat16, RoundsOnceAndHalfwayCasesToEven) {
  for (uint16_t bits = 0; bits < 0x7F7F; ++bits) {
    const double below = ToFloat(BFloat16{bits});
    const double halfway = (below + ToFloat(BFloat16{static_cast<uint16_t>(bits + 1)})) / 2;
    ASSERT_EQ(ToBFloat16(-below).bits, bits | 0x8000);
    ASSERT_EQ(ToBFloat16(halfway).bits, bits + bits % 2);
    ASSERT_EQ(ToBFloat16(std::nextafter(halfway, 0.0)).bits, bits);
    ASSERT_EQ(ToBFloat16(std::nextafter(halfway, 1e300)).bits, bits + 1);
  }
  EXPECT_TRUE(std::isinf(ToFloat(ToBFloat16(std::numeric_limits<float>::max()))));
  EXPECT_TRUE(std::isnan(ToFloat(ToBFloat16(std::nan("")))));
}

TEST(Shapes, SizesThatOverflowAreRefused) {
  const int64_t huge = int64_t{1} << 40;
  EXPECT_EQ(ByteSize(DType::kFloat32, {huge, 2}), huge * 8);
  EXPECT_THROW(ByteSize(DType::kFloat32, {huge, huge}), Error);
  EXPECT_THROW((Shape{huge, huge, 0}.element_count()), Error);
  EXPECT_THROW(AllocateBytes(huge << 10), Error);
}

TEST(Shapes, TwoUnknownsAreNotAssumedEqual) {
  EXPECT_FALSE(ProvablyEqual(Shape{kUnknownDim}, Shape{kUnknownDim}));
  EXPECT_TRUE(ProvablyEqual(Shape{SymbolDim(0)}, Shape{SymbolDim(0)}));
  EXPECT_EQ(Broadcast({SymbolDim(0), 1, SymbolDim(1)}, {SymbolDim(2), SymbolDim(1), 5}),
            (Shape{kUnknownDim, SymbolDim(1), 5}));
  EXPECT_THROW(Broadcast({2}, {3}), Error);
}

TEST(Text, BytesHaveThreeDigitsAndABinaryUnit) {
  EXPECT_EQ(FormatBytes(1023), "1023 B");
  EXPECT_EQ(FormatBytes(1536), "1.50 KiB");
  EXPECT_EQ(FormatBytes(int64_t{300} << 30), "300 GiB");
}

TEST(Text, RealsAreWholeAndInRange) {
  EXPECT_EQ(ParseReal("+2.5e-1"), 0.25);
  EXPECT_EQ(ParseReal("-inf"), -std::numeric_limits<double>::infinity());
  for (const char* text : {"", "1e999", "1,5", "1.5x", " 1", "0x10"}) {
    EXPECT_EQ(ParseReal(text), std::nullopt) << text;
  }
}

TEST(Targets, TakeTvmSpellings) {
  EXPECT_EQ(ParseTarget("llvm -mcpu=skylake-avx512"), Target::kX86V4);
  EXPECT_EQ(ParseTarget("llvm -mcpu=core-avx2"), Target::kX86V3);
  EXPECT_EQ(ParseTarget("llvm -mtriple=aarch64-linux-gnu -mattr=+neon"), Target::kAarch64);
  EXPECT_THROW(ParseTarget("cuda"), Error);
}

TEST(AtomicFiles, AppearWholeOrNotAtAll) {
  const std::string folder = NewFolder();
  const std::string path = folder + "/result";
  WriteFile(path, "old");
  {
    AtomicFile abandoned(path);
    abandoned.Write("half");
    EXPECT_EQ(MapFile(path).text(), "old");
  }
  EXPECT_EQ(MapFile(path).text(), "old");
  EXPECT_EQ(EntriesIn(folder), 1);

  ASSERT_EQ(symlink("result", (folder + "/link").c_str()), 0);
  WriteFile(folder + "/link", "new");
  EXPECT_EQ(MapFile(path).text(), "new");
  EXPECT_THROW(WriteFile(folder + "/missing/result", ""), Error);
}

TEST(WatchedFiles, SurviveBeingCutShortWhileTheyAreRead) {
  const std::string path = NewFolder() + "/weights";
  WriteFile(path, std::string(2 << 20, 'w'));
  const WatchedFile file(path);
  const volatile char* last = &file.contents().text().back();
  const auto read_across_a_truncation = [&] {
    EXPECT_EQ(*last, 'w');
    ASSERT_EQ(truncate(path.c_str(), 0), 0);
    EXPECT_EQ(*last, 0);
  };
  EXPECT_THROW(WhileUnchanged([&] { file.RequireUnchanged(); }, read_across_a_truncation), Error);
}

TEST(CpuLimits, TheDefaultThreadCountFollowsTheAffinityMask) {
  const std::vector<int> cores = platform::AllowedCores();
  PinThread({cores.data(), 1});
  EXPECT_EQ(DefaultThreadCount(), 1);
  PinThread(cores);
}

TEST(StopSignals, ThrowOnceTheDeadlineHasPassed) {
  EXPECT_NO_THROW(StopSignal().Check());
  const StopSignal stop(1e-6);
  usleep(1000);
  EXPECT_THROW(stop.Check(), Error);
}

TEST(TypeTraits, NarrowTypesComeInWholeBlocks) {
  constexpr auto kInt4 = static_cast<DType>(22);
  EXPECT_EQ(DTypeName(kInt4), "int4");
  EXPECT_EQ(ByteSize(kInt4, {3, 3}), 5);
  EXPECT_EQ(ComputeType(kInt4), DType::kInt8);
  EXPECT_EQ(ByteSize(DType::kFloat16, {3, 3}), 18);
  EXPECT_EQ(ComputeType(DType::kFloat16), DType::kFloat32);
  EXPECT_EQ(ComputeType(DType::kInt64), DType::kInt64);
}

}  // namespace
}  // namespace lamina
