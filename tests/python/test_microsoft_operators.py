"""The operators of ONNX Runtime's own domain, one node at a time, beside ONNX Runtime."""

import itertools

import numpy as np
import pytest
from onnx import helper

import lamina
from single_node import case, check, run_oracle

RNG = np.random.default_rng(7)
BATCH, LENGTH, WIDTH, HEADS = 2, 5, 12, 3
DEPTH = WIDTH // HEADS


def ms(op, *inputs, **attributes):
    arrays = [None if value is None else np.asarray(value) for value in inputs]
    return case(f"com.microsoft.{op}", 18, *arrays, **attributes)


def noise(*shape, scale=1.0):
    return (RNG.standard_normal(shape) * scale).astype(np.float32)


def codes(dtype, *shape):
    """Signed codes have 7 bits, so that ONNX Runtime's products do not saturate."""
    return RNG.integers(*((-63, 64) if dtype == np.int8 else (0, 256)), shape).astype(dtype)


def scales(*shape, size=0.01):
    return (RNG.uniform(0.5, 1.5, shape) * size).astype(np.float32)


def ints(*values):
    return np.array(values, np.int32)


def tokens(length=LENGTH, width=WIDTH):
    return noise(BATCH, length, width)


def flags(*shape):
    return RNG.integers(0, 2, shape).astype(np.int32)


def fused_layers():
    image, weights, bias = noise(1, 4, 6, 6), noise(6, 2, 3, 3), noise(6)
    window = {"group": 2, "pads": [1, 0, 1, 0], "strides": [2, 1]}
    for name in ["Relu", "Tanh", "Sigmoid"]:
        yield ms("FusedConv", image, weights, bias, activation=name, **window)
    for name, given in [("LeakyRelu", [0.3]), ("Clip", [-1.0, 2.0]), ("HardSigmoid", [0.1, 0.4])]:
        yield ms("FusedConv", image, weights, activation=name, activation_params=given, **window)
    yield ms("FusedConv", image, weights, None, noise(1, 6, 3, 4), activation="Relu", **window)
    yield ms("FusedConv", noise(2, 2, 9), noise(3, 2, 3), activation="Relu")

    operands = noise(4, 3), noise(5, 4), noise(5)
    form = {"transA": 1, "transB": 1, "alpha": 0.5, "beta": 2.0}
    for name in ["Relu", "Softplus", "Softsign"]:
        yield ms("FusedGemm", *operands, activation=name, **form)
    for name in ["LeakyRelu", "Elu", "ThresholdedRelu"]:
        yield ms("FusedGemm", *operands, activation=name, activation_alpha=0.3, **form)
    for name in ["HardSigmoid", "ScaledTanh", "ParametricSoftplus"]:
        parameters = {"activation_alpha": 0.3, "activation_beta": 0.6}
        yield ms("FusedGemm", *operands, activation=name, **parameters, **form)
    parameters = {"activation_alpha": 1.5, "activation_gamma": 1.2}
    yield ms("FusedGemm", *operands, activation="Selu", **parameters, **form)

    def stored(rows, columns, transposed, batch_inside):
        rows, columns = (columns, rows) if transposed else (rows, columns)
        return noise(rows, 2, 3, columns) if batch_inside else noise(2, 3, rows, columns)

    for a, b, batch_a, batch_b in itertools.product([0, 1], repeat=4):
        form = {"transA": a, "transB": b, "transBatchA": batch_a, "transBatchB": batch_b}
        operands = stored(4, 5, a, batch_a), stored(5, 6, b, batch_b)
        yield ms("FusedMatMul", *operands, alpha=0.25, **form)
    yield ms("FusedMatMul", noise(5), noise(2, 6, 5), transA=1, transB=1)
    yield ms("TransposeMatMul", noise(2, 5, 4), noise(5, 3), transA=1)

    yield ms("Gelu", tokens())
    yield ms("BiasGelu", tokens(), noise(WIDTH))
    yield ms("FastGelu", tokens())
    yield ms("FastGelu", tokens(), noise(WIDTH))
    yield ms("QuickGelu", tokens())
    yield ms("QuickGelu", tokens(), alpha=1.0)


