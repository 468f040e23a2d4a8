#pragma once

#include "session/session.h"

namespace lamina {

// Runs once, and passes copies of the calls' outputs to `sink`. The copies lie outside the arena,
// so the run computes exactly what it would otherwise. Calls that run strip by strip are put
// together again, and calls that the plan made aliases are reported like any other.
void RunAndCapture(Executor& executor, std::span<const TensorView> inputs,
                   const CaptureOptions& options, CaptureSink sink, const StopSignal& stop);

}  // namespace lamina
