"""Models of one operator each, or of the few that one needs. LiteRT gives the same results."""

from dataclasses import replace

import numpy as np

from tflite_cases.files import (
    Model,
    Tensor,
    constant,
    flex,
    floats,
    integers,
    ints,
    options,
    raw_ints,
    result,
    single,
)

SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6, TANH = 1, 2, 3, 4
BOOL, INT32, INT64 = result(bool), result(np.int32), result(np.int64)


def weights(*shape):
    return constant(floats(*shape, low=-0.5, high=0.5))


def truths(*shape):
    return floats(*shape) > 0


def window(table, padding=SAME, strides=(1, 1), activation=0, **fields):
    return options(
        table,
        padding=padding,
        strideH=strides[0],
        strideW=strides[1],
        fusedActivationFunction=activation,
        **fields,
    )


def elementwise():
    for name in [
        "ABS",
        "CEIL",
        "COS",
        "ELU",
        "EXP",
        "FLOOR",
        "HARD_SWISH",
        "LOGISTIC",
        "NEG",
        "RELU",
        "RELU6",
        "RELU_N1_TO_1",
        "RELU_0_TO_1",
        "ROUND",
        "SIGN",
        "SIN",
        "SQUARE",
        "TANH",
        "ZEROS_LIKE",
    ]:
        yield single(name, [floats(2, 9, low=-7, high=7)])
    for name in ("LOG", "SQRT", "RSQRT"):
        yield single(name, [floats(7, low=0.1)])
    yield single("LEAKY_RELU", [floats(7)], None, options("LeakyRelu", alpha=0.3))
    for approximate in (False, True):
        yield single("GELU", [floats(7)], None, options("Gelu", approximate=approximate))
    for name, activation in (("ADD", RELU), ("SUB", RELU6), ("MUL", RELU_N1_TO_1), ("DIV", 0)):
        settings = options(name.title(), fusedActivationFunction=activation)
        yield single(name, [floats(2, 1, 5), floats(3, 1)], None, settings)
        yield single(name, [integers(2, 5), integers(5, low=1)], None, settings)
    for name in ("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "FLOOR_DIV", "FLOOR_MOD"):
        yield single(name, [floats(4, 5), floats(5)])
        yield single(name, [integers(4, 4), np.int32([3, -3, 2, -5])])
    for name in ("ADD", "MULTIPLY", "MAXIMUM", "MINIMUM"):
        yield single("STABLEHLO_" + name, [floats(2, 3), floats(2, 3)])
    for name in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
        yield single(name, [integers(4, 5, low=0, high=3), integers(5, low=0, high=3)], BOOL)
    for name in ("LOGICAL_AND", "LOGICAL_OR", "STABLEHLO_AND"):
        yield single(name, [truths(9), truths(9)])
    yield single("LOGICAL_NOT", [truths(9)])
    yield single("POW", [floats(5, low=0.1), floats(5)])
    yield single("PRELU", [floats(1, 3, 4, 5), weights(1, 1, 5)])
    yield single("ADD_N", [floats(2, 3) for _ in range(3)])
    ys, xs = np.meshgrid(np.float32([-2, -0.0, 0, 1]), np.float32([-1, -0.0, 0, 3]))
    yield single("ATAN2", [ys, xs])
    for name in ("BITWISE_XOR", "STABLEHLO_AND", "RIGHT_SHIFT", "STABLEHLO_SHIFT_LEFT"):
        yield single(name, [integers(9, low=-999, high=999), integers(9, low=0)])
    yield single("SELECT", [truths(3), floats(3, 2, 3), floats(3, 2, 3)], result())
    yield single("SELECT_V2", [truths(3), floats(3, 2, 3), floats(2, 1)], result())
    yield single("CAST", [floats(9) * 9], INT32)
    yield single("CAST", [integers(9, low=0, high=3)], BOOL)
    yield single("BITCAST", [floats(3)], INT32)
    yield single("BITCAST", [floats(3)], result(np.int16))
    yield single("BITCAST", [integers(3, 4, dtype=np.int8)], INT32)
    yield single("FAKE_QUANT", [floats(50)], None, options("FakeQuant", min=-1, max=1.5, numBits=5))
    buckets = options("Bucketize", boundaries=[-1.0, 0.0, 3.0])
    yield single("BUCKETIZE", [integers(20)], INT32, buckets)
    stored = Tensor(integers(6, dtype=np.int8), 0.25, 3)
    verify = flex(tolerance=9.0, log_if_failed=False)
    yield single("NumericVerify", [stored, floats(6)], result(), verify)


def convolutions():
    x = floats(2, 9, 8, 4)
    for settings in (
        window("Conv2D", SAME, (2, 2), RELU6),
        window("Conv2D", VALID, (1, 2)),
        window("Conv2D", SAME, dilationHFactor=2, dilationWFactor=3),
    ):
        yield single("CONV_2D", [x, weights(6, 3, 2, 4), weights(6)], None, settings)
    yield single("CONV_2D", [x, weights(6, 3, 3, 2), weights(6)], None, window("Conv2D"))
    yield single("CONV_2D", [x, floats(5, 1, 1, 4), floats(5)], None, window("Conv2D"))
    for multiplier in (1, 2):
        settings = window("DepthwiseConv2D", SAME, (2, 1), RELU, depthMultiplier=multiplier)
        filters = [weights(1, 3, 3, 4 * multiplier), weights(4 * multiplier)]
        yield single("DEPTHWISE_CONV_2D", [x, *filters], None, settings)
    for padding, size in ((SAME, (18, 24)), (SAME, (17, 22)), (VALID, (19, 23)), (VALID, (20, 24))):
        settings = window("TransposeConv", padding, (2, 3), RELU)
        for shape in (ints([2, *size, 5]), np.int32([2, *size, 5])):
            inputs = [shape, weights(5, 3, 2, 4), x, weights(5)]
            yield single("TRANSPOSE_CONV", inputs, result(), settings)
    volume, settings = floats(1, 4, 5, 6, 2), window("Conv3D", SAME, (2, 1), strideD=2)
    yield single("CONV_3D", [volume, weights(2, 3, 1, 2, 3), weights(3)], None, settings)
    inputs = [ints([1, 8, 10, 6, 3]), weights(2, 3, 1, 3, 2), volume, weights(3)]
    yield single("CONV_3D_TRANSPOSE", inputs, result(), settings)


def products():
    for keeps in (False, True):
        settings = options("FullyConnected", fusedActivationFunction=RELU, keepNumDims=keeps)
        yield single(
            "FULLY_CONNECTED", [floats(2, 3, 8), weights(5, 8), weights(5)], None, settings
        )
    yield single("FULLY_CONNECTED", [floats(2, 2, 4), floats(5, 8), None])
    yield single("BATCH_MATMUL", [floats(2, 3, 4), weights(4, 5)], None, options("BatchMatMul"))
    both = options("BatchMatMul", adjX=True, adjY=True)
    yield single("BATCH_MATMUL", [floats(2, 1, 4, 3), floats(3, 5, 4)], None, both)
    signs = flex(hadamard_size=8, random_binary_vector=[1, -1, -1, 1, 1, 1, -1, 1])
    yield single("aeq.hadamard_rotation", [floats(3, 16)], result(shape=(3, 16)), signs)


def images():
    x = floats(2, 7, 6, 8)
    for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"):
        for padding, size in ((SAME, (3, 2)), (VALID, (2, 3)), (VALID, (7, 6)), (SAME, (7, 6))):
            sizes = {"filterHeight": size[0], "filterWidth": size[1]}
            yield single(name, [x], None, window("Pool2D", padding, (2, 1), RELU6, **sizes))
    settings = options("LocalResponseNormalization", radius=2, bias=1.5, alpha=0.2, beta=0.6)
    yield single("LOCAL_RESPONSE_NORMALIZATION", [x], None, settings)
    for name, table in (("BILINEAR", "Bilinear"), ("NEAREST_NEIGHBOR", "NearestNeighbor")):
        for flags in ({}, {"alignCorners": True}, {"halfPixelCenters": True}):
            for size in (ints([14, 9]), np.int32([4, 3])):
                yield single("RESIZE_" + name, [x, size], None, options("Resize" + table, **flags))
    yield single("DEPTH_TO_SPACE", [x], None, options("DepthToSpace", blockSize=2))
    yield single("SPACE_TO_DEPTH", [floats(2, 4, 6, 3)], None, options("SpaceToDepth", blockSize=2))
    yield single("SPACE_TO_BATCH_ND", [x, ints([2, 3]), ints([[1, 2], [3, 0]])])
    yield single("SPACE_TO_BATCH_ND", [floats(2, 5, 3), ints([3]), ints([[1, 0]])])
    yield single("BATCH_TO_SPACE_ND", [floats(12, 3, 2, 2), ints([2, 3]), ints([[1, 0], [1, 2]])])
    yield single("BATCH_TO_SPACE_ND", [floats(4, 3, 2), ints([2]), ints([[0, 1]])])


def mediapipe():
    """Only XNNPACK knows these, and it needs the shapes."""
    x = floats(1, 4, 6, 3)
    for padding, side, size in ((1, 2, (8, 12)), (1, 4, (8, 12)), (1, 3, (8, 12)), (2, 3, (9, 13))):
        inputs = [x, weights(2, side, side, 3), weights(2)]
        y = result(shape=(1, *size, 2))
        yield single("Convolution2DTransposeBias", inputs, y, raw_ints(padding, 2, 2))
    model, small = Model(), result(shape=(1, 2, 3, 3))
    settings = raw_ints(2, 2, 2, 2, 2, 0, 0, 0, 0, 0)
    best, places = model.main.op("MaxPoolingWithArgmax2D", [x], [small, small], settings)
    spread = model.main.op("MaxUnpooling2D", [best, places], result(shape=x.shape), settings)
    yield model.main.gives(spread)


def reductions():
    x = floats(2, 3, 4, 5)
    for name in ("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN"):
        for axes, keeps in (([1, 2], False), ([2, 1], True), ([-1, 3, 0], False), (1, True)):
            yield single(name, [x, ints(axes)], None, options("Reducer", keepDims=keeps))
    yield single("SUM", [x, np.int32([2])], None, options("Reducer", keepDims=True))
    for name in ("REDUCE_ANY", "REDUCE_ALL"):
        yield single(name, [truths(9, 2), ints([1])], None, options("Reducer"))
    yield single("ARG_MAX", [x, ints(-1)], INT64, options("ArgMax", outputType=4))
    yield single("ARG_MIN", [x, ints([1])], INT32, options("ArgMin", outputType=2))
    yield single("SOFTMAX", [x], None, options("Softmax", beta=0.7))
    yield single("LOG_SOFTMAX", [x])
    yield single("L2_NORMALIZATION", [np.float32([[3, 4], [0, 0]])], None, options("L2Norm"))
    yield single("CUMSUM", [x, ints(2)], None, options("Cumsum", exclusive=True, reverse=True))
    yield single("TOPK_V2", [x, ints(3)], [result(), INT32])
    yield single("UNIQUE", [integers(12, low=0, high=5)], [INT32, INT32], options("Unique"))
    sizes = [constant(values, np.int64) for values in ([2, 3], [1, 2], [2, 1])]
    for function in (1, 4):
        settings = options("ReduceWindow", reduceFunction=function)
        inputs = [floats(5, 8), constant(0.5, np.float32), *sizes]
        yield single("REDUCE_WINDOW", inputs, None, settings)


def shaping():
    x = floats(2, 1, 6)
    yield single("RESHAPE", [x, ints([-1, 4])])
    yield single("RESHAPE", [x, np.int32([3, -1])])
    yield single("RESHAPE", [x], None, options("Reshape", newShape=[6, 2]))
    for axes in (None, [-2]):
        yield single("SQUEEZE", [floats(1, 3, 1, 2)], None, options("Squeeze", squeezeDims=axes))
    yield single("EXPAND_DIMS", [x, ints(-1)])
    yield single("TRANSPOSE", [floats(2, 3, 4), ints([2, 0, 1])])
    yield single("CONCATENATION", [x, floats(2, 3, 6)], None, options("Concatenation", axis=-2))
    yield single("PACK", [x, floats(2, 1, 6)], None, options("Pack", valuesCount=2, axis=-2))
    yield single("UNPACK", [x], [result()] * 2, options("Unpack", num=2, axis=0))
    yield single("SPLIT", [ints(-1), x], [result()] * 3, options("Split", numSplits=3))
    three = options("SplitV", numSplits=3)
    yield single("SPLIT_V", [x, ints([1, -1, 2]), ints(2)], [result()] * 3, three)
    yield single("TILE", [x, ints([2, 3, 1])])
    yield single("BROADCAST_TO", [x, ints([3, 2, 4, 6])])
    pads = ints([[0, 1], [0, 0], [3, 2]])
    yield single("PAD", [x, pads])
    yield single("PADV2", [x, pads.array, constant(7, np.float32)])
    for mode in (0, 1):
        yield single("MIRROR_PAD", [x, pads], None, options("MirrorPad", mode=mode))
    yield single("DILATE", [x, ints([2, 1, 3]), constant(7, np.float32)])
    gaps = {
        "edgePaddingLow": [1, 0, -1],
        "edgePaddingHigh": [0, 2, 1],
        "interiorPadding": [1, 0, 2],
    }
    yield single(
        "STABLEHLO_PAD", [x, constant([7], np.float32)], None, options("StablehloPad", **gaps)
    )


def slicing():
    x = floats(4, 5, 6)
    for begin, end, strides, masks in (
        ([1, -3, 0], [3, 9, 5], [1, 1, 2], {}),
        ([0, 3, -1], [0, 0, 1], [-1, -2, -1], {"beginMask": 1, "endMask": 3}),
        ([-1, 1, 2], [0, 3, 3], [1, 1, 1], {"shrinkAxisMask": 5}),
        ([0, 2], [0, 4], [1, 1], {"ellipsisMask": 1}),
        ([1, 0, 1], [2, 0, 3], [1, 1, 1], {"shrinkAxisMask": 1, "newAxisMask": 2}),
        ([1, 1, 1], [2, 3, 2], [1, 1, 1], {"offset": True}),
    ):
        # LiteRT crashes on an offset from a start that arrives at run time.
        for given in (ints,) if "offset" in masks else (ints, np.int32):
            inputs = [x, given(begin), given(end), ints(strides)]
            yield single("STRIDED_SLICE", inputs, None, options("StridedSlice", **masks))
    for begin, size in ((ints, ints), (np.int32, ints), (np.int32, np.int32)):
        yield single("SLICE", [x, begin([1, 0, 2]), size([2, 5, -1])])
    for shape in ((4, 2, 6), (2, 5, 3), (4, 5, 6)):
        yield single("DYNAMIC_UPDATE_SLICE", [x, floats(*shape), np.int32([1, 9, -2])])
    yield single("REVERSE_V2", [x, ints([1])])
    settings = options("ReverseSequence", seqDim=2, batchDim=0)
    yield single("REVERSE_SEQUENCE", [x, np.int32([3, 6, 0, 1])], None, settings)


def indexing():
    x = floats(3, 4, 5)
    for axis, batch in ((1, 0), (-1, 0), (1, 1), (2, 1)):
        settings = options("Gather", axis=axis, batchDims=batch)
        yield single("GATHER", [x, integers(3, 2, 2, low=0, high=4)], None, settings)
    words = constant(np.array(["low", "", "größer"], object))
    yield single("GATHER", [words, np.int32([2, 1, 0])], None, options("Gather"))
    yield single("GATHER_ND", [x, integers(2, 2, low=0, high=3)])
    yield single("EMBEDDING_LOOKUP", [np.int32([2, 0]), constant(x)], result())
    bags = [np.int32([1, 2, 0]), np.int32([[0, 0], [2, 0], [2, 1]]), np.int32([3, 2])]
    for combiner in range(3):
        settings = options("EmbeddingLookupSparse", combiner=combiner)
        inputs = [*bags, floats(3, low=0.5), constant(x)]
        yield single("EMBEDDING_LOOKUP_SPARSE", inputs, result(), settings)
    inputs = [np.int32([7, 8, -1]), ints([-1, 3, 7]), weights(3, 2)]
    yield single("HASHTABLE_LOOKUP", inputs, [result(), result(np.uint8)])
    yield single("SCATTER_ND", [np.int32([[1], [3], [1]]), floats(3, 2), ints([4, 2])], result())
    inputs = [np.int32([[0, 1], [2, 0]]), ints([3, 2]), floats(2), constant(7, np.float32)]
    yield single("SPARSE_TO_DENSE", inputs, result(), options("SparseToDense"))
    yield single("SEGMENT_SUM", [floats(4, 2), np.int32([0, 0, 1, 1])])
    for name in ("SUM", "PROD", "MAX", "MIN"):
        yield single("UNSORTED_SEGMENT_" + name, [floats(4, 2), np.int32([2, -1, 0, 2]), ints(4)])
    for axis in (-1, 0):
        inputs = [np.int32([[1, -1], [0, 7]]), ints(3), floats(), floats()]
        yield single("ONE_HOT", inputs, result(), options("OneHot", axis=axis))
    yield single("WHERE", [truths(3, 4)], INT64)
    yield single("MATRIX_DIAG", [floats(2, 3)])
    yield single("MATRIX_SET_DIAG", [floats(2, 4, 3), floats(2, 3)])


def generators():
    x = replace(Tensor(floats(3, 4)), open_axes=(0,))
    yield single("SHAPE", [x], INT32, options("Shape", outType=2))
    yield single("RANK", [x], INT32)
    yield single("BROADCAST_ARGS", [np.int32([2, 1, 4]), np.int32([3, 1])])
    yield single("FILL", [np.int32([2, 3]), floats()], result())
    yield single("RANGE", [np.array(9, np.int32), ints(1), ints(-3)])


def signals():
    spectrum = result(np.complex64)
    for name in ("REAL", "IMAG", "COMPLEX_ABS"):
        model = Model()
        y = model.main.op("RFFT2D", [floats(2, 3, 10), ints([4, 8])], spectrum)
        yield model.main.gives(model.main.op(name, [y]))
    model = Model()
    y = model.main.op("RFFT2D", [floats(3, 1, 12), ints([1, 16])], spectrum)
    y = model.main.op("RESHAPE", [y, ints([3, 9])], spectrum)
    yield model.main.gives(model.main.op("COMPLEX_ABS", [y]))
    for squared in (False, True):
        settings = flex(window_size=12, stride=5, magnitude_squared=squared)
        yield single("AudioSpectrogram", [floats(40, 2)], None, settings)
    settings = flex(
        lower_frequency_limit=20,
        upper_frequency_limit=4000,
        filterbank_channel_count=12,
        dct_coefficient_count=7,
    )
    yield single("Mfcc", [floats(1, 3, 129, low=0), ints(16000)], None, settings)


def detection():
    corners = floats(30, 2, low=0, high=1)
    boxes = np.concatenate([corners, corners + floats(30, 2, low=0.3, high=0.6)], axis=1)
    inputs = [boxes, floats(30, low=0, high=1), ints(20), np.float32(0.3), np.float32(0.4)]
    yield single("NON_MAX_SUPPRESSION_V4", inputs, [INT32, INT32])
    inputs.append(constant(0, np.float32))
    yield single("NON_MAX_SUPPRESSION_V5", inputs, [INT32, result(), INT32])
    anchors = constant(np.concatenate([corners, floats(30, 2, low=0.3, high=0.6)], axis=1))
    for regular, per_box in ((False, 1), (False, 2), (True, 1)):
        settings = flex(
            **{"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0},
            **{"nms_score_threshold": 0.3, "nms_iou_threshold": 0.3},
            num_classes=3,
            max_detections=6,
            max_classes_per_detection=per_box,
            use_regular_nms=regular,
            detections_per_class=3,
        )
        inputs = [floats(1, 30, 4), floats(1, 30, 4, low=0, high=1), anchors]
        yield single("TFLite_Detection_PostProcess", inputs, [result()] * 4, settings)


FAMILIES = (
    elementwise,
    convolutions,
    products,
    images,
    reductions,
    shaping,
    slicing,
    indexing,
    generators,
    signals,
    detection,
)
