#include <gtest/gtest.h>

#include <cstdio>

#include "error_of.h"
#include "lamina/report.h"

namespace lamina {
namespace {

Report TwoLayerProfile() {
  return Report::FromJson(R"({"total_us": 100, "peak_bytes": 64, "rows": [
      {"name": "a", "op": "Conv", "layers": ["a"], "time_us": 30},
      {"name": "b", "op": "Conv", "layers": ["b"], "time_us": 60}]})");
}

TEST(ReportValues, AProfileIsReadEditedAndCombined) {
  const Report before = TwoLayerProfile();
  EXPECT_EQ(before.kind(), "profile");
  ProfileReport edited = before.data<ProfileReport>();
  EXPECT_EQ(SelectRows(edited, {.by = GroupBy::kOp}).at(0).time_us, 90);
  edited.kernels.at(1).time_us += 50;
  edited.total.mean_us += 50;

  const Report diff = Diff(before, Report::Of(edited), 0.05);
  EXPECT_EQ(diff.data<DiffReport>().change, 0.5);
  EXPECT_EQ(diff.data<DiffReport>().groups.at(0).name, "b");
  EXPECT_EQ(diff.failure(), "time grew by 50.0%, which is over 5%, most of all in 'b'");

  const std::string path = testing::TempDir() + "lamina_diff.json";
  diff.Save(path);
  const Report loaded = Report::Load(path);
  std::remove(path.c_str());
  EXPECT_EQ(loaded.failure(), diff.failure());
  EXPECT_EQ(loaded.Render(), diff.Render());
}

TEST(ReportValues, AnotherKindAndBrokenDataAreRefused) {
  const Report plan = PlanBuffers("id,lower,upper,size\na,0,2,8\nb,1,3,4\n");
  EXPECT_EQ(plan.data<PlanReport>().height_bytes, 12);
  EXPECT_EQ(ErrorOf([&] { Diff(plan, plan); }),
            "this is a report of the kind 'plan', not 'profile'");
  EXPECT_EQ(ErrorOf([] { Report::Of(ProfileReport{.timeline = {{.row = 3}}}); }),
            "the timeline names row 3, which is missing");
}

TEST(ReportValues, AReportMayStillBeOnlyARenderer) {
  const Report report([](const RenderOptions&) { return std::string("text"); }, "failed");
  EXPECT_EQ(report.Render() + report.failure(), "textfailed");
  EXPECT_EQ(report.kind(), "");
  EXPECT_THROW(report.data<ProfileReport>(), Error);
}

}  // namespace
}  // namespace lamina
