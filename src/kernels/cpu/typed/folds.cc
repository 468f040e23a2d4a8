// Reductions, running totals and overlapping windows, all by combining whole arrays.

#include <cstring>
#include <utility>

#include "kernels/cpu/conv/staging.h"
#include "kernels/cpu/movement/strided_copy.h"
#include "kernels/cpu/reduction/reduce.h"
#include "kernels/cpu/shares.h"
#include "kernels/cpu/typed/kernels.h"
#include "kernels/cpu/typed/loops.h"
#include "ops/forms/window.h"

namespace lamina::cpu {
namespace {

constexpr int64_t kFoldedPieceBytes = 4096;

TypedStep FoldingStep(const Operation& op) {
  const std::string_view name = op.def->name;
  if (name == "ReduceMax") return TypedStep::kMax;
  if (name == "ReduceMin") return TypedStep::kMin;
  return name.ends_with("Prod") ? TypedStep::kMul : TypedStep::kAdd;
}

TypedLoop* FoldingLoop(const Operation& op, Target isa = Target::kGeneric) {
  return FindTypedLoop(FoldingStep(op), op.input(0).dtype, isa);
}

class TypedReductionKernel final : public Kernel {
 public:
  TypedReductionKernel(const Operation& op, const PrepareOptions& options)
      : loop_(FoldingLoop(op, options.isa)),
        fold_(SelectTypedRoutines(options.isa).find_fold(FoldingStep(op), op.input(0).dtype)),
        copier_(op.input(0).dtype, options.isa),
        split_(SplitAtReducedAxes(op)),
        size_(copier_.element_size()),
        piece_(kFoldedPieceBytes / size_) {}

  void Run(const Operation& op, const RunContext& context) const override {
    // A bool that is only copied might be neither 0 nor 1.
    if (split_.length < 2) return op.def->run(op, Workspace());
    const int64_t line = split_.length * split_.inner;
    ForEachShare(context.pool, split_.outer, MinShareItems(line), 1,
                 [&](int64_t begin, int64_t end, int) {
                   FoldLines(op.input(0).as<std::byte>() + begin * line * size_, end - begin,
                             op.output(0).as<std::byte>() + begin * split_.inner * size_);
                 });
  }

 private:
  void FoldLines(const std::byte* in, int64_t lines, std::byte* out) const {
    constexpr int64_t kShortRow = 32;  // Shorter ones are transposed, to fill the vectors.
    const int64_t length = split_.length;
    alignas(kAlignment) std::byte piece[kFoldedPieceBytes];
    if (split_.inner == 1 && length < kShortRow) {
      for (int64_t line = 0; line < lines; line += piece_ / length) {
        const int64_t count = std::min(piece_ / length, lines - line);
        copier_.Copy(in + line * length * size_, {length, 1}, piece, {1, count}, count, length);
        FoldColumns(piece, count, out + line * size_);
      }
      return;
    }
    for (int64_t line = 0; line < lines; ++line) {
      const std::byte* from = in + line * length * split_.inner * size_;
      std::byte* to = out + line * split_.inner * size_;
      split_.inner == 1 ? FoldRow(from, piece, to) : FoldColumns(from, split_.inner, to);
    }
  }

  void FoldColumns(const std::byte* in, int64_t columns, std::byte* out) const {
    for (int64_t row = 1; row < split_.length; ++row) {
      Combine(loop_, row == 1 ? in : out, in + row * columns * size_, out, columns);
    }
  }

  void FoldRow(const std::byte* in, std::byte* totals, std::byte* out) const {
    if (const void* row = in; fold_ != nullptr) return fold_(&row, out, split_.length);
    int64_t count = std::min(piece_, split_.length / 2);
    for (int64_t done = count; done < split_.length; done += count) {
      Combine(loop_, done == count ? in : totals, in + done * size_, totals,
              std::min(count, split_.length - done));
    }
    for (; count > 1; count -= count / 2) {
      Combine(loop_, totals, totals + (count - count / 2) * size_, totals, count / 2);
    }
    std::memcpy(out, totals, size_);
  }

  TypedLoop* loop_;
  TypedLoop* fold_;
  MatrixCopier copier_;
  AxisSplit split_;
  int64_t size_;
  int64_t piece_;
};

int ScannedAxis(const Operation& op) {
  const int64_t axis = op.input(1).IntAt(0);
  return static_cast<int>(
      std::clamp<int64_t>(axis < 0 ? axis + op.input(0).rank() : axis, -1, op.input(0).rank()));
}

class TypedScanKernel final : public Kernel {
 public:
  TypedScanKernel(const Operation& op, const PrepareOptions& options)
      : loop_(FoldingLoop(op, options.isa)),
        split_(SplitAtAxis(op.input(0).shape, ScannedAxis(op))),
        row_bytes_(split_.inner * ElementSize(op.input(0).dtype)),
        step_(op.attrs->Flag("reverse") ? -row_bytes_ : row_bytes_) {}

  void Run(const Operation& op, const RunContext& context) const override {
    const auto scan = [&](int64_t begin, int64_t end, int) {
      for (int64_t line = begin; line < end; ++line) {
        const int64_t first = (step_ > 0 ? line * split_.length : (line + 1) * split_.length - 1);
        const std::byte* in = op.input(0).as<std::byte>() + first * row_bytes_;
        std::byte* out = op.output(0).as<std::byte>() + first * row_bytes_;
        std::memcpy(out, in, row_bytes_);
        for (int64_t row = 1; row < split_.length; ++row) {
          Combine(loop_, out + (row - 1) * step_, in + row * step_, out + row * step_,
                  split_.inner);
        }
      }
    };
    ForEachShare(context.pool, split_.outer, MinShareItems(split_.length * split_.inner), 1, scan);
  }

