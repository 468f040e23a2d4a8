#include "compiler/compile.h"
#include "fuzzing.h"
#include "import/tflite/import.h"

void Fuzz(std::string_view input) {
  using namespace lamina;
  VerifyAndRun(Compile(ImportTflite(CopyBytes(input), ""), {}));
}
