#pragma once

// Compiling a decoder within what its model and its budgets allow. The options have its plan.

#include "api/source_impl.h"
#include "compiler/compile_options.h"

namespace lamina {

using SourceCompiler = Program (*)(const Source& source, const CompileOptions& options);

// Unless a context was asked for, it takes a shorter one than usual if the model does. Under a
// budget for the arena, it takes fewer tokens in a run if need be.
Program CompileDecoder(const Source& source, const CompileOptions& options, SourceCompiler compile);

// The longest context that compiles within the total budget, or 0. It searches from the estimate.
int64_t FindLongestContext(const Source& source, const CompileOptions& options,
                           SourceCompiler compile, int64_t estimate, int64_t cache_bytes_per_token);

}  // namespace lamina
