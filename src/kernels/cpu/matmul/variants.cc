#include <utility>

#include "kernels/cpu/families.h"
#include "kernels/cpu/matmul/gemm.h"
#include "kernels/cpu/matmul/partition.h"
#include "kernels/cpu/narrow/routines.h"
#include "ops/forms/matrix_product.h"
#include "ops/forms/rows.h"
#include "ops/fused.h"

namespace lamina::cpu {
namespace {

using fused::kMatMulA;
using fused::kMatMulB;
using fused::kMatMulBias;
using fused::kMatMulResidual;

// How much of an operand a thread rearranges at a time, which keeps it in the second-level cache.
constexpr int64_t kRearrangedFloats = 32 * 1024;

PackedLayout LayoutOfB(const Operation& op) {
  const Shape& shape = op.input(kMatMulB).shape;
  const int64_t outer = shape[shape.rank() - 2];
  if (op.attrs->Flag("transpose_b")) return {.depth = shape.back(), .columns = outer};
  return {.depth = outer, .columns = shape.back()};
}

// B's first matrix. Alpha goes into the packed values, so the tiles never see it.
MatrixSource SourceOfB(const Operation& op) {
  const TensorView& b = op.input(kMatMulB);
  MatrixSource source = {b.as<float>(), b.shape.back(), 1, op.attrs->Float("alpha", 1)};
  if (op.attrs->Flag("transpose_b")) std::swap(source.row_pitch, source.column_pitch);
  return source;
}

int64_t MatricesOfB(const Operation& op) {
  const Shape& shape = op.input(kMatMulB).shape;
  return DimProduct(shape, 0, shape.rank() - 2);
}

bool HasConstantB(const Operation& op) {
  const TensorView& b = op.input(kMatMulB);
  return op.constant_inputs.Has(kMatMulB) && b.shape.is_static() && b.count() > 0;
}

void PackB(const Operation& op, int /*input*/, std::span<std::byte> packed, Workspace /*scratch*/) {
  const PackedLayout layout = LayoutOfB(op);
  MatrixSource source = SourceOfB(op);
  auto* to = reinterpret_cast<float*>(packed.data());
  for (int64_t matrix = 0; matrix < MatricesOfB(op); ++matrix) {
    SelectGemmRoutines(NativeTarget()).pack(source, layout, to + matrix * layout.floats());
    source.data += layout.depth * layout.columns;
  }
}

// Cuts a batch of products into blocks, each of which one thread rearranges and multiplies.
struct MatMulPlan {
  MatMulPlan(const Operation& op, bool b_is_packed, const KernelSetup& setup)
      : transposes_a(op.attrs->Flag("transpose_a")),
        packs_b(!b_is_packed),
        product(MatrixProduct::Of(op.input(kMatMulA).shape, op.input(kMatMulB).shape, transposes_a,
                                  op.attrs->Flag("transpose_b"))),
        batches(product.batch.element_count()),
        rows(product.rows),
        threads(UsefulThreads(product.flops() / 2, setup.threads, setup.target)) {
    if (!transposes_a && MatricesOfB(op) == 1) rows = CheckedMul(rows, std::exchange(batches, 1));

    const int64_t lines_at_once = kRearrangedFloats / std::max<int64_t>(product.depth, 1);
    if (transposes_a) row_blocks = CeilDiv(rows, std::max<int64_t>(lines_at_once, 24));
    if (packs_b) {
      column_blocks = CeilDiv(product.columns, std::max<int64_t>(lines_at_once / 64, 1) * 64);
    }
    if (CheckedMul(batches, row_blocks) * column_blocks >= threads) return;
    if (SplitsColumns(rows, product.columns, threads)) {
      column_blocks = threads;
    } else {
      row_blocks = std::min<int64_t>(rows, threads);
    }
  }

