#pragma once

#include "import/tflite/builtins/builtin.h"
#include "import/tflite/model_file.h"

namespace lamina::tflite {

// An attribute for each option that `layout` names. One that the file omits has its default.
Attributes ReadOptions(ModelFile& file, const schema::Operator& op, const OptionLayout& layout);

}  // namespace lamina::tflite
