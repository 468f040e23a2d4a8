"""ai.onnx.ml in the forms that converters write, and strings, beside ONNX Runtime."""

import shlex

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import lamina
import support
from support import LAMINA, input_flags, lamina_error, lamina_json, oracle, random_array, value

ROWS = random_array(40, 4)
NAMES = ["low", "größer", "a 'third' one"]


def ml(op, inputs, outputs, **attributes):
    return support.node(op, inputs, outputs, op, domain="ai.onnx.ml", **attributes)


def save(folder, nodes, inputs, outputs=None, version=3):
    """The first dimension of each input is open. The outputs are by default the last node's."""
    ports = [value(name, ["N", *x.shape[1:]], x.dtype) for name, x in inputs.items()]
    results = [onnx.ValueInfoProto(name=name) for name in outputs or nodes[-1].output]
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("ai.onnx.ml", version)]
    graph = support.graph(nodes, ports, results)
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), folder / "model.onnx")
    return folder / "model.onnx"


def results(lib, inputs, **options):
    module = lamina.GraphModule(lib, threads=1, **options)
    module.run(**inputs)
    return [module.get_output(index) for index in range(module.get_num_outputs())]


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)
    else:
        np.testing.assert_array_equal(actual, expected)


def onnx_reference(path, inputs):
    evaluator = ReferenceEvaluator(onnx.load(path))
    values = [x.astype(object) if x.dtype.kind == "U" else x for x in evaluator.run(None, inputs)]
    return dict(enumerate(values))


def check(folder, nodes, x=ROWS, version=3, judge=oracle):
    """On the VM with an open batch, and on the graph executor from a stored program."""
    path = save(folder, nodes, {"x": x}, version=version)
    expected = list(judge(path, {"x": x}).values())
    lamina.build(path, shapes={"x": x.shape}, executor="graph").export_library(folder / "m.lam")
    for lib in lamina.build(path), lamina.load_module(folder / "m.lam"):
        for actual, wanted in zip(results(lib, {"x": x}), expected, strict=True):
            assert_same(actual, wanted)


def floats(*shape, seed=1):
    return random_array(*shape, seed=seed).ravel().tolist()


def listed_trees(prefix, ids, *, low=-1.0, count=9, modes=("BRANCH_LEQ",)):
    """Full trees of depth three, whose leaves have a weight for each of `ids`."""
    random = np.random.default_rng(0)
    nodes = [(tree, number) for tree in range(count) for number in range(15)]
    votes = [(tree, number, id) for tree, number in nodes if number >= 7 for id in ids]
    return {
        "nodes_treeids": [tree for tree, _ in nodes],
        "nodes_nodeids": [number for _, number in nodes],
        "nodes_modes": [str(random.choice(modes)) if n < 7 else "LEAF" for _, n in nodes],
        "nodes_featureids": random.integers(0, 4, len(nodes)).tolist(),
        "nodes_values": random.integers(-1, 2, len(nodes)).astype(float).tolist(),
        "nodes_truenodeids": [2 * n + 1 if n < 7 else 0 for _, n in nodes],
        "nodes_falsenodeids": [2 * n + 2 if n < 7 else 0 for _, n in nodes],
        "nodes_missing_value_tracks_true": random.integers(0, 2, len(nodes)).tolist(),
        f"{prefix}_treeids": [vote[0] for vote in votes],
        f"{prefix}_nodeids": [vote[1] for vote in votes],
        f"{prefix}_ids": [vote[2] for vote in votes],
        f"{prefix}_weights": (random.uniform(low, 1, len(votes)) / count).tolist(),
    }


