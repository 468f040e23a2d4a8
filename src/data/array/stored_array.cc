#include "data/array/stored_array.h"

#include <algorithm>

#include "base/error.h"

namespace lamina {

StoredBytes BytesInFile(const std::shared_ptr<const WatchedFile>& file, int64_t offset,
                        int64_t size) {
  return {size, [file, offset](int64_t first, int64_t count) {
            const SharedBytes wanted{file->contents().bytes.subspan(offset + first, count)};
            SharedBytes copy =
                file->Maps(wanted.bytes) ? file->CopyOf(wanted.bytes) : CopyBytes(wanted.text());
            file->RequireUnchanged();
            return copy;
          }};
}

StoredArray::StoredArray(StoredBytes npy) : bytes_(std::move(npy)) {
  constexpr int64_t kLongestHeader = 1 << 16;
  const SharedBytes start = bytes_.read(0, std::min(bytes_.size, kLongestHeader));
  std::string_view rest = start.text();
  header_ = TakeNpyHeader(rest);
  header_bytes_ = std::ssize(start.bytes) - std::ssize(rest);
  header_.RequireElements(bytes_.size - header_bytes_);
}

StoredArray::StoredArray(const Tensor& whole)
    : header_{.dtype = whole.dtype(), .shape = whole.shape()}, whole_(whole) {}

Tensor StoredArray::Whole() {
  if (!whole_) whole_ = NpyElements(header_, bytes_.read(header_bytes_, header_.element_bytes()));
  return *whole_;
}

Tensor StoredArray::Rows(int64_t first, int64_t count) {
  NpyHeader part = header_;
  part.shape[0] = count;
  // In Fortran's order, each row is spread over the whole file.
  if (whole_ || header_.fortran_order) {
    const Tensor whole = Whole();
    return Tensor::Copy(
        dtype(), part.shape,
        static_cast<const std::byte*>(whole.data()) + whole.size_bytes() / shape()[0] * first);
  }
  const int64_t offset = header_.element_bytes() / shape()[0] * first;
  return NpyElements(part, bytes_.read(header_bytes_ + offset, part.element_bytes()));
}

}  // namespace lamina
