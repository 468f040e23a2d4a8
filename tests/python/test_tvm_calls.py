"""Calls as scripts written for TVM make them. docs/from-tvm.md has a whole script."""

import copy
import json
import os
import pickle
import re

import numpy as np
import pytest
from onnx import parser

import lamina
from lamina import debug_executor, graph_executor, rpc, runtime

A, B = np.float32([[1, 2], [3, 4]]), np.float32([[5, 6], [7, 8]])
EXPECTED = (A @ B).T
TARGET = "llvm -mcpu=haswell"


def parse(text):
    return parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {text}')


MODEL = parse(
    """product (float[2, 2] a, float[2, 2] b) => (y) {
        [times] p = MatMul(a, b)
        [turn] y = Transpose(p)
    }"""
)


@pytest.fixture(scope="module")
def lib():
    return lamina.build(MODEL, TARGET)


@pytest.fixture
def module(lib):
    module = lamina.GraphModule(lib["default"](lamina.cpu(0)))
    module.run(a=lamina.nd.array(A), b=B)
    return module


def test_a_device_comes_from_its_target():
    for name in (TARGET, "c", "cpu", 1, lamina.cpu().target):
        assert lamina.device(name, 0) == lamina.cpu()
    assert lamina.device("opencl -device=adreno") == lamina.cl(0) == lamina.opencl()
    assert lamina.device.Device is lamina.Device
    with pytest.raises(lamina.UnsupportedError, match="cuda"):
        lamina.device("cuda", 0)
    with pytest.raises(lamina.InvalidError, match="only index"):
        lamina.device("llvm", 1)


def test_factories_place_the_module(lib):
    both = (lamina.cpu(), lamina.cl())
    assert lamina.GraphModule(lib["default"](*both)).device == lamina.cl()
    assert graph_executor.create(lib.graph_json, lib.get_lib(), list(both)).device == lamina.cl()
    with pytest.raises(lamina.InvalidError, match="'default'"):
        lib["other"]


def test_outputs_are_still_plain_arrays_to_numpy(module):
    output = module.get_output(0)
    assert type(output.numpy()) is np.ndarray
    np.testing.assert_array_equal(output.asnumpy(), EXPECTED)
    assert repr(output) == repr(np.ascontiguousarray(EXPECTED))
    for reduce in (np.sum, np.mean, np.max, np.std, np.median, np.argmax, np.linalg.norm, np.all):
        assert type(reduce(output)) is type(reduce(EXPECTED)), reduce
    assert type(output + 1) is type(pickle.loads(pickle.dumps(output))) is np.ndarray


def test_inputs_and_outputs_go_by_tvms_arguments(module):
    module.set_input(key="a", value=B)
    module.run()
    out = lamina.nd.empty((2, 2))
    assert module.get_output(0, out) is out
    np.testing.assert_array_equal(out, (B @ B).T)
    with pytest.raises(lamina.InvalidError, match="cannot hold"):
        module.get_output(0, lamina.nd.empty((3, 2, 2)))
    assert (module.get_input_index("b"), module.get_input_index("c")) == (1, -1)
    assert module.get_input_info()[1] == {"a": "float32", "b": "float32"}


def test_inputs_keep_the_names_of_tvms_arguments():
    text = (
        "pick (float key, float value, float func_name) => (y) { y = Sum(key, value, func_name) }"
    )
    module = lamina.GraphModule(lamina.build(parse(text)))
    module.set_input(key=1, value=2)
    module.benchmark(1, 1, func_name=4)
    module.run()
    assert module.get_output(0) == 7


def test_benchmark_takes_both_forms(module):
    def counts(result):
        return len(result.results), result.number

    dev = lamina.cpu()
    assert counts(module.benchmark()) == (10, 10)
    assert counts(module.benchmark(2, 3, None, 100, True, 0, 1)) == (2, 3)
    assert counts(module.benchmark(dev)) == counts(module.benchmark(device=dev)) == (5, 5)
    assert counts(module.benchmark(dev, "run", 2, 3, None, 100, True, 0, 1, a=A)) == (2, 3)
    assert counts(module.module.time_evaluator("run", dev, repeat=2)()) == (2, 10)
    with pytest.raises(lamina.InvalidError, match="'other'"):
        module.benchmark(dev, func_name="other")
    with pytest.raises(TypeError, match="multiple values"):
        module.benchmark(2, repeat=3)


def test_metadata_answers_to_tvms_keys_and_lists_each_once(lib):
    metadata = lib.function_metadata
    whole = metadata["__tvm_main__"]
    assert whole is metadata["__main__"] is metadata.get("__tvm_main__")
    assert "__tvm_main__" in metadata and "__tvm_main__" not in list(metadata)
    assert whole.io_sizes == {"x86-64-v3": 48}
    assert whole.io_sizes[TARGET] == 48
    assert copy.deepcopy(metadata) == metadata
    with pytest.raises(KeyError):
        metadata["absent"]


