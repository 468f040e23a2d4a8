"""Runs a file in LiteRT and in Lamina."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import lamina

XNNPACK = OpResolverType.AUTO
OPTIMIZED = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
REFERENCE = OpResolverType.BUILTIN_REF


def litert_runs(contents, calls, kernels=OPTIMIZED):
    """The outputs of each call, which has an array for each input."""
    interpreter = Interpreter(
        model_content=contents, num_threads=1, experimental_op_resolver_type=kernels
    )
    ports = interpreter.get_input_details()
    for port, array in zip(ports, calls[0], strict=True):
        if tuple(port["shape"]) != array.shape:
            interpreter.resize_tensor_input(port["index"], array.shape)
    interpreter.allocate_tensors()
    results = []
    for arrays in calls:
        for port, array in zip(ports, arrays, strict=True):
            interpreter.set_tensor(port["index"], array)
        interpreter.invoke()
        outputs = [interpreter.get_tensor(p["index"]) for p in interpreter.get_output_details()]
        results.append([_decoded(np.asarray(output)) for output in outputs])
    return results


def _decoded(array):
    if array.dtype.kind not in "OS":
        return array
    return np.array([text.decode() for text in array.flat], object).reshape(array.shape)


def lamina_runs(model, calls, **options):
    module = lamina.GraphModule(lamina.build(model, threads=1, **options), threads=1)
    results = []
    for arrays in calls:
        assert module.get_num_inputs() == len(arrays)
        for index, array in enumerate(arrays):
            module.set_input(index, array)
        module.run()
        results.append([module.get_output(i) for i in range(module.get_num_outputs())])
    return results


def assert_agree(actual, expected, tolerance=1e-4, steps=0):
    """Floats by the largest expected value, and integers by steps."""
    for call, (outputs, wanted) in enumerate(zip(actual, expected, strict=True)):
        for index, (ours, theirs) in enumerate(zip(outputs, wanted, strict=True)):
            where = f"call {call}, output {index}"
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), where
            if theirs.dtype.kind == "f":
                finite = np.abs(theirs[np.isfinite(theirs) & (np.abs(theirs) < 1e38)])
                allowed = tolerance * finite.max(initial=0)
                np.testing.assert_allclose(ours, theirs, rtol=0, atol=allowed, err_msg=where)
            elif steps:
                np.testing.assert_allclose(ours, theirs.astype(int), 0, steps, err_msg=where)
            else:
                np.testing.assert_array_equal(ours, theirs, err_msg=where)
