"""Times every tuned variant beside its estimate, on layers of everyday sizes.

cases.py VARIANT_TIMES writes the models, and runs that program on them.
"""

import runpy
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import onnx

BUILDERS = runpy.run_path(str(Path(__file__).parents[2] / "tests/fixtures/models.py"))
Net: Any = BUILDERS["Net"]
QuantizedNet: Any = BUILDERS["QuantizedNet"]


def windows() -> Any:
    net = Net()
    x = net.conv(net.input("image", 1, 3, 112, 112), 64, 3, 3, 3, strides=[2, 2])
    return net.finish(
        net.conv(x, 64, 64, 3, 3),
        net.conv(x, 128, 64, 1, 1),
        net.conv(x, 64, 1, 3, 3, group=64),
        net.add("ConvTranspose", x, net.weight(64, 16, 2, 2), strides=[2, 2]),
        net.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2]),
        net.add("AveragePool", x, kernel_shape=[3, 3], strides=[2, 2]),
        net.conv(net.input("volume", 1, 16, 8, 16, 16), 32, 16, 3, 3, 3),
        net.add("Resize", x, "", net.real([1, 1, 2, 2]), mode="linear"),
    )


def attention() -> Any:
    net = Net(opset=23)
    query = net.input("query", 1, 8, 128, 64)
    keys, values = (net.input(name, 1, 2, 1024, 64) for name in ("keys", "values"))
    return net.finish(
        net.add("RotaryEmbedding", query, *(net.weight(1, 128, 32) for _ in "cs")),
        net.rotate_halves(query, 128, 64),
        net.add("Attention", net.input("token", 1, 8, 1, 64), keys, values),
    )


def sequences() -> Any:
    net = Net()
    x = net.input("x", 128, 1, 256)
    query, keys, values = (net.input(name, 1, 6, 128, 64) for name in ("query", "keys", "values"))
    scores = net.add("MatMul", query, net.add("Transpose", keys, perm=[0, 1, 3, 2]))
    cells = [
        net.add(op, x, *(net.weight(1, gates * 256, 256, terms=256) for _ in "WR"), hidden_size=256)
        for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4))
    ]
    return net.finish(
        *cells,
        net.add("MatMul", x, net.weight(256, 1024)),
        net.add("MatMul", net.add("Softmax", scores), values),
        net.add("Einsum", query, keys, equation="bhid,bhjd->bhji"),
    )


def elementwise() -> Any:
    net = Net()
    x, z = net.input("x", 256, 256), net.input("z", 256, 256)
    functions = "Softplus Mish Softsign Elu Selu Celu Sin Cos Floor Ceil Round Sigmoid"
    comparisons = "Equal Less LessOrEqual Greater GreaterOrEqual"
    masks = [net.add(op, x, z) for op in comparisons.split()]
    masks += [net.add("And", *masks[1:3]), net.add("Or", *masks[:2]), net.add("Not", masks[0])]
    masks.append(net.add("IsNaN", x))
    return net.finish(
        *(net.add(op, x) for op in functions.split()),
        *(net.add("Cast", mask, to=onnx.TensorProto.FLOAT) for mask in masks),
        net.add("Pow", x, net.real(1.5)),
        net.add("Where", masks[1], x, z),
        net.add("Clip", x, net.add("ReduceMean", z, keepdims=0)),
        net.stumps(x, 256, 100),
    )


def movement() -> Any:
    net = Net()
    x = net.input("x", 1, 32, 56, 56)
    return net.finish(
        net.add("Transpose", x, perm=[0, 3, 1, 2]),
        net.add("Expand", x, net.constant([2, 32, 56, 56])),
        *net.add("Split", x, net.constant([16, 40]), axis=2, outputs=2),
        net.add("Slice", x, *(net.constant([value]) for value in (4, 50, 3, 1))),
        net.add("Pad", x, net.constant([0, 0, 1, 1, 0, 0, 1, 1]), mode="reflect"),
        net.add("DepthToSpace", x, blocksize=2),
        net.add("SpaceToDepth", x, blocksize=2),
        net.add("Gather", x, net.constant(list(range(31, -1, -1))), axis=1),
        net.add("GridSample", x, net.add("Tanh", net.input("grid", 1, 56, 56, 2))),
    )


def other_types() -> Any:
    return BUILDERS["other_types"](256, 256)


def rare_options() -> Any:
    return BUILDERS["rare_options"](256, 128)


def old_opset() -> Any:
    net = Net(opset=9)
    return net.finish(net.add("Upsample", net.input("x", 1, 32, 28, 28), net.real([1, 1, 2, 2])))


