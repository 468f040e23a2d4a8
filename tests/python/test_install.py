"""What a user gets from `cmake --install` and from the Debian package."""

import shutil
import subprocess

import numpy as np

from support import LAMINA, ROOT, assert_close, lamina, oracle, random_array, save_convnet

BUILD = LAMINA.parents[1]


def run(*command):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_examples_build_against_an_installation_that_was_moved(tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "staged")
    prefix = (tmp_path / "staged").rename(tmp_path / "prefix")
    source = shutil.copytree(ROOT / "examples", tmp_path / "examples")
    build = tmp_path / "build"
    run("cmake", "-GNinja", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)

    model = save_convnet(tmp_path / "net.onnx")
    image = random_array(1, 3, 16, 16)
    np.save(tmp_path / "x.npy", image)
    lamina("compile", model, "-o", tmp_path / "net.lam")
    files = [tmp_path / name for name in ("net.lam", "x.npy", "y.npy")]
    assert "median" in run(build / "run_program", *files)
    assert_close(np.load(tmp_path / "y.npy"), oracle(model, {"x": image})["y"])
    assert "conv" in run(build / "profile_model", model)

    def linked(target):
        return run("ninja", "-C", build, "-t", "commands", target)

    for host_library in ("onnx", "graph", "compiler", "report", "api"):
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
