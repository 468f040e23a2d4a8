"""Patterns around attention, norms and spelled-out activations."""

import numpy as np

from differential.sample import INF, NAN


def attention_operands(s, heads):
    queries, keys, depth = s.size(1, 2, 5, 20), s.pick(1, 6, 120), s.pick(4, 9)
    q, k = (s.sprinkle(s.noise(*heads, n, depth), NAN, INF, 0, 0) for n in (queries, keys))
    if s.chance(0.2):
        return q, k, np.full((*heads, keys, 3), 1e38, np.float32)
    return q, k, s.sprinkle(s.noise(*heads, keys, 3), NAN, 0, 0, 0)


def visible_keys(s, *shape):
    """Some queries see none."""
    seen = s.random.random(shape) < 0.7
    seen[..., : s.pick(0, 1), :] = False
    return seen


def spelled_attention(s):
    heads = s.pick((1, 1), (2, 1), (1, 3), (2,))
    q, k, v = attention_operands(s, heads)
    queries, keys = q.shape[-2], k.shape[-2]
    scale = s.pick(0.25, 0.25, 3.0, -0.5, 1e20)
    q_scale = 1e-20 if scale == 1e20 else s.pick(None, None, 0.5)
    q, k, v = s.input(q), s.input(k), s.input(v)
    if q_scale:
        q = s.add("Mul", q, q_scale)
    swapped = [*range(len(heads)), len(heads) + 1, len(heads)]
    raw = s.leak(s.add("MatMul", q, s.add("Transpose", k, perm=swapped)))
    scores = s.either_way("Mul", raw, scale) if s.chance(0.5) else s.add("Div", raw, 1 / scale)
    if s.chance(0.15):
        scores = s.add("Mul", s.add("Tanh", s.add("Div", scores, 4)), s.pick(4, 4, 3, -4))
    if s.chance(0.25):
        fill = s.pick(-INF, np.finfo(np.float32).min, -1e4)
        seen = s.input(visible_keys(s, s.pick(1, queries), keys))
        scores = s.add("Where", seen, *s.pick((scores, fill), (fill, scores)))
    if s.chance(0.2):
        scores = s.either_way("Add", scores, s.input(s.noise(queries, keys)))
    masking = s.pick("none", "plain", "plain", "wide", "wide", "scores")
    if masking == "scores":
        scores = s.add("Add", scores, raw)
    elif masking != "none":
        wide = masking == "wide"
        lead = [s.pick(1, 4) if size == 1 and wide else s.pick(1, size) for size in heads]
        rows = 3 if wide and queries == 1 else s.pick(1, queries)
        hidden = s.pick(-INF, -INF, np.finfo(np.float32).min)
        mask = np.where(visible_keys(s, *lead, rows, keys), 0, hidden).astype(np.float32)
        scores = s.either_way("Add", scores, s.input(mask))
    p = s.leak(s.add("Softmax", scores))
    if s.chance(0.5):
        p = s.add("Where", s.add("IsNaN", p), s.pick(0, 0, 0, 0.001), p)
    return s.add("MatMul", p, v)


def attention_operator(s):
    q, k, v = attention_operands(s, (s.pick(1, 2), 2))
    if s.chance(0.3):
        k, v = k[:, :1].copy(), v[:, :1].copy()
    seen = visible_keys(s, q.shape[2], k.shape[2])
    mask = s.pick(seen, np.where(seen, 0, -INF).astype(np.float32))
    operands = [s.input(x) for x in (q, k, v)] + [
        s.pick(s.input, lambda x: s.constant(x, x.dtype))(mask)
    ]
    return s.add("Attention", *operands[: s.pick(3, 4, 4)], is_causal=s.pick(0, 0, 1))


def spelled_norm(s):
    shape = (*s.pick((), (), (s.size(3),), (2, 3)), s.pick(2, 16, 37))
    x = s.input(s.sprinkle(s.noise(*shape), NAN, INF, 0, 0, 0))
    if s.chance(0.3):
        x = s.add("Add", x, s.input(s.noise(*shape)))
    last = s.ints(-1)
    centred = s.leak(s.add("Sub", x, s.add("ReduceMean", x, last))) if s.chance(0.8) else x
    squares = s.add(*s.pick(("Mul", centred, centred), ("Pow", centred, 2)))
    root = s.add("Sqrt", s.add("Add", s.add("ReduceMean", squares, last), s.pick(1e-5, 1e-12, 0)))
    y = (
        s.add("Div", centred, root)
        if s.chance(0.7)
        else s.add("Mul", centred, s.add("Reciprocal", root))
    )
    for op in ("Mul", "Add")[: s.pick(0, 1, 2, 2)]:
        vector = s.sprinkle(s.noise(shape[-1]), 0, 0, INF)
        y = s.either_way(op, y, s.pick(vector, vector, centred, squares, x))
    return y


def spelled_activation(s):
    s.tolerance = 5e-6
    x = s.input(s.sprinkle(s.noise(s.size(3), 20, scale=2), NAN, INF, -INF, -1e30, 0, -95))
    inner = x
    if s.chance(0.3):  # The same number, unless it is infinite or a step overflows.
        inner = s.pick(
            lambda: s.add("Add", s.add("Mul", x, 2), s.add("Mul", x, -1)),
            lambda: s.add("Mul", s.add("Mul", x, 2.0**100), 2.0**-100),
        )()
    kind = s.pick("gelu", "tanh", "silu", "hard")
    if kind == "gelu":
        gate = s.add("Erf", s.add("Div", inner, s.pick(2**0.5, 2**0.5, 1.414)))
    elif kind == "tanh":
        cubic = s.add("Add", x, s.add("Mul", s.add("Pow", x, 3), 0.044715))
        gate = s.add("Tanh", s.add("Mul", cubic, s.pick((2 / np.pi) ** 0.5, 0.798)))
    elif kind == "silu":
        return s.either_way("Mul", x, s.leak(s.add("Sigmoid", inner)))
    else:
        gate = s.add("Clip", s.add("Add", inner, 3), 0, 6)
        return s.add("Div", s.either_way("Mul", x, gate), 6)
    return s.add("Mul", s.either_way("Mul", x, s.leak(s.add("Add", gate, 1))), 0.5)
