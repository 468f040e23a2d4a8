"""ONNX's own operator tests, read from the installed onnx package."""

import functools
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import lamina
import lamina.backend

DATA = Path(onnx.__file__).parent / "backend/test/data"
CASES = DATA / "node"
TYPES = {helper.np_dtype_to_tensor_dtype(np.dtype(code)) for code in "efd?bhiqBHIQO"}
TYPES.add(onnx.TensorProto.BFLOAT16)
LEFT_OUT = ("image_decoder", "regex", "tfidf")


def holds_numpys_draws(name):
    """No other generator gives such a case's results."""
    return "bernoulli" in name or ("training_dropout" in name and "zero_ratio" not in name)


def element_type(port_type):
    kind = port_type.WhichOneof("value")
    inner = getattr(port_type, kind).elem_type
    return inner if kind == "tensor_type" else element_type(inner)


@functools.cache
def in_scope(name):
    graph = onnx.load(CASES / name / "model.onnx").graph
    return (
        all(element_type(port.type) in TYPES for port in [*graph.input, *graph.output])
        and all(node.domain in ("", "ai.onnx.ml") for node in graph.node)
        and not any(word in name for word in LEFT_OUT)
    )


ALL_NAMES = sorted(folder.name for folder in CASES.iterdir() if not holds_numpys_draws(folder.name))
IN_SCOPE = [name for name in ALL_NAMES if in_scope(name)]
OUT_OF_SCOPE = [name for name in ALL_NAMES if not in_scope(name)]


READERS = {
    "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
    "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
    "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
}


def read_values(folder, prefix):
    graph = onnx.load(folder.parent / "model.onnx").graph
    weights = {weight.name for weight in graph.initializer}
    ports = [port for port in getattr(graph, prefix) if port.name not in weights]
    values = []
    for index, port in enumerate(ports):
        message, convert = READERS[port.type.WhichOneof("value")]
        values.append(convert(message.FromString((folder / f"{prefix}_{index}.pb").read_bytes())))
    return values


def check_value(actual, expected):
    if expected is None:
        assert actual is None
    elif isinstance(expected, list):
        assert isinstance(actual, list)
        for element, wanted in zip(actual, expected, strict=True):
            check_value(element, wanted)
    else:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.name == "bfloat16":
            actual, expected = actual.astype(np.float32), expected.astype(np.float32)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-5)
        else:
            np.testing.assert_array_equal(actual, expected)


def check_outputs(module, expected_outputs):
    assert module.get_num_outputs() == len(expected_outputs)
    for index, expected in enumerate(expected_outputs):
        check_value(module.get_output(index), expected)


def check_library(case, lib):
    module = lamina.GraphModule(lib, threads=1)
    data_sets = sorted(case.glob("test_data_set_*"))
    assert data_sets
    for folder in data_sets:
        for index, value in enumerate(read_values(folder, "input")):
            module.set_input(index, value)
        module.run()
        check_outputs(module, read_values(folder, "output"))


def test_the_scope_is_complete():
    assert onnx.__version__ == "1.22.0"
    assert len(IN_SCOPE) == 1554


@pytest.mark.parametrize("name", IN_SCOPE)
def test_node(name):
    check_library(CASES / name, lamina.build(CASES / name / "model.onnx"))


@pytest.mark.parametrize("name", IN_SCOPE)
def test_node_as_models_use_it(name):
    """The same case with run-time sizes, with constant weights, and folded whole."""
    inputs = read_values(CASES / name / "test_data_set_0", "input")
    expected = read_values(CASES / name / "test_data_set_0", "output")
    for runtime_inputs, sized in ((len(inputs), False), (1, False), (1, True), (0, True)):
        model = onnx.load(CASES / name / "model.onnx")
        graph = model.graph
        fed = dict(zip([port.name for port in graph.input], inputs, strict=True))
        for port in list(graph.input)[runtime_inputs:]:
            if port.type.HasField("tensor_type"):
                graph.initializer.append(numpy_helper.from_array(fed.pop(port.name), port.name))
                graph.input.remove(port)
        for port in [] if sized else graph.input:
            for dim in port.type.tensor_type.shape.dim:
                dim.Clear()
        module = lamina.GraphModule(lamina.build(model), threads=1)
        module.run(**fed)
        check_outputs(module, expected)


@pytest.mark.parametrize(
    "case",
    [CASES / name for name in IN_SCOPE if "opt" in name or "seq" in name]
    + sorted([*DATA.glob("simple/test_sequence*"), *DATA.glob("simple/test_strnorm*")]),
    ids=lambda case: case.name,
)
def test_the_backend_takes_and_gives_containers(case):
    folder = case / "test_data_set_0"
    prepared = lamina.backend.prepare(onnx.load(case / "model.onnx"), threads=1)
    check_value(list(prepared.run(read_values(folder, "input"))), read_values(folder, "output"))


@pytest.mark.parametrize("case", sorted(DATA.glob("pytorch-*/*")), ids=lambda case: case.name)
def test_exports_for_opset_6_are_right(case):
    check_library(case, lamina.build(case / "model.onnx"))


@pytest.mark.parametrize("case", [CASES / name for name in OUT_OF_SCOPE], ids=lambda c: c.name)
def test_cases_out_of_scope_are_right_or_refused(case):
    try:
        lib = lamina.build(case / "model.onnx")
    except lamina.UnsupportedError as error:
        assert "support" in str(error)
    else:
        check_library(case, lib)
