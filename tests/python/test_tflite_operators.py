"""Each TFLite operator that Lamina maps, beside LiteRT."""

import re

import numpy as np
import pytest

from tflite_cases import operators, quantized, stateful
from tflite_cases.files import constant, floats, ints, options, result, seeded, single
from tflite_cases.judge import OPTIMIZED, XNNPACK, assert_agree, lamina_runs, litert_runs

COVERED = {"RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL"}


def each_of(*families):
    cases = []
    for family in families:
        for model in seeded(family):
            COVERED.update(model.operators)
            cases.append(pytest.param(model, id="+".join(sorted(model.operators))))
    return pytest.mark.parametrize("model", cases)


def check(model, calls=1, kernels=OPTIMIZED, executor=None, **tolerances):
    """Later calls have the same inputs in another order."""
    contents = model.serialize()
    feeds = [[np.roll(x, call) if x.ndim else x for x in model.main.feeds] for call in range(calls)]
    expected = litert_runs(contents, feeds, kernels)
    assert_agree(lamina_runs(contents, feeds, executor=executor), expected, **tolerances)


@each_of(*operators.FAMILIES, quantized.stored_weights, stateful.control_flow)
def test_an_operator_agrees(model):
    check(model)


def test_a_slice_takes_an_offset_from_a_start_that_arrives_at_run_time():
    x, start, size = floats(4, 5), np.int32([1, 1]), np.int32([2, 3])
    settings = options("StridedSlice", offset=True)
    model = single("STRIDED_SLICE", [x, start, size, ints([1, 1])], None, settings)
    assert_agree(lamina_runs(model.serialize(), [[x, start, size]]), [[x[1:3, 1:4]]])


@each_of(operators.mediapipe)
def test_an_operator_of_mediapipe_agrees(model):
    check(model, kernels=XNNPACK)


@each_of(quantized.integer_layers)
def test_an_integer_layer_is_within_a_step(model):
    check(model, steps=1)


@each_of(quantized.dynamic_range)
def test_a_dynamic_range_layer_is_within_the_rounding_of_its_input(model):
    check(model, tolerance=0.02)


@pytest.mark.parametrize("executor", [None, "vm"])
@each_of(stateful.lstms, stateful.rnns, stateful.fixed_point_lstms, stateful.variables)
def test_state_lasts_from_call_to_call(model, executor):
    check(model, calls=3, executor=executor)


@each_of(stateful.integer_recurrences)
def test_integer_state_lasts_from_call_to_call(model):
    check(model, calls=3, steps=1)


@pytest.mark.parametrize("name", ["RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL"])
def test_random_numbers_have_the_same_distribution(name):
    inputs, output = [ints([1, 20000])], result()
    if name == "MULTINOMIAL":
        inputs, output = [constant([[0, 1, -1]], np.float32), ints(20000)], result(np.int64)
    contents = single(name, inputs, output, options("Random", seed=1, seed2=2)).serialize()
    [[ours]], [[theirs]] = lamina_runs(contents, [[]]), litert_runs(contents, [[]])
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    np.testing.assert_allclose([ours.mean(), ours.std()], [theirs.mean(), theirs.std()], atol=0.04)


def test_the_documented_operators_are_those_that_are_tested(repository):
    page = (repository / "docs/tflite.md").read_text()
    table = page.split("## Operators")[1].split("\n### ")[0]
    rows = "".join(line.split("|")[2] for line in table.splitlines() if line.startswith("|"))
    assert set(re.findall(r"`([\w.]+)`", rows)) == COVERED
