#pragma once

// vec.h for any processor. It has AVX-512's width and register count, so it runs the same tiles,
// and tests reach them on machines without AVX-512.

#include <cmath>
#include <cstring>
#include <utility>

#define LAMINA_SIMD_BEGIN namespace lamina::cpu::portable {
#define LAMINA_SIMD_END }

LAMINA_SIMD_BEGIN

inline constexpr int kLanes = 16;
inline constexpr int kRegisters = 32;

// Four lanes is the width that compilers turn into good code everywhere.
using Quad = float __attribute__((vector_size(16)));
using IntQuad = int32_t __attribute__((vector_size(16)));
using UintQuad = uint32_t __attribute__((vector_size(16)));

template <typename Part>
struct Quads {
  Part a, b, c, d;
};
using Vec = Quads<Quad>;
using Mask = Quads<IntQuad>;

template <typename Function, typename... Operands>
inline auto EachQuad(const Function& function, const Operands&... operands) {
  return Quads<decltype(function(operands.a...))>{function(operands.a...), function(operands.b...),
                                                  function(operands.c...), function(operands.d...)};
}

inline Vec operator+(const Vec& x, const Vec& y) {
  return {x.a + y.a, x.b + y.b, x.c + y.c, x.d + y.d};
}
inline Vec operator-(const Vec& x, const Vec& y) {
  return {x.a - y.a, x.b - y.b, x.c - y.c, x.d - y.d};
}
inline Vec operator*(const Vec& x, const Vec& y) {
  return {x.a * y.a, x.b * y.b, x.c * y.c, x.d * y.d};
}
inline Vec operator/(const Vec& x, const Vec& y) {
  return {x.a / y.a, x.b / y.b, x.c / y.c, x.d / y.d};
}
inline Vec& operator+=(Vec& x, const Vec& y) { return x = x + y; }
inline Vec& operator-=(Vec& x, const Vec& y) { return x = x - y; }
inline Vec& operator*=(Vec& x, const Vec& y) { return x = x * y; }
inline Vec& operator/=(Vec& x, const Vec& y) { return x = x / y; }

inline Vec Zero() { return {Quad{}, Quad{}, Quad{}, Quad{}}; }
inline Vec Splat(float x) {
  const Quad quad = {x, x, x, x};
  return {quad, quad, quad, quad};
}

inline Quad LoadQuad(const float* from) {
  Quad quad;
  std::memcpy(&quad, from, sizeof(quad));
  return quad;
}
inline Vec Load(const float* from) {
  return {LoadQuad(from), LoadQuad(from + 4), LoadQuad(from + 8), LoadQuad(from + 12)};
}
inline void Store(const Vec& v, float* to) { std::memcpy(to, &v, sizeof(v)); }

inline Vec LoadFirst(const float* from, int64_t count) {
  if (count >= kLanes) return Load(from);
  float lanes[kLanes] = {};
  std::copy_n(from, count, lanes);
  return Load(lanes);
}
inline void StoreFirst(const Vec& v, float* to, int64_t count) {
  if (count >= kLanes) return Store(v, to);
  float lanes[kLanes];
  Store(v, lanes);
  std::copy_n(lanes, count, to);
}

inline Vec MulAdd(const Vec& a, const Vec& b, const Vec& c) { return a * b + c; }
inline Vec NegMulAdd(const Vec& a, const Vec& b, const Vec& c) { return c - a * b; }

inline Vec Min(const Vec& a, const Vec& b) {
  return EachQuad([](Quad x, Quad y) { return x < y ? x : y; }, a, b);
}
inline Vec Max(const Vec& a, const Vec& b) {
  return EachQuad([](Quad x, Quad y) { return x > y ? x : y; }, a, b);
}

inline Vec CopySign(const Vec& magnitude, const Vec& sign) {
  const auto combine = [](Quad x, Quad y) {
    return reinterpret_cast<Quad>((reinterpret_cast<UintQuad>(x) & 0x7FFFFFFFU) |
                                  (reinterpret_cast<UintQuad>(y) & 0x80000000U));
  };
  return EachQuad(combine, magnitude, sign);
}
inline Vec Abs(const Vec& x) { return CopySign(x, Zero()); }
inline Vec Neg(const Vec& x) { return {-x.a, -x.b, -x.c, -x.d}; }

