"""Runs the Python examples of the manual, each page as one script."""

import os
import re

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

import lamina
from decoder_models import save_decoder


def example_model():
    model = parser.parse_model(
        """<ir_version: 9, opset_import: ["": 18]>
        example (float[batch, 3, 32, 32] data) => (float[batch, 8] scores) {
            features = Conv(data, weights)
            active = Relu(features)
            pooled = GlobalAveragePool(active)
            scores = Flatten(pooled)
        }"""
    )
    model.graph.node[1].name = "/layer1/layer1.0/relu/Relu"
    weights = np.random.default_rng(0).standard_normal((8, 3, 3, 3), np.float32)
    model.graph.initializer.append(numpy_helper.from_array(weights, "weights"))
    return model


def run_examples(page, names):
    for example in re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
        exec(compile(example, page.name, "exec"), names)
    return names


def test_the_decoder_example_runs(repository, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save_decoder("decoder.onnx")
    names = run_examples(repository / "docs/decoders.md", {"lamina": lamina})
    assert names["logits"].shape == (97,)
    assert "tokens/s" in capsys.readouterr().out


@pytest.mark.parametrize("page", ["python.md", "from-tvm.md"])
def test_examples_run(page, repository, lamina_bin, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(lamina_bin.parent), prepend=os.pathsep)
    onnx.save(example_model(), "model.onnx")
    names = run_examples(repository / "docs" / page, {})
    assert names["scores"].shape == (1, 8)
    assert "median (ms)" in capsys.readouterr().out
