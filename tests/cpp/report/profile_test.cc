#include <gtest/gtest.h>

#include "measure/statistics.h"
#include "report/diff/diff.h"
#include "report/profile/audit.h"
#include "report/profile/grouping.h"
#include "report/report.h"

namespace lamina {
namespace {

ProfileReport ProfileOfJson(const std::string& json) {
  return ReadProfileReport(JsonReader::Parse(json));
}

ProfileRow SyntheticRow(const std::string& op, std::vector<std::string> layers, double time_us,
                        const std::string& dtype = "float32") {
  ProfileRow row = {.name = layers.at(0), .op = op, .kernel = "tuned", .compute_dtype = dtype};
  row.layers = std::move(layers);
  row.calls = 1;
  row.flops = 1000;
  row.live_bytes = 4096;
  row.samples_us.assign(20, static_cast<float>(time_us));
  row.time = Summarize(row.samples_us);
  row.time_us = time_us;
  return row;
}

ProfileReport SyntheticProfile(std::vector<ProfileRow> rows, double calibration_us = 10) {
  ProfileReport report = {.executor = "graph", .runs = 20, .kernels = std::move(rows)};
  double total_us = 1;
  for (const ProfileRow& row : report.kernels) total_us += row.time_us;
  report.total = Summarize(std::vector<double>(20, total_us));
  report.setting.calibration = Summarize(std::vector<double>(20, calibration_us));
  report.peak_bytes = 4096;
  return report;
}

ProfileReport ThreeLayerProfile(double scale = 1, double calibration_us = 10) {
  return SyntheticProfile({SyntheticRow("Conv", {"/a/Conv", "/a/Relu"}, 400 * scale),
                           SyntheticRow("MaxPool", {"/a/Pool"}, 100 * scale),
                           SyntheticRow("Conv", {"/b/Conv"}, 500 * scale)},
                          calibration_us);
}

TEST(Grouping, EveryViewKeepsEachLayerAndTheSum) {
  const ProfileReport report = ThreeLayerProfile();
  for (const GroupBy by : {GroupBy::kKernel, GroupBy::kOp, GroupBy::kModule}) {
    for (const int top : {0, 1, 9}) {
      const std::vector<ProfileRow> rows = SelectRows(report, {.by = by, .top = top});
      size_t layers = 0;
      for (const ProfileRow& row : rows) layers += row.layers.size();
      EXPECT_EQ(layers, 4U);
      EXPECT_EQ(OverheadUs(report, rows), 1);
    }
  }
  const ProfileRow slowest = SelectRows(report, {.by = GroupBy::kOp}).at(0);
  EXPECT_EQ(slowest.name, "Conv");
  EXPECT_EQ(slowest.time.value_or(Summary()).median_us, 900);
}

TEST(StoredProfile, RendersLikeTheOriginalWhicheverRowsItShowed) {
  ProfileReport report = ThreeLayerProfile(1.0 / 3);
  report.has_counters = true;
  report.kernels[1].counters["page_faults"] = 2.5;
  report.buffers = {{"a", 0, 2, 4096, 64}};
  using Kind = ProfileReport::Span::Kind;
  report.timeline = {{Kind::kCall, 2, 0.5, 7, 4096}, {Kind::kUpload, 1, 1, 2}};
  const ProfileReport stored =
      ProfileOfJson(Render(report, {.format = Format::kJson, .by = GroupBy::kOp, .top = 1}));
  for (const Format format :
       {Format::kTable, Format::kJson, Format::kCsv, Format::kTrace, Format::kHtml}) {
    EXPECT_EQ(Render(stored, {.format = format}), Render(report, {.format = format}));
  }
}

TEST(StoredProfile, NeedsOnlyNamesAndMeans) {
  const ProfileReport before = ProfileOfJson(R"({"total_us": "100", "rows": []})");
  const ProfileReport after =
      ProfileOfJson(R"({"total_us": 125, "rows": [{"name": "a", "time_us": 120}]})");
  EXPECT_EQ(DiffProfiles(before, after, {}).change, 0.25);
}

TEST(StoredProfile, CountersMayBeInQuotesToo) {
  const ProfileReport report = ProfileOfJson(R"({"total_us": 1, "rows": [
      {"name": "a", "time_us": 1, "counters": {"cycles": "unavailable", "page_faults": "2"}}]})");
  EXPECT_EQ(report.kernels.at(0).counters, (std::map<std::string, double>{{"page_faults", 2}}));
}

TEST(StoredProfile, FaultsAreNamed) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"schema": 2})", "schema 2"},
      {R"({"samples_us": []})", "a benchmark"},
      {R"({"traceEvents": []})", "a trace"},
      {R"({"total_us": "slow", "rows": []})", "'total_us' is text"},
      {R"({"total_us": 1, "rows": [{"name": "a"}]})", "rows[0]: 'time_us' is missing"},
      {R"({"total_us": 1, "rows": [], "peak_bytes": 1e19})", "out of range"}};
  for (const auto& [text, cause] : cases) {
    try {
      ProfileOfJson(text);
      ADD_FAILURE() << text;
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find(cause), std::string::npos) << error.what();
    }
  }
}

TEST(Samples, ThatDoNotFitTheProgramAreRefused) {
  ProgramDef program;
  program.calls.resize(1);
  program.functions.resize(1);
  const ProfileSamples good = {
      .executor = ExecutorKind::kVm, .total_us = {2}, .calls = {{.calls = 1, .time_us = {1}}}};
  EXPECT_EQ(MakeProfileReport(program, good, {}, {}).kernels.at(0).time_us, 1);
  std::vector<ProfileSamples> bad(5, good);
  bad[0].calls[0].call = 1;
  bad[1].calls[0].time_us = {1, 1};
  bad[2].total_us = {-1};
  bad[3].timeline = {{SpanKind::kFunction, 3}};
  bad[4].executor = ExecutorKind::kGraph;
  for (const ProfileSamples& samples : bad) {
    EXPECT_THROW(MakeProfileReport(program, samples, {}, {}), Error);
  }
}

