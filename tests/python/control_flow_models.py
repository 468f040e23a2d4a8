"""Small ONNX models with control flow, written in ONNX's text syntax."""

import onnx
import onnx.parser


def parse_model(text, opset=18):
    header = f'<ir_version: 9, opset_import: ["": {opset}, "local": 1]>\n'
    return onnx.parser.parse_model(header + text)


def save_model(folder, name, text, opset=18):
    path = folder / f"{name}.onnx"
    onnx.save(parse_model(text, opset), path)
    return path


# Every fourth trip takes the branch with the layer "rare".
IF_IN_LOOP = """
main (int64 trips, float[N, 8] x) => (float[N, 8] y) {
  [loop] y = Loop(trips, "", x) <body = body (int64 i, bool go, float[N, 8] v)
                                              => (bool again, float[N, 8] next) {
    four = Constant<value = int64 {4}>()
    one = Constant<value = int64 {1}>()
    [phase] phase = Mod(i, four)
    [is_fourth] is_fourth = Less(phase, one)
    [choose] next = If(is_fourth) <
      then_branch = rare_branch () => (float[N, 8] a) { [rare] a = Add(v, x) },
      else_branch = usual_branch () => (float[N, 8] b) { [usual] b = Tanh(v) }>
    again = Identity(go)
  }>
}
"""
