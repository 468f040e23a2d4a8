// The casts that models apply to large tensors: images, masks, indices and float16 interfaces.

#include "kernels/cpu/elementwise/kernels.h"
#include "kernels/cpu/shares.h"
#include "kernels/cpu/simd/half_bits.h"

namespace lamina::cpu {
namespace {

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
