"""ONNX's own operator tests, read from the installed onnx package."""

import functools
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import lamina

DATA = Path(onnx.__file__).parent / "backend/test/data"
CASES = DATA / "node"
TYPES = {helper.np_dtype_to_tensor_dtype(np.dtype(code)) for code in "efd?bhiqBHIQ"}
LEFT_OUT = ("image_decoder", "optional", "tfidf")


def holds_numpys_draws(name):
    """No other generator gives such a case's results."""
    return "bernoulli" in name or ("training_dropout" in name and "zero_ratio" not in name)


@functools.cache
def in_scope(name):
    graph = onnx.load(CASES / name / "model.onnx").graph
    return (
        all(port.type.tensor_type.elem_type in TYPES for port in [*graph.input, *graph.output])
        and all(node.domain == "" for node in graph.node)
        and not any(word in name for word in LEFT_OUT)
    )


ALL_NAMES = sorted(folder.name for folder in CASES.iterdir() if not holds_numpys_draws(folder.name))
IN_SCOPE = [name for name in ALL_NAMES if in_scope(name)]
OUT_OF_SCOPE = [name for name in ALL_NAMES if not in_scope(name)]


def read_tensors(folder, prefix):
    count = len(list(folder.glob(f"{prefix}_*.pb")))
    paths = [folder / f"{prefix}_{index}.pb" for index in range(count)]
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def check_outputs(module, expected_outputs):
    assert module.get_num_outputs() == len(expected_outputs)
    for index, expected in enumerate(expected_outputs):
        actual = module.get_output(index)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-5)
        else:
            np.testing.assert_array_equal(actual, expected)


def check_library(case, lib):
    module = lamina.GraphModule(lib, threads=1)
    data_sets = sorted(case.glob("test_data_set_*"))
    assert data_sets
    for folder in data_sets:
        for index, value in enumerate(read_tensors(folder, "input")):
            module.set_input(index, value)
        module.run()
        check_outputs(module, read_tensors(folder, "output"))


def test_the_scope_is_complete():
    assert onnx.__version__ == "1.22.0"
    assert len(IN_SCOPE) == 1485


@pytest.mark.parametrize("name", IN_SCOPE)
def test_node(name):
    check_library(CASES / name, lamina.build(CASES / name / "model.onnx"))


@pytest.mark.parametrize("name", IN_SCOPE)
def test_node_as_models_use_it(name):
    """The same case with run-time sizes, with constant weights, and folded whole."""
    inputs = read_tensors(CASES / name / "test_data_set_0", "input")
    expected = read_tensors(CASES / name / "test_data_set_0", "output")
    for runtime_inputs, sized in ((len(inputs), False), (1, False), (1, True), (0, True)):
        model = onnx.load(CASES / name / "model.onnx")
        graph = model.graph
        for port, value in list(zip(graph.input, inputs, strict=True))[runtime_inputs:]:
            graph.initializer.append(numpy_helper.from_array(value, port.name))
        del graph.input[runtime_inputs:]
        for port in [] if sized else graph.input:
            for dim in port.type.tensor_type.shape.dim:
                dim.Clear()
        module = lamina.GraphModule(lamina.build(model), threads=1)
        module.run(**{port.name: value for port, value in zip(graph.input, inputs, strict=False)})
        check_outputs(module, expected)


@pytest.mark.parametrize(
    "case",
    [CASES / name for name in OUT_OF_SCOPE] + sorted(DATA.glob("pytorch-*/*")),
    ids=lambda case: case.name,
)
def test_other_cases_are_right_or_refused(case):
    """The node tests that are out of scope, and PyTorch's exports for opset 6."""
    try:
        lib = lamina.build(case / "model.onnx")
    except lamina.UnsupportedError as error:
        assert "support" in str(error)
    else:
        check_library(case, lib)
