#include "compiler/compile.h"
#include "fuzzing.h"
#include "import/onnx/import.h"

void Fuzz(std::string_view input) {
  using namespace lamina;
  VerifyAndRun(Compile(ImportOnnx(CopyBytes(input), ""), {}));
}
