"""Tiny decoders in the spellings of the usual exporters, and ONNX Runtime stepping through them."""

from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from support import graph, node, value

MICROSOFT = "com.microsoft"
ENCODED = 5  # Positions of an encoder's result.


@dataclass(frozen=True)
class Sizes:
    layers: int = 2
    heads: int = 4
    groups: int = 2
    depth: int = 16
    vocabulary: int = 97
    positions: int = 512
    # If the embedding and the head share their table, the one that reads it through a Transpose.
    transposed: str = ""
    stores_halves: bool = False  # Products then cast their weights.

    @property
    def width(self):
        return self.heads * self.depth


class Writer:
    """What the spellings share: embeddings, feed-forward layers and the head."""

    opset = 18
    token_type = np.int64

    def __init__(self, sizes):
        self.sizes = sizes
        self.random = np.random.default_rng(sizes.layers + sizes.width)
        self.nodes, self.weights, self.path = [], {}, "model"
        self.inputs = [value("input_ids", ["batch_size", "sequence_length"], self.token_type)]
        self.outputs = [value("logits", ["batch_size", None, sizes.vocabulary])]

    def add(self, op, *inputs, outputs=None, **attributes):
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        outputs = outputs or [f"t{len(self.nodes)}"]
        self.nodes.append(node(op, names, outputs, **attributes))
        self.name(self.nodes[-1])
        return outputs[0]

    def name(self, new):
        base = f"/{self.path}/{new.op_type}"
        repeats = sum(other.name.split("_#")[0] == base for other in self.nodes)
        new.name = f"{base}_#{repeats}" if repeats else base

    def constant(self, array):
        array = np.asarray(array)
        name = f"w{len(self.weights)}"
        self.weights[name] = array.astype(np.float32) if array.dtype == np.float64 else array
        return name

    def table(self, *shape):
        return self.random.standard_normal(shape)

    def linear(self, x, name, rows, columns, **outputs):
        outer, self.path = self.path, f"{self.path}/{name}"
        result = self.product(x, self.table(rows, columns) / rows**0.5, **outputs)
        self.path = outer
        return result

    def product(self, x, weights, **outputs):
        if self.sizes.stores_halves:
            weights = self.add("Cast", weights.astype(np.float16), to=onnx.TensorProto.FLOAT)
        return self.add("MatMul", x, weights, **outputs)

    def norm(self, x):
        return self.add("LayerNormalization", x, 1 + self.table(self.sizes.width) / 8)

    def size(self, tensor, axis):
        return self.add("Shape", tensor, start=axis, end=axis + 1)

    def heads(self, x, name, count):
        flat = self.linear(x, name, self.sizes.width, count * self.sizes.depth)
        split = self.add("Reshape", flat, [0, 0, count, self.sizes.depth])
        return self.add("Transpose", split, perm=[0, 2, 1, 3])

    def joined(self, heads):
        swapped = self.add("Transpose", heads, perm=[0, 2, 1, 3])
        return self.add("Reshape", swapped, [0, 0, self.sizes.width])

    def cache(self, past, present, heads, depth=None):
        for ports, name, length in ((self.inputs, past, "past"), (self.outputs, present, "total")):
            dims = ["batch_size", heads, f"{length}_sequence_length", depth or self.sizes.depth]
            ports.append(value(name, dims))
        return past, present

    def usual_caches(self, layer, depth=None):
        names = [(f"past_key_values.{layer}.{k}", f"present.{layer}.{k}") for k in ("key", "value")]
        return zip(*(self.cache(*pair, self.sizes.groups, depth) for pair in names), strict=True)

    def mask_input(self):
        dims = ["batch_size", "total_sequence_length"]
        self.inputs.append(value("attention_mask", dims, np.int64))

    def rotary_tables(self):
        pairs = self.sizes.depth // 2
        angles = np.outer(np.arange(self.sizes.positions), 100.0 ** (-np.arange(pairs) / pairs))
        return np.cos(angles), np.sin(angles)

    def start(self, x):
        return x

    def head(self, x):
        if self.sizes.transposed:
            self.path += "/lm_head"
            self.add("MatMul", x, self.head_weights, outputs=["logits"])
        else:
            self.linear(x, "lm_head", self.sizes.width, self.sizes.vocabulary, outputs=["logits"])

    def embeddings(self):
        table = self.table(self.sizes.vocabulary, self.sizes.width)
        if self.sizes.transposed == "embedding":
            self.head_weights = self.constant(table.T / self.sizes.width**0.5)
            return self.add("Transpose", self.head_weights, perm=[1, 0])
        if self.sizes.transposed == "head":
            table = self.constant(table / self.sizes.width**0.5)
            self.head_weights = self.add("Transpose", table, perm=[1, 0])
        return table

    def write(self):
        width = self.sizes.width
        x = self.start(self.add("Gather", self.embeddings(), "input_ids"))
        for layer in range(self.sizes.layers):
            self.path = f"model/layers.{layer}/attn"
            attended = self.linear(self.attend(self.norm(x), layer), "o_proj", width, width)
            x = self.add("Add", x, attended)
            self.path = f"model/layers.{layer}/mlp"
            wide = self.add("Relu", self.linear(self.norm(x), "up_proj", width, 2 * width))
            x = self.add("Add", x, self.linear(wide, "down_proj", 2 * width, width))
        self.path = "model/final"
        self.head(self.norm(x))
        for each in self.nodes:
            each.name = each.name.replace("#", "")
        return graph(self.nodes, self.inputs, self.outputs, self.weights)


