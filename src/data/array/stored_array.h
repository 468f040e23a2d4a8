#pragma once

#include <functional>
#include <optional>

#include "base/watched_file.h"
#include "session/npy.h"

namespace lamina {

// Bytes that are fetched a stretch at a time, so that they never all have to be in memory.
struct StoredBytes {
  int64_t size = 0;
  std::function<SharedBytes(int64_t offset, int64_t size)> read;
};

StoredBytes BytesInFile(const std::shared_ptr<const WatchedFile>& file, int64_t offset,
                        int64_t size);

// An array whose first axis can be read in parts.
class StoredArray {
 public:
  explicit StoredArray(StoredBytes npy);
  explicit StoredArray(const Tensor& whole);

  DType dtype() const { return header_.dtype; }
  const Shape& shape() const { return header_.shape; }

  Tensor Whole();
  Tensor Rows(int64_t first, int64_t count);

 private:
  StoredBytes bytes_;
  NpyHeader header_;
  int64_t header_bytes_ = 0;
  std::optional<Tensor> whole_;
};

}  // namespace lamina
