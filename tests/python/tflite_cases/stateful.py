"""Models with subgraphs, or with something that lasts from one call to the next."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tflite_cases.files import (
    Model,
    Tensor,
    codes,
    constant,
    floats,
    integers,
    ints,
    options,
    result,
    single,
    variable,
)
from tflite_cases.operators import BOOL, INT32, INT64, RELU, TANH, weights

BATCH, FEATURES, UNITS = 2, 5, 4
RESOURCE = Tensor(np.zeros((), np.int32), fields={"type": schema.TensorType.RESOURCE})


def memory(*shape, dtype=np.float32, scale=None, zero_point=0):
    return variable(result(dtype, scale, zero_point, shape))


def lstm_weights(coupled=False, peepholes=False, outputs=None):
    """The 17 inputs of one direction."""

    def for_gates(*shape):
        return [None if coupled else weights(*shape), *(weights(*shape) for _ in range(3))]

    return [
        *for_gates(UNITS, FEATURES),
        *for_gates(UNITS, outputs or UNITS),
        *(for_gates(UNITS)[:3] if peepholes else [None] * 3),
        *for_gates(UNITS),
        *([weights(outputs, UNITS), weights(outputs)] if outputs else [None] * 2),
    ]


def lstm_states(outputs=None):
    return [memory(BATCH, outputs or UNITS), memory(BATCH, UNITS)]


def sequence(steps, time_major):
    return floats(*((steps, BATCH) if time_major else (BATCH, steps)), FEATURES)


def lstms():
    def one_way(steps, time_major, norms=(), **form):
        clips = {"cellClip": 0.4, "projClip": 0.2}
        settings = options(
            "UnidirectionalSequenceLSTM",
            fusedActivationFunction=TANH,
            timeMajor=time_major,
            **clips,
        )
        inputs = [sequence(steps, time_major), *lstm_weights(**form)]
        inputs += [*lstm_states(form.get("outputs")), *norms]
        return single("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, None, settings)

    yield one_way(6, False)
    yield one_way(3, True, coupled=True, peepholes=True)
    yield one_way(70, False, peepholes=True, outputs=3)  # Too long to be written out.
    yield one_way(3, True, [weights(UNITS) for _ in range(4)])
    inputs = [floats(BATCH, FEATURES), *lstm_weights(), *lstm_states()]
    yield single("LSTM", inputs, None, options("LSTM", fusedActivationFunction=TANH))
    for merges, second in ((True, False), (False, True)):
        inputs = [sequence(3, merges), *lstm_weights(), *lstm_weights()]
        inputs += [*lstm_states(), *lstm_states(), sequence(3, merges) if second else None]
        inputs += [weights(UNITS, FEATURES) if second else None for _ in range(8)]
        settings = options(
            "BidirectionalSequenceLSTM",
            fusedActivationFunction=TANH,
            mergeOutputs=merges,
            timeMajor=merges,
        )
        yield single("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, [result()] * (2 - merges), settings)


def rnns():
    def cell():
        return [
            weights(UNITS, FEATURES),
            weights(UNITS, UNITS),
            weights(UNITS),
            memory(BATCH, UNITS),
        ]

    settings = options("RNN", fusedActivationFunction=RELU)
    yield single("RNN", [floats(BATCH, FEATURES), *cell()], None, settings)
    settings = options("SequenceRNN", fusedActivationFunction=TANH)
    yield single("UNIDIRECTIONAL_SEQUENCE_RNN", [sequence(4, False), *cell()], None, settings)
    for steps in (3, 70):
        settings = options("BidirectionalSequenceRNN", fusedActivationFunction=TANH, timeMajor=True)
        inputs = [sequence(steps, True), *cell(), *cell(), None, None, None]
        yield single("BIDIRECTIONAL_SEQUENCE_RNN", inputs, [result()] * 2, settings)
    filters = [weights(2 * UNITS, FEATURES), weights(2 * UNITS, 3), weights(UNITS)]
    inputs = [floats(BATCH, FEATURES), *filters, memory(BATCH, 6 * UNITS)]
    yield single("SVDF", inputs, None, options("SVDF", rank=2, fusedActivationFunction=RELU))


def integer_lstm(steps, memory_scale, coupled=False):
    x, scale = codes(BATCH, steps, FEATURES, zero_point=3), 0.006
    matrices = [constant(codes(UNITS, n, scale=scale)) for n in [FEATURES] * 4 + [UNITS] * 4]
    biases = [constant(Tensor(integers(UNITS) * 500, scale * x.scale)) for _ in range(4)]
    if coupled:
        matrices[0] = matrices[4] = biases[0] = None
    y = result(np.int8, 0.0074, -2)
    states = [
        memory(BATCH, UNITS, dtype=np.int8, scale=y.scale, zero_point=y.zero_point),
        memory(BATCH, UNITS, dtype=np.int16, scale=memory_scale),
    ]
    inputs = [x, *matrices, None, None, None, *biases, None, None, *states, *[None] * 4]
    settings = options("UnidirectionalSequenceLSTM", fusedActivationFunction=TANH, cellClip=1.5)
    inner = [result()] * 4 + [y]
    return single("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, y, settings, intermediates=inner)


def fixed_point_lstms():
    """These are identical to LiteRT's."""
    for steps, memory_scale in ((3, 2**-15), (70, 2**-11), (70, 2**-9)):
        yield integer_lstm(steps, memory_scale)


