"""Padding, strides, dilations and ceil_mode, where runtimes have often gone wrong.

The judge is the specification, written out here. onnx.reference is a second opinion, except on
auto_pad in Conv and pooling, where its output sizes contradict the specification's formulas.
"""

import itertools

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from single_node import case, check

AUTO_PADS = ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


def random_window(rng, auto_pad):
    """An image, and attributes under which every window holds at least one of its pixels."""
    axes = rng.integers(1, 4)
    kernel, dilations = rng.integers(1, 4, axes), rng.integers(1, 3, axes)
    extents = (kernel - 1) * dilations + 1
    sizes = extents + rng.integers(1, 6, axes)
    attributes = {
        "kernel_shape": kernel.tolist(),
        "dilations": dilations.tolist(),
        "strides": rng.integers(1, 4, axes).tolist(),
        "auto_pad": auto_pad,
    }
    if auto_pad == "NOTSET":
        attributes["pads"] = rng.integers(0, np.tile(kernel, 2)).tolist()
    return rng.standard_normal((2, 3, *sizes)).astype(np.float32), attributes


def axis_windows(size, axis, attributes):
    """For each output of one axis, the input positions of its taps that lie within the pads."""
    kernel, stride, dilation = (
        attributes[k][axis] for k in ("kernel_shape", "strides", "dilations")
    )
    extent = (kernel - 1) * dilation + 1
    auto_pad = attributes["auto_pad"]
    before, after = np.reshape(attributes.get("pads", [0] * 6), (2, -1))[:, axis]
    if auto_pad.startswith("SAME"):
        count = -(-size // stride)
        total = max((count - 1) * stride + extent - size, 0)
        before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        after = total - before
    elif attributes.get("ceil_mode") and auto_pad == "NOTSET":
        count = -(-(size + before + after - extent) // stride) + 1
        count -= (count - 1) * stride >= size + before  # No window starts in the far padding.
    else:
        count = (size + before + after - extent) // stride + 1
    starts = [position * stride - before for position in range(count)]
    return [range(start, min(start + extent, size + after), dilation) for start in starts]


def slide(x, attributes, padding, reduce):
    """Apply `reduce` to each window of `x`, which reads `padding` outside the image."""
    margin = 4
    padded = np.pad(x, [(0, 0)] * 2 + [(margin, margin)] * (x.ndim - 2), constant_values=padding)
    windows = [axis_windows(size, axis, attributes) for axis, size in enumerate(x.shape[2:])]
    results = [
        reduce(padded[(..., *np.ix_(*[np.add(axis, margin) for axis in taps]))].reshape(2, 3, -1))
        for taps in itertools.product(*windows)
    ]
    return np.stack(results, -1).reshape(2, -1, *map(len, windows)).astype(np.float32)


def ask_reference(node):
    model, feed = node.model(len(node.inputs))
    return ReferenceEvaluator(model).run(None, feed)


@pytest.mark.parametrize("auto_pad", AUTO_PADS)
@pytest.mark.parametrize("ceil_mode", [0, 1])
@pytest.mark.parametrize(
    ("op", "extra", "padding", "reduce"),
    [
        ("MaxPool", {}, -np.inf, np.max),
        ("AveragePool", {"count_include_pad": 0}, np.nan, np.nanmean),
        ("AveragePool", {"count_include_pad": 1}, 0, np.mean),
        ("LpPool", {"p": 2}, 0, np.linalg.norm),
    ],
    ids=["max", "average", "average-with-pads", "lp"],
)
def test_pooling_follows_the_specification(op, extra, padding, reduce, ceil_mode, auto_pad):
    rng = np.random.default_rng(7)
    for _ in range(10):
        x, attributes = random_window(rng, auto_pad)
        attributes["ceil_mode"] = ceil_mode
        expected = slide(x, attributes, padding, lambda taps: reduce(taps, axis=-1))
        check(case(op, 22, x, **attributes, **extra), [expected])


@pytest.mark.parametrize("auto_pad", AUTO_PADS)
def test_convolution_follows_the_specification(auto_pad):
    rng = np.random.default_rng(8)
    for _ in range(15):
        x, attributes = random_window(rng, auto_pad)
        weights = rng.standard_normal((5, 3, *attributes["kernel_shape"])).astype(np.float32)
        flat = weights.reshape(5, 3, -1)
        expected = slide(x, attributes, 0, lambda taps, w=flat: np.einsum("nct,oct->no", taps, w))
        check(case("Conv", 22, x, weights, **attributes), [expected])


@pytest.mark.parametrize(
    ("op", "auto_pad"),
    [(op, "NOTSET") for op in ("Conv", "MaxPool", "AveragePool")]
    + [("ConvTranspose", auto_pad) for auto_pad in AUTO_PADS],
)
def test_windows_agree_with_the_reference(op, auto_pad):
    rng = np.random.default_rng(9)
    for _ in range(8):
        x, attributes = random_window(rng, auto_pad)
        inputs = [x[:1, :1]]
        if auto_pad.startswith("SAME"):
            # A longer stride calls for negative pads, whose rounding the specification leaves open.
            attributes["strides"] = list(
                map(min, attributes["strides"], attributes["kernel_shape"])
            )
        if op.startswith("Conv"):
            inputs.append(rng.standard_normal((1, 1, *attributes["kernel_shape"]), np.float32))
        else:
            attributes["ceil_mode"] = int(rng.integers(2))
        node = case(op, 22, *inputs, **attributes)
        check(node, ask_reference(node))
