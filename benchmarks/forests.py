"""Times seeded tree ensembles beside ONNX Runtime, on one thread."""

from functools import partial

import numpy as np
import onnxruntime
from onnx import ModelProto, TensorProto, helper

import lamina
from timing import race

FEATURES = 32
# Trees and leaves of each: as boosting makes them by default, and as a random forest does.
ENSEMBLES = ((100, 31), (100, 2000))
BATCHES = (1, 1000)


def ensemble(trees: int, leaves: int) -> ModelProto:
    """Each tree grows by splitting a random leaf, so that its depth is uneven."""
    random = np.random.default_rng(0)
    nodes: list[tuple[int, int, int]] = []  # The tree, the node, and its first child or 0.
    for tree in range(trees):
        first_child, open_leaves = [0], [0]
        while len(open_leaves) < leaves:
            first_child[open_leaves.pop(random.integers(len(open_leaves)))] = len(first_child)
            open_leaves += [len(first_child), len(first_child) + 1]
            first_child += [0, 0]
        nodes += [(tree, number, child) for number, child in enumerate(first_child)]
    ends = [(tree, number) for tree, number, child in nodes if child == 0]
    node = helper.make_node(
        "TreeEnsembleRegressor",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_treeids=[tree for tree, _, _ in nodes],
        nodes_nodeids=[number for _, number, _ in nodes],
        nodes_modes=["BRANCH_LEQ" if child else "LEAF" for _, _, child in nodes],
        nodes_featureids=random.integers(FEATURES, size=len(nodes)).tolist(),
        nodes_values=random.normal(0, 0.5, len(nodes)).tolist(),
        nodes_truenodeids=[child for _, _, child in nodes],
        nodes_falsenodeids=[child and child + 1 for _, _, child in nodes],
        target_treeids=[tree for tree, _ in ends],
        target_nodeids=[number for _, number in ends],
        target_ids=[0] * len(ends),
        target_weights=random.random(len(ends)).tolist(),
    )
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["N", FEATURES])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["N", 1])
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 3)]
    graph = helper.make_graph([node], "forest", [x], [y])
    return helper.make_model(graph, opset_imports=opsets, ir_version=9)


def main() -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    print("| Trees | Leaves | Rows | Lamina, µs | ONNX Runtime, µs | Ratio |")
    print("|--:|--:|--:|--:|--:|--:|")
    for trees, leaves in ENSEMBLES:
        model = ensemble(trees, leaves).SerializeToString()
        session = onnxruntime.InferenceSession(model, options)
        module = lamina.VirtualMachine(lamina.build(model), threads=1)
        for rows in BATCHES:
            x = np.random.default_rng(1).standard_normal((rows, FEATURES), np.float32)
            ours, theirs = partial(module.run, x), partial(session.run, None, {"x": x})
            np.testing.assert_allclose(ours()[0], theirs()[0], rtol=1e-5)
            times = race({"lamina": ours, "peer": theirs}, rounds=7)
            figures = [f"{times.median(name) * 1e6:.0f}" for name in ("lamina", "peer")]
            ratio = times.ratio("lamina", "peer")
            print(f"| {trees} | {leaves} | {rows} | {' | '.join(figures)} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