 private:
  TypedLoop* loop_;
  AxisSplit split_;
  int64_t row_bytes_;
  int64_t step_;
};

class Col2ImKernel final : public Kernel {
 public:
  Col2ImKernel(const Operation& op, const PrepareOptions& options)
      : staging_(SelectStagingRoutines(options.isa)) {
    Shape kernel;
    for (int64_t axis = 0; axis < op.input(2).count(); ++axis) {
      kernel.push_back(op.input(2).IntAt(axis));
    }
    const Shape& image = op.output(0).shape;
    sheets_ = ReadWindow(*op.attrs, SubShape(image, 2, image.rank()), kernel);
    taps_ = sheets_.Count(&WindowAxis::kernel);
    plane_ = sheets_.Count(&WindowAxis::input);
    blocks_ = sheets_.Count(&WindowAxis::output);
    across_ = std::exchange(sheets_.axes[sheets_.rank - 1], {});
    if (sheets_.rank > 1) down_ = std::exchange(sheets_.axes[sheets_.rank - 2], {});
  }

  void Run(const Operation& op, const RunContext& context) const override {
    const int64_t planes = op.output(0).count() / plane_;
    ForEachShare(context.pool, planes, MinShareItems(taps_ * blocks_), 1,
                 [&](int64_t begin, int64_t end, int) {
                   for (int64_t plane = begin; plane < end; ++plane) {
                     AddUpPlane(op.input(0).as<float>() + plane * taps_ * blocks_,
                                op.output(0).as<float>() + plane * plane_);
                   }
                 });
  }

 private:
  void AddUpPlane(const float* columns, float* image) const {
    std::fill_n(image, plane_, 0.0F);
    const int64_t sheet_blocks = down_.output * across_.output;
    for (int64_t sheet = 0; sheet * sheet_blocks < blocks_; ++sheet) {
      sheets_.ForEachTap(sheet, [&](int64_t tap, int64_t image_sheet) {
        const float* terms =
            columns + tap * down_.kernel * across_.kernel * blocks_ + sheet * sheet_blocks;
        for (int64_t y = 0; y < down_.kernel; ++y) {
          for (int64_t x = 0; x < across_.kernel; ++x, terms += blocks_) {
            AddTap(terms, y * down_.dilation - down_.pad_begin,
                   x * across_.dilation - across_.pad_begin,
                   image + image_sheet * down_.input * across_.input);
          }
        }
      });
    }
  }

  // The first block's term belongs at (top, left).
  void AddTap(const float* terms, int64_t top, int64_t left, float* pixels) const {
    const Span rows = StepsInside(top, down_.stride, down_.output, down_.input);
    const Span columns = StepsInside(left, across_.stride, across_.output, across_.input);
    if (rows.size() <= 0 || columns.size() <= 0) return;
    const Pixels<const float> from{terms + rows.begin * across_.output + columns.begin,
                                   across_.output};
    const Pixels<float> to{pixels + (top + rows.begin * down_.stride) * across_.input + left +
                               columns.begin * across_.stride,
                           down_.stride * across_.input};
    if (across_.stride == 1) return staging_.add(from, to, rows.size(), columns.size(), nullptr);
    for (int64_t row = 0; row < rows.size(); ++row) {
      for (int64_t column = 0; column < columns.size(); ++column) {
        to.at(row)[column * across_.stride] += from.at(row)[column];
      }
    }
  }

  const StagingRoutines& staging_;
  Window sheets_;  // Its last two axes are reduced to one position.
  WindowAxis down_;
  WindowAxis across_;
  int64_t taps_ = 0;
  int64_t plane_ = 0;
  int64_t blocks_ = 0;
};

}  // namespace

bool HasTypedReduction(const Operation& op) {
  // Float sums and extremes have kernels of their own.
  if (op.input(0).dtype == DType::kFloat32 && op.def->name != "ReduceProd") return false;
  return HasNeighbouringReducedAxes(op) && FoldingLoop(op) != nullptr;
}

std::unique_ptr<Kernel> PrepareTypedReduction(const Operation& op, const PrepareOptions& options) {
  return Prepare<TypedReductionKernel>(op, options);
}

bool HasTypedScan(const Operation& op) {
  constexpr int64_t kShortestRow = 4;  // For shorter ones, the reference kernel is as fast.
  if (!op.constant_inputs.Has(1) || op.attrs->Flag("exclusive")) return false;
  const Shape& shape = op.input(0).shape;
  const int axis = ScannedAxis(op);
  if (axis < 0 || axis + 1 >= shape.rank()) return false;
  const int64_t inner = DimProduct(shape, axis + 1, shape.rank());
  return (!IsKnown(inner) || inner >= kShortestRow) && FoldingLoop(op) != nullptr;
}

std::unique_ptr<Kernel> PrepareTypedScan(const Operation& op, const PrepareOptions& options) {
  return Prepare<TypedScanKernel>(op, options);
}

bool HasTypedCol2Im(const Operation& op) {
  return op.input(0).dtype == DType::kFloat32 && op.constant_inputs.Has(2) &&
         op.input(2).count() > 0;
}

std::unique_ptr<Kernel> PrepareTypedCol2Im(const Operation& op, const PrepareOptions& options) {
  return Prepare<Col2ImKernel>(op, options);
}

}  // namespace lamina::cpu
