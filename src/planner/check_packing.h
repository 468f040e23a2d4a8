#pragma once

#include <string>

#include "base/function_ref.h"
#include "planner/packing.h"

namespace lamina {

// Throws unless every block is aligned, lies where it was pinned and inside [0, capacity), and
// shares no byte with a block that is alive at the same time. It shares no logic with the packer.
void CheckPacking(std::span<const Block> blocks, std::span<const int64_t> offsets, int64_t capacity,
                  FunctionRef<std::string(size_t block)> name_of);

}  // namespace lamina
