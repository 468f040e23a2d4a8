"""The option table, as the command and Python offer it, and how messages name options."""

import inspect
import re
import subprocess

import numpy as np
import onnx
import pytest
from onnx import parser

import lamina
import support
from lamina import _options

TAKERS = {
    "build": (lamina.build, "compile"),
    "module": (lamina.Executor.__init__, "run"),
    "bench": (lamina.Executor.benchmark, "bench"),
    "profile": (lamina.Executor.profile, "profile"),
    "data": (lamina.read_input, "run"),
}
OTHER_FLAGS = {
    "shapes": "--shape",
    "dims": "--dim",
    "constants": "--constant",
    "float16_storage": "--float16",
    "instructions": "--by",
}
FLAG = r"(?<![\w-])--[a-z][a-z0-9-]+"


def negation(name="x", dims="2"):
    text = f"negate (float[{dims}] {name}) => (y) {{ y = Neg({name}) }}"
    return parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {text}')


@pytest.mark.parametrize("kind", TAKERS)
def test_every_option_is_a_keyword_and_a_flag(kind):
    function, command = TAKERS[kind]
    flags = re.findall(FLAG, support.lamina(command, "--help").stdout)
    assert _options.names(kind)
    for name in _options.names(kind):
        assert name in inspect.signature(function).parameters
        assert OTHER_FLAGS.get(name, "--" + name.replace("_", "-")) in flags


def test_type_checkers_know_every_option():
    for kind, typed in (("build", _options.BuildArguments), ("module", _options.ModuleArguments)):
        named = TAKERS[kind][0].__annotations__
        assert set(_options.names(kind)) - set(named) == set(typed.__annotations__)


def test_help_describes_the_options():
    assert "memory_budget: The largest arena" in lamina.build.__doc__
    assert inspect.signature(lamina.build).parameters["float16_storage"].default is False


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"thread": 1}, TypeError, "'thread'"),
        ({"threads": 1.5}, TypeError, "threads is 1.5, but must be a whole number"),
        ({"threads": -1}, lamina.InvalidError, "at least 1"),
        ({"threads": 10**6}, lamina.InvalidError, "at most"),
        ({"memory_budget": -1}, lamina.InvalidError, "at least 0"),
        ({"memory_budget": "much"}, lamina.InvalidError, "a size such as"),
        ({"shapes": {"x": (2.5,)}}, TypeError, "whole numbers"),
    ],
)
def test_wrong_keywords_are_named(options, error, words):
    with pytest.raises(error, match=words):
        lamina.build(negation(), **options)


def test_keywords_take_numpy_numbers_and_sizes_with_units():
    shapes = {"x": np.array([3])}
    lib = lamina.build(negation(dims="n"), shapes=shapes, threads=np.int64(2), memory_budget="1KiB")
    assert lib.inputs[0].shape == (3,)
    assert lib.memory().to_dict()["threads"] == 2
    with pytest.raises(lamina.LimitError, match="repeat"):
        lamina.GraphModule(lib).benchmark(repeat=10**8)


def test_an_input_wins_over_an_option_of_its_name():
    with pytest.raises(lamina.InvalidError, match="number is 0"):
        lamina.GraphModule(lamina.build(negation())).profile(runs=1, number=0)
    module = lamina.GraphModule(lamina.build(negation("number")))
    module.profile(runs=1, number=[1, 2])
    module.run()
    assert module.get_output(0).tolist() == [-1, -2]


def test_each_front_end_spells_options_its_own_way(tmp_path):
    onnx.save(negation(dims="n"), tmp_path / "open.onnx")
    error = support.lamina_error(
        "compile", "open.onnx", "--executor=graph", "-o", "x", cwd=tmp_path
    )
    assert "as in --shape x=1" in error
    with pytest.raises(lamina.InvalidError, match=r"as in build\(..., shapes={'x': \(1,\)}\)"):
        lamina.build(tmp_path / "open.onnx", executor="graph")

    onnx.save(negation(), tmp_path / "fixed.onnx")
    assert "; --input gives real data" in support.lamina("run", tmp_path / "fixed.onnx").stderr
    profile = lamina.GraphModule(lamina.build(negation())).profile(runs=1)
    assert "; set_input gives real data" in profile.to_dict()["notes"][0]


def test_an_agents_errors_are_spelled_by_its_client(lamina_bin, tmp_path):
    agent = f"exec:OCL_ICD_VENDORS={tmp_path} {lamina_bin}-agent --stdio --cache-dir {tmp_path}"
    onnx.save(negation(), tmp_path / "model.onnx")
    words = ("run", tmp_path / "model.onnx", "--device", "opencl", "--remote", agent)
    assert "or use --device cpu" in support.lamina_error(*words, status=4)
    with pytest.raises(lamina.DeviceError, match='or use device="cpu"'):
        lamina.GraphModule(lamina.build(negation()), lamina.rpc.connect(agent).opencl())


def test_only_the_commands_name_flags(repository, lamina_bin):
    def flags_in_help(*command):
        done = subprocess.run([*command, "--help"], capture_output=True, text=True, check=True)
        return set(re.findall(FLAG, done.stdout)) - {
            "--help",
            "--version",
        }  # Any program has these.

    commands = re.findall(r"^  ([a-z]+)  ", support.lamina("--help").stdout, re.MULTILINE)
    own = set().union(*(flags_in_help(lamina_bin, command) for command in commands))
    assert {"--shape", "--capacity"} <= own
    agents = flags_in_help(f"{lamina_bin}-agent")
    front_ends = ("src/cli/", "src/remote/agent/main.cc")
    launcher = "src/remote/client/launch.cc"  # It writes the agent's command line.

    named = []
    for folder in ("src", "include", "python/bindings"):
        for path in (repository / folder).rglob("*"):
            name = path.relative_to(repository).as_posix()
            if path.suffix in (".cc", ".h", ".js") and not name.startswith(front_ends):
                flags = own if name == launcher else own | agents
                named += [(name, f) for f in re.findall(FLAG, path.read_text()) if f in flags]
    assert named == []
