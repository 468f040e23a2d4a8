"""Each way of installing the package gives one that works with the checkout gone.

The builds take seconds, because ccache already holds the objects of the ordinary build.
"""

import os
import re
import shutil
import subprocess
import sys

import pytest

import lamina

SYSTEM_LIBRARIES = re.compile(r"(libc|libm|libdl|libpthread|libgcc_s|libstdc\+\+|ld-linux.*)\.so")
USE = """
import lamina, numpy
module = lamina.GraphModule(lamina.build("demo:resnet18"))
module.run(**{port.name: numpy.ones(port.shape, port.dtype) for port in module.lib.inputs})
assert module.get_output(0).shape == (1, 1000) and module.get_output(0).std() > 0
assert lamina.rpc.connect("exec:site/bin/lamina-agent --stdio").target == module.lib.target
print(lamina.__file__)
"""


def call(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def pip(command, *words, **options):
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir")
    call(sys.executable, "-m", "pip", command, *offline, *words, **options)


def install_from_folder(checkout, site):
    pip("install", "--target", site, ".", cwd=checkout)


def install_from_git(checkout, site):
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.org")
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Everything"]):
        call(*git, *step, cwd=checkout)
    pip("install", "--target", site, f"git+file://{checkout}")


def install_from_wheel(checkout, site):
    pip("wheel", "--wheel-dir", "dist", ".", cwd=checkout)
    pip("install", "--target", site, *checkout.glob("dist/*.whl"))


@pytest.mark.parametrize("install", [install_from_folder, install_from_git, install_from_wheel])
def test_installed_package_works(install, repository, tmp_path):
    checkout, site = tmp_path / "checkout", tmp_path / "site"
    for folder in ("cmake", "include", "python", "src"):
        shutil.copytree(repository / folder, checkout / folder)
    for file in (".gitignore", "CMakeLists.txt", "LICENSE", "pyproject.toml"):
        shutil.copy(repository / file, checkout)
    install(checkout, site)
    shutil.rmtree(checkout)

    elsewhere = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(site)}}
    assert call(sys.executable, "-c", USE, **elsewhere).startswith(str(site))
    assert lamina.__version__ in call(site / "bin/lamina", "--version", **elsewhere)
    assert (site / "lamina/py.typed").exists() and (site / "lamina/_core.pyi").exists()

    (tmp_path / "lab.toml").write_text('models = ["demo:resnet18"]\n[options]\nruns = 1\n')
    page = call(site / "bin/lamina", "sweep", "lab.toml", "--format", "html", **elsewhere)
    assert "conv1/Conv" in page

    (extension,) = site.glob("lamina/_core*.so")
    needed = re.findall(r"NEEDED\s+(\S+)", call("objdump", "--private-headers", extension))
    assert needed and all(SYSTEM_LIBRARIES.match(library) for library in needed), needed