def norms():
    gamma, beta, bias = noise(WIDTH), noise(WIDTH), noise(WIDTH)
    yield case("SimplifiedLayerNormalization", 14, tokens(), gamma)
    yield case(
        "SimplifiedLayerNormalization", 18, tokens(), noise(LENGTH, WIDTH), axis=1, outputs=2
    )
    yield case("SimplifiedLayerNormalization", 18, tokens(), gamma, epsilon=0.5, outputs=2)
    yield ms("SkipLayerNormalization", tokens() * 1e-3, tokens() * 1e-3, gamma)
    yield ms("SkipLayerNormalization", tokens(), noise(LENGTH, WIDTH), gamma, beta, epsilon=0.5)
    yield ms("SkipLayerNormalization", tokens(), tokens(), gamma, None, bias, outputs=[0, 3])
    yield ms("SkipSimplifiedLayerNormalization", tokens() * 1e-3, tokens() * 1e-3, gamma)
    yield ms("SkipSimplifiedLayerNormalization", tokens(), tokens(), gamma, bias, outputs=[0, 3])

    ids = RNG.integers(0, 20, (BATCH, LENGTH)).astype(np.int32)
    kinds, mask = flags(BATCH, LENGTH), flags(BATCH, LENGTH)
    words, places, segments = noise(20, WIDTH), noise(30, WIDTH), noise(2, WIDTH)
    embed = "EmbedLayerNormalization"
    yield ms(embed, ids, kinds, words, places, segments, gamma, beta, mask, outputs=3)
    yield ms(embed, ids, None, words, places, None, gamma, beta, outputs=2, epsilon=0.1)
    for positions in (ids + 3, ids[:1] + 3):
        yield ms(embed, ids, None, words, places, None, gamma, beta, None, positions, outputs=2)
    for dtype in (np.uint8, np.int8):
        weights = [codes(dtype, *each.shape) for each in (words, places, segments, gamma, beta)]
        quantizers = [scales() for _ in weights] + [codes(dtype) for _ in weights]
        yield ms(f"Q{embed}", ids, kinds, *weights, mask, *quantizers, outputs=2)


def attention():
    weights, bias = noise(WIDTH, 3 * WIDTH, scale=0.3), noise(3 * WIDTH)
    for causal, past_length in itertools.product([0, 1], [0, 3]):
        keys = LENGTH + past_length
        form = {"num_heads": HEADS, "unidirectional": causal}
        past = noise(2, BATCH, HEADS, past_length, DEPTH) if past_length else None
        halves = (None, None) if past is None else past
        masks = [
            None,
            ints(keys, 2),
            ints(keys, 4, 0, 1),
            flags(BATCH, keys) | (np.arange(keys) == 0),
        ]
        for mask in [*masks, flags(BATCH, LENGTH, keys) | (np.arange(keys) == 0)]:
            yield ms("Attention", tokens(), weights, bias, mask, past, outputs=2, **form)
        for mask in [None, masks[1], masks[3]]:
            operands = tokens(), tokens(), tokens(), bias, mask, None, *halves
            yield ms("MultiHeadAttention", *operands, outputs=3, **form)

    form = {"num_heads": HEADS}
    score_bias = noise(1, HEADS, LENGTH, LENGTH)
    yield ms("Attention", tokens(), weights, bias, ints(3, 4), None, score_bias, scale=0.7, **form)
    yield ms(
        "Attention", tokens(), weights, bias, flags(BATCH, LENGTH), mask_filter_value=-2.0, **form
    )
    yield ms("Attention", tokens(), weights, bias, ints(3, 4, 0, 3, 7, 0, 3, 7), **form)
    yield ms("Attention", tokens(), weights, bias, qkv_hidden_sizes=[15, 15, 6], **form)
    yield ms("Attention", tokens(width=7), weights[:7], bias, **form)
    yield ms("MultiHeadAttention", tokens(), tokens(7), tokens(7, 6), bias[:30], **form)
    yield ms("MultiHeadAttention", tokens(), tokens(), tokens(), None, None, score_bias, **form)
    cached = noise(2, BATCH, HEADS, 7, DEPTH)
    yield ms("MultiHeadAttention", tokens(), *cached, bias, **form)
    yield ms(
        "MultiHeadAttention",
        tokens(1),
        tokens(1),
        tokens(1),
        None,
        None,
        None,
        *cached,
        outputs=3,
        **form,
    )

    for dtype, columns in [(np.int8, ()), (np.uint8, ()), (np.int8, (3 * WIDTH,))]:
        operands = codes(np.uint8, BATCH, LENGTH, WIDTH), codes(dtype, WIDTH, 3 * WIDTH), bias
        operands += scales(), scales(*columns, size=0.003)
        zero_points = codes(np.uint8), codes(dtype, *columns)
        yield ms("QAttention", *operands, ints(5, 3), *zero_points, **form)
        yield ms(
            "QAttention", *operands, None, None, None, cached, outputs=2, unidirectional=1, **form
        )


def rotation(pairs):
    angles = noise(16, pairs)
    return np.cos(angles), np.sin(angles)


