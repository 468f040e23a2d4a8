#include "import/tflite/sparse.h"

#include <algorithm>

#include "base/tensor/shape.h"

namespace lamina::tflite {
namespace {

// An axis of the tensor in units of blocks, or an axis inside a block.
struct Level {
  int64_t size = 0;
  int64_t stride = 0;  // In the dense tensor.
  bool is_compressed = false;
  std::vector<int64_t> segments;  // For each entry of the level above, where its indices begin.
  std::vector<int64_t> indices;
};

void RequireSound(bool holds) {
  if (!holds) ThrowInvalid("its sparse layout is damaged");
}

std::vector<int64_t> ReadIndexList(ModelFile& file, schema::IndexList type, const void* table) {
  RequireSound(table != nullptr);
  if (type == schema::IndexList::Ints) {
    return file.List<int64_t>(static_cast<const schema::Ints*>(table)->values());
  }
  if (type == schema::IndexList::Shorts) {
    return file.List<int64_t>(static_cast<const schema::Shorts*>(table)->values());
  }
  RequireSound(type == schema::IndexList::Bytes);
  return file.List<int64_t>(static_cast<const schema::Bytes*>(table)->values());
}

// In the order of traversal.
std::vector<Level> ReadLevels(ModelFile& file, const schema::Sparsity& sparsity,
                              const Shape& shape) {
  const std::vector<int64_t> order = file.List<int64_t>(sparsity.traversal_order());
  const std::vector<int64_t> blocked_axes = file.List<int64_t>(sparsity.block_map());
  RequireSound(std::ssize(blocked_axes) <= shape.rank() &&
               std::ssize(order) == shape.rank() + std::ssize(blocked_axes));
  std::vector<Level> levels(order.size());
  const auto position_of = [&order](int64_t axis) {
    const auto found = std::find(order.begin(), order.end(), axis);
    RequireSound(found != order.end());
    return found - order.begin();
  };
  const Shape strides = DenseStrides(shape);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    levels[position_of(axis)] = {shape[axis], strides[axis]};
  }
  for (int64_t block = 0; block < std::ssize(blocked_axes); ++block) {
    RequireSound(blocked_axes[block] < shape.rank());
    Level& outer = levels[position_of(blocked_axes[block])];
    const int64_t inner = position_of(shape.rank() + block);
    const int64_t size = At(sparsity.levels(), inner, "sparse level").dense_size();
    RequireSound(size > 0 && outer.size % size == 0);
    levels[inner] = {size, outer.stride};
    outer = {outer.size / size, outer.stride * size};
  }
  for (int64_t index = 0; index < std::ssize(levels); ++index) {
    const schema::SparseLevel& stored = At(sparsity.levels(), index, "sparse level");
    if (!stored.is_compressed()) continue;
    levels[index].is_compressed = true;
    levels[index].segments = ReadIndexList(file, stored.segments_type(), stored.segments());
    levels[index].indices = ReadIndexList(file, stored.indices_type(), stored.indices());
  }
  return levels;
}

// Writes what lies below one entry of the level above. The last level's entries are elements.
void Scatter(std::span<const Level> levels, int64_t entry, int64_t offset,
             std::span<const std::byte> elements, Tensor& dense) {
  if (levels.empty()) {
    const int64_t size = ElementSize(dense.dtype());
    RequireSound(entry < std::ssize(elements) / size);
    std::memcpy(static_cast<std::byte*>(dense.data()) + offset * size, &elements[entry * size],
                size);
    return;
  }
  const Level& level = levels.front();
  if (!level.is_compressed) {
    for (int64_t index = 0; index < level.size; ++index) {
      Scatter(levels.subspan(1), CheckedAdd(CheckedMul(entry, level.size), index),
              offset + index * level.stride, elements, dense);
    }
    return;
  }
  RequireSound(entry + 1 < std::ssize(level.segments));
  const int64_t begin = level.segments[entry];
  const int64_t end = level.segments[entry + 1];
  RequireSound(begin >= 0 && end <= std::ssize(level.indices) && end - begin <= level.size);
  for (int64_t child = begin; child < end; ++child) {
    const int64_t index = level.indices[child];
    RequireSound(index >= 0 && index < level.size);
    Scatter(levels.subspan(1), child, offset + index * level.stride, elements, dense);
  }
}

}  // namespace

Tensor Densify(ModelFile& file, const schema::Sparsity& sparsity,
               std::span<const std::byte> elements, DType dtype, const Shape& shape) {
  file.CountUnfolded(ByteSize(dtype, shape));
  Tensor dense = Tensor::Zeros(dtype, shape);
  Scatter(ReadLevels(file, sparsity, shape), 0, 0, elements, dense);
  return dense;
}

}  // namespace lamina::tflite
