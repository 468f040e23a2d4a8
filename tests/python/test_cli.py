"""The command as scripts and terminals meet it: usage, exit statuses, streams and files."""

import csv
import io
import json
import os
import pty
import resource
import signal
import subprocess
import time

import numpy as np
import pytest

from support import (
    LAMINA,
    assert_close,
    graph,
    input_flags,
    lamina,
    lamina_error,
    lamina_json,
    node,
    oracle,
    random_array,
    run_outputs,
    save_convnet,
    save_model,
    value,
)


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    return save_convnet(tmp_path_factory.mktemp("net") / "net.onnx")


@pytest.fixture
def endless(tmp_path):
    body = graph(
        [node("Identity", "go", "again"), node("Neg", "a", "b")],
        [value("i", [], np.int64), value("go", [], bool), value("a", [1])],
        [value("again", [], bool), value("b", [1])],
    )
    loop = node("Loop", ["", "true", "x"], "y", body=body)
    ports = [value("x", [1])], [value("y", [1])]
    return save_model(tmp_path / "endless.onnx", [loop], *ports, {"true": True})


def on_terminal(*arguments, **environment):
    """What the command writes when standard output is a terminal."""
    reader, writer = pty.openpty()
    env = {"TERM": "xterm", **environment}
    subprocess.run([LAMINA, *arguments], stdout=writer, env=env, check=True, timeout=60)
    text = os.read(reader, 1 << 16)
    os.close(reader)
    os.close(writer)
    return text


def test_help_and_version():
    assert lamina("help", "run").stdout == lamina("run", "--help").stdout
    assert lamina("--version").stdout.startswith("lamina 0.")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "a command must come first"),
        ("profil x", "no command 'profil'"),
        ("profile", "MODEL is required"),
        ("profile NET --bogus", "--bogus"),
        ("profile NET --runs 0", "--runs is '0'"),
        ("profile NET --by colour", "colour"),
        ("profile NET --by instruction --executor graph", "needs the VM"),
        ("bench NET --format html", "writes table, json, csv"),
        ("bench NET --min-repeat-ms nan", "--min-repeat-ms"),
        ("run NET --threads 1.5", "--threads is '1.5'"),
        ("run NET --executor jit", "unknown executor 'jit'"),
        ("run NET --device tpu", "unknown device 'tpu'"),
        ("run NET --target riscv", "unknown target 'riscv'"),
        ("run NET --cores 3-1", "--cores"),
        ("run NET --cores 4000", "core 4000 is not available"),
        ("run NET --tvm-dump", "needs --dump-root"),
        ("run NET --key-file k", "needs --remote"),
        ("run NET --output-dir NET", "is a file, not a folder"),
        ("memory NET --memory-budget 2furlongs", "--memory-budget"),
        ("compile NET", "-o model.lam"),
        ("compile NET -o NET", "would overwrite the model"),
        ("inspect NET --metadata --bytecode", "choose one"),
        ("run missing.onnx", "cannot open missing.onnx"),
        ("run .", "is a folder"),
        ("run demo:alexnet", "alexnet"),
        ("memory NET -o missing/report.txt", "cannot write missing/report.txt"),
        ("diff NET NET", "net.onnx: the old profile"),
        ("plan NET", "net.onnx: "),
    ],
)
def test_wrong_usage_gets_one_message(net, tmp_path, arguments, message):
    words = [net if word == "NET" else word for word in arguments.split()]
    assert message in lamina_error(*words, cwd=tmp_path)


def test_compiled_program_gives_the_same_bits_as_its_model(net, tmp_path):
    inputs = {"x": random_array(1, 3, 16, 16)}
    flags = input_flags(tmp_path, inputs)
    program = tmp_path / "modèle de test.lam"
    assert lamina("compile", net, "-o", program).stdout == ""
    [direct] = run_outputs(net, tmp_path, *flags)
    assert_close(direct, oracle(net, inputs)["y"])
    for executor in ("graph", "vm"):
        [loaded] = run_outputs(program, tmp_path, *flags, "--executor", executor)
        np.testing.assert_array_equal(loaded, direct)
    assert "compiled for" in lamina_error("run", program, "--target", "generic")
    lamina_error("run", program, "--memory-budget", "64", status=1)


def test_bench_and_profile_take_their_options(net):
    bench = lamina_json("bench", net, "--repeat", 9, "--repeat", 3, "--number", 2, "--end-to-end")
    assert (len(bench["samples_us"]), bench["number"]) == (3, 2)
    profile = lamina_json("profile", net, "--runs", 3, "--by", "instruction")
    assert (profile["runs"], profile["executor"]) == (3, "vm")
    assert "invoke" in {row["name"] for row in profile["rows"]}