def reductions() -> Any:
    net = Net(opset=21)
    x = net.input("x", 1, 32, 16, 256)
    folds = ("Sum", "Mean", "L2", "Max", "Min", "SumSquare")
    return net.finish(
        *(net.add("Reduce" + fold, x, net.constant([3])) for fold in folds),
        net.add("Cast", net.add("ArgMax", x, axis=3), to=onnx.TensorProto.FLOAT),
        net.add("Softmax", x),
        net.add("LogSoftmax", x),
        net.add("LayerNormalization", x, net.weight(256), net.weight(256)),
        net.add("InstanceNormalization", x, net.weight(32), net.weight(32)),
        net.add("GroupNormalization", x, net.weight(32), net.weight(32), num_groups=4),
        net.add("LRN", x, size=5),
    )


def quantized() -> Any:
    net = QuantizedNet()
    x = net.byte_conv(net.snap(net.input("image", 1, 3, 56, 56)), 64, 3, 3, 3)
    depthwise = net.byte_conv(x, 64, 1, 3, 3, group=64)
    matrix = net.snap(net.input("matrix", 128, 256))
    dynamic = net.add("DynamicQuantizeLinear", net.input("loose", 256, 256), outputs=3)[0]
    return net.finish(
        net.byte_conv(x, 64, 64, 3, 3),
        net.snap(net.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2])),
        net.snap(net.add("AveragePool", x, kernel_shape=[3, 3], strides=[2, 2])),
        net.snap(net.add("Add", x, depthwise)),
        net.snap(net.add("Mul", x, depthwise)),
        net.snap(net.add("Sigmoid", x), 1 / 128, 0),
        net.snap(net.add("MatMul", matrix, net.byte_weight(256, 1024, axis=1))),
        net.add("Cast", dynamic, to=onnx.TensorProto.FLOAT),
    )


def narrow_weights() -> Any:
    net = Net()
    image = net.input("image", 1, 128, 28, 28)
    vector, rows = net.input("vector", 1, 512), net.input("rows", 128, 512)
    step = net.input("step", 1, 1, 256)
    cells = [
        net.add(op, step, *(net.half_weight(1, width, 256) for _ in "WR"), hidden_size=256)
        for op, width in (("RNN", 256), ("GRU", 768), ("LSTM", 1024))
    ]
    return net.finish(
        *cells,
        net.add("Conv", image, net.half_weight(128, 128, 3, 3), pads=[1] * 4),
        net.add("Conv", image, net.coded_weight(256, 128, 1, 1, axis=0)),
        net.add("Conv", image, net.half_weight(128, 1, 5, 5), group=128),
        net.add("MatMul", vector, net.coded_weight(512, 2048, axis=1)),
        net.add("Gemm", vector, net.half_weight(2048, 512), transB=1),
        net.add("MatMul", rows, net.half_weight(512, 1024)),
    )


def block_weights() -> Any:
    net = Net()
    vector, rows = net.input("vector", 1, 512), net.input("rows", 128, 512)
    table = net.blocks(2048, 512, 4, 32)
    return net.finish(
        net.block_gather(net.add("ArgMax", rows, axis=1, keepdims=0), table),
        net.block_product(rows, net.blocks(2048, 512, 8, 512), accuracy_level=4),
        *(
            net.block_product(x, table, accuracy_level=level)
            for x in (vector, rows)
            for level in (0, 4)
        ),
    )


def gpu_layers() -> Any:
    net = Net()
    x = net.conv(net.input("image", 1, 3, 56, 56), 32, 3, 3, 3)
    x = net.conv(net.conv(x, 32, 1, 3, 3, group=32), 32, 32, 1, 1)
    pools = [net.add(op, x, kernel_shape=[2, 2]) for op in ("MaxPool", "AveragePool")]
    both = net.add("Concat", pools[0], net.add("Mul", *pools), axis=1)
    pooled = net.add("Flatten", net.add("GlobalAveragePool", both))
    scores = net.add("MatMul", pooled, net.weight(64, 1000))
    return net.finish(net.add("Softmax", scores))


CPU_CASES = [
    windows,
    sequences,
    attention,
    elementwise,
    movement,
    old_opset,
    other_types,
    rare_options,
    reductions,
    quantized,
    narrow_weights,
    block_weights,
]


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/{case.__name__}.onnx" for case in [*CPU_CASES, gpu_layers]]
        for case, path in zip([*CPU_CASES, gpu_layers], paths, strict=True):
            onnx.save(case().model, path)
        return subprocess.run([sys.argv[1], *paths[:-1], "--opencl", paths[-1]]).returncode


if __name__ == "__main__":
    sys.exit(main())
