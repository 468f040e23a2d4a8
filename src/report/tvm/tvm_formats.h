#pragma once

// A static program in the formats of TVM's graph executor. Shapes are in the ONNX layout.

#include <string>
#include <vector>

#include "program/program.h"

namespace lamina {

// An input, a weight or a call. TVM calls each of a node's outputs an entry.
struct TvmNode {
  std::string name;
  CallId call = -1;  // -1 for an input or a weight.
  std::vector<TensorId> entries;
};

// In the order of the graph JSON.
std::vector<TvmNode> TvmNodes(const ProgramDef& program);

std::string TvmGraphJson(const ProgramDef& program);
std::string TvmDebugGraphJson(const ProgramDef& program);  // _tvmdbg_graph_dump.json
std::string TvmMetadataJson(const ProgramDef& program);

// _tvmdbg_execution_trace.json: the calls' mean times, by CallId, laid end to end.
std::string TvmDebugTraceJson(const ProgramDef& program, const std::vector<double>& time_us);

}  // namespace lamina
