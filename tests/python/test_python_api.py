"""The Python package, as scripts use it."""

import gc
import json
import os
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

import lamina

RANDOM = np.random.default_rng(1)
WEIGHTS = RANDOM.standard_normal((8, 3, 1, 1)).astype(np.float32)
IMAGE = RANDOM.standard_normal((1, 3, 6, 6)).astype(np.float32)


def parse(text):
    return parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {text}')


def small_network():
    model = parse(
        """network (float[batch, 3, 6, 6] data) => (float[batch, 8, 1, 1] pooled) {
            [conv] features = Conv(data, weights)
            [relu] active = Relu(features)
            [pool] pooled = GlobalAveragePool(active)
        }"""
    )
    model.graph.initializer.append(numpy_helper.from_array(WEIGHTS, "weights"))
    return model


def features_of(image):
    return np.einsum("oc,nchw->nohw", WEIGHTS[:, :, 0, 0], image)


def assert_pooled(actual, image):
    expected = np.maximum(features_of(image), 0).mean(axis=(2, 3), keepdims=True)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def adder(dtype="float"):
    return lamina.build(parse(f"add ({dtype}[3] a, {dtype}[3] b) => (sum) {{ sum = Add(a, b) }}"))


def counter():
    """Counts to `trips`, and so runs for as long as a test likes."""
    return lamina.build(
        parse(
            """count (int64 trips) => (int64 total) <int64 zero = {0}, int64 one = {1}> {
                total = Loop(trips, , zero) <body = step (int64 i, bool go, int64 before)
                    => (bool more, int64 after) {
                        more = Identity(go)
                        after = Add(before, one)
                    }>
            }"""
        )
    )


@pytest.fixture(scope="module")
def lib():
    return lamina.build(small_network(), shapes={"data": IMAGE.shape})


@pytest.fixture
def module(lib):
    module = lamina.GraphModule(lib, lamina.cpu())
    module.set_input("data", IMAGE)
    return module


def test_every_form_of_a_model_gives_the_same_result(tmp_path, lib):
    model = small_network()
    path = tmp_path / os.fsdecode(b"mod\xe8le \xc3\xa9.onnx")
    onnx.save(model, path)
    lib.export_library(tmp_path / "model.lam")
    forms = (model, model.SerializeToString(), path, str(path), tmp_path / "model.lam")
    for built in [lamina.load_module(tmp_path / "model.lam"), *map(lamina.build, forms)]:
        assert_pooled(lamina.VirtualMachine(built).run(data=IMAGE)[0], IMAGE)


def test_metadata_of_a_dynamic_model_says_what_it_leaves_out():
    with pytest.warns(lamina.Note, match="count as 0") as notes:
        assert "__main__" in lamina.build(small_network()).function_metadata
    assert notes[0].filename == __file__


def test_library_describes_the_model(lib):
    assert lamina.build(small_network()).inputs == (("data", np.float32, ("batch", 3, 6, 6)),)
    assert lib.outputs == (("pooled", np.float32, (1, 8, 1, 1)),)
    assert (lib.executor, lib.device, lib.target) == ("graph", "cpu", lamina.cpu().target)
    whole = lib.function_metadata["__main__"]
    assert whole.io_sizes == {lib.target: IMAGE.nbytes + 8 * 4}
    assert whole.workspace_sizes == {lib.target: lib.memory().to_dict()["arena_bytes"]}
    assert lib.function_metadata["conv"].layers == ("conv", "relu")
    assert lib.function_metadata["conv"].constant_sizes[lib.target] >= WEIGHTS.nbytes
    assert json.loads(lib.get_metadata_json())["version"] == 7
    assert lamina.build(small_network(), "llvm -mcpu=skylake-avx512").target == "x86-64-v4"


def test_inputs_are_read_in_place_and_kept_alive():
    module = lamina.GraphModule(adder())
    first = np.float32([1, 2, 3])
    module.run(a=first, b=np.zeros(3, np.float32))
    earlier = module.get_output(0)
    first[0] = 10
    watcher = weakref.ref(first)
    del first
    gc.collect()
    module.run()
    assert (earlier.tolist(), module.get_output("sum").tolist()) == ([1, 2, 3], [10, 2, 3])
    del module
    assert watcher() is None
    assert earlier.tolist() == [1, 2, 3]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "value",
    [
        [1, 2, 3],
        (1.0, 2.0, 3.0),
        np.float32([3, 0, 2, 0, 1])[::-2],
        np.array([1, 2, 3], ">f4"),
        np.frombuffer(b"x" + np.float32([1, 2, 3]).tobytes(), np.float32, offset=1),
        np.frombuffer(np.float32([1, 2, 3]).tobytes(), np.float32),
    ],
    ids=["list", "tuple", "strided", "big-endian", "unaligned", "read-only"],
)
def test_inputs_may_have_any_layout(value):
    assert lamina.VirtualMachine(adder()).run(value, b=value)[0].tolist() == [2, 4, 6]


