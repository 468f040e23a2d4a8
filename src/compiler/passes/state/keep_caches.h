#pragma once

#include "base/tensor/carried_pairs.h"
#include "compiler/passes/state/decoder_plan.h"
#include "graph/graph.h"

namespace lamina {

// Gives each of a decoder's caches a fixed capacity, and adds it to `states`. New rows are written
// into it, and attention reads it where it lies. Any other reader gets a copy of the filled rows.
// It comes after attention is recognised. `cache_length` is from BindDecoderInputs.
void KeepCaches(Model& model, const DecoderPlan& plan, Value* cache_length,
                std::vector<State>& states);

}  // namespace lamina