def with_ties_and_gaps(dtype=np.float32):
    x = np.round(ROWS * 2) / 2
    x[::3, 1] = x[::5, 2] = np.nan
    return x.astype(dtype)


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize(("dtype", "count"), [(np.float32, 9), (np.float32, 2), (np.float64, 9)])
def test_tree_regressor(tmp_path, aggregate, dtype, count):
    modes = [f"BRANCH_{mode}" for mode in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
    trees = listed_trees("target", [0, 2, 1], count=count, modes=modes)
    trees |= {"n_targets": 3, "base_values": [1.0, 2.0, 3.0], "aggregate_function": aggregate}
    check(tmp_path, [ml("TreeEnsembleRegressor", "x", "y", **trees)], with_ties_and_gaps(dtype))


@pytest.mark.parametrize(
    ("ids", "low", "options"),
    [
        ([0], 0.0, {"classlabels_int64s": [0, 1]}),  # A random forest.
        ([0], 0.0, {"classlabels_strings": ["no", "yes"]}),
        ([0], -1.0, {"classlabels_int64s": [3, 7], "post_transform": "LOGISTIC"}),  # Boosting.
        ([0], -1.0, {"classlabels_int64s": [0, 1], "base_values": [0.1]}),
        ([0, 1, 2], 0.0, {"classlabels_strings": NAMES, "post_transform": "PROBIT"}),
        ([0, 1, 2], -1.0, {"classlabels_int64s": [5, 4, 9], "post_transform": "SOFTMAX"}),
        ([0, 1, 2], -1.0, {"classlabels_strings": NAMES, "base_values": [0.1, 0.0, -0.1]}),
    ],
)
def test_tree_classifier(tmp_path, ids, low, options):
    trees = listed_trees("class", ids, low=low) | options
    # ONNX Runtime 1.26 takes a forest's probabilities for margins, and rounds PROBIT coarsely.
    judge = onnx_reference if low == 0 else oracle
    nodes = [ml("TreeEnsembleClassifier", "x", "label p", **trees)]
    check(tmp_path, nodes, with_ties_and_gaps(), judge=judge)


def test_a_denormal_is_not_zero_to_a_tree(tmp_path):
    trees = listed_trees("target", [0]) | {"n_targets": 1}
    shrink = numpy_helper.from_array(np.eye(4, dtype=np.float32) / 1000)
    nodes = [
        support.node("Constant", "", "shrink", value=shrink),
        support.node("MatMul", "x shrink", "tiny"),
        ml("TreeEnsembleRegressor", "tiny", "y", **trees),
    ]
    check(tmp_path, nodes, np.sign(ROWS) * np.float32(1e-37))


def test_tree_ensemble_with_sets(tmp_path):
    def tensor(values, dtype=np.float32):
        return numpy_helper.from_array(np.array(values, dtype))

    ensemble = ml(
        "TreeEnsemble", "x", "y", n_targets=2, tree_roots=[0, 2], post_transform=3,
        nodes_modes=tensor([6, 1, 6], np.uint8), nodes_featureids=[1, 0, 2],
        nodes_splits=tensor([0, 0.5, 0]), nodes_missing_value_tracks_true=[0, 0, 1],
        membership_values=tensor([1, -1, 0, 40, -3, np.nan, 1, np.nan]),
        nodes_truenodeids=[1, 0, 3], nodes_trueleafs=[0, 1, 1],
        nodes_falsenodeids=[2, 1, 4], nodes_falseleafs=[1, 1, 1],
        leaf_targetids=[0, 1, 0, 1, 0], leaf_weights=tensor([1, 2, 3, 4, 5]),
    )  # fmt: skip
    check(tmp_path, [ensemble], 2 * with_ties_and_gaps(), version=5)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ({"nodes_truenodeids": [0] * 15}, "cycle"),
        ({"nodes_falsenodeids": [99] * 15}, "no node 99"),
        ({"nodes_featureids": [4] * 15}, "reads feature 4, but the input has only 4"),
        ({"target_ids": [1] * 8}, "the target 1"),
        ({"nodes_values": [0.0]}, "'nodes_values' has 1 values, and needs 15"),
    ],
)
def test_damaged_trees_are_refused(tmp_path, damage, words):
    trees = listed_trees("target", [0], count=1) | {"n_targets": 1} | damage
    path = save(tmp_path, [ml("TreeEnsembleRegressor", "x", "y", **trees)], {"x": ROWS})
    with pytest.raises(lamina.InvalidError, match=words):
        lamina.build(path)


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO"])
def test_linear_models(tmp_path, transform):
    weights = {"coefficients": floats(3, 4), "intercepts": floats(3), "post_transform": transform}
    check(tmp_path, [ml("LinearClassifier", "x", "l p", classlabels_strings=NAMES, **weights)])
    check(tmp_path, [ml("LinearRegressor", "x", "y", targets=3, **weights)])


def test_linear_classifier_with_one_score(tmp_path):
    weights = {"coefficients": floats(4), "intercepts": [0.2], "classlabels_ints": [4, 2]}
    check(tmp_path, [ml("LinearClassifier", "x", "l p", **weights)], (ROWS * 2).astype(np.int64))


