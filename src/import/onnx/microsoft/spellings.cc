#include "import/onnx/microsoft/spellings.h"

#include <algorithm>

namespace lamina::onnx {
namespace {

// ONNX ignores ceil_mode with VALID, and ONNX Runtime does not.
void SpellOutValidPadding(Attributes& attrs) {
  if (attrs.String("auto_pad", "") != "VALID") return;
  attrs.Erase("auto_pad");
  attrs.Erase("pads");
}

// A window that ceil_mode lets overhang is divided by the whole kernel, as if the overhang were
// padding. So it becomes padding, short of what would add a window that starts past the input.
void PadTheOverhang(Attributes& attrs) {
  if (!attrs.Flag("ceil_mode") || !attrs.Flag("count_include_pad") ||
      attrs.String("auto_pad", "").starts_with("SAME")) {
    return;
  }
  const std::span<const int64_t> kernel = attrs.Ints("kernel_shape");
  const std::span<const int64_t> strides = attrs.Ints("strides");
  const std::span<const int64_t> given = attrs.Ints("pads");
  std::vector<int64_t> pads(given.begin(), given.end());
  if (pads.empty()) pads.resize(2 * kernel.size());
  // The shape rule refuses lists of other lengths.
  if (pads.size() != 2 * kernel.size() || strides.size() != kernel.size()) return;
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    int64_t& end = pads[kernel.size() + axis];
    if (end < 0 || end >= kernel[axis]) continue;
    end += std::clamp<int64_t>(strides[axis], 1, kernel[axis] - end) - 1;
  }
  attrs.SetInts("pads", pads);
  attrs.Erase("ceil_mode");
}

}  // namespace

void RespellMicrosoftAttributes(Node& node) {
  Attributes& attrs = node.attrs;
  if (node.op == "com.microsoft.QLinearSoftmax") {
    attrs.Set("axis", attrs.Int("axis", -1));  // Whichever opset it stands for.
  } else if (node.op == "com.microsoft.QLinearAveragePool") {
    SpellOutValidPadding(attrs);
    PadTheOverhang(attrs);
  } else if (node.op == "com.microsoft.NhwcMaxPool") {
    SpellOutValidPadding(attrs);
  }
}

}  // namespace lamina::onnx