def test_a_wider_type_is_converted_with_a_note(module):
    with pytest.warns(lamina.Note, match="float64") as notes:
        module.run(data=IMAGE.astype(np.float64))
    assert notes[0].filename == __file__
    assert_pooled(module.get_output(0), IMAGE)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda m: m.set_input("image", IMAGE), lamina.InvalidError, "'image'; it has 'data'"),
        (lambda m: m.set_input(1, IMAGE), lamina.InvalidError, "no input 1"),
        (lambda m: m.run(data=IMAGE[0]), lamina.InvalidError, "3x6x6"),
        (lambda m: m.run(data=IMAGE.astype(str)), lamina.InvalidError, "must be float32"),
        (lambda m: m.get_output("label"), lamina.InvalidError, "it has 'pooled'"),
        (lambda m: m.benchmark(repeat=0), lamina.InvalidError, "repeat"),
        (lambda m: m.benchmark(lamina.opencl()), lamina.InvalidError, "module is on"),
        (lambda m: m.debug_get_output("nowhere"), lamina.InvalidError, "nowhere"),
        (lambda m: lamina.build("absent.onnx"), ValueError, "absent.onnx"),
        (lambda m: lamina.build("a\0b"), ValueError, "null"),
        (lambda m: lamina.build(small_network()).memory(), ValueError, r"shapes={'data': \(1, 3,"),
        (lambda m: lamina.build(3), TypeError, "not int"),
        (lambda m: lamina.build(small_network(), "z80"), lamina.Error, "z80"),
        (lambda m: lamina.GraphModule(adder()).run(), lamina.InvalidError, "'a'"),
        (lambda m: lamina.GraphModule(adder("int8")).run(a=[1, 2, 300]), ValueError, "outside"),
        (lambda m: lamina.build("demo:resnet18", memory_budget=9), lamina.BudgetError, "budget"),
    ],
)
def test_mistakes_are_named_and_leave_the_module_usable(module, call, error, words):
    with pytest.raises(error, match=words):
        call(module)
    module.run(data=IMAGE)
    assert_pooled(module.get_output(0), IMAGE)


def test_unsupported_operators_are_reported():
    model = parse("noise (float[2] x) => (y) { [dice] y = NoSuchOperator(x) }")
    with pytest.raises(lamina.UnsupportedError, match="NoSuchOperator"):
        lamina.build(model)
    assert "NoSuchOperator" in lamina.inspect(model).failure
    assert not lamina.backend.is_compatible(model)


def test_the_vm_takes_a_new_shape_on_every_run():
    vm = lamina.VirtualMachine(lamina.build(small_network()), lamina.cpu())
    for batch in (1, 3, 0, 1):
        images = np.repeat(IMAGE, batch, axis=0)
        assert_pooled(vm.run(data=images)[0], images)
    assert vm.profile(data=IMAGE, runs=2).to_dict()["executor"] == "vm"
    assert vm.profile(runs=2, instructions=True).to_dict(by="instruction")["rows"]
    assert vm.memory().to_dict()["arena_bytes"] > 0


def test_state_is_carried_along_a_sequence():
    module = lamina.GraphModule(adder())
    module.set_input_sequence("a", np.float32([[1, 2, 3], [10, 20, 30]]))
    module.carry("sum", "b")
    for expected in ([1, 2, 3], [11, 22, 33], [1, 2, 3]):
        module.run()
        assert module.get_output(0).tolist() == expected


def test_benchmark_gives_a_sample_for_each_repeat(module):
    result = module.benchmark(repeat=4, number=3)
    assert (len(result.results), result.number) == (4, 3)
    assert 0 < result.min <= result.median <= result.max
    assert f"{result.median * 1e3:.4f}" in str(result)


def test_profile_has_every_format(module):
    profile = module.profile(runs=3)
    assert profile.to_dict()["runs"] == 3
    layers = [layer for row in profile.to_dict()["rows"] for layer in row["layers"]]
    assert sorted(layers) == ["conv", "pool", "relu"]
    assert str(profile) == profile.table().rstrip("\n")
    assert "Conv" in profile.table(by="op")
    assert "time_us" in profile.csv().splitlines()[0]
    assert json.loads(profile.trace())["traceEvents"]
    assert "<script" in profile.html()
    assert "<script" not in profile._repr_html_()
    assert lamina.diff(profile, profile.json(), fail_above=0.05).failure is None