def decoders():
    positions = RNG.integers(0, 16, (BATCH, LENGTH))
    by_head = noise(BATCH, HEADS, LENGTH, DEPTH)
    for x, places in itertools.product([tokens(), by_head], [positions, np.array([4])]):
        yield ms("RotaryEmbedding", x, places, *rotation(2), interleaved=int(places.ndim == 1))
        yield ms(
            "RotaryEmbedding", x, places, *rotation(1), num_heads=HEADS, rotary_embedding_dim=2
        )

    def grouped(length, capacity, totals, *tables, packed=False, **form):
        parts = [noise(len(totals), length, heads * 16) for heads in (4, 2, 2)]
        parts = [np.concatenate(parts, 2), None, None] if packed else parts
        past = noise(2, len(totals), 2, capacity, 16)
        lengths = ints(*totals) - 1, np.array(max(totals), np.int32)
        form |= {"num_heads": 4, "kv_num_heads": 2, "do_rotary": int(bool(tables))}
        return ms("GroupQueryAttention", *parts, *past, *lengths, *tables, outputs=3, **form)

    yield grouped(5, 0, [5, 5])
    yield grouped(5, 9, [5], *rotation(8), packed=True)
    yield grouped(1, 4, [5, 3], *rotation(8), rotary_interleaved=1)
    yield grouped(1, 9, [7, 4], local_window_size=3, scale=0.1)
    yield grouped(3, 4, [7], *rotation(8), softcap=1.5)


def token_mixing():
    for length, taps in [(LENGTH, 4), (1, 3), (2, 4), (LENGTH, 1)]:
        x, weights = noise(BATCH, WIDTH, length), noise(WIDTH, 1, taps)
        yield ms("CausalConvWithState", x, weights, outputs=2)
        bias, past = noise(WIDTH), noise(BATCH, WIDTH, taps - 1)
        yield ms("CausalConvWithState", x, weights, bias, past, outputs=2, activation="silu")
    heads = {"q_num_heads": HEADS, "kv_num_heads": HEADS, "outputs": 2}
    parts = tokens(), tokens() / 4, tokens()
    yield ms("LinearAttention", *parts, update_rule="linear", **heads)
    past, decay = noise(BATCH, HEADS, DEPTH, DEPTH), -scales(BATCH, LENGTH, HEADS, size=0.3)
    beta = scales(BATCH, LENGTH, HEADS, size=0.5)
    yield ms("LinearAttention", *parts, past, decay, beta, scale=0.5, **heads)


def quantized_layers():
    for dtype, columns in itertools.product([np.int8, np.uint8], [(), (7,)]):
        weights, scale, zero = codes(dtype, WIDTH, 7), scales(*columns), codes(dtype, *columns)
        yield ms("DynamicQuantizeMatMul", tokens(), weights, scale)
        yield ms("DynamicQuantizeMatMul", tokens(), weights, scale, zero, noise(7))
        x = codes(np.uint8, BATCH, LENGTH, WIDTH)
        yield ms("MatMulIntegerToFloat", x, weights, scales(), scale)
        yield ms(
            "MatMulIntegerToFloat", x, weights, scales(), scale, codes(np.uint8), zero, noise(7)
        )
    yield ms(
        "DynamicQuantizeMatMul", tokens(), codes(np.int8, BATCH, WIDTH, 7), scales(BATCH, 1, 7)
    )
    yield ms(
        "NhwcMaxPool", codes(np.uint8, 1, 7, 6, 4), kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1
    )


