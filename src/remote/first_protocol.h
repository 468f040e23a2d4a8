#pragma once

#include <cstddef>

#include "remote/protocol.h"

// How many fields each table had in the first protocol. These never change.
//
// That protocol leaves out a scalar that is zero, so for these fields absence means zero. A field
// that was added since is always written, and its absence means that the sender does not know it.
namespace lamina::remote {

inline constexpr size_t kFirstMessageCount = 20;

template <typename Table>
inline constexpr size_t kFirstFieldCount = 0;

// clang-format off
template <> inline constexpr size_t kFirstFieldCount<Hello> = 3;
template <> inline constexpr size_t kFirstFieldCount<Failure> = 5;
template <> inline constexpr size_t kFirstFieldCount<Core> = 2;
template <> inline constexpr size_t kFirstFieldCount<MachineInfo> = 9;
template <> inline constexpr size_t kFirstFieldCount<Description> = 2;
template <> inline constexpr size_t kFirstFieldCount<TensorHeader> = 2;
template <> inline constexpr size_t kFirstFieldCount<Job> = 2;
template <> inline constexpr size_t kFirstFieldCount<SessionOptions> = 3;
template <> inline constexpr size_t kFirstFieldCount<LoadJob> = 4;
template <> inline constexpr size_t kFirstFieldCount<Carry> = 2;
template <> inline constexpr size_t kFirstFieldCount<FeedJob> = 4;
template <> inline constexpr size_t kFirstFieldCount<CaptureOptions> = 2;
template <> inline constexpr size_t kFirstFieldCount<RunJob> = 3;
template <> inline constexpr size_t kFirstFieldCount<BenchOptions> = 8;
template <> inline constexpr size_t kFirstFieldCount<BenchJob> = 2;
template <> inline constexpr size_t kFirstFieldCount<ProfileOptions> = 7;
template <> inline constexpr size_t kFirstFieldCount<ProfileJob> = 2;
template <> inline constexpr size_t kFirstFieldCount<Unload> = 1;
template <> inline constexpr size_t kFirstFieldCount<Note> = 1;
template <> inline constexpr size_t kFirstFieldCount<Progress> = 3;
template <> inline constexpr size_t kFirstFieldCount<Captured> = 2;
template <> inline constexpr size_t kFirstFieldCount<Outputs> = 1;
template <> inline constexpr size_t kFirstFieldCount<Conditions> = 9;
template <> inline constexpr size_t kFirstFieldCount<BenchSamples> = 3;
template <> inline constexpr size_t kFirstFieldCount<CallSamples> = 14;
template <> inline constexpr size_t kFirstFieldCount<FunctionSamples> = 5;
template <> inline constexpr size_t kFirstFieldCount<OpcodeSamples> = 3;
template <> inline constexpr size_t kFirstFieldCount<TimelineSpan> = 5;
template <> inline constexpr size_t kFirstFieldCount<BandwidthCeiling> = 2;
template <> inline constexpr size_t kFirstFieldCount<Ceilings> = 3;
template <> inline constexpr size_t kFirstFieldCount<ProfileSamples> = 17;
// clang-format on

}  // namespace lamina::remote