  // Packing B would take longer than the products. Small ones are better served by whole tiles.
  bool reads_b_in_place() const {
    constexpr int64_t kLeastSide = 64;
    return packs_b && rows <= kFewRows && std::min(product.depth, product.columns) >= kLeastSide;
  }

  Span Rows(int64_t block) const { return EvenPart(rows, row_blocks, block); }
  Span Columns(int64_t block) const {
    return EvenPart(product.columns, column_blocks, block,
                    ColumnGrain(product.columns, column_blocks));
  }

  int64_t transposed_a_floats() const {
    return transposes_a ? RoundUp(CheckedMul(Rows(0).size(), product.depth), kPanelColumns) : 0;
  }
  int64_t floats_per_thread() const {
    const PackedLayout block = {.depth = product.depth, .columns = Columns(0).size()};
    return CheckedAdd(transposed_a_floats(), packs_b ? block.floats() : 0);
  }

  bool transposes_a;
  bool packs_b;
  MatrixProduct product;
  int64_t batches;
  int64_t rows;
  int threads;
  int64_t row_blocks = 1;
  int64_t column_blocks = 1;
};

template <bool kBIsPacked>
int64_t MatMulWorkspace(const Operation& op, const KernelSetup& setup) {
  const MatMulPlan plan(op, kBIsPacked, setup);
  return Workspace::BytesFor<float>(
      CheckedMul(plan.floats_per_thread(), plan.threads > 1 ? setup.threads : 1));
}

template <bool kBIsPacked>
class MatMulKernel final : public Kernel {
 public:
  MatMulKernel(const Operation& op, const PrepareOptions& options)
      : routines_(SelectGemmRoutines(options.isa)),
        multiply_(routines_.multiply),
        plan_(op, kBIsPacked, options),
        source_(SourceOfB(op)),
        activation_(Activation::Read(*op.attrs)) {
    if constexpr (!kBIsPacked) {
      if (plan_.reads_b_in_place()) multiply_ = SelectNarrowGemmRoutines(options.isa).multiply;
    }
  }

  void Run(const Operation& op, const RunContext& context) const override {
    if (kBIsPacked && !plan_.transposes_a && plan_.batches == 1) {
      const RowRange rows = ItemsOfRows(op, context.rows, plan_.rows);
      return MultiplyInParallel(routines_, Product(op, 0, {rows.begin, rows.end}), context.pool);
    }
    const int64_t blocks = plan_.row_blocks * plan_.column_blocks;
    auto* scratch = reinterpret_cast<float*>(context.workspace.data());
    RunTasks(context.pool, plan_.threads, plan_.batches * blocks, [&](int64_t task, int worker) {
      RunBlock(op, task / blocks, plan_.Rows(task % plan_.row_blocks),
               plan_.Columns(task % blocks / plan_.row_blocks),
               scratch + worker * plan_.floats_per_thread());
    });
  }

 private:
  // Some rows of one product, as if A needed no transposing and B no packing.
  Gemm Product(const Operation& op, int64_t batch, Span rows) const {
    const MatrixProduct& product = plan_.product;
    const int64_t first_row = batch * product.rows + rows.begin;
    Gemm gemm = {.rows = rows.size(),
                 .a_pitch = product.depth,
                 .layout = {.depth = product.depth, .columns = product.columns},
                 .c_pitch = op.output(0).last_axis_pitch(),
                 .activation = activation_};
    gemm.a = op.input(kMatMulA).as<float>() +
             BroadcastMatrix(product.a_batch, product.batch, batch) * product.rows * product.depth +
             rows.begin * (plan_.transposes_a ? 1 : product.depth);
    gemm.b = op.input(kMatMulB).as<float>() +
             BroadcastMatrix(product.b_batch, product.batch, batch) *
                 (kBIsPacked ? gemm.layout.floats() : product.depth * product.columns);
    gemm.c = op.output(0).as<float>() + first_row * gemm.c_pitch;
    if (op.has_input(kMatMulBias)) gemm.bias = op.input(kMatMulBias).as<float>();
    if (op.has_input(kMatMulResidual)) {
      gemm.residual_pitch = op.input(kMatMulResidual).last_axis_pitch();
      gemm.residual = op.input(kMatMulResidual).as<float>() + first_row * gemm.residual_pitch;
    }
    return gemm;
  }

