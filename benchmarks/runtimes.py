"""The contenders, behind one interface: NumPy arrays in, NumPy arrays out."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from models import Inputs

Run = Callable[[], list[NDArray[Any]]]

LAMINA = "Lamina"
ONNX_RUNTIME = "ONNX Runtime"
OPENVINO = "OpenVINO"
NCNN = "ncnn"
PACKAGES = {LAMINA: "lamina", ONNX_RUNTIME: "onnxruntime", OPENVINO: "openvino", NCNN: "ncnn"}


def is_installed(runtime: str) -> bool:
    return importlib.util.find_spec(PACKAGES[runtime]) is not None


def import_runtime(runtime: str) -> Any:
    # OpenVINO does without its usage reports when their package cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    return importlib.import_module(PACKAGES[runtime])


def build_lamina(
    path: Path, inputs: Inputs, threads: int, *, static: bool = True, **options: Any
) -> Any:
    shapes = {name: value.shape for name, value in inputs.items()} if static else None
    return import_runtime(LAMINA).build(path, shapes=shapes, threads=threads, **options)


def load_lamina(
    path: Path, inputs: Inputs, threads: int, *, static: bool = True, **options: Any
) -> Run:
    lamina = import_runtime(LAMINA)
    if path.suffix == ".lam":
        library = lamina.load_module(path)
    else:
        library = build_lamina(path, inputs, threads, static=static, **options)
    module = lamina.GraphModule(library, threads=threads)
    outputs = range(module.get_num_outputs())

    def run() -> list[NDArray[Any]]:
        module.run(**inputs)
        return [module.get_output(index) for index in outputs]

    return run


def load_onnx_runtime(
    model: Path | bytes, inputs: Inputs, threads: int, *, optimise: bool = True
) -> Run:
    onnxruntime = import_runtime(ONNX_RUNTIME)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda: list(session.run(None, inputs))


def load_openvino(path: Path, inputs: Inputs, threads: int, *, float32: bool = True) -> Run:
    core = import_runtime(OPENVINO).Core()
    model = core.read_model(path)
    model.reshape({name: list(value.shape) for name, value in inputs.items() if value.ndim > 0})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,  # The others are not pinned either.
    }
    if float32:  # It would otherwise choose bfloat16 where it can.
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: list(request.infer(inputs, share_inputs=True).values())


def load_ncnn(path: Path, inputs: Inputs, threads: int) -> Run:
    """From the files that ncnn_models.py made of the model. Its tensors have no batch axis."""
    ncnn = import_runtime(NCNN)
    converted = path.parent / "ncnn" / f"{path.stem}.param"
    net = ncnn.Net()
    net.opt.num_threads = threads
    net.opt.use_vulkan_compute = False
    for option in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
        setattr(net.opt, f"use_{option}", False)
    weights = converted.with_suffix(".bin")
    if not converted.exists() or net.load_param(str(converted)) or net.load_model(str(weights)):
        raise RuntimeError(f"ncnn cannot load {path.stem}")
    (image,) = inputs.values()

    def run() -> list[NDArray[Any]]:
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(image[0]))
            status, output = extractor.extract("out0")
            if status != 0:
                raise RuntimeError(f"ncnn cannot run {path.stem}")
            return [np.array(output)[None]]

    return run


LOADERS: dict[str, Callable[[Path, Inputs, int], Run]] = {
    LAMINA: load_lamina,
    ONNX_RUNTIME: load_onnx_runtime,
    OPENVINO: load_openvino,
    NCNN: load_ncnn,
}
