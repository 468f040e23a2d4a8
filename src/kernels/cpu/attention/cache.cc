#include "ops/forms/cache.h"

#include <cstring>

#include "kernels/cpu/attention/kernels.h"
#include "kernels/cpu/attention/routines.h"
#include "kernels/cpu/shares.h"

namespace lamina::cpu {
namespace {

class CacheWriteKernel final : public Kernel {
 public:
  CacheWriteKernel(const Operation& op, const PrepareOptions& options)
      : rows_(op), lines_(op), routines_(SelectCacheRoutines(options.isa)) {}

  void Run(const Operation& op, const RunContext& context) const override {
    const CacheLines lines = lines_.Place(op);
    const TensorView& cache = op.output(0);
    if (cache.data != op.input(0).data)
      std::memcpy(cache.data, op.input(0).data, cache.size_bytes());
    if (lines.count == 0) return;
    // Along the last axis that counts them, lines are evenly spaced.
    const int64_t run = rows_.shape[rows_.line_axes - 1];
    const MatrixStrides strides = {rows_.strides[rows_.line_axes - 1], 1};
    const auto* numbers = op.input(fused::kWrittenRows).as<float>();
    ForEachShare(context.pool, lines.outer * lines.count / run, MinShareItems(run * lines.depth), 1,
                 [&](int64_t begin, int64_t end, int /*worker*/) {
                   for (int64_t line = begin * run; line < end * run; line += run) {
                     const int64_t start = lines.Start(line / lines.count, line % lines.count);
                     routines_.encode({numbers + rows_.Start(line), strides}, run, lines.depth,
                                      cache.dtype,
                                      cache.as<std::byte>() + start * ElementSize(cache.dtype));
                   }
                 });
  }

 private:
  WrittenRows rows_;
  WrittenLines lines_;
  const CacheRoutines& routines_;
};

class CacheReadKernel final : public Kernel {
 public:
  CacheReadKernel(const Operation& op, const PrepareOptions& options)
      : lines_(CacheLines::OfRead(op)), routines_(SelectCacheRoutines(options.isa)) {}

  void Run(const Operation& op, const RunContext& context) const override {
    const TypedMatrix cache = {op.input(0).data, {lines_.width, 1}, op.input(0).dtype};
    const int64_t part_size = lines_.count * lines_.depth;
    ForEachShare(context.pool, lines_.outer, MinShareItems(part_size), 1,
                 [&](int64_t begin, int64_t end, int /*worker*/) {
                   for (int64_t part = begin; part < end; ++part) {
                     routines_.decode(cache, part * lines_.capacity, lines_.count, lines_.depth,
                                      op.output(0).as<float>() + part * part_size);
                   }
                 });
  }

 private:
  CacheLines lines_;
  const CacheRoutines& routines_;
};

}  // namespace

std::unique_ptr<Kernel> PrepareCacheWrite(const Operation& op, const PrepareOptions& options) {
  return Prepare<CacheWriteKernel>(op, options);
}

std::unique_ptr<Kernel> PrepareCacheRead(const Operation& op, const PrepareOptions& options) {
  return Prepare<CacheReadKernel>(op, options);
}

}  // namespace lamina::cpu
