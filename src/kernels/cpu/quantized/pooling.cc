#include "kernels/cpu/matmul/partition.h"
#include "kernels/cpu/quantized/bytes.h"
#include "kernels/cpu/quantized/variants.h"
#include "kernels/estimates.h"
#include "ops/fused.h"

namespace lamina::cpu {
namespace {

class BytePoolKernel final : public Kernel {
 public:
  BytePoolKernel(const Operation& op, const PrepareOptions& options)
      : window_(ReadImageWindow(op)), threads_(options.threads) {
    const ByteRoutines& routines = SelectByteRoutines(options.isa);
    const TensorView& x = op.input(0);
    row_ = {.window = &window_,
            .input_pitch = x.last_axis_pitch(),
            .output_pitch = op.output(0).last_axis_pitch(),
            .decoding = ByteDecoding::Of(Quantizer{x.dtype})};
    pool_row_ = routines.max_pool;
    if (op.def->name == fused::kMaxPool) return;
    pool_row_ = routines.average_pool;
    row_.decoding = ByteDecoding::Of(Quantizer::FromAttributes(*op.attrs, 'a', x.dtype));
    row_.encoding = ByteEncoding::Of(QuantizedResult::Read(*op.attrs));
    row_.count_include_pad = op.attrs->Flag("count_include_pad");
  }

  void Run(const Operation& op, const RunContext& context) const override {
    const WindowAxis& height = window_.height;
    const WindowAxis& width = window_.width;
    const RowRange rows = context.rows.value_or(RowRange{0, height.output});
    const double work = static_cast<double>(window_.batch * window_.output_channels) * rows.size() *
                        width.output * height.kernel * width.kernel;
    RunTasks(context.pool, UsefulThreads(work, threads_), window_.batch * rows.size(),
             [&](int64_t image, int /*worker*/) {
               BytePoolRow row = row_;
               row.row = rows.begin + TakeDigit(image, rows.size());
               row.input =
                   op.input(0).as<uint8_t>() + image * height.input * width.input * row.input_pitch;
               row.output = op.output(0).as<uint8_t>() +
                            (image * height.output + row.row) * width.output * row.output_pitch;
               pool_row_(row);
             });
  }

 private:
  ImageWindow window_;
  int threads_;
  BytePoolRow row_;
  void (*pool_row_)(const BytePoolRow&);
};

Variant BytePoolVariant(std::string_view id, std::string_view op_name) {
  return {.id = id,
          .op = op_name,
          .applies = [](const Operation& op) { return IsByte(op.input(0).dtype); },
          .estimate_ns = PerProductNs<8>,
          .flops = TapsInsideImage,
          .pitched_inputs = {0},
          .pitched_output = true,
          .computes_rows = true,
          .prepare = Prepare<BytePoolKernel>};
}

}  // namespace

Variant QuantizedMaxPoolVariant() { return BytePoolVariant("int8.max_pool", fused::kMaxPool); }

Variant QuantizedAveragePoolVariant() {
  return BytePoolVariant("int8.average_pool", fused::kQuantizedAveragePool);
}

}  // namespace lamina::cpu
