#include "import/tflite/encoding.h"

namespace lamina::tflite {

void WriteEncodings(const std::vector<Encoding>& encodings, Attributes& attributes) {
  std::vector<int64_t> headers;
  std::vector<float> scales;
  std::vector<int64_t> zero_points;
  for (const Encoding& encoding : encodings) {
    headers.insert(headers.end(), {std::ssize(encoding.scales), encoding.axis, encoding.block_size,
                                   encoding.is_complex ? 1 : 0, encoding.is_only_storage ? 1 : 0});
    scales.insert(scales.end(), encoding.scales.begin(), encoding.scales.end());
    zero_points.insert(zero_points.end(), encoding.zero_points.begin(), encoding.zero_points.end());
  }
  attributes.Set("encodings", std::move(headers));
  attributes.Set("scales", std::move(scales));
  attributes.Set("zero_points", std::move(zero_points));
}

std::vector<Encoding> ReadEncodings(const Attributes& attributes) {
  constexpr size_t kHeaderSize = 5;
  auto scales = attributes.Floats("scales").begin();
  auto zero_points = attributes.Ints("zero_points").begin();
  std::vector<Encoding> encodings;
  for (auto header = attributes.Ints("encodings"); !header.empty();
       header = header.subspan(kHeaderSize)) {
    const int64_t count = header[0];
    encodings.push_back({.scales = {scales, scales + count},
                         .zero_points = {zero_points, zero_points + count},
                         .axis = header[1],
                         .block_size = header[2],
                         .is_complex = header[3] != 0,
                         .is_only_storage = header[4] != 0});
    scales += count;
    zero_points += count;
  }
  return encodings;
}

}  // namespace lamina::tflite