def test_run_individual_follows_the_graph_json(module, lib):
    nodes = json.loads(lib.get_graph_json())["nodes"]
    times = module.run_individual(number=2, repeat=3)
    assert [len(samples) for samples in times] == [3] * len(nodes)
    timed = {node["name"] for node, samples in zip(nodes, times, strict=True) if min(samples) > 0}
    assert {"conv", "pool"} <= timed
    assert "data" not in timed


def test_inner_tensors_come_in_onnx_layout(tmp_path, module, lib):
    active = np.maximum(features_of(IMAGE), 0)
    np.testing.assert_allclose(module.debug_get_output("relu"), active, atol=1e-5)
    with pytest.warns(lamina.Note, match="fused"):
        features = module.debug_get_output("features")
    np.testing.assert_allclose(features, features_of(IMAGE), atol=1e-5)

    lamina.GraphModule(lib, lamina.cpu(), dump_root=tmp_path).run(data=IMAGE)
    assert module.compare().failure is None
    assert module.compare(tmp_path).failure is None
    module.set_input("data", IMAGE + 1)
    assert module.compare(tmp_path).failure


def test_a_timeout_stops_an_endless_loop():
    vm = lamina.VirtualMachine(counter(), timeout=0.05)
    with pytest.raises(lamina.DeviceError, match="time"):
        vm.run(trips=2**62)
    vm.timeout = None
    assert vm.run(trips=5) == [5]


@pytest.mark.parametrize("method", ["run", "benchmark", "profile"])
def test_ctrl_c_stops_an_endless_loop(method):
    """The timer's thread can send the signal only if the loop has released the GIL."""
    vm = lamina.VirtualMachine(counter(), timeout=60)
    with pytest.raises(KeyboardInterrupt) as raised:
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        getattr(vm, method)(trips=2**62)
    assert raised.value.__context__ is None
    assert vm.run(trips=5) == [5]


def test_threads_run_their_own_modules_and_share_one(lib):
    shared = lamina.VirtualMachine(lib, threads=2)

    def work(scale):
        own = lamina.GraphModule(lib, threads=2)
        image = IMAGE * np.float32(scale)
        for _ in range(30):
            own.run(data=image)
            assert_pooled(own.get_output(0), image)
            assert_pooled(shared.run(image)[0], image)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(1, 5)))


def test_a_forked_child_can_run_and_drop_a_module(lib):
    vm = lamina.VirtualMachine(lib, threads=2)
    expected = vm.run(IMAGE)
    child = os.fork()
    if child == 0:
        status = 1
        try:
            signal.alarm(60)
            same = np.array_equal(vm.run(IMAGE), expected)
            del vm
            status = 0 if same else 1
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


def test_a_module_compiles_again_for_another_device(lib, tmp_path):
    module = lamina.GraphModule(lib, lamina.opencl())
    module.run(data=IMAGE)
    assert_pooled(module.get_output(0), IMAGE)
    assert "opencl" in module.lib.function_metadata["conv"].io_sizes
    assert lamina.GraphModule(lib, lamina.opencl()).lib is module.lib

    lib.export_library(tmp_path / "cpu.lam")
    with pytest.raises(lamina.InvalidError, match="compiled for the device 'cpu'"):
        lamina.GraphModule(lamina.load_module(tmp_path / "cpu.lam"), lamina.opencl())


def test_backend_runs_models_and_nodes():
    assert lamina.backend.supports_device("CPU") and not lamina.backend.supports_device("CUDA")
    assert_pooled(lamina.backend.prepare(small_network()).run(IMAGE)["pooled"], IMAGE)
    node = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert lamina.backend.run_node(node, [np.float32([1, 5]), np.float32(2)]).y.tolist() == [1, 2]


def test_the_command_runs_without_onnx(tmp_path):
    onnx.save(small_network(), tmp_path / "model.onnx")
    script = (
        "import sys; sys.modules['onnx'] = None; from lamina.__main__ import main; sys.exit(main())"
    )
    environment = {**os.environ, "PYTHONPATH": os.path.dirname(lamina.__path__[0])}

    def command(*arguments):
        words = [sys.executable, "-c", script, *arguments]
        return subprocess.run(words, env=environment, cwd=tmp_path, capture_output=True, text=True)

    done = command("memory", "model.onnx", "--shape", "data=1x3x6x6", "--format", "json")
    assert json.loads(done.stdout)["io_bytes"] == IMAGE.nbytes + 8 * 4
    missing = command("memory", "absent.onnx")
    assert missing.returncode == 2 and "absent.onnx" in missing.stderr