def test_the_debug_executor_times_dumps_and_prints(lib, tmp_path, capsys):
    dev = lamina.cpu()
    debug = debug_executor.GraphModuleDebug(
        lib["debug_create"]("default", dev), [dev], lib.graph_json, str(tmp_path)
    )
    debug.run(number=2, repeat=2, min_repeat_ms=0, a=A, b=B)
    np.testing.assert_array_equal(debug.get_output(0), EXPECTED)
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[2:]]
    assert {row[0] for row in rows} == {"times", "turn", "Total_time"}
    assert sum(float(row[3]) for row in rows[:-1]) == pytest.approx(100, abs=0.01)

    index = [node["name"] for node in json.loads(lib.graph_json)["nodes"]].index("times")
    out = lamina.nd.empty((2, 2))
    debug.debug_get_output(index, out)
    np.testing.assert_array_equal(out, A @ B)
    assert len(debug.run_individual_node(index, number=2, repeat=3).results) == 3
    debug.exit()
    assert (tmp_path / "_tvmdbg_device_CPU_0/output_tensors.params").is_file()


def test_the_debug_executor_deletes_only_its_own_folder(lib):
    debug = debug_executor.create(lib.get_graph_json(), lib, lamina.cpu())
    debug.run(min_repeat_ms=0)
    assert "_tvmdbg_device_CPU_0" in os.listdir(debug.dump_root)
    debug.exit()
    assert not os.path.exists(debug.dump_root)


def test_the_vm_takes_tvms_calls(lib):
    dev = lamina.cpu()
    vm = runtime.VirtualMachineProfiler(lib, dev)
    np.testing.assert_array_equal(vm.invoke("main", A, b=B).numpy(), EXPECTED)
    vm.set_input("main", B, A)
    vm.invoke_stateful("main")
    np.testing.assert_array_equal(vm.get_outputs()[0].numpy(), (B @ A).T)
    assert len(vm.benchmark(dev, A, A, func_name="main", repeat=2).results) == 2
    np.testing.assert_array_equal(vm.run().numpy(), (A @ A).T)

    collectors = [runtime.PAPIMetricCollector()]
    counted = vm.profile([A, B], func_name="main", collectors=collectors, runs=1).to_dict()
    np.testing.assert_array_equal(vm.run().numpy(), EXPECTED)
    assert (
        counted["rows"][0].keys() == vm.profile(counters=True, runs=1).to_dict()["rows"][0].keys()
    )
    assert counted["rows"][0].keys() > vm.profile(runs=1).to_dict()["rows"][0].keys()


def test_uploads_stay_on_the_host(lamina_bin, tmp_path):
    cache = tmp_path / "cache"
    remote = rpc.connect(f"exec:{lamina_bin}-agent --stdio --cache-dir {cache}", session_timeout=60)
    before = sorted(cache.rglob("*"))
    lamina.build(MODEL, "opencl").export_library(tmp_path / "net.so", fcompile=None, cc="g++")
    remote.upload(tmp_path / "net.so")
    remote.upload(b"some text", "notes.txt")
    (tmp_path / "net.so").unlink()
    assert sorted(cache.rglob("*")) == before

    module = lamina.GraphModule(remote.load_module("net.so")["default"](remote.cl(0)))
    module.run(a=A, b=B)
    np.testing.assert_array_equal(module.get_output(0).numpy(), EXPECTED)
    assert module.timeout == 60
    with pytest.raises(lamina.InvalidError, match="notes.txt: "):
        remote.load_module("notes.txt")
    remote.remove("net.so")
    with pytest.raises(lamina.InvalidError, match="has not been uploaded"):
        remote.load_module("net.so")


def test_a_local_session_needs_no_agent(lib, tmp_path):
    remote = rpc.LocalSession()
    lib.export_library(tmp_path / "net.tar")
    remote.upload(str(tmp_path / "net.tar"))
    module = lamina.GraphModule(remote.load_module("net.tar")["default"](remote.cpu()))
    module.run(a=A, b=B)
    np.testing.assert_array_equal(module.get_output(0), EXPECTED)


def test_an_input_is_written_through_get_input(lib):
    module = lamina.GraphModule(lib)
    module.load_params(bytearray(runtime.save_param_dict(lib.get_params())))
    module.set_input("a", A)
    np.testing.assert_array_equal(module.get_input(0).numpy(), A)
    module.get_input("b").copyfrom(B)
    module.run()
    np.testing.assert_array_equal(module.get_output(0), EXPECTED)
    with pytest.raises(lamina.InvalidError, match="own weights"):
        module.load_params(b"\xb7\x9c\x04\x05")


def test_metadata_has_its_time_of_export(lib, monkeypatch):
    def exported():
        (module,) = json.loads(lib.get_metadata_json())["modules"].values()
        return module["export_datetime"]

    monkeypatch.delenv("SOURCE_DATE_EPOCH", raising=False)
    assert re.fullmatch(r"2\d\d\d-\d\d-\d\d \d\d:\d\d:\d\dZ", exported())
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1709168645")
    assert exported() == "2024-02-29 01:04:05Z"
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "yesterday")
    with pytest.raises(lamina.InvalidError, match="SOURCE_DATE_EPOCH"):
        exported()


class Foreign:
    """An array that can be read only by DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_arrays_pass_by_dlpack_without_a_copy(module):
    a = np.zeros_like(A)
    module.set_input("a", Foreign(a))
    a[...] = A
    module.run(b=Foreign(np.asfortranarray(B)))
    output = module.get_output(0)
    np.testing.assert_array_equal(np.from_dlpack(Foreign(output)), EXPECTED)
    assert np.shares_memory(lamina.nd.from_dlpack(Foreign(output)), output)
    np.testing.assert_array_equal(lamina.nd.array(Foreign(A)).copyfrom(Foreign(B)), B)
    with pytest.raises(lamina.InvalidError, match="cannot read a Foreign by DLPack"):
        module.set_input("a", Foreign(A.astype(">f4")))