TEST(Audit, WarnsOfEachHindranceAndOfNothingElse) {
  struct Case {
    std::string warning;
    Conditions conditions;
    Setting::Machine machine;
    std::vector<double> times_us = std::vector<double>(9, 100);
  };
  const Setting::Machine mixed = {.cores = {{0, 400}, {1, 1024}, {2, 1000}}};
  const std::vector<Case> cases = {
      {"", {.elapsed_us = 1000}},
      {"", {.threads = 2, .pinned_cores = {1, 2}}, mixed},
      {"{.cores = {1,2}}", {}, mixed},
      {"2 threads share 1 core", {.threads = 2, .pinned_cores = {1}}, mixed},
      {"quota allows only 1.5", {.threads = 2}, {.quota_cores = 1.5}},
      {"throttled", {.elapsed_us = 1000, .throttled_us = 200}},
      {"cool", {.thermal_events = 1}},
      {"busy", {.elapsed_us = 1000, .waited_us = 200}},
      {"noisy", {}, {}, {100, 100, 100, 100, 300, 100, 100, 100, 100}},
      {"20% slower", {}, {}, {100, 100, 100, 110, 110, 110, 120, 120, 120}}};
  for (const Case& test : cases) {
    Setting setting = {.machine = test.machine};
    AuditTiming(test.times_us, test.conditions, setting);
    ASSERT_EQ(setting.warnings.size(), test.warning.empty() ? 0U : 1U) << test.warning;
    for (const std::string& warning : setting.warnings) {
      EXPECT_NE(warning.find(test.warning), std::string::npos) << warning;
    }
  }
}

TEST(Audit, NamesOnlyTheReferenceKernelsThatMatter) {
  ProfileReport report =
      SyntheticProfile({SyntheticRow("Det", {"slow"}, 999), SyntheticRow("Range", {"quick"}, 1)});
  for (ProfileRow& row : report.kernels) {
    row.kernel = "reference";
    row.moved_bytes = 1e6;
  }
  AuditRows(report);
  ASSERT_EQ(report.setting.warnings.size(), 1U);
  EXPECT_NE(report.setting.warnings[0].find("'slow'"), std::string::npos);
}

TEST(Diff, FailsOnGrowthButNotOnDriftOrNoise) {
  const auto fails = [](const ProfileReport& after) {
    return !DiffProfiles(ThreeLayerProfile(), after, {.fail_above = 0.05}).failures.empty();
  };
  EXPECT_FALSE(fails(ThreeLayerProfile(1.04)));
  EXPECT_TRUE(fails(ThreeLayerProfile(1.25)));
  EXPECT_FALSE(fails(ThreeLayerProfile(1.25, 12.5)));
  EXPECT_TRUE(fails(ThreeLayerProfile(1.5, 12)));
  EXPECT_FALSE(fails(ThreeLayerProfile(1, 7)));  // A model bound by memory gains nothing from it.

  ProfileReport noisy = ThreeLayerProfile(1.1);
  for (ProfileRow& row : noisy.kernels)
    row.time = Summarize(std::vector{0.7 * row.time_us, 4 * row.time_us});
  EXPECT_FALSE(fails(noisy));
  ProfileReport crowded = ThreeLayerProfile(1.5);
  crowded.setting.off_core_percent = 50;
  EXPECT_FALSE(fails(crowded));
  ProfileReport larger = ThreeLayerProfile();
  larger.peak_bytes = 5000;
  EXPECT_TRUE(fails(larger));
}

TEST(Diff, MatchesRowsThroughChangedFusion) {
  const ProfileReport after = SyntheticProfile({SyntheticRow("Conv", {"/a/Conv"}, 390),
                                                SyntheticRow("Relu", {"/a/Relu", "/a/Pool"}, 110),
                                                SyntheticRow("Conv", {"/b/Conv"}, 1000)});
  const DiffReport diff = DiffProfiles(ThreeLayerProfile(), after, {});
  ASSERT_EQ(diff.groups.size(), 2U);
  EXPECT_EQ(diff.groups[0].name, "/b/Conv");
  EXPECT_EQ(diff.groups[0].verdict, DiffVerdict::kSlower);
  EXPECT_EQ(diff.groups[1].layers.size(), 3U);
  EXPECT_EQ(diff.groups[1].verdict, DiffVerdict::kSame);
}

TEST(Diff, SetsConversionsAndFloatFallbacksApart) {
  const ProfileReport quantised = SyntheticProfile(
      {SyntheticRow("QuantizeLinear", {"x_QuantizeLinear"}, 30),
       SyntheticRow("QLinearConv", {"/a/Conv_quant"}, 100, "int8"),
       SyntheticRow("MaxPool", {"/a/Pool"}, 50, "uint8"), SyntheticRow("Conv", {"/b/Conv"}, 500)});
  using Kind = DiffGroup::Kind;
  std::vector<Kind> kinds;
  for (const DiffGroup& group : DiffProfiles(ThreeLayerProfile(), quantised, {}).groups) {
    kinds.push_back(group.kind);
  }
  EXPECT_EQ(kinds,
            (std::vector{Kind::kMatched, Kind::kMatched, Kind::kConversion, Kind::kFloatFallback}));
}

}  // namespace
}  // namespace lamina