  void RunBlock(const Operation& op, int64_t batch, Span rows, Span columns, float* scratch) const {
    if (columns.size() == 0) return;
    Gemm gemm = Product(op, batch, rows);
    const int64_t depth = gemm.layout.depth;
    if (plan_.transposes_a && depth > 0) {
      routines_.transpose(gemm.a, plan_.product.rows, depth, rows.size(), scratch, depth);
      gemm.a = scratch;
    }
    if (plan_.reads_b_in_place()) {
      gemm.narrow_b = {
          {gemm.b, DType::kFloat32, &source_.scale},
          source_.column_pitch == 1 ? NarrowMatrix::Order::kRows : NarrowMatrix::Order::kColumns};
    }
    if (kBIsPacked || plan_.reads_b_in_place()) {
      gemm.column_begin = columns.begin;
      gemm.column_end = columns.end;
    } else {
      float* packed = scratch + plan_.transposed_a_floats();
      MatrixSource source = source_;
      source.data = gemm.b + (depth > 0 ? columns.begin * source.column_pitch : 0);
      gemm.layout.columns = columns.size();
      routines_.pack(source, gemm.layout, packed);
      gemm.b = packed;
      gemm.c += columns.begin;
      if (gemm.bias != nullptr) gemm.bias += columns.begin;
      if (gemm.residual != nullptr) gemm.residual += columns.begin;
    }
    multiply_(gemm);
  }

  const GemmRoutines& routines_;
  Multiplier multiply_;
  MatMulPlan plan_;
  MatrixSource source_;
  Activation activation_;
};

double StreamBNs(const Operation& op) {
  return StreamNs(TypicalElements(op.input(kMatMulB)) * sizeof(float));
}

double PackedMatMulNs(const Operation& op, Processor processor) {
  return std::max(PerProductNs<1>(op, processor), StreamBNs(op));
}

double GeneralMatMulNs(const Operation& op, Processor processor) {
  return PackedMatMulNs(op, processor) + StreamBNs(op);
}

constexpr Variant kPackedMatMul = {
    .id = "matmul.packed",
    .op = fused::kMatMul,
    .applies = HasConstantB,
    .estimate_ns = PackedMatMulNs,
    .workspace_bytes = MatMulWorkspace<true>,
    .packed_inputs = {kMatMulB},
    .packed_bytes = [](const Operation& op,
                       int) { return CheckedMul(LayoutOfB(op).bytes(), MatricesOfB(op)); },
    .pack = PackB,
    .packing_attributes = "alpha transpose_b",
    .in_place_inputs = {kMatMulResidual},
    .pitched_inputs = {kMatMulResidual},
    .pitched_output = true,
    .computes_rows = true,
    .prepare = Prepare<MatMulKernel<true>>};

constexpr Variant kGeneralMatMul = {.id = "matmul.general",
                                    .op = fused::kMatMul,
                                    .applies = [](const Operation&) { return true; },
                                    .estimate_ns = GeneralMatMulNs,
                                    .workspace_bytes = MatMulWorkspace<false>,
                                    .in_place_inputs = {kMatMulResidual},
                                    .pitched_inputs = {kMatMulResidual},
                                    .pitched_output = true,
                                    .prepare = Prepare<MatMulKernel<false>>};

}  // namespace

Family<Variant> MatMulVariants() {
  static constexpr const Variant* kVariants[] = {&kPackedMatMul};
  return kVariants;
}

Family<Variant> GeneralMatMulVariants() {
  static constexpr const Variant* kVariants[] = {&kGeneralMatMul};
  return kVariants;
}

}  // namespace lamina::cpu
