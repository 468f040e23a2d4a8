// The casts that models apply to large tensors: images, masks, indices and float16 interfaces.

#include <bit>

#include "kernels/cpu/elementwise/kernels.h"
#include "kernels/cpu/shares.h"

namespace lamina::cpu {
namespace {

constexpr uint32_t kHalfExponentShift = (127 - 15) << 23;  // The difference between the biases.

// These two choose with masks rather than branches, so that the compiler vectorises them.
inline uint32_t ChooseBits(bool condition, uint32_t yes, uint32_t no) {
  const uint32_t mask = -static_cast<uint32_t>(condition);
  return (yes & mask) | (no & ~mask);
}

inline float WidenHalf(uint16_t half) {
  const int32_t magnitude = half & 0x7FFF;
  const uint32_t normal = (static_cast<uint32_t>(magnitude) << 13) + kHalfExponentShift;
  const auto tiny = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  const uint32_t bits = ChooseBits(magnitude >= 0x7C00, normal + kHalfExponentShift,
                                   ChooseBits(magnitude < 0x400, tiny, normal));
  return std::bit_cast<float>(bits | (half & 0x8000U) << 16);
}

inline uint16_t NarrowToHalf(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7FFFFFFF;
  const auto size = static_cast<int32_t>(magnitude);
  const uint32_t normal = (magnitude - kHalfExponentShift + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  // Next to 0.5, floats are as far apart as the smallest halves, so the sum does the rounding.
  const uint32_t tiny = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7FF;
  const uint32_t huge = ChooseBits(size > 0x7F800000, 0x7E00, 0x7C00);
  const uint32_t half =
      ChooseBits(size >= std::bit_cast<int32_t>(0x1p16F), huge,
                 ChooseBits(size < std::bit_cast<int32_t>(0x1p-14F), tiny, normal));
  return static_cast<uint16_t>(half | (bits >> 16 & 0x8000));
}

template <typename From, typename To>
To PlainCast(From value) {
  return static_cast<To>(value);
}

template <typename From, typename To>
To TruthOf(From value) {
  return static_cast<To>(value != 0);
}

template <typename From, typename To, To (*kConvert)(From)>
void CastRun(const void* __restrict from, void* __restrict to, int64_t count) {
  const auto* source = static_cast<const From*>(from);
  auto* target = static_cast<To*>(to);
  constexpr int kChunk = 16;  // At -O2, only a loop with a fixed count is vectorised.
  for (; count >= kChunk; count -= kChunk, source += kChunk, target += kChunk) {
    for (int index = 0; index < kChunk; ++index) target[index] = kConvert(source[index]);
  }
  for (int index = 0; index < count; ++index) target[index] = kConvert(source[index]);
}

struct TunedCast {
  DType from;
  DType to;
  void (*run)(const void* from, void* to, int64_t count);
};

template <typename From, typename To>
constexpr TunedCast kPlainCast = {DTypeOf<From>(), DTypeOf<To>(),
                                  CastRun<From, To, PlainCast<From, To>>};

constexpr TunedCast kTunedCasts[] = {
    kPlainCast<uint8_t, float>,
    kPlainCast<int8_t, float>,
    kPlainCast<int16_t, float>,
    kPlainCast<int32_t, float>,
    kPlainCast<int64_t, float>,
    kPlainCast<int32_t, int64_t>,
    kPlainCast<int64_t, int32_t>,
    {DType::kBool, DType::kFloat32, CastRun<uint8_t, float, TruthOf<uint8_t, float>>},
    {DType::kBool, DType::kInt64, CastRun<uint8_t, int64_t, TruthOf<uint8_t, int64_t>>},
    {DType::kInt64, DType::kBool, CastRun<int64_t, uint8_t, TruthOf<int64_t, uint8_t>>},
    {DType::kFloat16, DType::kFloat32, CastRun<uint16_t, float, WidenHalf>},
    {DType::kFloat32, DType::kFloat16, CastRun<float, uint16_t, NarrowToHalf>},
};

const TunedCast* FindTunedCast(const Operation& op) {
  for (const TunedCast& cast : kTunedCasts) {
    if (cast.from == op.input(0).dtype && cast.to == op.output(0).dtype) return &cast;
  }
  return nullptr;
}

class CastKernel final : public Kernel {
 public:
  CastKernel(const Operation& op, const PrepareOptions& /*options*/)
      : cast_(*FindTunedCast(op)),
        count_(op.output(0).count()),
        from_size_(ElementSize(cast_.from)),
        to_size_(ElementSize(cast_.to)) {}

  void Run(const Operation& op, const RunContext& context) const override {
    ForEachShare(context.pool, count_, kMinShareElements, kAlignment,
                 [&](int64_t begin, int64_t end, int) {
                   cast_.run(op.input(0).as<std::byte>() + begin * from_size_,
                             op.output(0).as<std::byte>() + begin * to_size_, end - begin);
                 });
  }

 private:
  TunedCast cast_;
  int64_t count_;
  int64_t from_size_;
  int64_t to_size_;
};

}  // namespace

bool HasTunedCast(const Operation& op) { return FindTunedCast(op) != nullptr; }

std::unique_ptr<Kernel> PrepareCast(const Operation& op, const PrepareOptions& options) {
  return Prepare<CastKernel>(op, options);
}

}  // namespace lamina::cpu