inline Mask Less(const Vec& a, const Vec& b) {
  return EachQuad([](Quad x, Quad y) { return x < y; }, a, b);
}
inline Mask LessEqual(const Vec& a, const Vec& b) {
  return EachQuad([](Quad x, Quad y) { return x <= y; }, a, b);
}
inline Mask Equal(const Vec& a, const Vec& b) {
  return EachQuad([](Quad x, Quad y) { return x == y; }, a, b);
}
inline Mask IsNan(const Vec& x) {
  return EachQuad([](IntQuad ordered) { return ~ordered; }, Equal(x, x));
}
inline Mask FirstLanes(int64_t count) {
  constexpr Vec kIndices = {{0, 1, 2, 3}, {4, 5, 6, 7}, {8, 9, 10, 11}, {12, 13, 14, 15}};
  return Less(kIndices, Splat(static_cast<float>(count)));
}
inline bool AnyLane(const Mask& mask) {
  const IntQuad any = mask.a | mask.b | mask.c | mask.d;
  return (any[0] | any[1] | any[2] | any[3]) != 0;
}
inline Vec Select(const Mask& mask, const Vec& yes, const Vec& no) {
  return EachQuad([](IntQuad chosen, Quad x, Quad y) { return chosen ? x : y; }, mask, yes, no);
}

inline Vec Round(const Vec& x) {
  // From 2^23 on, every float is whole.
  const Vec whole = Splat(0x1p23f);
  const Vec magnitude = Abs(x);
  return Select(Less(magnitude, whole), CopySign(magnitude + whole - whole, x), x);
}
inline Vec Floor(const Vec& x) {
  const Vec nearest = Round(x);
  return Select(Less(x, nearest), nearest - Splat(1), nearest);
}
inline Vec Ceil(const Vec& x) { return Neg(Floor(Neg(x))); }

inline Vec Sqrt(const Vec& x) {
  float lanes[kLanes];
  Store(x, lanes);
  for (float& lane : lanes) lane = std::sqrt(lane);
  return Load(lanes);
}

inline float SumOfLanes(const Vec& v) {
  const Quad sum = (v.a + v.b) + (v.c + v.d);
  return (sum[0] + sum[1]) + (sum[2] + sum[3]);
}
inline float MaxOfLanes(const Vec& v) {
  float lanes[kLanes];
  Store(v, lanes);
  return *std::max_element(lanes, lanes + kLanes);
}
inline float MinOfLanes(const Vec& v) { return -MaxOfLanes(Neg(v)); }

inline Vec Ldexp(const Vec& x, const Vec& exponent) {
  // Adding 2^23 leaves the biased exponent in the low bits.
  const auto to_power = [](Quad biased) {
    return reinterpret_cast<Quad>(reinterpret_cast<UintQuad>(biased) << 23);
  };
  return x * EachQuad(to_power, exponent + Splat(0x1p23f + 127));
}

inline Vec SplatPair(const float* from) {
  const Quad quad = {from[0], from[1], from[0], from[1]};
  return {quad, quad, quad, quad};
}
inline Vec SplatWithZeros(float x) {
  const Quad quad = {x, 0, x, 0};
  return {quad, quad, quad, quad};
}

inline Vec ZipLower(const Vec& x, const Vec& y) {
  return {
      __builtin_shufflevector(x.a, y.a, 0, 4, 1, 5), __builtin_shufflevector(x.a, y.a, 2, 6, 3, 7),
      __builtin_shufflevector(x.b, y.b, 0, 4, 1, 5), __builtin_shufflevector(x.b, y.b, 2, 6, 3, 7)};
}
inline Vec ZipUpper(const Vec& x, const Vec& y) {
  return ZipLower({x.c, x.d, x.a, x.b}, {y.c, y.d, y.a, y.b});
}
inline Vec SumPairs(const Vec& x, const Vec& y) {
  const auto sum = [](Quad low, Quad high) {
    return __builtin_shufflevector(low, high, 0, 2, 4, 6) +
           __builtin_shufflevector(low, high, 1, 3, 5, 7);
  };
  return {sum(x.a, x.b), sum(x.c, x.d), sum(y.a, y.b), sum(y.c, y.d)};
}

inline void StoreInterleaved(const Vec& a, const Vec& b, const Vec& c, float* to) {
  float planes[3][kLanes];
  Store(a, planes[0]);
  Store(b, planes[1]);
  Store(c, planes[2]);
  for (int lane = 0; lane < kLanes; ++lane) {
    for (const auto& plane : planes) *to++ = plane[lane];
  }
}

inline void Transpose(Vec (&rows)[kLanes]) {
  float square[kLanes][kLanes];
  std::memcpy(square, rows, sizeof(square));
  for (int row = 0; row < kLanes; ++row) {
    for (int column = 0; column < row; ++column) {
      std::swap(square[row][column], square[column][row]);
    }
  }
  std::memcpy(rows, square, sizeof(square));
}

LAMINA_SIMD_END
