#include "ops/numbers.h"

#include <algorithm>

namespace lamina {
namespace {

// A stored bool. Any byte but 0 is true, since tensors from outside may hold any byte.
struct BoolByte {
  uint8_t byte;
};

template <typename Body>
void DispatchStored(DType dtype, const Body& body) {
  if (dtype == DType::kBool) {
    body(BoolByte{});
  } else if (dtype == DType::kFloat16) {
    body(Float16{});
  } else if (dtype == DType::kBFloat16) {
    body(BFloat16{});
  } else {
    DispatchNumber(dtype, body);
  }
}

template <typename To, typename From>
To ConvertNumber(From value) {
  if constexpr (std::is_same_v<From, BoolByte>) {
    return value.byte != 0 ? 1 : 0;
  } else if constexpr (std::is_same_v<From, Float16> || std::is_same_v<From, BFloat16>) {
    return ConvertNumber<To>(ToFloat(value));
  } else if constexpr (std::is_same_v<To, BoolByte>) {
    return {value != 0};
  } else if constexpr (std::is_same_v<To, Float16>) {
    return ToFloat16(static_cast<double>(value));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return ToBFloat16(static_cast<double>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    return IsNan(value) ? 0 : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace

template <typename Wide>
void LoadNumbers(const TensorView& tensor, int64_t offset, int64_t step, std::span<Wide> values) {
  if constexpr (std::is_same_v<Wide, double>) {
    // The commonest case, in pieces of a fixed size, which the compiler vectorises.
    constexpr size_t kPiece = 16;
    for (; tensor.dtype == DType::kFloat32 && step == 1 && values.size() >= kPiece;
         offset += kPiece) {
      std::copy_n(tensor.as<float>() + offset, kPiece, values.data());
      values = values.subspan(kPiece);
    }
  }
  DispatchStored(tensor.dtype, [&]<typename T>(T) {
    const T* const stored = tensor.as<T>();
    const int64_t stride = step;
    int64_t index = offset;
    for (Wide& value : values) {
      value = ConvertNumber<Wide>(stored[index]);
      index += stride;
    }
  });
}

template <typename Wide>
void StoreNumbers(const TensorView& tensor, int64_t offset, int64_t step, std::span<Wide> values) {
  DispatchStored(tensor.dtype, [&]<typename T>(T) {
    T* const stored = tensor.as<T>();
    const int64_t stride = step;
    int64_t index = offset;
    for (const Wide value : values) {
      stored[index] = ConvertNumber<T>(value);
      index += stride;
    }
  });
}

void ForEachBlock(const Shape& shape, std::span<const Shape> strides, BlockVisitor body) {
  int64_t done = 0;
  ForEachRun(shape, strides, [&](const StridedRun& run) {
    StridedRun block = run;
    for (int64_t start = 0; start < run.length; start += kNumberBlock) {
      block.length = std::min(kNumberBlock, run.length - start);
      for (int operand = 0; operand < std::ssize(strides); ++operand) {
        block.offset[operand] = run.At(operand, start);
      }
      body(block, done);
      done += block.length;
    }
  });
}

template <typename Wide>
void TransformNumbers(const TensorView& from, const TensorView& to,
                      FunctionRef<void(std::span<Wide>)> transform) {
  NumberBlock<Wide> block;
  const int64_t count = to.count();
  for (int64_t start = 0; start < count; start += kNumberBlock) {
    const std::span<Wide> values(block.data(), std::min(kNumberBlock, count - start));
    LoadNumbers(from, start, 1, values);
    transform(values);
    StoreNumbers(to, start, 1, values);
  }
}

template void LoadNumbers(const TensorView&, int64_t, int64_t, std::span<double>);
template void LoadNumbers(const TensorView&, int64_t, int64_t, std::span<int64_t>);
template void LoadNumbers(const TensorView&, int64_t, int64_t, std::span<uint64_t>);
template void StoreNumbers(const TensorView&, int64_t, int64_t, std::span<double>);
template void StoreNumbers(const TensorView&, int64_t, int64_t, std::span<int64_t>);
template void StoreNumbers(const TensorView&, int64_t, int64_t, std::span<uint64_t>);
template void TransformNumbers(const TensorView&, const TensorView&,
                               FunctionRef<void(std::span<double>)>);
template void TransformNumbers(const TensorView&, const TensorView&,
                               FunctionRef<void(std::span<int64_t>)>);
template void TransformNumbers(const TensorView&, const TensorView&,
                               FunctionRef<void(std::span<uint64_t>)>);

}  // namespace lamina
