"""Models, agents and clients for the remote tests. Everything stays on loopback."""

import contextlib
import os
import re
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx

from control_flow_models import IF_IN_LOOP, parse_model, save_model

CONVOLUTIONS = """
main (float[1, 3, 20, 20] x) => (float[1, 600] y) {
  [stem] a = Conv<pads = [1, 1, 1, 1]>(x, stem)
  b = Relu(a)
  [dense] c = Conv<pads = [1, 1, 1, 1]>(b, dense)
  d = Add(b, c)
  [depthwise] e = Conv<group = 24, strides = [2, 2]>(d, depthwise)
  f = HardSwish(e)
  g = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(f)
  h = Flatten(g)
  [classifier] y = MatMul(h, classifier)
}"""
WEIGHTS = {
    "stem": (24, 3, 3, 3),
    "dense": (24, 24, 3, 3),
    "depthwise": (24, 1, 3, 3),
    "classifier": (384, 600),  # Most of a megabyte, so that an upload takes several frames.
}


def save_convolutional_model(folder, seed=0):
    model, random = parse_model(CONVOLUTIONS), np.random.default_rng(seed)
    for name, shape in WEIGHTS.items():
        weights = (0.1 * random.standard_normal(shape)).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    onnx.save(model, folder / f"convolutions_{seed}.onnx")
    return folder / f"convolutions_{seed}.onnx"


def compile_cpp(path, source, *flags):
    """Builds a program, or with -shared a library, that stands in for a part of a device."""
    command = ["c++", "-xc++", "-", "-fPIC", "-o", path, *flags]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "what the test waited for never happened"
        time.sleep(0.01)
    return result


class Client:
    """Runs the `lamina` command on a convolutional model and on one that needs the VM."""

    def __init__(self, lamina_bin, folder):
        self.lamina_bin, self.folder = lamina_bin, folder
        self.agent_bin = lamina_bin.with_name("lamina-agent")
        self.environment = {**os.environ, "XDG_CACHE_HOME": str(folder / "cache")}
        self.environment.pop("LAMINA_AGENT", None)
        self.convolutional = self.job(save_convolutional_model(folder), (1, 3, 20, 20))
        loop = self.job(save_model(folder, "loop", IF_IN_LOOP), (2, 8))
        self.looping = [*loop, "--input", "trips=100"]
        self.endless = [*loop, "--input", f"trips={2**62}"]
        self._runs = 0

    def job(self, model, shape, seed=0):
        path = self.folder / f"{model.stem}_input_{seed}.npy"
        np.save(path, np.random.default_rng(seed).standard_normal(shape).astype(np.float32))
        return [model, "--input", f"x={path}"]

    def start(self, *arguments):
        pipe = subprocess.PIPE
        command = [self.lamina_bin, *arguments]
        return subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, env=self.environment)

    def finish(self, process, status=0):
        try:
            stdout, stderr = process.communicate(timeout=60)
        finally:
            process.kill()
        assert process.returncode == status, stderr
        return subprocess.CompletedProcess(process.args, status, stdout, stderr)

    def call(self, *arguments, status=0):
        return self.finish(self.start(*arguments), status)

    def output(self, job, *options):
        """The job's first output, and what the command said on standard error."""
        self._runs += 1
        folder = self.folder / f"outputs_{self._runs}"
        done = self.call("run", *job, "--output-dir", folder, *options)
        return np.load(folder / "output_0.npy"), done.stderr

    def check_run(self, *remote, job=None):
        """Checks a remote run against a local one, and gives its standard error."""
        job = job or self.convolutional
        actual, stderr = self.output(job, *remote)
        np.testing.assert_allclose(actual, self.output(job)[0], rtol=1e-4, atol=1e-4, strict=True)
        return stderr


class Agent:
    """A `lamina-agent` that listens on a free loopback port."""

    def __init__(self, process, log_path):
        self.process, self._log_path = process, log_path
        self.port = int(self.wait_for_log(r"listening on 127\.0\.0\.1:(\d+)")[1])
        self.remote = ["--remote", f"tcp://127.0.0.1:{self.port}"]

    def wait_for_log(self, pattern):
        return wait_until(lambda: re.search(pattern, self._log_path.read_text()))

    def workers(self):
        """The process ids of this agent's workers, which are its grandchildren."""
        parents, names = {}, {}
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                pid, name, parent = re.match(r"(\d+) \((.*)\) . (\d+)", stat.read_text()).groups()
                parents[int(pid)], names[int(pid)] = int(parent), name
        return [
            pid
            for pid, name in names.items()
            if name == "lamina-worker" and parents.get(parents[pid]) == self.process.pid
        ]

    def wait_for_busy_worker(self):
        first_seen = {}

        def is_computing(pid):
            with contextlib.suppress(OSError):
                user_ticks = int(Path(f"/proc/{pid}/stat").read_text().split()[13])
                return user_ticks >= first_seen.setdefault(pid, user_ticks) + 3

        return wait_until(lambda: [pid for pid in self.workers() if is_computing(pid)])[0]


@contextlib.contextmanager
def listening_agent(client, *options):
    log_path = client.folder / "agent.log"
    with log_path.open("w") as log:
        command = [client.agent_bin, "--listen", "127.0.0.1:0", *options]
        process = subprocess.Popen(command, stderr=log, env=client.environment)
    try:
        yield Agent(process, log_path)
    finally:
        process.kill()
        process.wait()
