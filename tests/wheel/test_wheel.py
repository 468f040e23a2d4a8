"""The wheel in dist/, installed into a clean environment. `make test-wheel` runs this."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SYSTEM_LIBRARIES = re.compile(r"(libc|libm|libdl|libpthread|librt|ld-linux.*)\.so")

# Drops ssh's options and the host, and gives the command to the shell of a board in a folder.
SSH = """#!/bin/sh
for command; do :; done
export HOME={board} XDG_CACHE_HOME={board}/cache PATH={board}/bin:/usr/bin:/bin
exec /bin/sh -c "$command"
"""
# What makes that board an ARM one: a program that is moved into place runs under qemu.
ARM_COMMANDS = {
    "uname": '#!/bin/sh\n/bin/uname "$@" | sed s/x86_64/aarch64/\n',
    "mv": """#!/bin/sh
/bin/mv -f "$2" "$3.arm"
printf '#!/bin/sh\\nexec qemu-aarch64 -cpu cortex-a53 "$0.arm" "$@"\\n' >"$3"
chmod 700 "$3"
""",
}
USE = """
import lamina, numpy
module = lamina.GraphModule(lamina.build("demo:resnet18"))
module.run(**{port.name: numpy.ones(port.shape, port.dtype) for port in module.lib.inputs})
assert numpy.from_dlpack(module.get_output(0)).std() > 0
try:
    lamina.build("absent.onnx")
except lamina.Error:
    print(lamina.__file__)
"""


def call(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def write_command(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


@pytest.fixture(scope="module")
def wheel():
    (path,) = ROOT.glob("dist/lamina-*.whl")
    return path


@pytest.fixture(scope="module")
def home(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    call(os.environ.get("WHEEL_PYTHON", "python3"), "-m", "venv", folder / "venv")
    call(folder / "venv/bin/pip", "install", "--quiet", wheel)
    return folder


def as_user(home, *words):
    """Nothing of the checkout is on any path."""
    path = f"{home}/bin:{home}/venv/bin:/usr/bin:/bin"
    return call(*words, cwd=home, env={"HOME": str(home), "PATH": path})


def profile(home, *options):
    command = ["lamina", "profile", "demo:resnet18", "--runs=1", "--format=json", *options]
    report = json.loads(as_user(home, *command))
    assert any("layer4.1" in row["name"] and row["time_us"] > 0 for row in report["rows"])
    return report["machine"]


def test_it_needs_only_an_old_c_library(wheel, home):
    assert wheel.name.endswith("manylinux_2_28_x86_64.whl")
    (package,) = home.glob("venv/lib/python3.*/site-packages/lamina")
    if int(package.parts[-3].removeprefix("python3.")) >= 12:
        assert "-cp312-abi3-" in wheel.name and (package / "_core.abi3.so").exists()
    for binary in (*package.glob("_core*.so"), package / "lamina-agent"):
        headers = call("objdump", "--private-headers", binary)
        assert all(map(SYSTEM_LIBRARIES.match, re.findall(r"NEEDED\s+(\S+)", headers))), headers
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= 28
    for agent in ("lamina-agent-static", "lamina-agent-aarch64"):
        assert "no dynamic section" in call("readelf", "--dynamic", package / agent)


def test_the_command_and_the_package_work(home):
    assert "x86_64" in profile(home)["system"]
    assert as_user(home, "python", "-c", USE).startswith(str(home))


@pytest.mark.parametrize("agent", ["lamina-agent", "lamina-agent-static"])
def test_the_x86_agents_work_on_several_threads(home, agent):
    (path,) = home.glob(f"venv/lib/python3.*/site-packages/lamina/{agent}")
    assert "x86_64" in profile(home, "--remote", f"exec:{path} --stdio", "--threads=2")["system"]


def test_it_drives_an_arm_board_through_ssh(home):
    write_command(home / "bin/ssh", SSH.format(board=home / "board"))
    for name, text in ARM_COMMANDS.items():
        write_command(home / "board/bin" / name, text)
    command = ["lamina", "profile", ROOT / "tests/fixtures/format-1/graph.onnx", "--runs=2"]
    report = json.loads(as_user(home, *command, "--remote=ssh://pi@board", "--format=json"))
    assert report["machine"]["target"] == "aarch64"
    assert all(row["time_us"] > 0 for row in report["rows"])
