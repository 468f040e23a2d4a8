#include "base/process/python.h"

#include <cstdlib>

#include "base/error.h"
#include "platform/io/files.h"
#include "platform/process/replace_process.h"
#include "platform/process/shared_library.h"

namespace lamina {
namespace {

std::vector<std::string> PythonInterpreters() {
  const char* chosen = std::getenv("LAMINA_PYTHON");
  if (chosen != nullptr && *chosen != '\0') return {chosen};
  // A build folder has a script that knows where the package was built.
  if (const auto program = platform::ProgramPath()) return {*program + "-python", "python3"};
  return {"python3"};
}

}  // namespace

std::string BecomePython(std::vector<std::string> arguments,
                         std::optional<std::string_view> input) {
  platform::Result<platform::Descriptor> file;
  if (input) {
    file = platform::CreateMemoryFile();
    std::error_code error = file.error;
    if (!error) error = platform::WriteAll(file.value.get(), std::as_bytes(std::span(*input)));
    if (!error) error = platform::UseAsStandardInput(file.value);
    if (error) ThrowDevice("cannot pass the input on to Python: {}", error.message());
  }
  arguments.insert(arguments.begin(), "");
  std::error_code error;
  for (const std::string& interpreter : PythonInterpreters()) {
    arguments.front() = interpreter;
    error = platform::ReplaceThisProcess(arguments);
  }
  return fmt::format("{}: {}", arguments.front(), error.message());
}

}  // namespace lamina
