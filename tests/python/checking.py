"""Runs a model beside ONNX Runtime, and checks that its profile accounts for every node."""

import onnx

from support import assert_close, input_flags, lamina_json, oracle, run_outputs


def count_nodes(graph):
    inner = (a.g for node in graph.node for a in node.attribute if a.HasField("g"))
    return len(graph.node) + sum(map(count_nodes, inner))


def check_model(path, folder, inputs, *flags, tolerance=1e-4, like=None):
    """Returns the profile. `like` is a twin for ONNX Runtime to run in the model's place."""
    arguments = [*input_flags(folder, inputs), *flags]
    expected = list(oracle(like or path, inputs).values())
    for actual, wanted in zip(run_outputs(path, folder, *arguments), expected, strict=True):
        assert_close(actual, wanted, tolerance)

    profile = lamina_json("profile", path, "--runs", 1, *arguments)
    listed = [layer for row in profile["rows"] for layer in row["layers"]]
    listed += [layer["name"] for layer in profile["removed_layers"]]
    assert len(set(listed)) == len(listed)
    model = onnx.load(path, load_external_data=False)
    if not model.functions:
        assert len(listed) == count_nodes(model.graph)
    return profile


def kernels(profile):
    """The family of each row's kernel, such as "conv"."""
    return [row["kernel"].split(".")[0] for row in profile["rows"]]
