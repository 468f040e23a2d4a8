#include <algorithm>
#include <array>

#include "kernels/cpu/matmul/partition.h"
#include "kernels/cpu/quantized/bytes.h"
#include "kernels/cpu/quantized/variants.h"
#include "kernels/estimates.h"
#include "ops/iteration.h"

namespace lamina::cpu {
namespace {

// Roughly how many multiply-adds could be done in the time that one element takes.
constexpr double kByteElementCost = 6;

// What the kernels share: the routines, and a way to divide a run of elements among threads.
class ByteKernel : public Kernel {
 public:
  ByteKernel(const Operation& /*op*/, const PrepareOptions& options)
      : routines_(SelectByteRoutines(options.isa)), threads_(options.threads) {}

 protected:
  const ByteRoutines& routines() const { return routines_; }
  int PartsFor(int64_t elements) const {
    return UsefulThreads(kByteElementCost * static_cast<double>(elements), threads_);
  }

  // Divides the elements of input 0, or those of the rows asked for.
  void ForEachPart(const Operation& op, const RunContext& context,
                   FunctionRef<void(int64_t first, int64_t count, int64_t part)> body) const {
    Span whole = {0, op.input(0).count()};
    if (context.rows) {
      const int64_t row_size = whole.size() / op.input(0).shape[1];
      whole = {context.rows->begin * row_size, context.rows->end * row_size};
    }
    const int parts = PartsFor(whole.size());
    RunTasks(context.pool, parts, parts, [&](int64_t index, int /*worker*/) {
      const Span part = EvenPart(whole.size(), parts, index, kAlignment);
      body(whole.begin + part.begin, part.size(), index);
    });
  }

  void Quantize(const Operation& op, const RunContext& context, const Quantizer& quantizer) const {
    const ByteEncoding encoding = ByteEncoding::Of(quantizer);
    ForEachPart(op, context, [&](int64_t first, int64_t count, int64_t /*part*/) {
      routines_.quantize(op.input(0).as<float>() + first, count, encoding,
                         op.output(0).as<uint8_t>() + first);
    });
  }

 private:
  const ByteRoutines& routines_;
  int threads_;
};

class QuantizeKernel final : public ByteKernel {
 public:
  using ByteKernel::ByteKernel;

  void Run(const Operation& op, const RunContext& context) const override {
    Quantize(op, context, Quantizer::FromInputs(op, 1, op.output(0).dtype));
  }
};

class DynamicQuantizeKernel final : public ByteKernel {
 public:
  using ByteKernel::ByteKernel;

  void Run(const Operation& op, const RunContext& context) const override {
    std::array<RealRange, kMaxThreads> ranges;
    ForEachPart(op, context, [&](int64_t first, int64_t count, int64_t part) {
      ranges[part] = routines().range(op.input(0).as<float>() + first, count);
    });
    RealRange whole;
    for (const RealRange& range : std::span(ranges).first(PartsFor(op.input(0).count()))) {
      whole = {std::min(whole.low, range.low), std::max(whole.high, range.high)};
    }
    const Quantizer quantizer = Quantizer::ForRange(whole.low, whole.high);
    *op.output(1).as<float>() = quantizer.scale;
    *op.output(2).as<uint8_t>() = static_cast<uint8_t>(quantizer.zero_point);
    Quantize(op, context, quantizer);
  }
};

class DequantizeKernel final : public ByteKernel {
 public:
  using ByteKernel::ByteKernel;

  void Run(const Operation& op, const RunContext& context) const override {
    const ByteDecoding decoding = ByteDecoding::Of(Quantizer::FromInputs(op, 1, op.input(0).dtype));
    ForEachPart(op, context, [&](int64_t first, int64_t count, int64_t /*part*/) {
      routines().dequantize(op.input(0).as<uint8_t>() + first, count, decoding,
                            op.output(0).as<float>() + first);
    });
  }
};

class LookupKernel final : public ByteKernel {
 public:
  using ByteKernel::ByteKernel;

