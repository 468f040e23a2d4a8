#include "kernels/cpu/elementwise/kernels.h"
#include "kernels/cpu/shares.h"

namespace lamina::cpu {
namespace {

template <typename Element>
void SelectInBlock(const Operation& op, const LoopNest& nest, const LoopNest::Block& block) {
  const int64_t steps[] = {nest.strides(0).column, nest.strides(1).column, nest.strides(2).column};
  for (int64_t row = 0; row < block.rows; ++row) {
    const auto start = [&](int operand) {
      return block.offsets[operand] + row * nest.strides(operand).row;
    };
    const uint8_t* condition = op.input(0).as<uint8_t>() + start(0);
    const Element* yes = op.input(1).as<Element>() + start(1);
    const Element* no = op.input(2).as<Element>() + start(2);
    Element* out = op.output(0).as<Element>() + start(3);
    for (int64_t column = 0; column < block.columns; ++column) {
      // Reading both keeps the choice free of branches.
      const Element choices[] = {no[column * steps[2]], yes[column * steps[1]]};
      out[column] = condition[column * steps[0]] != 0 ? choices[1] : choices[0];
    }
  }
}

class WhereKernel final : public Kernel {
 public:
  WhereKernel(const Operation& op, const PrepareOptions& /*options*/) : nest_(ElementwiseNest(op)) {
    const int64_t size = ElementSize(op.output(0).dtype);
    select_ = size == 1   ? SelectInBlock<uint8_t>
              : size == 2 ? SelectInBlock<uint16_t>
              : size == 4 ? SelectInBlock<uint32_t>
                          : SelectInBlock<uint64_t>;
  }

  void Run(const Operation& op, const RunContext& context) const override {
    const auto select = [&](const LoopNest::Block& block) { select_(op, nest_, block); };
    ForEachShare(context.pool, nest_.count(), kMinShareElements, kAlignment,
                 [&](int64_t begin, int64_t end, int) { nest_.ForEachBlock(begin, end, select); });
  }

 private:
  LoopNest nest_;
  decltype(&SelectInBlock<uint8_t>) select_;
};

}  // namespace

std::unique_ptr<Kernel> PrepareWhere(const Operation& op, const PrepareOptions& options) {
  return Prepare<WhereKernel>(op, options);
}

}  // namespace lamina::cpu
