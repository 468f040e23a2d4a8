#include "platform/board.h"

#include "fake_board.h"
#include "platform/cgroups.h"
#include "platform/io/sockets.h"
#include "platform/memory.h"

namespace lamina::platform {
namespace {

TEST(Boards, OneThatSaysNothingHasNoLimits) {
  const FakeBoard board;
  EXPECT_EQ(CpuName(), "unknown CPU");
  EXPECT_EQ(CoreCapacity(0), 0);
  EXPECT_EQ(CpuQuota(), std::nullopt);
  EXPECT_EQ(CgroupMemoryLimit(), std::nullopt);
  EXPECT_FALSE(IsAndroid());
  EXPECT_FALSE(KernelKeepsTimeWithTsc());
}

TEST(Boards, APhoneHasBigAndLittleCoresAndCoolers) {
  const FakeBoard phone;
  phone.Put("/system/bin/setprop", "");
  phone.Put("/proc/cpuinfo", "processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd05\n");
  phone.Put("/sys/devices/system/cpu/cpu0/cpu_capacity", "160\n");
  phone.Put("/sys/devices/system/cpu/cpu7/cpufreq/cpuinfo_max_freq", "2841600\n");
  for (const auto& [number, type, state] :
       {std::tuple("0", "cpufreq-cpu0", "0"), std::tuple("2", "battery", "3"),
        std::tuple("70", "thermal-cpufreq-7", "5")}) {
    phone.Put(std::string("/sys/class/thermal/cooling_device") + number + "/type", type);
    phone.Put(std::string("/sys/class/thermal/cooling_device") + number + "/cur_state", state);
  }
  EXPECT_TRUE(IsAndroid());
  EXPECT_EQ(CpuName(), "CPU 0xd05 of implementer 0x41");
  EXPECT_EQ(CoreCapacity(0), 160);
  EXPECT_EQ(CoreCapacity(7), 2841);
  EXPECT_EQ(ActiveCpuCoolers(), 1);
}

TEST(Boards, LittleCoresAreNotCountedBesideBigOnes) {
  const FakeBoard phone;
  EXPECT_EQ(CountBigCores({0, 1, 2}), 3);
  int core = 0;
  for (const char* capacity : {"325", "325", "828", "1024"}) {
    phone.Put("/sys/devices/system/cpu/cpu" + std::to_string(core++) + "/cpu_capacity", capacity);
  }
  EXPECT_EQ(CountBigCores({0, 1, 2, 3}), 2);
  EXPECT_EQ(CountBigCores({0, 1}), 2);
}

TEST(Cgroups, TheTightestLimitOfAnyAncestorCounts) {
  const FakeBoard board;
  board.Put("/proc/self/cgroup", "0::/system.slice/models.slice/agent.service\n");
  const std::string outer = "/sys/fs/cgroup/system.slice";
  const std::string middle = outer + "/models.slice";
  const std::string own = middle + "/agent.service";
  board.Put(own + "/memory.max", "max\n");
  board.Put(middle + "/memory.max", "8388608\n");
  board.Put(outer + "/memory.max", "16777216\n");
  board.Put("/sys/fs/cgroup/user.slice/memory.max", "4096\n");
  board.Put(own + "/cpu.max", "max 100000\n");
  board.Put(middle + "/cpu.max", "400000 100000\n");
  board.Put(outer + "/cpu.max", "250000 100000\n");
  board.Put(outer + "/cpu.stat", "usage_usec 9\nthrottled_usec 1500\n");
  EXPECT_EQ(UsableMemoryBytes(), 8 << 20);
  EXPECT_EQ(CpuQuota(), 2.5);
  EXPECT_EQ(ThrottledMicroseconds(), 1500);
}

TEST(Cgroups, Version1HasATreeForEachController) {
  const FakeBoard board;
  board.Put("/proc/self/cgroup", "5:cpuset:/other\n4:memory:/box/job\n3:cpu,cpuacct:/box\n0::/\n");
  board.Put("/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  board.Put("/sys/fs/cgroup/memory/box/memory.limit_in_bytes", "4194304\n");
  board.Put("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  board.Put("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  board.Put("/sys/fs/cgroup/cpu/box/cpu.cfs_quota_us", "50000\n");
  board.Put("/sys/fs/cgroup/cpu/box/cpu.cfs_period_us", "100000\n");
  board.Put("/sys/fs/cgroup/cpu/box/cpu.stat", "nr_throttled 1\nthrottled_time 2000\n");
  EXPECT_EQ(UsableMemoryBytes(), 4 << 20);
  EXPECT_EQ(CpuQuota(), 0.5);
  EXPECT_EQ(ThrottledMicroseconds(), 2);
}

TEST(SocketAddresses, OnlyLoopbackOnesCountAsSuch) {
  EXPECT_TRUE(ParseNumericAddress("127.8.0.1", 1)->IsLoopback());
  EXPECT_TRUE(ParseNumericAddress("::1", 1)->IsLoopback());
  for (const char* host : {"0.0.0.0", "::", "192.0.2.127", "7f00::1"}) {
    EXPECT_FALSE(ParseNumericAddress(host, 1)->IsLoopback()) << host;
  }
  EXPECT_EQ(ParseNumericAddress("0:0::1", 80)->ToString(), "[::1]:80");
  EXPECT_EQ(ParseNumericAddress("board", 80), std::nullopt);
}

}  // namespace
}  // namespace lamina::platform
