"""Published models agree with ONNX Runtime, and their profiles account for every node."""

import numpy as np
import pytest

from checking import check_model
from support import lamina_error

INPUTS = {
    "mnist": ("Input3", (1, 1, 28, 28)),
    "mlperf_tiny_vww_float": ("input_1", (1, 3, 96, 96)),
    "mobilenet_v2_035_128": ("input_1", (1, 3, 128, 128)),
    "ultraface_rfb320": ("input", (1, 3, 240, 320)),
    "ppocr_cls": ("x", (1, 3, 48, 192)),
}


@pytest.mark.parametrize("executor", ["graph", "vm"])
@pytest.mark.parametrize("name", INPUTS)
def test_convolutional_models(test_data, tmp_path, name, executor):
    port, shape = INPUTS[name]
    image = np.random.default_rng(0).random(shape, np.float32)
    path = test_data / "models" / f"{name}.onnx"
    profile = check_model(path, tmp_path, {port: image}, "--executor", executor, tolerance=1e-3)
    rows = sum(row["time_us"] for row in profile["rows"])
    assert rows + profile["overhead_us"] == pytest.approx(profile["total_us"], abs=0.1)


def test_a_model_with_no_opset_is_refused(test_data):
    assert "opset" in lamina_error("run", test_data / "models/super_resolution.onnx", status=3)
