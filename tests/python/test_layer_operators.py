"""Network layers against ONNX Runtime, over the attributes that ONNX's own tests leave out."""

import io
import itertools

import numpy as np
import pytest

from single_node import case, check
from support import oracle


def reals(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def floats(*values):
    return np.array(values, np.float32)


def agree(node):
    model, feed = node.model(1)
    check(node, list(oracle(io.BytesIO(model.SerializeToString()), feed).values()))


# ONNX Runtime leaves dilations out of automatic pads, and rounds VALID up under ceil_mode. Those
# cases are held to the specification in test_window_operators.py.
@pytest.mark.parametrize("auto_pad", ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("op", ["Conv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool"])
def test_windows(op, auto_pad):
    rng = np.random.default_rng(1)
    for _ in range(6):
        axes = rng.integers(1, 4)
        kernel = rng.integers(2, 4, axes)
        inputs = [reals(2, 4, *rng.integers(5, 9, axes))]
        strides = rng.integers(1, kernel + 1).tolist()
        attributes = {"kernel_shape": kernel.tolist(), "strides": strides, "auto_pad": auto_pad}
        if auto_pad == "NOTSET":
            attributes["pads"] = rng.integers(0, np.tile(kernel, 2)).tolist()
            attributes["dilations"] = rng.integers(1, 3, axes).tolist()
        if op.startswith("Conv"):
            inputs += [reals(4, 2, *kernel, seed=2), reals(4, seed=3)]
            attributes["group"] = 2
        elif auto_pad == "NOTSET":
            attributes["ceil_mode"] = int(rng.integers(2))
        if op == "AveragePool":
            attributes["count_include_pad"] = int(rng.integers(2))
        agree(case(op, 22, *inputs, **attributes))


@pytest.mark.parametrize(
    "attributes",
    [{"output_padding": [1, 2]}, {"output_shape": [8, 12]}, {"output_shape": [10, 16]}],
)
def test_transposed_convolution_sizes(attributes):
    x, weights = reals(1, 3, 4, 5), reals(3, 2, 3, 3)
    agree(case("ConvTranspose", 22, x, weights, strides=[2, 3], **attributes))


MAPPINGS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric"]
FILTERS = [
    *(
        {"nearest_mode": mode}
        for mode in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    ),
    {"mode": "linear"},
    {"mode": "cubic"},
    {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5},
]


@pytest.mark.parametrize("mapping", [*MAPPINGS, "align_corners"])
def test_resize(mapping):
    x = reals(1, 2, 6, 10)
    targets = [(None, np.array([1, 2, 13, 4])), (None, np.array([1, 2, 1, 30]))]
    targets.append((floats(1, 1, 1.7, 0.7) if mapping in MAPPINGS else floats(1, 1, 2, 0.5),))
    for attributes, target in itertools.product(FILTERS, targets):
        agree(
            case(
                "Resize", 19, x, None, *target, coordinate_transformation_mode=mapping, **attributes
            )
        )


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_before_opset_11(mode):
    x = reals(1, 2, 5, 7)
    agree(case("Upsample", 7, x, mode=mode, scales=[1.0, 1.0, 2.0, 1.5]))
    agree(case("Upsample", 9, x, floats(1, 1, 3, 2.5), mode=mode))
    agree(case("Resize", 10, x, floats(1, 1, 0.6, 2.5), mode=mode))


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "gates", "functions", "attributes"),
    [
        ("RNN", 1, None, {"clip": 0.5}),
        ("RNN", 1, ["Relu"], {}),
        ("GRU", 3, None, {"clip": 0.7}),
        ("GRU", 3, None, {"linear_before_reset": 1}),
        (
            "GRU",
            3,
            ["HardSigmoid", "Softsign"],
            {"activation_alpha": [0.3] * 2, "activation_beta": [0.4] * 2},
        ),
        ("LSTM", 4, None, {}),
        ("LSTM", 4, None, {"clip": 0.6}),
        ("LSTM", 4, None, {"input_forget": 1}),
        ("LSTM", 4, ["Sigmoid", "LeakyRelu", "Softsign"], {"activation_alpha": [0.1, 0.2]}),
    ],
)
def test_recurrent_layers(op, gates, functions, attributes, direction):
    sides, hidden = 2 if direction == "bidirectional" else 1, 5
    inputs = [
        reals(4, 3, 6),
        reals(sides, gates * hidden, 6, seed=1) / 2,
        reals(sides, gates * hidden, hidden, seed=2) / 2,
        reals(sides, 2 * gates * hidden, seed=3),
        np.array([4, 2, 1], np.int32),
        reals(sides, 3, hidden, seed=4),
    ]
    if op == "LSTM":
        inputs += [reals(sides, 3, hidden, seed=5), reals(sides, 3 * hidden, seed=6)]
    attributes = {**attributes, "hidden_size": hidden, "direction": direction}
    if functions:
        attributes["activations"] = functions * sides
    agree(case(op, 22, *inputs, outputs=3 if op == "LSTM" else 2, **attributes))


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_grid_sample_outside_the_image(padding):
    x, grid = reals(2, 3, 5, 6), reals(2, 4, 7, 2, seed=1) * 2
    for mode, corners in itertools.product(["linear", "nearest", "cubic"], [0, 1]):
        agree(
            case("GridSample", 22, x, grid, mode=mode, padding_mode=padding, align_corners=corners)
        )


IMAGE = reals(2, 6, 7, 9)
REGIONS = floats([1, 2, 9, 11], [-3, -2, 4, 3], [5, 5, 5, 5], [8, 3, 30, 20])
IMAGES_OF_REGIONS = np.array([1, 0, 0, 1])
ROI_BINS = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
LAYERS = [
    case("RoiAlign", 10, IMAGE, REGIONS, IMAGES_OF_REGIONS, **ROI_BINS),
    case("RoiAlign", 16, IMAGE, REGIONS, IMAGES_OF_REGIONS, sampling_ratio=2, **ROI_BINS),
    case(
        "MaxRoiPool",
        21,
        IMAGE,
        np.c_[IMAGES_OF_REGIONS, REGIONS].astype(np.float32),
        pooled_shape=[2, 3],
        spatial_scale=0.5,
    ),
    case("MaxPool", 22, IMAGE, outputs=2, kernel_shape=[2, 3], strides=[2, 2], storage_order=1),
    case("GlobalLpPool", 21, IMAGE, p=3),
    case("LRN", 13, IMAGE, size=5, alpha=0.3),
    case("LpNormalization", 22, IMAGE, axis=1, p=1),
    case(
        "BatchNormalization", 7, IMAGE, *[reals(6, 7, 9, seed=k) ** 2 for k in range(4)], spatial=0
    ),
    case("Einsum", 12, reals(3, 2, 4), reals(3, 4, 4), equation="...ba, ...aa"),
    case("Einsum", 12, reals(2, 3), reals(3, 4), reals(4, 2), equation="ij,jk,ki->k"),
    case("Einsum", 12, np.arange(6).reshape(2, 3), np.arange(-3, 0), equation="ij,j->ji"),
]


@pytest.mark.parametrize("node", LAYERS, ids=str)
def test_other_layers(node):
    agree(node)
