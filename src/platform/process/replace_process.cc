#include "platform/process/replace_process.h"

#include <fcntl.h>
#include <unistd.h>

namespace lamina::platform {

std::error_code ReplaceThisProcess(std::vector<std::string> arguments) {
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);
  execvp(argv[0], argv.data());
  return LastError();
}

std::error_code UseAsStandardInput(const Descriptor& file) {
  const bool worked = lseek(file.get(), 0, SEEK_SET) == 0 &&
                      dup2(file.get(), kStandardInput) == kStandardInput &&
                      fcntl(kStandardInput, F_SETFD, 0) == 0;
  return worked ? std::error_code() : LastError();
}

}  // namespace lamina::platform
