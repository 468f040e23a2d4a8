"""What a user gets from `cmake --install` and from the Debian package."""

import re
import shutil
import subprocess

import numpy as np
import onnx.parser

from support import LAMINA, ROOT, assert_close, lamina, oracle, random_array, save_convnet

BUILD = LAMINA.parents[1]


def run(*command, cwd=None):
    result = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, cwd=cwd
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def add_manual_program(source):
    """Makes the C++ snippets of the manual one more program of the examples' project."""
    snippets = re.findall(r"```cpp\n(.*?)```", (ROOT / "docs/cpp.md").read_text(), re.DOTALL)
    body = "".join(f"{{\n{snippet}}}\n" for snippet in snippets)
    includes = "#include <lamina/report.h>\n#include <cstdio>\n"
    (source / "manual.cc").write_text(f"{includes}int main() {{\n{body}}}\n")
    with open(source / "CMakeLists.txt", "a") as project:
        project.write("add_executable(manual manual.cc)\n")
        project.write("target_link_libraries(manual PRIVATE Lamina::compiler)\n")


MEDIAN_MODEL = """
<ir_version: 9, opset_import: ["": 18, "com.example": 1]>
model (float[{rows}, 50] x) => (float[{rows}, 50] y) {{
  rectified = Relu(x)
  smooth = com.example.RunningMedian<width = 5>(rectified)
  y = Neg(smooth)
}}
"""


def check_custom_operator(example, folder):
    x = random_array(4, 50)
    np.save(folder / "x.npy", x)
    padded = np.pad(np.maximum(x, 0), [(0, 0), (2, 2)], mode="edge")
    expected = -np.median(np.lib.stride_tricks.sliding_window_view(padded, 5, axis=1), axis=-1)
    for rows, executor in ((4, "graph executor"), ("N", "VM")):
        onnx.save(onnx.parser.parse_model(MEDIAN_MODEL.format(rows=rows)), folder / "median.onnx")
        table = run(example, "median.onnx", "median.lam", "x.npy", "y.npy", cwd=folder)
        assert "RunningMedian" in table and executor in table
        np.testing.assert_array_equal(np.load(folder / "y.npy"), expected)
    refusal = subprocess.run([LAMINA, "run", folder / "median.lam"], capture_output=True, text=True)
    assert refusal.returncode == 3
    assert "com.example.RunningMedian" in refusal.stderr


def test_examples_build_against_an_installation_that_was_moved(tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "staged")
    prefix = (tmp_path / "staged").rename(tmp_path / "prefix")
    source = shutil.copytree(ROOT / "examples", tmp_path / "examples")
    add_manual_program(source)
    build = tmp_path / "build"
    run("cmake", "-GNinja", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)

    model = save_convnet(tmp_path / "model.onnx", size=224, input_name="data")
    image = random_array(1, 3, 224, 224)
    np.save(tmp_path / "image.npy", image)
    lamina("compile", model, "-o", tmp_path / "model.lam")
    assert "median" in run(build / "run_program", "model.lam", "image.npy", "y.npy", cwd=tmp_path)
    assert_close(np.load(tmp_path / "y.npy"), oracle(model, {"data": image})["y"])
    assert "conv" in run(build / "profile_model", model)
    assert "input 'data' has not been set" in run(build / "manual", cwd=tmp_path)
    check_custom_operator(build / "custom_operator", tmp_path)

    def linked(target):
        return run("ninja", "-C", build, "-t", "commands", target)

    for host_library in ("import", "graph", "compiler", "report", "api"):
        assert f"liblamina_{host_library}.a" in linked("profile_model")
        assert f"liblamina_{host_library}.a" not in linked("run_program")


def test_debian_package_profiles_a_model(tmp_path):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    [package] = tmp_path.glob("lamina_*.deb")
    needs = run("dpkg-deb", "--field", package, "Depends")
    assert "libc6" in needs
    assert "-dev" not in needs
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    table = run(tmp_path / "root/usr/bin/lamina", "profile", "demo:resnet18", "--runs", "2")
    assert "layer4.1" in table