@pytest.mark.parametrize("kernel", ["LINEAR", "RBF", "POLY", "SIGMOID"])
@pytest.mark.parametrize(("classes", "calibrated"), [(2, False), (2, True), (4, False), (4, True)])
def test_support_vector_machines(tmp_path, kernel, classes, calibrated):
    counts, pairs = [3, 1, 2, 2][:classes], classes * (classes - 1) // 2
    shared = {"kernel_type": kernel, "kernel_params": [0.25, 0.5, 3.0]}
    shared["support_vectors"] = floats(sum(counts), 4)
    options = {"prob_a": [-1.5] * pairs, "prob_b": floats(pairs, seed=3)} if calibrated else {}
    options |= {"coefficients": floats(classes - 1, sum(counts), seed=2), "rho": floats(pairs)}
    options |= {"vectors_per_class": counts, "classlabels_ints": list(range(1, classes + 1))}
    check(tmp_path, [ml("SVMClassifier", "x", "label p", **shared, **options)])
    options = {"n_supports": sum(counts), "coefficients": floats(sum(counts)), "rho": [0.1]}
    check(tmp_path, [ml("SVMRegressor", "x", "y", one_class=int(calibrated), **shared, **options)])


WORDS = np.array([["low", "?"], ["größer", ""], ["low", "low"]], object)
WHOLE = (ROWS * 2).astype(np.int64)


