#include "kernels/cpu/attention/geometry.h"

namespace lamina::cpu {

AttentionGeometry::AttentionGeometry(const Operation& op)
    : rules(AttentionRules::Read(op)),
      query(AttentionInputLayout(op, fused::kQuery)),
      key(AttentionInputLayout(op, fused::kKey)),
      value(AttentionInputLayout(op, fused::kValue)),
      mask(AttentionInputLayout(op, fused::kMask)),
      filled(AttentionInputLayout(op, fused::kFilled)),
      second_mask(AttentionInputLayout(op, fused::kSecondMask)),
      out(AttentionOutputLayout(op)) {}

void AttentionGeometry::CheckData(const Operation& op) const {
  for (int64_t image = 0; image < images(); ++image) AttentionKeyCount(op, image, keys());
}

AttentionBlock AttentionGeometry::Block(const Operation& op, int64_t image, int64_t head,
                                        int64_t first_query, int64_t count) const {
  const auto matrix = [&](int input, const HeadLayout& layout, int64_t its_head, int64_t row) {
    if (!op.has_input(input)) return TypedMatrix();
    const TensorView& tensor = op.input(input);
    const int64_t its_image = image < layout.shape[0] ? image : image % layout.shape[0];
    const int64_t offset = layout.Index(its_image, its_head, row, 0) * ElementSize(tensor.dtype);
    return TypedMatrix{
        tensor.as<std::byte>() + offset, {layout.strides[2], layout.strides[3]}, tensor.dtype};
  };
  return {.query = matrix(fused::kQuery, query, head, first_query).As<float>(),
          .key = matrix(fused::kKey, key, head / rules.group, 0),
          .value = matrix(fused::kValue, value, head / rules.group, 0),
          .mask = matrix(fused::kMask, mask, head, first_query),
          .filled = matrix(fused::kFilled, filled, head, first_query),
          .second_mask = matrix(fused::kSecondMask, second_mask, head, first_query),
          .out = {op.output(0).as<float>() + out.Index(image, head, first_query, 0),
                  {out.strides[2], out.strides[3]}},
          .queries = count,
          .keys = AttentionKeyCount(op, image, keys()),
          .position = AttentionFirstPosition(op, image) + first_query,
          .depth = depth(),
          .value_depth = value_depth(),
          .rules = rules};
}

}  // namespace lamina::cpu
