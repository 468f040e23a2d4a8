#pragma once

#include "lamina/compiler.h"

namespace lamina {

// The options, with each alias of an input or output replaced by that port's own name.
BuildOptions WithOwnPortNames(const Source& source, BuildOptions options);

}  // namespace lamina