def test_unsupported_operators_are_listed_by_node(tmp_path):
    nodes = [node("Frobnicate", "x", "a", "first"), node("Twiddle", "a", "y", "second")]
    model = save_model(tmp_path / "m.onnx", nodes, [value("x", [2])], [value("y", [2])])
    message = lamina_error("run", model, status=3)
    blockers = json.dumps(lamina_json("inspect", model, status=3)["blockers"])
    for word in ("Frobnicate", "first", "Twiddle", "second"):
        assert word in message
        assert word in blockers


def test_inspect_says_why_a_model_needs_the_vm(net, tmp_path):
    report = lamina_json("inspect", net)
    assert (report["executor"], report["blockers"]) == ("graph", [])
    assert report["inputs"][0]["shape"] == [1, 3, 16, 16]

    ports = [value("x", ["n", 2])], [value("y", None, np.int64)]
    model = save_model(tmp_path / "m.onnx", [node("NonZero", "x", "y", "find")], *ports)
    open_shape, data_dependent = lamina_json("inspect", model)["blockers"]
    assert "--shape x=1x2" in open_shape["reason"]
    assert data_dependent["layers"] == ["find"]
    assert lamina_json("inspect", model, "--shape", "x=3x2")["blockers"] == [data_dependent]
    assert "invoke" in lamina("inspect", model, "--bytecode").stdout
    lamina_error("inspect", model, "--shape", "x=3x2", "--graph-json", status=3)


def test_plan_prints_offsets_only_when_they_fit(tmp_path):
    buffers = tmp_path / "buffers.csv"
    buffers.write_text("id,lower,upper,size\na,0,2,8\nb,1,3,8\nc,2,4,8\n")
    rows = list(csv.DictReader(io.StringIO(lamina("plan", buffers, "--capacity", 16).stdout)))
    offsets = {row["id"]: int(row["offset"]) for row in rows}
    assert offsets["a"] == offsets["c"] == 8 - offsets["b"]
    refused = lamina("plan", buffers, "--capacity", 15, status=1)
    assert (refused.stdout, "impossible" in refused.stderr) == ("", True)


def test_colour_is_for_terminals_that_want_it(net):
    assert b"\x1b[" in on_terminal("inspect", net)
    assert b"\x1b[" not in on_terminal("inspect", net, NO_COLOR="1")
    assert "\x1b[" not in lamina("inspect", net).stdout


def test_extension_of_the_output_file_picks_the_format(net, tmp_path):
    assert lamina("memory", net, "-o", tmp_path / "plan.json").stdout == ""
    assert json.loads((tmp_path / "plan.json").read_text())["arena_bytes"] > 0
    lamina("memory", net, "-o", tmp_path / "table.json", "--format", "table")
    assert "Arena" in (tmp_path / "table.json").read_text()


def test_closed_pipe_is_quiet_and_full_disk_is_not(net):
    reader, writer = os.pipe()
    os.close(reader)
    closed = subprocess.run([LAMINA, "memory", net], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (closed.returncode, closed.stderr) == (0, b"")
    with open("/dev/full", "w") as full:
        result = subprocess.run([LAMINA, "memory", net], stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 2
    assert b"No space left" in result.stderr


@pytest.mark.parametrize("command", ["compile", "memory"])
def test_failed_write_spoils_no_file(net, tmp_path, command):
    target = tmp_path / "result"
    target.write_text("precious")

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    assert "cannot write" in lamina_error(command, net, "-o", target, preexec_fn=limit_files)
    assert list(tmp_path.iterdir()) == [target]
    assert target.read_text() == "precious"


@pytest.mark.parametrize("command", ["run", "bench", "profile"])
def test_timeout_ends_an_endless_model(endless, command):
    assert "timed out" in lamina_error(command, endless, "--timeout", 0.1, status=4)


def test_interrupt_leaves_no_file(endless, tmp_path):
    folder = tmp_path / "outputs"
    process = subprocess.Popen(
        [LAMINA, "run", endless, "--output-dir", folder, "-o", tmp_path / "report", "--timeout=60"],
    )
    while not folder.exists() and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    assert process.wait() == -signal.SIGINT
    assert set(tmp_path.rglob("*")) == {endless, folder}


def test_names_cannot_drive_the_terminal(tmp_path):
    name = "\x1b[2Jx"
    model = save_model(
        tmp_path / "m.onnx", [node("Neg", [name], "y", name)], [value(name, [1])], [value("y", [1])]
    )
    for arguments in (["run"], ["inspect"], ["memory"], ["compare"], ["inspect", "--bytecode"]):
        result = lamina(*arguments, model)
        assert "\x1b" not in result.stdout + result.stderr
    assert "\x1b" not in lamina_error("run", model, "--input", "other=1")
