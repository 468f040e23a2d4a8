"""What Android does differently, acted out on this machine."""

import shlex

import pytest

from remote_support import Client, compile_cpp
from support import node, random_array, save_model, value

# SELinux never lets adb's shell make a hard link.
NO_HARD_LINKS = """
#include <errno.h>
extern "C" int linkat(int, const char*, int, const char*, int) { errno = EACCES; return -1; }
"""

NO_COUNTERS = """
#include <dlfcn.h>
#include <errno.h>
#include <sys/syscall.h>
extern "C" long syscall(long number, long a, long b, long c, long d, long e, long f) {
  if (number == SYS_perf_event_open) { errno = EACCES; return -1; }
  auto real = reinterpret_cast<decltype(&syscall)>(dlsym(RTLD_NEXT, "syscall"));
  return real(number, a, b, c, d, e, f);
}
"""

# It exports no OpenCL function itself, and hands out none until it is enabled.
PIXEL_WRAPPER = """
#include <dlfcn.h>
static void* driver;
extern "C" void enableOpenCL() { driver = dlopen("libOpenCL.so.1", RTLD_NOW); }
extern "C" void* loadOpenCLPointer(const char* name) { return driver ? dlsym(driver, name) : 0; }
"""


@pytest.fixture
def client(lamina_bin, tmp_path):
    return Client(lamina_bin, tmp_path)


def phone(client, **environment):
    settings = [f"{name}={value}" for name, value in environment.items()]
    agent = [str(client.agent_bin), "--stdio", f"--cache-dir={client.folder}/phone"]
    return ["--remote", "exec:" + shlex.join(["env", *settings, *agent])]


def test_programs_are_stored_without_hard_links(client, tmp_path):
    shim = compile_cpp(tmp_path / "shim.so", NO_HARD_LINKS, "-shared")
    assert "uploading" in client.check_run(*phone(client, LD_PRELOAD=shim))
    assert "uploading" not in client.check_run(*phone(client, LD_PRELOAD=shim))
    assert [path.suffix for path in (tmp_path / "phone/programs").iterdir()] == [".lam"]


def test_forbidden_counters_come_with_the_remedy(client, tmp_path):
    remote = phone(client, LD_PRELOAD=compile_cpp(tmp_path / "shim.so", NO_COUNTERS, "-shared"))
    done = client.call("profile", *client.looping, "--runs=1", "--counters", *remote)
    assert "unavailable" in done.stdout and "perf_event_paranoid" in done.stderr


def test_a_pixels_gpu_is_used_and_its_kernels_are_cached_without_a_home(client, tmp_path):
    (tmp_path / "a_file").touch()
    remote = phone(
        client,
        HOME=tmp_path / "a_file",
        XDG_CACHE_HOME="",
        POCL_CACHE_DIR=tmp_path / "pocl",
        LAMINA_OPENCL_LIBRARY=compile_cpp(tmp_path / "pixel.so", PIXEL_WRAPPER, "-shared"),
    )
    ports = [value("x", [1, 4, 8, 8])], [value("y", None)]
    weights = {"w": random_array(4, 4, 1, 1)}
    model = save_model(tmp_path / "conv.onnx", [node("Conv", "x w", "y")], *ports, weights)
    job = client.job(model, (1, 4, 8, 8))

    def cached_binaries():
        client.output(job, "--device=opencl", *remote)
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("phone/opencl/*")}

    first = cached_binaries()
    assert first and cached_binaries() == first