  void Run(const Operation& op, const RunContext& context) const override {
    ForEachPart(op, context, [&](int64_t first, int64_t count, int64_t /*part*/) {
      routines().look_up(op.input(0).as<uint8_t>() + first, count, op.input(1).as<uint8_t>(),
                         op.output(0).as<uint8_t>() + first);
    });
  }
};

class ByteBinaryKernel final : public ByteKernel {
 public:
  ByteBinaryKernel(const Operation& op, const PrepareOptions& options)
      : ByteKernel(op, options),
        combine_(op.def->name == fused::kQuantizedMul ? routines().multiply : routines().add),
        a_(ByteDecoding::Of(Quantizer::FromAttributes(*op.attrs, 'a', op.input(0).dtype))),
        b_(ByteDecoding::Of(Quantizer::FromAttributes(*op.attrs, 'b', op.input(1).dtype))),
        encoding_(ByteEncoding::Of(QuantizedResult::Read(*op.attrs))),
        shape_(Broadcast(op.output(0).shape, {1, 1})),
        strides_{BroadcastStrides(op.input(0).shape, shape_),
                 BroadcastStrides(op.input(1).shape, shape_), DenseStrides(shape_)} {}

  // Threads divide axis 1, which is an image's rows.
  void Run(const Operation& op, const RunContext& context) const override {
    const RowRange rows = context.rows.value_or(RowRange{0, shape_[1]});
    const int parts = PartsFor(shape_.element_count() / shape_[1] * rows.size());
    RunTasks(context.pool, parts, parts, [&](int64_t index, int /*worker*/) {
      const Span part = EvenPart(Span{rows.begin, rows.end}, parts, index);
      Shape shape = shape_;
      shape[1] = part.size();
      ForEachRun(shape, strides_, [&](const StridedRun& run) {
        const auto start = [&](const TensorView& tensor, int operand) {
          return tensor.as<uint8_t>() + part.begin * strides_[operand][1] + run.offset[operand];
        };
        // A run goes along the last axis that is longer than 1, unless a part has made it so.
        const int64_t pieces = run.step[2] > 1 ? run.length : 1;
        for (int64_t piece = 0; piece < pieces; ++piece) {
          combine_({start(op.input(0), 0) + piece * run.step[0], run.step[0] == 0, a_},
                   {start(op.input(1), 1) + piece * run.step[1], run.step[1] == 0, b_},
                   run.length / pieces, encoding_, start(op.output(0), 2) + piece * run.step[2]);
        }
      });
    });
  }

 private:
  ByteRoutines::Combine combine_;
  ByteDecoding a_;
  ByteDecoding b_;
  ByteEncoding encoding_;
  Shape shape_;  // Of rank 2 or more.
  std::array<Shape, 3> strides_;
};

bool ConvertsWithOneScale(const Operation& op, DType real_type, DType byte_type) {
  const Shape& scale = op.input(1).shape;
  return real_type == DType::kFloat32 && IsByte(byte_type) && scale.is_static() &&
         scale.element_count() == 1 && op.attrs->Int("precision", 0) <= 1;
}

Variant ByteBinaryVariant(std::string_view id, std::string_view op) {
  return {.id = id,
          .op = op,
          .applies = [](const Operation&) { return true; },
          .estimate_ns = PerOutputNs<12>,
          .in_place_inputs = {0, 1},
          .computes_rows = true,
          .prepare = Prepare<ByteBinaryKernel>};
}

}  // namespace

Variant QuantizedAddVariant() { return ByteBinaryVariant("int8.add", fused::kQuantizedAdd); }

Variant QuantizedMulVariant() { return ByteBinaryVariant("int8.mul", fused::kQuantizedMul); }

Variant LookupVariant() {
  return {.id = "int8.lookup",
          .op = fused::kLookup,
          .applies = [](const Operation&) { return true; },
          .estimate_ns = PerOutputNs<12>,
          .in_place_inputs = {0},
          .computes_rows = true,
          .prepare = Prepare<LookupKernel>};
}

Variant QuantizeVariant() {
  return {.id = "int8.quantize",
          .op = "QuantizeLinear",
          .applies =
              [](const Operation& op) {
                return ConvertsWithOneScale(op, op.input(0).dtype, op.output(0).dtype);
              },
          .estimate_ns = PerOutputNs<12>,
          .prepare = Prepare<QuantizeKernel>};
}

Variant DequantizeVariant() {
  return {.id = "int8.dequantize",
          .op = "DequantizeLinear",
          .applies =
              [](const Operation& op) {
                return ConvertsWithOneScale(op, op.output(0).dtype, op.input(0).dtype);
              },
          .estimate_ns = PerOutputNs<12>,
          .prepare = Prepare<DequantizeKernel>};
}

Variant DynamicQuantizeVariant() {
  return {.id = "int8.dynamic_quantize",
          .op = "DynamicQuantizeLinear",
          .applies = [](const Operation&) { return true; },
          .estimate_ns = PerOutputNs<12>,
          .prepare = Prepare<DynamicQuantizeKernel>};
}

}  // namespace lamina::cpu
