"""Published .tflite files, beside LiteRT's three sets of kernels."""

import numpy as np
import pytest
from PIL import Image

import lamina
from support import lamina_json
from tflite_cases.judge import OPTIMIZED, REFERENCE, XNNPACK, lamina_runs, litert_runs

# What each may differ by: a share of the largest output, or steps.
DEMANDS = {
    "dtln_dynamic_range": 0.05,
    "dtln_lstm_int8": 1,
    "face_detection_sparse_fp16": 1e-4,
    "hand_landmark_fp16": 1e-4,
    "micro_wake_word_vad_int8": 1,
    "mlperf_tiny_resnet8_int8": 1,
    "mnist_lstm_float": 1e-4,
    "selfie_segmentation_fp16": 1e-4,
}
DETECTOR = "ssd_mobilenet_v1_uint8"


def model_path(test_data, name):
    path = test_data / f"tflite/{name}.tflite"
    if not path.is_file():
        pytest.skip(f"{path} is missing")
    return path


def photograph(test_data, index, shape):
    path = sorted((test_data / "images").glob("*.jpg"))[index]
    return np.asarray(Image.open(path).convert("RGB").resize((shape[2], shape[1])))[None]


def calls_for(test_data, path):
    """Photographs, or a sequence of noise that grows and fades."""
    ports = lamina.build(path).inputs
    shapes = [[size or 1 for size in port.shape] for port in ports]
    if len(shapes[0]) == 4:
        pixels = [photograph(test_data, index, shapes[0]) for index in (207, 281)]
        scaled = {"f": lambda x: x / 255, "i": lambda x: x - 128.0, "u": lambda x: x}
        return [[scaled[ports[0].dtype.kind](x).astype(ports[0].dtype)] for x in pixels]
    random = np.random.default_rng(0)

    def noise(port, shape, loudness):
        x = random.uniform(0, loudness, shape)
        return (x if port.dtype.kind == "f" else x * 255 - 128).astype(port.dtype)

    loudnesses = 0.05 + 0.8 * np.sin(np.arange(24) / 4) ** 2
    return [
        [noise(*pair, level) for pair in zip(ports, shapes, strict=True)] for level in loudnesses
    ]


def distance(runs, others, output):
    a, b = (np.array([run[output] for run in side], np.float64) for side in (runs, others))
    assert a.shape == b.shape
    return np.abs(a - b).max() / (np.abs(b).max() if runs[0][output].dtype.kind == "f" else 1)


@pytest.mark.parametrize("name", DEMANDS)
def test_a_model_is_as_near_to_litert_as_its_kernels_are_to_each_other(test_data, name):
    path = model_path(test_data, name)
    calls = calls_for(test_data, path)
    has_custom_operator = name.startswith("selfie")
    kernel_sets = [XNNPACK] if has_custom_operator else [XNNPACK, OPTIMIZED, REFERENCE]
    theirs = [litert_runs(path.read_bytes(), calls, kernels) for kernels in kernel_sets]
    ours = lamina_runs(path, calls)
    assert [x.dtype for x in ours[0]] == [x.dtype for x in theirs[0][0]]
    for output in range(len(ours[0])):
        spread = max(distance(a, b, output) for a in theirs for b in theirs)
        nearest = min(distance(ours, runs, output) for runs in theirs)
        assert nearest <= max(DEMANDS[name], 2 * spread), f"output {output}"


def test_the_detector_finds_the_confident_boxes_of_litert(test_data):
    path = model_path(test_data, DETECTOR)
    calls = calls_for(test_data, path)
    theirs = litert_runs(path.read_bytes(), calls, XNNPACK)
    for found, wanted in zip(lamina_runs(path, calls), theirs, strict=True):
        assert [(x.dtype, x.shape) for x in found] == [(x.dtype, x.shape) for x in wanted]
        (boxes, classes, scores, _), confident = found, wanted[2] > 0.6
        assert confident.any()
        for box, kind, score in zip(*(x[confident] for x in wanted[:3]), strict=True):
            is_near = (np.abs(boxes - box).max(axis=2) < 0.02) & (np.abs(scores - score) < 0.04)
            assert (is_near & (classes == kind)).any()


@pytest.mark.parametrize("name", [*DEMANDS, DETECTOR])
def test_a_model_profiles_with_no_flags_and_no_layout_changes(test_data, name):
    profile = lamina_json("profile", model_path(test_data, name), "--runs", 1, "--threads", 1)
    assert profile["executor"] == "graph"
    for row in profile["rows"]:
        assert "layout" not in (row.get("cause") or ""), row["name"]
        if "int8" in name and "CONV" in row["op"]:
            assert row["kernel"].startswith("int8."), row["name"]