@pytest.mark.parametrize(
    ("op", "x", "options"),
    [
        ("Scaler", ROWS, {"offset": floats(4), "scale": floats(4, seed=2)}),
        ("Scaler", WHOLE, {"offset": [0.5], "scale": [3.0]}),
        ("Binarizer", ROWS, {"threshold": 0.25}),
        (
            "Imputer",
            with_ties_and_gaps(),
            {"imputed_value_floats": floats(4), "replaced_value_float": np.nan},
        ),
        ("Imputer", WHOLE, {"imputed_value_int64s": [9], "replaced_value_int64": 1}),
        *[("Normalizer", WHOLE // 3, {"norm": norm}) for norm in ("MAX", "L1", "L2")],
        ("FeatureVectorizer", WHOLE, {"inputdimensions": [6]}),
        ("OneHotEncoder", WHOLE, {"cats_int64s": [2, -1, 0]}),
        ("OneHotEncoder", ROWS, {"cats_int64s": [0, 1]}),
        ("OneHotEncoder", WORDS, {"cats_strings": NAMES}),
        (
            "CategoryMapper",
            WORDS,
            {"cats_strings": NAMES, "cats_int64s": [2, 0, 1], "default_int64": 7},
        ),
        (
            "CategoryMapper",
            WHOLE,
            {"cats_strings": NAMES, "cats_int64s": [2, 0, 1], "default_string": "-"},
        ),
        ("LabelEncoder", WHOLE, {"keys_int64s": [1, -1, 0], "values_strings": NAMES}),
        ("LabelEncoder", WORDS, {"keys_strings": NAMES, "values_floats": [1.5, 2.5, 3.5]}),
        (
            "LabelEncoder",
            with_ties_and_gaps(),
            {"keys_floats": [np.nan, 0.5], "values_int64s": [1, 2]},
        ),
    ],
)
def test_features(tmp_path, op, x, options):
    check(tmp_path, [ml(op, "x", "y", **options)], x, version=4)


def test_an_unknown_category_can_be_an_error(tmp_path):
    path = save(
        tmp_path, [ml("OneHotEncoder", "x", "y", cats_strings=NAMES, zeros=0)], {"x": WORDS}
    )
    with pytest.raises(lamina.InvalidError, match=r"'\?' is not a known category"):
        results(lamina.build(path), {"x": WORDS})


def test_dict_vectorizer(tmp_path):
    path = save(tmp_path, [ml("DictVectorizer", "x", "y", string_vocabulary=NAMES)], {"x": ROWS})
    model = onnx.load(path)
    scores = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [])
    model.graph.input[0].type.CopyFrom(helper.make_map_type_proto(onnx.TensorProto.STRING, scores))
    lib = lamina.build(model)
    [row] = results(lib, {"x": {"größer": 2.0, "other": 5.0, "low": 1.0}})
    assert row.tolist() == [[1, 2, 0]]
    assert results(lib, {"x": {}})[0].tolist() == [[0, 0, 0]]


def test_strings_are_moved_compared_and_cast(tmp_path):
    nodes = [
        support.node("Transpose", "x", "turned"),
        support.node("Concat", "turned turned", "both", axis=1),
        support.node("Constant", "", "low", value_string="low"),
        support.node("Equal", "both low", "is_low"),
        support.node("Cast", "is_low", "ones", to=onnx.TensorProto.INT64),
        support.node("Cast", "ones", "digits", to=onnx.TensorProto.STRING),
        support.node("Where", "is_low digits both", "mixed"),
        support.node("Cast", "digits", "numbers", to=onnx.TensorProto.FLOAT),
        support.node("Cast", "numbers", "spelled", to=onnx.TensorProto.STRING),
        support.node("StringConcat", "mixed spelled", "y"),
    ]
    check(tmp_path, nodes, WORDS)


def test_a_long_string_is_refused_whole(tmp_path):
    lib = lamina.build(save(tmp_path, [support.node("Identity", "x", "y")], {"x": WORDS}))
    assert results(lib, {"x": [["é" * 127 + "!", b"bytes"]]})[0].tolist() == [
        ["é" * 127 + "!", "bytes"]
    ]
    with pytest.raises(lamina.LimitError, match="256 bytes"):
        results(lib, {"x": [["é" * 128, ""]]})
    with pytest.raises(lamina.InvalidError, match="must hold strings, not int"):
        results(lib, {"x": [["a", 1]]})


@pytest.fixture
def pipeline(tmp_path):
    """Words and numbers in; a string label and a map of probabilities out."""
    inputs = {"words": WORDS[:, :1].copy(), "x": ROWS[:3, :1].copy()}
    trees = listed_trees("class", [0, 1, 2]) | {"classlabels_strings": NAMES}
    nodes = [
        ml("OneHotEncoder", "words", "marks", cats_strings=NAMES),
        support.node("Flatten", "marks", "flat"),
        support.node("Concat", "flat x", "features", axis=1),
        ml("TreeEnsembleClassifier", "features", "label p", post_transform="SOFTMAX", **trees),
        ml("ZipMap", "p", "rows", classlabels_strings=NAMES),
    ]
    path = save(tmp_path, nodes, inputs, ["rows", "label"])
    return path, inputs, oracle(path, inputs)


def test_zipmap_gives_dicts_in_python(pipeline):
    path, inputs, expected = pipeline
    lib = lamina.build(path)
    assert [port.name for port in lib.outputs] == ["rows", "label"]
    rows, labels = results(lib, inputs)
    assert rows == [pytest.approx(row) for row in expected["rows"]]
    assert np.asarray(rows).tolist() == [[row[key] for key in sorted(NAMES)] for row in rows]
    assert_same(labels, expected["label"])


AGENT = "exec:" + shlex.join([str(LAMINA.with_name("lamina-agent")), "--stdio"])


@pytest.mark.parametrize("flags", [[], ["--executor", "vm"], ["--remote", AGENT]])
def test_the_command_reads_and_writes_strings(pipeline, tmp_path, monkeypatch, flags):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    path, inputs, expected = pipeline
    given = [*input_flags(tmp_path, inputs | {"words": inputs["words"].astype(">U9")}), *flags]
    scores, labels, keys = support.run_outputs(path, tmp_path, *given)
    assert keys.tolist() == sorted(NAMES)
    assert labels.tolist() == expected["label"].tolist()
    assert_same(scores, np.float32([[row[key] for key in keys] for row in expected["rows"]]))


def test_reports_take_strings(pipeline, tmp_path):
    path, inputs, _ = pipeline
    given = input_flags(tmp_path, inputs | {"words": inputs["words"].astype(str)})
    support.lamina("run", path, *given, "--dump-root", tmp_path / "dump")
    support.lamina("compare", path, *given)
    support.lamina("compare", path, *given, "--against", tmp_path / "dump")
    rows = lamina_json("profile", path, "--runs", 1, "--shape", "x=3x1")["rows"]
    [forest] = (row for row in rows if row["kernel"] == "forest.in_step")
    assert forest["layers"] == ["TreeEnsembleClassifier"]
    assert "astype(str)" in lamina_error("run", path, *input_flags(tmp_path, inputs))
