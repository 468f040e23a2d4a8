#pragma once

#include <map>
#include <set>
#include <string>

#include "fit/layers/weighted_layers.h"

namespace lamina::fit {

// Which tensors of the main graph a choice turns into bytes.
struct ByteRegions {
  // By name. Each has the name of the tensor whose range it takes: steps that only move values keep
  // one quantiser on both sides, so that the conversions around them cancel.
  std::map<std::string, std::string> range_sources;
  std::set<const Node*> readers;  // The nodes that read those as bytes.
};

ByteRegions FindByteRegions(Model& model, const Layers& layers, const Choice& choice);

}  // namespace lamina::fit
