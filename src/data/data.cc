#include "lamina/data.h"

#include <filesystem>

#include "base/error.h"
#include "base/options/named_value.h"
#include "base/stop_signal.h"
#include "base/tensor/ports.h"
#include "data/data_file.h"
#include "data/folder_samples.h"
#include "platform/io/files.h"

namespace lamina {
namespace {

bool IsDataFolder(const std::string& path) { return platform::StatusOf(path).value.is_folder; }

auto NamingPath(const std::string& path, const Control& control, const auto& read) {
  const StopSignal stop(0, control.interrupted);
  const StopScope polled(stop);
  try {
    return read();
  } catch (const Error& error) {
    RethrowWithContext(error, path);
  }
}

LabelledSource OpenData(const std::string& text, const std::vector<PortInfo>& inputs,
                        const ReaderOptions& options) {
  const PortInfo* named = InputNamedBy(text, inputs);
  const size_t equals = text.find('=');
  std::error_code absent;
  if (named == nullptr && equals != std::string::npos && !std::filesystem::exists(text, absent)) {
    FindPort(inputs, text.substr(0, equals), "input");  // It throws.
  }
  const std::string path = named != nullptr ? text.substr(named->name.size() + 1) : text;
  if (path.empty()) ThrowInvalid("'{}' names no file or folder", text);
  const std::vector<PortInfo> wanted = named != nullptr ? std::vector{*named} : inputs;
  if (IsDataFolder(path)) {
    return {path, NamingPath(path, options.control,
                             [&] { return OpenFolderSamples(path, wanted, options); })};
  }
  const DataFile file(path);
  return {path,
          NamingPath(path, options.control, [&] { return file.OpenSamples(wanted, options); })};
}

}  // namespace

Tensor ReadInput(const std::string& path, const PortInfo& input, const DataOptions& options) {
  const ReaderOptions checked(options);
  const DataFile file(path);
  return NamingPath(path, options.control, [&] { return file.ReadInput(input, checked); });
}

Tensor ReadInputSequence(const std::string& path, const PortInfo& input,
                         const DataOptions& options) {
  const ReaderOptions checked(options);
  if (IsDataFolder(path)) {
    return NamingPath(path, options.control, [&] {
      return StackSamples(*OpenFolderSamples(path, {input}, checked), input.name);
    });
  }
  const DataFile file(path);
  return NamingPath(path, options.control, [&] { return file.ReadSequence(input, checked); });
}

std::unique_ptr<Samples> OpenSamples(const std::vector<std::string>& data,
                                     const std::vector<PortInfo>& inputs,
                                     const DataOptions& options) {
  if (data.empty()) ThrowInvalid("no data is given");
  if (inputs.empty()) ThrowInvalid("data is given, but the model has no input that needs any");
  const ReaderOptions checked(options);
  std::vector<LabelledSource> parts;
  parts.reserve(data.size());
  for (const std::string& text : data) parts.push_back(OpenData(text, inputs, checked));
  return SideBySide(std::move(parts));
}

}  // namespace lamina
