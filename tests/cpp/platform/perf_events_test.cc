#include "platform/perf_events.h"

#include <linux/perf_event.h>

#include <map>

#include "fake_board.h"
#include "platform/io/files.h"

namespace lamina::platform {
namespace {

// A thread that ran for 100 ms, in which each counting unit had it for its share of the time. All
// hardware events advance once a nanosecond, and software events stand at 7.
class FakePerfDriver final : public PerfDriver {
 public:
  Result<Descriptor> Open(const PerfEventCode& code, int /*thread*/,
                          const Descriptor* leader) override {
    codes.push_back(code);
    if (refusal) return {Descriptor(), refusal};
    Result<Descriptor> opened = CreateMemoryFile();
    PerfReading& group = groups_[(leader != nullptr ? *leader : opened.value).get()];
    const bool is_software = code.type == PERF_TYPE_SOFTWARE;
    const uint64_t unit = code.type == PERF_TYPE_HARDWARE ? code.config >> 32 : code.type;
    group.enabled_ns = 100'000'000;
    group.running_ns = is_software ? group.enabled_ns : milliseconds_on.at(unit) * 1'000'000;
    group.values[group.size++] = is_software ? 7 : group.running_ns;
    return opened;
  }

  PerfReading Read(const Descriptor& leader) override { return groups_.at(leader.get()); }

  std::map<uint64_t, uint64_t> milliseconds_on;  // By unit; 0 is the system's default one.
  std::error_code refusal;
  std::vector<PerfEventCode> codes;

 private:
  std::map<int, PerfReading> groups_;
};

void AddUnit(const FakeBoard& board, const std::string& name, int type, const std::string& cores) {
  const std::string folder = "/sys/bus/event_source/devices/" + name;
  board.Put(folder + "/type", std::to_string(type) + "\n");
  if (!cores.empty()) board.Put(folder + "/cpus", cores);
}

TEST(PerfCounters, AddUpBothKindsOfCoreOnAHybridChip) {
  const FakeBoard laptop;
  AddUnit(laptop, "cpu_core", 4, "0-7\n");
  AddUnit(laptop, "cpu_atom", 10, "8-15\n");
  AddUnit(laptop, "uncore_imc", 20, "");
  FakePerfDriver driver;
  driver.milliseconds_on = {{4, 30}, {10, 70}};
  PerfCounters counters({1, 2}, driver);
  EXPECT_EQ(counters.Read(), (PerfCounters::Counts{2e8, 2e8, 2e8, 14, 14}));
  EXPECT_TRUE(counters.IsAvailable(PerfEvent::kCycles));
}

TEST(PerfCounters, UseTheArchitecturesOwnEventsOnBigLittle) {
  const FakeBoard phone;
  AddUnit(phone, "armv8_cortex_a55", 7, "0-3\n");
  AddUnit(phone, "armv8_cortex_a76", 8, "4-6\n");
  AddUnit(phone, "armv9_cortex_x2", 9, "\n");
  FakePerfDriver driver;
  driver.milliseconds_on = {{7, 0}, {8, 100}};
  PerfCounters counters({1}, driver);
  EXPECT_EQ(counters.Read(), (PerfCounters::Counts{1e8, 1e8, 1e8, 7, 7}));
  EXPECT_TRUE(counters.IsAvailable(PerfEvent::kInstructions));
  EXPECT_EQ(driver.codes.at(3).type, 8U);
  EXPECT_EQ(driver.codes.at(3).config, 0x11U);
}

TEST(PerfCounters, ThatMissMostOfTheTimeAreUnavailable) {
  const FakeBoard board;
  AddUnit(board, "armv8_cortex_a72", 7, "0-3\n");
  FakePerfDriver driver;
  driver.milliseconds_on = {{0, 40}};
  PerfCounters counters({1}, driver);
  counters.Read();
  EXPECT_FALSE(counters.IsAvailable(PerfEvent::kCycles));
  EXPECT_TRUE(counters.IsAvailable(PerfEvent::kPageFaults));
}

TEST(PerfCounters, SayHowToAllowThemOnlyWhenTheyAreForbidden) {
  const FakeBoard board;
  FakePerfDriver driver;
  driver.refusal = std::make_error_code(std::errc::no_such_file_or_directory);
  EXPECT_EQ(HowToAllowCounters(driver), std::nullopt);
  driver.refusal = std::make_error_code(std::errc::permission_denied);
  EXPECT_FALSE(PerfCounters({1}, driver).IsAvailable(PerfEvent::kPageFaults));
  EXPECT_EQ(HowToAllowCounters(driver), "sysctl kernel.perf_event_paranoid=2");
  board.Put("/system/bin/setprop", "");
  EXPECT_EQ(HowToAllowCounters(driver), "setprop security.perf_harden 0");
}

}  // namespace
}  // namespace lamina::platform
