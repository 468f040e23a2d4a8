"""The first seeds of the differential test, which `make fuzz` continues."""

import functools

import numpy as np
import pytest

from differential import judge

SEEDS = 100


@pytest.mark.parametrize("pattern", judge.PATTERNS)
def test_the_optimiser_keeps_the_results_of_the_reference_kernels(pattern):
    faults = {seed: judge.fault_of(pattern, seed) for seed in range(SEEDS)}
    assert {seed: fault for seed, fault in faults.items() if fault} == {}


@pytest.mark.parametrize("pattern", judge.PATTERNS)
def test_so_does_an_exact_build(pattern):
    exact = functools.partial(judge.optimised, exact=True)
    faults = {seed: judge.fault_of(pattern, seed, exact) for seed in range(SEEDS // 4)}
    assert {seed: fault for seed, fault in faults.items() if fault} == {}


@pytest.mark.parametrize(
    "wrong", [[1, np.nan, np.nan], [1, np.nan, -np.inf], [1, 0, np.inf], [1.01, np.nan, np.inf]]
)
def test_the_judge_sees_each_kind_of_difference(wrong):
    right = np.float32([1, np.nan, np.inf])
    assert judge.difference(right, right, 1e-3) is None
    assert judge.difference(np.float32(wrong), right, 1e-3)
