// Tuning, on a machine whose times are scripted.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <set>

#include "lamina/report.h"
#include "session/program_impl.h"
#include "session/session.h"
#include "tune/contest.h"
#include "tune/race.h"

namespace lamina {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

std::set<std::string> KernelsOf(const ProgramDef& program) {
  std::set<std::string> kernels;
  for (const Call& call : program.calls)
    kernels.insert(ChoiceText({call.variant, call.parameters}));
  return kernels;
}

// Every kernel takes a millisecond, except the favourite.
struct Script {
  std::string favourite;
  float favourite_us = 100;
  double whole_with_favourite_us = 900;
  int loads = 0;
};

class ScriptedSession final : public Session {
 public:
  ScriptedSession(std::shared_ptr<const VerifiedProgram> program, const Script& script)
      : program_(std::move(program)), script_(script) {}

  void SetFeed(FeedSpec, const Control&) override {}
  std::span<const TensorView> Run(const Control&) override { return {}; }
  std::span<const TensorView> Capture(const CaptureOptions&, CaptureSink, const Control&) override {
    return {};
  }
  Tensor ReadState(int32_t, const Control&) override { return {}; }
  Decoded Decode(const DecodeRequest&, const Control&) override { return {}; }
  DecodingSamples MeasureDecoder(const DecodingWork&, const Control&) override { return {}; }

  BenchSamples Benchmark(const BenchOptions&, const Control&) override {
    const bool has_it = KernelsOf(program_->def()).contains(script_.favourite);
    return {.samples_us = {has_it ? script_.whole_with_favourite_us : 1000}};
  }

  ProfileSamples Profile(const ProfileOptions&, const Control&) override {
    ProfileSamples samples;
    for (const Call& call : program_->def().calls) {
      const bool is_it = ChoiceText({call.variant, call.parameters}) == script_.favourite;
      samples.calls.push_back({.time_us = {is_it ? script_.favourite_us : 1000}});
    }
    return samples;
  }

 private:
  std::shared_ptr<const VerifiedProgram> program_;
  const Script& script_;
};

class ScriptedMachine final : public Backend {
 public:
  const MachineInfo& info() override { return machine; }
  int default_threads() override { return 1; }
  std::unique_ptr<Session> Load(std::shared_ptr<const VerifiedProgram> program,
                                const SessionOptions&, const Control&) override {
    ++script.loads;
    return std::make_unique<ScriptedSession>(std::move(program), script);
  }

  MachineInfo machine{.cpu = "scripted", .target = Target::kX86V3};
  Script script{"conv.direct staged_floats=4096"};
};

class Tune : public testing::Test {
 protected:
  Tune() {
    if (mkdtemp(cache_.data()) == nullptr) ADD_FAILURE() << "no folder for the cache";
    KeepCachesUnder(cache_);
    options_.control.note = [this](std::string_view text) { note_ = text; };
  }
  ~Tune() override {
    KeepCachesUnder("");
    std::filesystem::remove_all(cache_);
  }

  std::set<std::string> Tuned() { return KernelsOf(Build(source_, options_).impl().def()); }
  std::set<std::string> Untuned() {
    BuildOptions options = options_;
    options.tune = false;
    return KernelsOf(Build(source_, options).impl().def());
  }

  std::string cache_ = testing::TempDir() + "tuning-XXXXXX";
  Source source_ = Source::Open("tests/fixtures/format-1/small_tiles.onnx");
  std::shared_ptr<ScriptedMachine> board_ = std::make_shared<ScriptedMachine>();
  Script& script_ = board_->script;
  BuildOptions options_{.machine = Machine(board_), .tune = true};
  std::string note_;
};

TEST_F(Tune, TakesWhatIsFasterOnTheDevice) {
  EXPECT_THAT(Untuned(), Not(Contains(script_.favourite)));
  EXPECT_THAT(Tuned(), Contains(script_.favourite));
  EXPECT_THAT(note_, HasSubstr("saves 10.0% of the time"));
}

TEST_F(Tune, IgnoresALeadWithinTheNoise) {
  script_.favourite_us = 990;
  EXPECT_THAT(Tuned(), Not(Contains(script_.favourite)));
}

TEST_F(Tune, KeepsTheDefaultUnlessTheWholeModelGains) {
  script_.whole_with_favourite_us = 1001;
  EXPECT_EQ(Tuned(), Untuned());
  EXPECT_THAT(note_, HasSubstr("did not make the whole model faster"));
}

TEST_F(Tune, RemembersEachDeviceAndThreadCountApart) {
  const std::set<std::string> first = Tuned();
  script_ = {"nothing"};
  EXPECT_EQ(Tuned(), first);
  EXPECT_EQ(script_.loads, 0);
  EXPECT_THAT(note_, HasSubstr("from the cache"));

  options_.threads = 2;
  EXPECT_NE(Tuned(), first);
  options_.threads = 1;
  board_->machine.cpu = "another";
  EXPECT_NE(Tuned(), first);
}

TEST_F(Tune, MeasuresAgainWhatTheCacheHasDamaged) {
  const std::set<std::string> first = Tuned();
  for (const auto& file : std::filesystem::directory_iterator(cache_ + "/tuning")) {
    std::filesystem::resize_file(file, file.file_size() - 1);
  }
  EXPECT_EQ(Tuned(), first);
  EXPECT_THAT(note_, Not(HasSubstr("from the cache")));
}

TEST_F(Tune, KeepsToTheBudget) {
  script_.favourite = "conv.winograd4";
  const auto total_of = [this](const BuildOptions& options) {
    return PlannedMemory(Build(source_, options)).data<MemoryReport>().total_bytes();
  };
  const int64_t untuned = total_of({.machine = options_.machine});
  ASSERT_GT(total_of(options_), untuned);
  options_.total_memory_bytes = untuned;
  EXPECT_LE(total_of(options_), untuned);

  script_.loads = 0;
  options_.total_memory_bytes = 1000;
  EXPECT_THROW(Tuned(), BudgetError);
  EXPECT_EQ(script_.loads, 0);
}

TEST(Race, IsWonOnlyByMostRounds) {
  const auto is_won = [](const std::vector<double>& ratios) {
    return RaceResult::OfRatios(ratios).is_clear_win;
  };
  EXPECT_TRUE(is_won({0.9, 0.95, 1.4, 0.9}));
  EXPECT_FALSE(is_won({0.7, 1.1, 0.8, 1.05}));
  EXPECT_FALSE(is_won({0.999, 0.999, 0.999, 0.999}));
}

}  // namespace
}  // namespace lamina
