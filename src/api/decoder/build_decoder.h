#pragma once

#include "api/source_impl.h"
#include "base/tensor/decoder_ports.h"
#include "compiler/compile_options.h"

namespace lamina {

bool AsksForDecoder(const BuildOptions& options);

// Fills in the plan, and what else a decoder needs. Throws unless the model is one.
void PlanDecoder(const Source& source, CompileOptions& options);

// The most tokens of one run, unless a budget asks for fewer.
int64_t UsualChunk(const DecoderPorts& ports, int64_t context);

// Throws unless a program that is already compiled is the decoder that the options ask for.
void CheckCompiledDecoder(const Program& program, const BuildOptions& options);

}  // namespace lamina
