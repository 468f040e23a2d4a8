#pragma once

// A decoder takes some tokens at a time, and gives logits. Its caches are planned states with a row
// for each token of the context. It keeps no count of them: each run is told the length that it is
// to reach, so a smaller one steps back.

#include "program/program.h"

namespace lamina {

// Throws unless the program is a decoder.
const DecoderDef& RequireDecoder(const ProgramDef& program);

int64_t DecoderContext(const ProgramDef& program);  // The most tokens that the cache holds.
int64_t DecoderChunk(const ProgramDef& program);    // The most that one run takes.
int64_t DecoderVocabulary(const ProgramDef& program);
int64_t CacheBytesPerToken(const ProgramDef& program);

// A few lengths from 1 to `context`, evenly spread, for curves.
std::vector<int64_t> SpreadLengths(int64_t context);

// Throws unless the context has room for `added` tokens after `length`.
void CheckRoomInContext(const ProgramDef& program, int64_t length, int64_t added);

// Throws unless ProgramDef::decoder fits the ports and states, which must have been verified.
void VerifyDecoder(const ProgramDef& program);

}  // namespace lamina