def block_quantized():
    for bits in [2, 4, 8]:
        # Three blocks, of which the last is not full.
        weights, factors = codes(np.uint8, 7, 3, 2 * bits), noise(7, 3, scale=0.1)
        packed = codes(np.uint8, 7, -(-3 * bits // 8))
        form = {"K": 40, "N": 7, "bits": bits, "block_size": 16}
        yield ms("MatMulNBits", tokens(width=40), weights, factors, **form)
        yield ms("MatMulNBits", tokens(width=40), weights, factors, packed, None, noise(7), **form)
    weights, form = codes(np.uint8, 7, 3, 8), form | {"bits": 4}
    yield ms("MatMulNBits", noise(1, 40), weights, factors, noise(7, 3) + 8, **form)

    indices = np.array([[0, -1, 3], [5, 5, -7]])
    for bits in [4, 8]:
        table, factors = codes(np.uint8, 7, 4 * bits), noise(7, 2)
        for zero_points in [None, codes(np.uint8, 7, bits // 4)]:
            yield ms(
                "GatherBlockQuantized",
                table,
                indices,
                factors,
                zero_points,
                bits=bits,
                block_size=16,
            )


FAMILIES = [fused_layers, norms, attention, decoders, quantized_layers, block_quantized]
FAMILIES += [token_mixing]


@pytest.mark.parametrize("node", [node for family in FAMILIES for node in family()], ids=str)
def test_results_are_onnx_runtimes(node):
    check(node, run_oracle(node))


def check_within(node, expected, bound):
    for model, feed in node.forms():
        outputs = lamina.backend.run_model(model, feed, threads=1)
        for actual, wanted in zip(outputs, expected, strict=True):
            assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), repr(node)
            np.testing.assert_allclose(actual * 1.0, wanted * 1.0, 0, bound, err_msg=repr(node))


QUANTIZERS = np.float32(0.05), np.uint8(120), np.float32(0.04), np.uint8(131)


def coded_layers():
    x_scale, x_zero, y_scale, y_zero = QUANTIZERS
    for last, counted in itertools.product([0, 1], [0, 1]):
        form = {"ceil_mode": 1, "count_include_pad": counted, "channels_last": last}
        windows = [
            {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]},
            {"kernel_shape": [2, 3], "strides": [3, 4], "pads": [1, 0, 1, 0]},
            {"kernel_shape": [3, 3], "strides": [2, 3], "auto_pad": "VALID"},
            {"kernel_shape": [3, 3], "strides": [2, 3], "auto_pad": "SAME_UPPER"},
            {"kernel_shape": [3], "strides": [2]},
            {"kernel_shape": [2, 3, 3], "strides": [2, 2, 2]},
        ]
        for window in windows:
            x = codes(np.uint8, 1, *[8] * (len(window["kernel_shape"]) + 1))
            yield ms("QLinearAveragePool", x, *QUANTIZERS, **window, **form)
    yield ms("QLinearGlobalAveragePool", codes(np.uint8, 2, 3, 4, 5), *QUANTIZERS, channels_last=1)
    for form in [{"opset": 11}, {"opset": 13}, {"opset": 11, "axis": 1}, {"opset": 13, "axis": 1}]:
        x = codes(np.uint8, 2, 3, 5) // 4
        yield ms("QLinearSoftmax", x, x_scale, x_zero, np.float32(1 / 256), np.uint8(0), **form)
    for last in [0, 1]:
        weights = codes(np.uint8, 6, 5, 3, 3), np.float32(0.001), np.uint8(128)
        operands = codes(np.uint8, 1, 5, 5, 5), x_scale, x_zero, *weights, y_scale, y_zero
        yield ms(
            "QLinearConv", *operands, ints(*range(6)) * 999, channels_last=last, pads=[1, 0, 1, 0]
        )


@pytest.mark.parametrize("node", list(coded_layers()), ids=str)
def test_codes_are_within_a_step(node):
    check_within(node, run_oracle(node), 1)


def test_quantized_mean():
    """ONNX Runtime has the schema, but no kernel."""
    x = codes(np.uint8, 2, 3, 4)
    expected = np.rint(((x - 120.0) * 0.05).mean((0, 2)) / 0.04 + 131).astype(np.uint8)
    check_within(ms("QLinearReduceMean", x, *QUANTIZERS, axes=[0, -1], keepdims=0), [expected], 1)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("columns", [(), (32,)])
def test_dynamically_quantized_lstm(dtype, direction, columns):
    """ONNX Runtime rounds the hidden state, which is within ±1, to 8 bits at each step."""
    count = 2 if direction == "bidirectional" else 1
    zero = np.full((count, *columns), 0 if dtype == np.int8 else 120, dtype)
    weights = codes(dtype, count, 6, 32), codes(dtype, count, 8, 32), noise(count, 64, scale=0.1)
    state = ints(7, 4), *noise(2, count, 2, 8, scale=0.3), noise(count, 24, scale=0.1)
    quantizers = scales(*zero.shape, size=0.004), zero, scales(*zero.shape, size=0.003), zero
    form = {"hidden_size": 8, "direction": direction, "outputs": 3}
    node = ms("DynamicQuantizeLSTM", noise(7, 2, 6), *weights, *state, *quantizers, **form)
    check_within(node, run_oracle(node), 1 / 255)


def test_a_dilated_causal_convolution_is_one_with_zeros_between_its_taps():
    x, weights, past = noise(BATCH, WIDTH, LENGTH), noise(WIDTH, 1, 3), noise(BATCH, WIDTH, 4)
    spread = np.insert(weights, [1, 2], 0, axis=2)
    expected = run_oracle(ms("CausalConvWithState", x, spread, None, past, outputs=2))
    dilated = ms("CausalConvWithState", x, weights, None, past, outputs=2, dilation=2)
    actual = lamina.backend.run_model(*dilated.model(1), threads=1)
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_half_precision():
    gamma = noise(WIDTH)
    weights, bias = noise(WIDTH, 3 * WIDTH, scale=0.3), noise(3 * WIDTH)
    for node in [
        ms("Attention", tokens(), weights, bias, ints(5, 2), num_heads=HEADS, unidirectional=1),
        ms("SkipLayerNormalization", tokens(), tokens(), gamma, gamma),
        ms("FusedMatMul", tokens(), weights, alpha=0.5),
        ms("QuickGelu", tokens()),
    ]:
        expected = run_oracle(node)[0].astype(np.float16)
        node.inputs = [x.astype(np.float16) if x.dtype.kind == "f" else x for x in node.inputs]
        check_within(node, [expected], 0.01 * np.abs(expected).max())


@pytest.mark.filterwarnings("ignore::lamina.Note")
def test_a_layers_output_is_that_of_its_last_step():
    for node in [
        ms("FusedGemm", noise(4, 3), noise(3, 5), activation="Softsign"),
        ms(
            "Attention", tokens(), noise(WIDTH, 3 * WIDTH), noise(3 * WIDTH), num_heads=2, outputs=2
        ),
    ]:
        model, feed = node.model(1)
        model.graph.node[0].name = "layer"
        module = lamina.GraphModule(lamina.build(model))
        module.run(**feed)
        np.testing.assert_allclose(module.debug_get_output("layer"), module.get_output(0), 0, 1e-5)


def test_operands_of_unknown_rank():
    node = ms("FusedMatMul", noise(5, 2, 4), noise(2, 6, 5), transA=1, transBatchA=1, transB=1)
    model, feed = node.model(2)
    for port in model.graph.input:
        port.type.tensor_type.ClearField("shape")
    actual = lamina.backend.run_model(model, feed, threads=1)[0]
    np.testing.assert_allclose(actual, run_oracle(node)[0], atol=1e-5)


def test_inside_a_loop_whose_cache_grows():
    """The node is expanded while the loop's shapes are still those of its first trip."""
    step = ms(
        "MultiHeadAttention",
        *[tokens(2)] * 3,
        None,
        None,
        None,
        *noise(2, BATCH, HEADS, 1, DEPTH),
        outputs=3,
        num_heads=HEADS,
        unidirectional=1,
    )
    model, feed = step.model(len(step.inputs))
    attend = model.graph.node.pop()
    attend.input[6:] = ["keys", "values"]
    attend.output[:] = ["out", "more_keys", "more_values"]
    port = helper.make_empty_tensor_value_info
    inputs = [port(name) for name in ("trip", "go", "keys", "values")]
    outputs = [port(name) for name in ("go", "more_keys", "more_values", "out")]
    body = helper.make_graph([attend], "body", inputs, outputs)
    model.graph.node.append(helper.make_node("Constant", [], ["trips"], value_int=3))
    model.graph.node.append(
        helper.make_node("Loop", ["trips", "", "x6", "x7"], ["y1", "y2", "y0"], body=body)
    )

    results = []
    for _ in range(3):
        result, *cache = run_oracle(step)
        step.inputs = (*step.inputs[:6], *cache)
        results.append(result)
    actual = lamina.backend.run_model(model, feed, threads=1)
    for got, expected in zip(actual, [np.stack(results), *cache], strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("node", "error", "message"),
    [
        (ms("BiasGelu", tokens()), lamina.InvalidError, "needs at least 2"),
        (ms("BiasGelu", tokens(), noise(5)), lamina.InvalidError, "BiasGelu.*broadcast"),
        (ms("Gelu", tokens(), approximate=1), lamina.UnsupportedError, "'approximate'"),
        (
            ms("FusedGemm", noise(2, 2), noise(2, 2), activation="Erf"),
            lamina.UnsupportedError,
            "'Erf'",
        ),
        (
            ms("Attention", tokens(), noise(WIDTH, 36), num_heads=0),
            lamina.InvalidError,
            "num_heads is 0",
        ),
        (ms("Attention", tokens(), noise(WIDTH, 36), num_heads=5), lamina.InvalidError, "reshaped"),
        (
            ms("MultiHeadAttention", *[tokens()] * 3, num_heads=2, outputs=4),
            lamina.UnsupportedError,
            "output 3",
        ),
        (
            ms("nchwc.ReorderInput", noise(1, 8, 2, 2)),
            lamina.UnsupportedError,
            "ORT_ENABLE_EXTENDED",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(node, error, message):
    with pytest.raises(error, match=message):
        lamina.build(node.model(1)[0])