def integer_recurrences():
    """Each is within a step of LiteRT."""
    yield integer_lstm(3, 2**-11, coupled=True)
    scale = 0.004
    inputs = [
        codes(BATCH, FEATURES, zero_point=3),
        constant(codes(UNITS, FEATURES, scale=scale)),
        constant(codes(UNITS, 3, scale=2e-5, dtype=np.int16)),
        constant(Tensor(integers(UNITS) * 10**7, 2e-5 * 1e-4)),
        memory(BATCH, 3 * UNITS, dtype=np.int16, scale=1e-4),
    ]
    settings = options("SVDF", rank=1, fusedActivationFunction=RELU)
    yield single("SVDF", inputs, result(np.int8, 0.01, -128), settings)


def handle(graph, name):
    return graph.op("VAR_HANDLE", [], RESOURCE, options("VarHandle", container="", sharedName=name))


def call_once(model):
    """Gives the subgraph that runs first."""
    start = model.subgraph()
    model.main.op("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=start.index))
    return start


def arithmetic(graph, name, a, b, output=None):
    return graph.op(name, [a, b], output or result(shape=(3,)), options(name.title()))


def accumulate(graph, resource, addend):
    before = graph.op("READ_VARIABLE", [resource], result(shape=(3,)))
    graph.op("ASSIGN_VARIABLE", [resource, arithmetic(graph, "ADD", before, addend)], [])
    return before


def running_total():
    """Gives what the variable "total" held before the input was added. It starts at 2.5."""
    model = Model()
    start = call_once(model)
    first = start.op("FILL", [ints([3]), constant(2.5, np.float32)], result(shape=(3,)))
    start.op("ASSIGN_VARIABLE", [handle(start, "total"), first], [])
    return model.main.gives(accumulate(model.main, handle(model.main, "total"), floats(3)))


def branch(model, name):
    graph = model.subgraph()
    graph.gives(arithmetic(graph, name, floats(3), constant(floats(3))))
    return graph.index


def loop(model, trips, step):
    """`step(body, x, weights)` gives the next x."""
    condition, body = model.subgraph(), model.subgraph()
    first = [np.array(0, np.int32), floats(3), floats(3)]
    counter, *_ = (condition.add(value) for value in first)
    condition.gives(condition.op("LESS", [counter, ints(trips)], BOOL))
    counter, x, factors = (body.add(value) for value in first)
    body.gives(arithmetic(body, "ADD", counter, ints(1), INT32), step(body, x, factors), factors)
    settings = options("While", condSubgraphIndex=condition.index, bodySubgraphIndex=body.index)
    vector = result(shape=(3,))
    inputs = [ints(0), floats(3), weights(3)]
    return model.main.op("WHILE", inputs, [INT32, vector, vector], settings)


def control_flow():
    for taken in (True, False):
        model = Model()
        indices = {
            "thenSubgraphIndex": branch(model, "ADD"),
            "elseSubgraphIndex": branch(model, "MUL"),
        }
        inputs = [np.array([taken]), floats(3)]
        yield model.main.gives(model.main.op("IF", inputs, None, options("If", **indices)))
    for index in (0, 1, 7):
        model = Model()
        branches = [branch(model, name) for name in ("ADD", "MUL", "SUB")]
        settings = options("StablehloCase", branchSubgraphIndices=branches)
        inputs = [np.array(index, np.int32), floats(3)]
        yield model.main.gives(
            model.main.op("STABLEHLO_CASE", inputs, result(shape=(3,)), settings)
        )
    for trips in (0, 4):
        model = Model()
        results = loop(model, trips, lambda body, x, factors: arithmetic(body, "MUL", x, factors))
        yield model.main.gives(*results[:2])
    model = Model()
    body = branch(model, "SUB")
    settings = options(
        "StableHLOComposite", name="shift", decompositionSubgraphIndex=body, compositeAttributes=[0]
    )
    yield model.main.gives(model.main.op("STABLEHLO_COMPOSITE", [floats(3)], None, settings))


def variables():
    yield running_total()

    model = Model()
    start = call_once(model)
    start.op("ASSIGN_VARIABLE", [handle(start, "sum"), weights(3)], [])
    results = loop(model, 3, lambda body, x, _: accumulate(body, handle(body, "sum"), x))
    yield model.main.gives(results[1])

    model = Model()
    start, adds, keeps = call_once(model), model.subgraph(), model.subgraph()
    start.op("ASSIGN_VARIABLE", [handle(start, "sum"), weights(3)], [])
    adds.gives(accumulate(adds, adds.add(RESOURCE), floats(3)))
    keeps.add(RESOURCE)
    keeps.gives(keeps.op("NEG", [floats(3)], result(shape=(3,))))
    settings = options("If", thenSubgraphIndex=adds.index, elseSubgraphIndex=keeps.index)
    inputs = [np.array([True]), handle(model.main, "sum"), floats(3)]
    yield model.main.gives(model.main.op("IF", inputs, None, settings))

    model = Model()
    start, types = call_once(model), schema.TensorType
    settings = options("Hashtable", tableId=3, keyDtype=types.INT64, valueDtype=types.STRING)
    entries = [constant([7, 2, 9], np.int64), constant(np.array(["a", "bc", "d"], object))]
    resource = Tensor(np.zeros(1, np.int32), fields=RESOURCE.fields)
    start.op("HASHTABLE_IMPORT", [start.op("HASHTABLE", [], resource, settings), *entries], [])
    table = model.main.op("HASHTABLE", [], resource, settings)
    inputs = [table, np.int64([9, 4, 2]), constant(np.array(["?"], object))]
    found = model.main.op("HASHTABLE_FIND", inputs, result(object))
    yield model.main.gives(found, model.main.op("HASHTABLE_SIZE", [table], INT64))


FAMILIES = (lstms, rnns, fixed_point_lstms, integer_recurrences, control_flow, variables)
