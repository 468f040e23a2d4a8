#include "platform/process/arguments.h"

#include <getopt.h>

#include <string_view>

namespace lamina::platform {

std::vector<Argument> ReadArguments(int argc, char** argv, std::span<const LongOption> options) {
  constexpr int kFirstCode = 256;  // Above those of short options.
  std::vector<option> table;
  int help_code = '?';
  for (const LongOption& known : options) {
    const int code = kFirstCode + static_cast<int>(table.size());
    table.push_back(
        {known.name, known.takes_value ? required_argument : no_argument, nullptr, code});
    if (std::string_view(known.name) == "help") help_code = code;
  }
  table.push_back({});

  std::vector<Argument> arguments;
  for (int code = 0; (code = getopt_long(argc, argv, ":h", table.data(), nullptr)) != -1;) {
    if (code == 'h') code = help_code;
    if (code >= kFirstCode) {
      arguments.push_back({Argument::Kind::kOption, static_cast<size_t>(code - kFirstCode),
                           optarg != nullptr ? optarg : ""});
    } else {
      const auto kind =
          code == ':' ? Argument::Kind::kOptionWithoutValue : Argument::Kind::kUnknownOption;
      arguments.push_back({kind, 0, argv[optind - 1]});
    }
  }
  for (int index = optind; index < argc; ++index) {
    arguments.push_back({Argument::Kind::kOperand, 0, argv[index]});
  }
  return arguments;
}

}  // namespace lamina::platform
