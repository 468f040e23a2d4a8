"""Draws a sample from a seed, runs it twice, and says how the results differ."""

import tempfile
from pathlib import Path

import numpy as np
import onnx

import lamina
from differential import elementwise, layers, transformers
from differential.sample import Sample
from support import input_flags, run_outputs

PATTERNS = {
    pattern.__name__: pattern
    for pattern in [
        layers.special_values,
        layers.extreme_scales,
        layers.exact_sums,
        layers.sums_of_zeros,
        layers.exact_means,
        layers.input_scales,
        layers.denormal_weights,
        layers.quantised,
        transformers.spelled_attention,
        transformers.attention_operator,
        transformers.spelled_norm,
        transformers.spelled_activation,
        elementwise.denormals,
        elementwise.functions,
        elementwise.windows,
    ]
}
LEAST_NORMAL = float(np.finfo(np.float32).tiny)


def draw(pattern, seed):
    sample = Sample([seed, *pattern.encode()])
    sample.outputs.append(PATTERNS[pattern](sample))
    return sample


def run(library, inputs, threads=1):
    module = lamina.GraphModule(library, lamina.Device(library.device), threads=threads)
    module.run(**inputs)
    return [module.get_output(index) for index in range(module.get_num_outputs())]


def reference(sample):
    """With constant inputs, the compiler folds a model node by node, on the reference kernels."""
    library = lamina.build(sample.model(baked=True), exact=True)
    assert "invoke" not in library.get_bytecode(), "the model was not folded"
    return run(library, {})


def optimised(sample, **options):
    shapes = {name: x.shape for name, x in sample.inputs.items() if sample.executor == "graph"}
    library = lamina.build(sample.model(), shapes=shapes, executor=sample.executor, **options)
    return run(library, sample.inputs, threads=sample.pick(1, 1, 1, 2))


def by_command(sample):
    """The same through the command that LAMINA_BIN names, which may be another release's."""
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(sample.model(), path := Path(folder) / "model.onnx")
        return run_outputs(
            path, folder, *input_flags(folder, sample.inputs), "--executor", sample.executor
        )


def difference(actual, expected, tolerance):
    """What is wrong with `actual`, if anything."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"it is {actual.dtype} {actual.shape}, not {expected.dtype} {expected.shape}"
    if expected.dtype.kind != "f":
        return f"{count} values differ" if (count := np.sum(actual != expected)) else None
    for name, test in [("NaN", np.isnan), ("+inf", np.isposinf), ("-inf", np.isneginf)]:
        if np.any(test(actual) != test(expected)):
            return f"{test(actual).sum()} values are {name}, against {test(expected).sum()}"
    finite = np.isfinite(expected)
    wanted = expected[finite].astype(np.float64)
    error = np.abs(actual[finite] - wanted).max(initial=0)
    largest = np.abs(wanted).max(initial=0)
    # Each term of a sum may be a flushed denormal.
    if error > tolerance * largest + 1000 * LEAST_NORMAL:
        return f"the error is {error:.3g}, where the largest value is {largest:.3g}"
    return None


def fault_of(pattern, seed, candidate=optimised):
    sample = draw(pattern, seed)
    expected = reference(sample)
    try:
        results = candidate(sample)
    except (lamina.Error, AssertionError) as error:
        return f"it does not run: {error}".strip()
    for actual, wanted in zip(results, expected, strict=True):
        if found := difference(actual, wanted, sample.tolerance):
            return found
    return None
