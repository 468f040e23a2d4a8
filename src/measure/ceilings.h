#pragma once

#include "base/thread_pool.h"
#include "measure/samples.h"
#include "program/program.h"

namespace lamina {

// Measures the ceilings, for working sets of up to `largest_bytes`, in a few tens of milliseconds.
// Noise only ever lowers a result, so each is kept only if it beats what `ceilings` has.
void RaiseCeilings(ThreadPool& pool, double largest_bytes, Ceilings& ceilings);

// The best rate, in bytes per microsecond, at which the threads read that much memory.
double MeasureBandwidth(ThreadPool& pool, double working_set_bytes);

DeviceKind CallDevice(const Call& call);
DType ComputeDType(const ProgramDef& program, const Call& call);

// The least time in which a call's arithmetic, and its traffic, could be done. 0: no ceiling.
double ComputeFloorUs(const Ceilings& ceilings, const CallSamples& call, DType compute_dtype);
double MemoryFloorUs(const Ceilings& ceilings, const CallSamples& call);

}  // namespace lamina
