"""Operators that move, pick and order elements."""

from collections.abc import Iterator

import numpy as np

from .form import RANDOM, Form, fixed, form, integers, of_type, reals, truths

IMAGE = (1, 64, 64, 64)
ROWS = (512, 512)


def copies() -> Iterator[Form]:
    for dtype in ("float32", "uint8", "int64"):
        x = of_type(dtype, *IMAGE)
        yield form("Transpose", f"{dtype} matrix", of_type(dtype, *ROWS))
        yield form(
            "Transpose", f"{dtype} picture", of_type(dtype, 1, 320, 320, 3), perm=[0, 3, 1, 2]
        )
        yield form("Transpose", f"{dtype} heads", of_type(dtype, 1, 256, 12, 64), perm=[0, 2, 1, 3])
        yield form("Concat", f"{dtype} channels", x, x, axis=1)
        yield form("Concat", f"{dtype} pairs", *[of_type(dtype, 65536, 2)] * 2, axis=1)
        yield form("Split", dtype, x, axis=3, num_outputs=2, outputs=2)
        yield form("Slice", f"{dtype} stride 2", x, fixed([0]), fixed([64]), fixed([3]), fixed([2]))
        yield form("Pad", dtype, x, fixed([0, 0, 1, 1, 0, 0, 1, 1]))
        yield form("Expand", dtype, of_type(dtype, 512, 1), fixed(ROWS))
        yield form("Tile", dtype, of_type(dtype, 1, 64, 32, 32), fixed([1, 1, 2, 2]))
    x = reals(*IMAGE)
    yield form("Slice", "reversed", x, fixed([-1]), fixed([-65]), fixed([3]), fixed([-1]))
    yield form("Slice", "bounds from data", x, np.array([8]), np.array([56]), fixed([2]))
    for mode in ("reflect", "edge", "wrap"):
        yield form("Pad", mode, x, fixed([0, 0, 2, 2, 0, 0, 2, 2]), mode=mode)
    yield form("Pad", "cropping", x, fixed([0, 0, -2, 2, 0, 0, 2, -2]))
    yield form("Pad", "pads from data", x, np.array([0, 0, 1, 1, 0, 0, 1, 1]))
    yield form("CenterCropPad", "crop", x, fixed([48, 48]), axes=[2, 3])
    for mode in ("DCR", "CRD"):
        yield form("DepthToSpace", mode, x, blocksize=2, mode=mode)
    yield form("SpaceToDepth", "2", x, blocksize=2)
    yield form("Trilu", "float32", reals(*ROWS))
    yield form("Trilu", "bool", truths(*ROWS), upper=0)
    yield form("ReverseSequence", "128 steps", reals(128, 8, 256), integers(8, low=64, high=128))
    yield form("Col2Im", "3x3", reals(1, 288, 1024), fixed([34, 34]), fixed([3, 3]))


def makers() -> Iterator[Form]:
    yield form("ConstantOfShape", "float32", np.array(ROWS))
    yield form("Range", "int64", np.array(0), np.array(100_000), np.array(1))
    yield form("Range", "float32", *(np.array(x, "f4") for x in (0, 100_000, 1)))
    yield form("EyeLike", "float32", reals(*ROWS))
    yield form("OneHot", "1,000 classes", integers(256), fixed(1000), fixed([0, 1], "f4"))
    yield form("AffineGrid", "256x256", reals(1, 2, 3), fixed([1, 3, 256, 256]))
    for op in ("BlackmanWindow", "HammingWindow", "HannWindow"):
        yield form(op, "4,096", np.array(4096))
    sizes = (np.array(size) for size in (80, 1024, 16000))
    yield form("MelWeightMatrix", "80 bins", *sizes, fixed(0, "f4"), fixed(8000, "f4"))


def indexing() -> Iterator[Form]:
    x = reals(*ROWS)
    places = RANDOM.permuted(np.tile(np.arange(512), (512, 1)), axis=1)
    points = np.stack(np.divmod(RANDOM.permutation(512 * 512)[:65536], 512), axis=1)
    rows = RANDOM.permutation(512)[:256, None]
    yield form("Gather", "rows", reals(8000, 384), integers(512, high=8000))
    yield form("Gather", "columns", x, integers(256, high=512), axis=1)
    yield form("Gather", "bytes by table", of_type("uint8", 256), integers(*ROWS, high=256))
    yield form("GatherElements", "last axis", x, places, axis=1)
    yield form("GatherElements", "first axis", x, places, axis=0)
    yield form("GatherND", "rows", x, rows)
    yield form("GatherND", "points", x, points)
    yield form("ScatterElements", "last axis", x, places, x, axis=1)
    yield form("ScatterElements", "sums", x, places, x, axis=0, reduction="add")
    yield form("Scatter", "last axis", x, places, x, axis=1, opset=10)
    yield form("ScatterND", "rows", x, rows, reals(256, 512))
    yield form("ScatterND", "sums of rows", x, rows, reals(256, 512), reduction="add")
    yield form("ScatterND", "points", x, points, reals(65536))
    cache = reals(1, 8, 512, 64)
    yield form("TensorScatter", "one step", cache, reals(1, 8, 1, 64), np.array([7]), opset=24)
    yield form("Compress", "rows", x, truths(512), axis=0)
    yield form("Compress", "elements", x, truths(512 * 512))
    yield form("NonZero", "bool", truths(*ROWS))
    yield form("NonZero", "sparse float32", np.maximum(x - np.float32(0.9), 0))


def ordering() -> Iterator[Form]:
    yield form("TopK", "5 of 1,000", reals(64, 1000), fixed([5]), outputs=2)
    yield form("TopK", "300 of 100,000", reals(1, 100_000), fixed([300]), outputs=2)
    yield form("TopK", "all of 4,096", reals(8, 4096), fixed([4096]), outputs=2)
    yield form("TopK", "first axis", reals(*ROWS), fixed([1]), axis=0, outputs=2)
    yield form("Unique", "int64", integers(50_000, high=1000), outputs=4)
    corners = reals(1, 8000, 2, low=0, high=600)
    boxes = np.concatenate([corners, corners + reals(1, 8000, 2, low=10, high=90)], axis=2)
    scores, overlap = reals(1, 20, 8000, low=0), fixed([0.5], "f4")
    yield form("NonMaxSuppression", "best 10", boxes, scores, fixed([10]), overlap)
    floor = fixed([0.95], "f4")
    yield form("NonMaxSuppression", "threshold", boxes, scores, fixed([300]), overlap, floor)


FAMILIES = (copies, makers, indexing, ordering)