class Builder(Writer):
    """ONNX Runtime's model builder: one fused attention, and a head size that is left open."""

    window = -1

    def start(self, x):
        self.mask_input()
        valid = self.add("Sub", self.add("ReduceSum", "attention_mask", [1], keepdims=0), [1])
        total = self.add("Gather", self.add("Shape", "attention_mask"), 1)
        self.lengths = [
            self.add("Cast", each, to=onnx.TensorProto.INT32) for each in (valid, total)
        ]
        self.tables = [self.constant(table) for table in self.rotary_tables()]
        return x

    def attend(self, x, layer):
        sizes = self.sizes
        past, present = self.usual_caches(layer, "kv_cache_dim")
        packed = self.linear(x, "qkv", sizes.width, (sizes.heads + 2 * sizes.groups) * sizes.depth)
        return self.add(
            "GroupQueryAttention",
            *(packed, "", "", *past, *self.lengths, *self.tables),
            outputs=[f"attended{layer}", *present],
            domain=MICROSOFT,
            num_heads=sizes.heads,
            kv_num_heads=sizes.groups,
            do_rotary=1,
            local_window_size=self.window,
        )


class WindowedBlocks(Builder):
    """The same with 4-bit weights and a sliding window."""

    window = 6

    def product(self, x, weights, **outputs):
        rows, columns = weights.shape
        codes = self.random.integers(0, 256, (columns, rows // 16, 8), np.uint8)
        scales = self.table(columns, rows // 16) / (5 * rows**0.5)
        attributes = {"K": rows, "N": columns, "bits": 4, "block_size": 16, "domain": MICROSOFT}
        return self.add("MatMulNBits", x, codes, scales, **attributes, **outputs)


class Optimum(Writer):
    """Attention spelled out, with positions as an input."""

    def start(self, x):
        self.mask_input()
        self.inputs.append(value("position_ids", ["batch_size", "sequence_length"], np.int64))
        self.cos, self.sin = (
            self.add("Unsqueeze", self.add("Gather", np.tile(table, 2), "position_ids"), [1])
            for table in self.rotary_tables()
        )
        keys = self.add("Range", 0, self.add("Squeeze", self.size("attention_mask", 1)), 1)
        earlier = self.add("LessOrEqual", keys, self.add("Unsqueeze", "position_ids", [1, 3]))
        valid = self.add("Cast", "attention_mask", to=onnx.TensorProto.BOOL)
        seen = self.add("And", earlier, self.add("Unsqueeze", valid, [1, 2]))
        self.bias = self.add("Where", seen, 0.0, np.finfo(np.float32).min)
        return x

    def rotated(self, x):
        half = self.sizes.depth // 2
        low, high = (self.add("Slice", x, [at], [at + half], [3]) for at in (0, half))
        turned = self.add("Concat", self.add("Neg", high), low, axis=-1)
        return self.add("Add", self.add("Mul", x, self.cos), self.add("Mul", turned, self.sin))

    def repeated(self, x):
        sizes = self.sizes
        repeats = [1, 1, sizes.heads // sizes.groups, 1, 1]
        copies = self.add("Expand", self.add("Unsqueeze", x, [2]), repeats)
        return self.add("Reshape", copies, [0, sizes.heads, -1, sizes.depth])

    def attend(self, x, layer):
        sizes = self.sizes
        past, present = self.usual_caches(layer)
        queries = self.rotated(self.heads(x, "q_proj", sizes.heads))
        fresh = [self.heads(x, name, sizes.groups) for name in ("k_proj", "v_proj")]
        fresh[0] = self.rotated(fresh[0])
        keys, values = (
            self.repeated(self.add("Concat", past[i], fresh[i], axis=-2, outputs=[present[i]]))
            for i in range(2)
        )
        scores = self.add("MatMul", queries, self.add("Transpose", keys, perm=[0, 1, 3, 2]))
        scores = self.add("Add", self.add("Mul", scores, sizes.depth**-0.5), self.bias)
        return self.joined(self.add("MatMul", self.add("Softmax", scores, axis=-1), values))


class Merged(Optimum):
    """As transformers.js takes it: a branch for a first step, and a count of logits to keep."""

    def head(self, x):
        start = self.add("Unsqueeze", self.add("Neg", "num_logits_to_keep"), [0])
        super().head(self.add("Slice", x, start, [2**62], [1]))

    def write(self):
        inner = super().write()
        names = [output.name for output in inner.output]
        branches = {}
        for branch in ("then_branch", "else_branch"):
            copy = graph(list(inner.node), [], list(inner.output), name=branch)
            for each in copy.node:
                if branch == "else_branch" and each.output[0] == "logits":
                    each.input[1] = self.constant(0 * self.weights[each.input[1]])
                for tensors in (each.input, each.output):
                    tensors[:] = [branch + n if n in names or n[0] == "t" else n for n in tensors]
            for output in copy.output:
                output.name = branch + output.name
            branches[branch] = copy
        switches = [value("use_cache_branch", [1], bool), value("num_logits_to_keep", [], np.int64)]
        choice = node("If", "use_cache_branch", names, "optimum::if", **branches)
        return graph([choice], self.inputs + switches, self.outputs, self.weights)


class Dynamo(Writer):
    """Standard operators, names that say nothing, and modules in the metadata. It has no mask."""

    opset = 23

    def name(self, new):
        index = len(self.nodes)
        parts = self.path.split("/")
        modules = [".".join(parts[:count]) for count in range(len(parts) + 1)]
        new.name = f"node_{new.op_type}_{index}"
        scopes = [*modules, f"{new.op_type.lower()}_{index}"]
        new.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=repr(scopes))

    def start(self, x):
        sizes = self.size("args_0", 2), self.size("input_ids", 1)
        old, new = (self.add("Squeeze", size) for size in sizes)
        self.places = self.add(
            "Unsqueeze", self.add("Range", old, self.add("Add", old, new), 1), [0]
        )
        self.tables = [self.constant(table) for table in self.rotary_tables()]
        return x

    def attend(self, x, layer):
        sizes = self.sizes
        names = [(f"args_{2 * layer + i}", f"cat_{2 * layer + i}") for i in range(2)]
        past, present = zip(*(self.cache(*pair, sizes.groups) for pair in names), strict=True)
        queries, keys = (
            self.add("RotaryEmbedding", self.heads(x, name, count), *self.tables, self.places)
            for name, count in (("q_proj", sizes.heads), ("k_proj", sizes.groups))
        )
        operands = queries, keys, self.heads(x, "v_proj", sizes.groups), "", *past
        outputs = [f"attended{layer}", *present]
        return self.joined(self.add("Attention", *operands, is_causal=1, outputs=outputs))


class Whisper(Writer):
    """int32 tokens, a table of positions, and attention to an encoder's keys and values."""

    token_type = np.int32

    def start(self, x):
        old = self.size("past_key_self_0", 2)
        end = self.add("Add", old, self.size("input_ids", 1))
        table = self.table(self.sizes.positions, self.sizes.width)
        return self.add("Add", x, self.add("Slice", table, old, end, [0]))

    def attend(self, x, layer):
        sizes, kinds = self.sizes, ("key", "value")
        names = [(f"past_{kind}_self_{layer}", f"present_{kind}_self_{layer}") for kind in kinds]
        past, present = zip(*(self.cache(*pair, sizes.heads) for pair in names), strict=True)
        cross = [f"past_{kind}_cross_{layer}" for kind in kinds]
        self.inputs += [
            value(name, ["batch_size", sizes.heads, ENCODED, sizes.depth]) for name in cross
        ]
        fused = {"domain": MICROSOFT, "num_heads": sizes.heads}
        operands = [self.linear(x, f"{name}_proj", sizes.width, sizes.width) for name in "qkv"]
        outputs = [f"attended{layer}", *present]
        operands += ["", "", "", *past]
        own = self.add("MultiHeadAttention", *operands, outputs=outputs, unidirectional=1, **fused)
        return self.add("Add", own, self.add("MultiHeadAttention", own, *cross, **fused))


class Hybrid(Builder):
    """Each token is first mixed with the one before it, which a state of one size keeps."""

    def start(self, x):
        dims = ["batch_size", 1, self.sizes.width]
        self.inputs.append(value("past_conv.0", dims))
        self.outputs.append(value("present_conv.0", dims))
        both = self.add("Concat", "past_conv.0", x, axis=1)
        self.add("Slice", both, [-1], [2**62], [1], outputs=["present_conv.0"])
        return super().start(self.add("Add", x, self.add("Slice", both, [0], [-1], [1])))


class Convolving(Builder):
    """A hybrid as the builder writes it, with one operator for the mixing and its state."""

    def start(self, x):
        dims = ["batch_size", self.sizes.width, 2]
        self.inputs.append(value("past.0.conv", dims))
        self.outputs.append(value("present.0.conv", dims))
        lines = self.add("Transpose", x, perm=[0, 2, 1])
        operands = lines, self.table(self.sizes.width, 1, 3), "", "past.0.conv"
        outputs = ["mixed", "present.0.conv"]
        self.add("CausalConvWithState", *operands, outputs=outputs, domain=MICROSOFT)
        return super().start(self.add("Transpose", "mixed", perm=[0, 2, 1]))


class SquareMask(Optimum):
    """Its causal mask spans only the new tokens, so after a past it takes one at a time."""

    def start(self, x):
        super().start(x)
        fresh = self.add("Range", 0, self.add("Squeeze", self.size("input_ids", 1)), 1)
        earlier = self.add("LessOrEqual", fresh, self.add("Unsqueeze", fresh, [1]))
        valid = self.add("Cast", "attention_mask", to=onnx.TensorProto.BOOL)
        seen = self.add("And", earlier, self.add("Unsqueeze", valid, [1, 2]))
        self.bias = self.add("Where", seen, 0.0, np.finfo(np.float32).min)
        return x


SPELLINGS = {
    "builder": (Builder, Sizes()),
    "blocks": (WindowedBlocks, Sizes(layers=3, heads=3, groups=1, depth=32, vocabulary=130)),
    "optimum": (Optimum, Sizes(heads=6, groups=2, depth=12)),
    "merged": (Merged, Sizes(layers=1, heads=2, groups=2, depth=8)),
    "dynamo": (Dynamo, Sizes(layers=3, heads=4, groups=1, depth=24)),
    "whisper": (Whisper, Sizes(heads=3, depth=10, positions=200)),
    "hybrid": (Hybrid, Sizes(layers=1)),
    "convolving": (Convolving, Sizes(layers=1)),
    "square": (SquareMask, Sizes(layers=1)),
}


def save_decoder(path, spelling="builder", sizes=None):
    kind, usual_sizes = SPELLINGS[spelling]
    opsets = [helper.make_opsetid("", kind.opset), helper.make_opsetid(MICROSOFT, 1)]
    body = kind(sizes or usual_sizes).write()
    onnx.save(helper.make_model(body, opset_imports=opsets, ir_version=10), path)
    return path


def encoder_results(spelling):
    """The inputs that a decoder of that spelling leaves to its user."""
    sizes = SPELLINGS[spelling][1]
    random, shape = np.random.default_rng(1), (1, sizes.heads, ENCODED, sizes.depth)
    return {
        f"past_{kind}_cross_{layer}": random.standard_normal(shape, np.float32)
        for layer in range(sizes.layers if spelling == "whisper" else 0)
        for kind in ("key", "value")
    }


def whole_sequence_logits(model, spelling, tokens):
    """ONNX Runtime's logits for every position, from one run on empty caches."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options)
    kind, sizes = SPELLINGS[spelling]
    known = {
        "input_ids": np.array([tokens], kind.token_type),
        "attention_mask": np.ones((1, len(tokens)), np.int64),
        "position_ids": np.arange(len(tokens))[None],
        "use_cache_branch": np.array([True]),
        "num_logits_to_keep": np.array(0),
        **encoder_results(spelling),
    }
    dims = {"batch_size": 1, "past_sequence_length": 0, "kv_cache_dim": sizes.depth}
    inputs = {
        port.name: known[port.name]
        if port.name in known
        else np.zeros([dims.get(dim, dim) for dim in port.shape], np.float32)
        for port in session.get_inputs()
    }
    return session.run(["logits"], inputs)[0][0]
