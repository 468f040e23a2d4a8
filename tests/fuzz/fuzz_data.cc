#include "data/image/image_file.h"
#include "fuzzing.h"
#include "lamina/data.h"
#include "platform/io/files.h"

void Fuzz(std::string_view input) {
  if (lamina::LooksLikeImage(input)) return static_cast<void>(lamina::CheckImageFile(input));
  using lamina::DType;
  const auto [file, error] = lamina::platform::CreateMemoryFile();
  if (error || lamina::platform::WriteAll(file.get(), std::as_bytes(std::span(input)))) return;
  const std::vector<lamina::PortInfo> inputs = {{"image", DType::kFloat32, {1, 3, 4, 5}},
                                                {"sound", DType::kFloat32, {1, 16}}};
  const auto samples = lamina::OpenSamples({fmt::format("/proc/self/fd/{}", file.get())}, inputs);
  samples->Read(samples->size() - 1);
  samples->Read(0);
}
