"""Writes .tflite files."""

import zlib
from dataclasses import dataclass, field, replace

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

TYPE_NAMES = {"object": "STRING"}


@dataclass
class Tensor:
    """An input, unless it is constant or a variable. An output's array gives only its type."""

    array: np.ndarray
    scale: object = None
    zero_point: object = 0
    axis: int = 0
    is_constant: bool = False
    is_variable: bool = False
    open_axes: tuple = ()
    stored: bytes | None = None  # In place of the array's own bytes.
    fields: dict = field(default_factory=dict)  # Set in the schema's tensor.


def tensor(value):
    return value if isinstance(value, Tensor) else Tensor(np.asarray(value))


def constant(value, dtype=None):
    if dtype is not None:
        value = np.asarray(value, dtype)
    return replace(tensor(value), is_constant=True)


def ints(value):
    return constant(value, np.int32)


def variable(value):
    return replace(tensor(value), is_variable=True)


def result(dtype=np.float32, scale=None, zero_point=0, shape=()):
    return Tensor(np.zeros(shape, dtype), scale, zero_point)


RANDOM = np.random.default_rng(0)


def floats(*shape, low=-2.0, high=2.0):
    return np.asarray(RANDOM.uniform(low, high, shape), np.float32)


def integers(*shape, low=-9, high=10, dtype=np.int32):
    return np.asarray(RANDOM.integers(low, high, shape), dtype)


def codes(*shape, scale=0.02, zero_point=0, dtype=np.int8, axis=0):
    limits = np.iinfo(dtype)
    array = integers(*shape, low=limits.min + 1, high=limits.max + 1, dtype=dtype)
    return Tensor(array, scale, zero_point, axis)


def options(table, **fields):
    built = getattr(schema, table + "OptionsT")()
    for name, value in fields.items():
        assert hasattr(built, name), name
        setattr(built, name, value)
    return built


def flex(**entries):
    return bytes(flexbuffers.Dumps(entries))


def raw_ints(*values):
    return np.array(values, np.int32).tobytes()


def _bytes_of(array):
    if array.dtype != object:
        return array.tobytes()
    texts = [text.encode() for text in array.flat]
    offsets = np.cumsum([4 * (len(texts) + 2), *map(len, texts)])
    return raw_ints(len(texts), *offsets) + b"".join(texts)


class Subgraph:
    """Tensors and operators are added in order, and referred to by index."""

    def __init__(self, model, index):
        self.model, self.index = model, index
        self.table = schema.SubGraphT()
        self.table.tensors, self.table.operators = [], []
        self.table.inputs, self.table.outputs = [], []
        self.feeds = []

    def declare(self, value, name=None):
        value = tensor(value)
        entry = schema.TensorT()
        entry.name = name or f"t{self.index}_{len(self.table.tensors)}"
        entry.shape = list(value.array.shape)
        dtype = value.array.dtype.name
        entry.type = getattr(schema.TensorType, TYPE_NAMES.get(dtype, dtype.upper()))
        entry.isVariable = value.is_variable
        if value.open_axes:
            sizes = enumerate(entry.shape)
            entry.shapeSignature = [-1 if axis in value.open_axes else n for axis, n in sizes]
        if value.scale is not None:
            entry.quantization = schema.QuantizationParametersT()
            scales = np.atleast_1d(np.float32(value.scale))
            entry.quantization.scale = scales
            entry.quantization.zeroPoint = np.full(scales.shape, value.zero_point, np.int64)
            entry.quantization.quantizedDimension = value.axis
        if value.is_constant:
            entry.buffer = self.model.add_buffer(value.stored or _bytes_of(value.array))
        for key, setting in value.fields.items():
            setattr(entry, key, setting)
        self.table.tensors.append(entry)
        return len(self.table.tensors) - 1

    def add(self, value, name=None):
        """The index of an operand: itself, -1 for None, or that of a new tensor."""
        if value is None or type(value) is int:
            return -1 if value is None else value
        index = self.declare(value, name)
        value = tensor(value)
        if not value.is_constant and not value.is_variable:
            self.table.inputs.append(index)
            self.feeds.append(value.array)
        return index

    def op(self, name, inputs, outputs=None, settings=None, names=(), intermediates=()):
        """Gives the index of its output, or a list if `outputs` is one."""
        entry = schema.OperatorT()
        entry.opcodeIndex = self.model.add_code(name)
        entry.inputs = [self.add(value) for value in inputs]
        results = outputs if isinstance(outputs, list) else [outputs or result()]
        names = [*names, *[None] * len(results)]
        entry.outputs = [self.declare(*pair) for pair in zip(results, names, strict=False)]
        entry.intermediates = [self.declare(value) for value in intermediates]
        table = type(settings).__name__[:-1]
        if isinstance(settings, bytes):
            entry.customOptions = list(settings)
        elif hasattr(schema.BuiltinOptions2, table):
            entry.builtinOptions2Type = getattr(schema.BuiltinOptions2, table)
            entry.builtinOptions2 = settings
        elif settings is not None:
            entry.builtinOptionsType = getattr(schema.BuiltinOptions, table)
            entry.builtinOptions = settings
        self.table.operators.append(entry)
        return entry.outputs if isinstance(outputs, list) else entry.outputs[0]

    def gives(self, *outputs):
        self.table.outputs = list(outputs)
        return self.model

    def sign(self, key, input_names, output_names):
        def ports(names, indices):
            return [schema.TensorMapT(*pair) for pair in zip(names, indices, strict=True)]

        signature = schema.SignatureDefT()
        signature.signatureKey, signature.subgraphIndex = key, self.index
        signature.inputs = ports(input_names, self.table.inputs)[::-1]
        signature.outputs = ports(output_names, self.table.outputs)[::-1]
        self.model.table.signatureDefs.append(signature)


class Model:
    """`main` is the first subgraph."""

    def __init__(self):
        self.table = schema.ModelT()
        self.table.version = 3
        self.table.operatorCodes, self.table.subgraphs, self.table.signatureDefs = [], [], []
        self.table.buffers = [schema.BufferT()]
        self.operators = set()
        self.main = self.subgraph()

    def subgraph(self):
        graph = Subgraph(self, len(self.table.subgraphs))
        self.table.subgraphs.append(graph.table)
        return graph

    def add_buffer(self, contents):
        self.table.buffers.append(schema.BufferT(np.frombuffer(contents, np.uint8)))
        return len(self.table.buffers) - 1

    def add_code(self, name):
        self.operators.add(name)
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.customCode = None if hasattr(schema.BuiltinOperator, name) else name
        code.version = 2 if name == "BROADCAST_TO" else 1
        self.table.operatorCodes.append(code)
        return len(self.table.operatorCodes) - 1

    def serialize(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.table.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def single(name, inputs, outputs=None, settings=None, **more):
    """A model of one operator. By default its output is like its first input."""
    model = Model()
    if outputs is None:
        first = tensor(inputs[0])
        outputs = result(first.array.dtype, first.scale, first.zero_point)
    made = model.main.op(name, inputs, outputs, settings, **more)
    return model.main.gives(*(made if isinstance(made, list) else [made]))


def seeded(generate):
    """The models that a generator yields, whose numbers do not depend on what ran before."""
    RANDOM.bit_generator.state = np.random.PCG64(zlib.crc32(generate.__name__.encode())).state
    return list(generate())
