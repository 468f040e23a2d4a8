"""Small models for the profiler's tests, and a quick way to profile them."""

import json

import numpy as np

from support import graph, lamina, node, random_array, save_model, value

HOSTILE_NAMES = [
    "</script><img src=x onerror=\"document.title='hacked'\">",
    '=HYPERLINK(1),"x"',
    "\x1b[2J\nwipe",
    "{{view}}層<!--",
]


def save_nested_net(path, second_kernel=1, size=32):
    """It has modules, a fused activation, a view, a folded node and a dead one."""
    nodes = [
        node("Conv", "x w1", "a", "/net/stem/conv/Conv", pads=[1] * 4),
        node("Relu", "a", "b", "/net/stem/Relu"),
        node("MaxPool", "b", "c", "/net/stem/MaxPool", kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", "c w2", "d", "/net/body/Conv", pads=[second_kernel // 2] * 4),
        node("Sigmoid", "d", "unused", "/net/body/Sigmoid"),
        node("GlobalAveragePool", "d", "e", "/net/head/Pool"),
        node("Flatten", "e", "f", "/net/head/Flatten"),
        node("Neg", "w3", "g", "/net/head/Neg"),
        node("MatMul", "f g", "y", "/net/head/MatMul"),
    ]
    weights = {
        "w1": random_array(32, 3, 3, 3),
        "w2": random_array(64, 32, second_kernel, second_kernel),
        "w3": random_array(64, 10),
    }
    return save_model(path, nodes, [value("x", [1, 3, size, size])], [value("y", [1, 10])], weights)


def save_products(path, names):
    """A kernel for each name."""
    nodes = [node("MatMul", f"t{i} w", f"t{i + 1}", name) for i, name in enumerate(names)]
    first, last = (value(f"t{i}", [8, 8]) for i in (0, len(names)))
    return save_model(path, nodes, [first], [last], {"w": random_array(8, 8) / 3})


def branch(op, source, name):
    return graph([node(op, source, name, name)], [], [value(name, None)], name=name)


def choice(name, condition, then_branch, else_branch):
    return node("If", condition, name, name, then_branch=then_branch, else_branch=else_branch)


def save_if_in_loop(path):
    """100 trips, of which 30 take the branch 'early', 70 'late', and none 'never'."""
    inner = choice("inner_if", "negative", branch("Cos", "s", "never"), branch("Tanh", "s", "late"))
    otherwise = graph([inner], [], [value("inner_if", [64])])
    body = graph(
        [
            node("Less", "i thirty", "is_early"),
            node("Less", "i zero", "negative"),
            choice("outer_if", "is_early", branch("Sigmoid", "s", "early"), otherwise),
        ],
        [value("i", [], np.int64), value("go", [], bool), value("s", [64])],
        [value("go", [], bool), value("outer_if", [64])],
    )
    loop = node("Loop", ["trips", "", "x"], "y", "loop", body=body)
    constants = {"trips": 100, "thirty": 30, "zero": 0}
    return save_model(path, [loop], [value("x", [64])], [value("y", [64])], constants)


def profile_text(model, *options, runs=5):
    command = ["profile", model, "--threads", 1, "--runs", runs, *options]
    return lamina(*command, encoding="utf-8").stdout


def profile_json(model, *options, runs=5):
    return json.loads(profile_text(model, "--format", "json", *options, runs=runs))
