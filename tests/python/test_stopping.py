"""Timeouts, interruptions and forks in the middle of long work."""

import os
import signal
import threading
import time

import numpy as np
import pytest

import lamina
from control_flow_models import IF_IN_LOOP
from control_flow_models import save_model as save_text_model
from support import lamina_error, node, save_model, value


def save_one_kernel(folder, op, dtype):
    ports = [value("x", [600, 600], dtype)], [value("y", [600, 600], dtype)]
    return save_model(folder / "model.onnx", [node(op, "x x", "y")], *ports)


@pytest.mark.parametrize("executor", [lamina.GraphModule, lamina.VirtualMachine])
@pytest.mark.parametrize("dtype", [np.float32, np.float64], ids=["tuned", "reference"])
def test_a_timeout_in_the_last_kernel(tmp_path, executor, dtype):
    lib = lamina.build(save_one_kernel(tmp_path, "MatMul", dtype))
    with pytest.raises(lamina.DeviceError, match="timed out"):
        executor(lib, threads=1, timeout=2e-4).run(x=np.ones((600, 600), dtype))


def test_the_command_reports_that_timeout(tmp_path):
    path = save_one_kernel(tmp_path, "MatMul", np.float64)
    assert "timed out" in lamina_error("run", path, "--timeout", 0.002, status=4)


def test_a_build_is_interrupted_while_it_folds(tmp_path):
    """Signals come all the time, and only a handler that runs inside the build raises."""
    nodes = [node("MatMul", "w w", "square"), node("Add", "x square", "y")]
    ports = [value("x", [1])], [value("y", [990, 990])]
    path = save_model(
        tmp_path / "model.onnx", nodes, *ports, {"w": np.ones((990, 990), np.float32)}
    )
    handled_at = []

    def interrupt_the_second_time(_signal, frame):
        # The same instruction twice running means that one call into the library is still going.
        handled_at.append((frame.f_code, frame.f_lasti))
        if handled_at[-2:] == [handled_at[-1]] * 2:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            raise KeyboardInterrupt

    earlier = signal.signal(signal.SIGVTALRM, interrupt_the_second_time)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.005, 0.005)
    try:
        with pytest.raises(KeyboardInterrupt):
            lamina.build(path)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_during_a_run(tmp_path):
    lib = lamina.build(save_text_model(tmp_path, "loop", IF_IN_LOOP))
    busy, x = lamina.VirtualMachine(lib, threads=2, timeout=1), np.ones((2, 8), np.float32)
    expected = busy.run(x=x, trips=3)[0]

    def run_until_the_timeout():
        with pytest.raises(lamina.DeviceError, match="timed out"):
            busy.run(x=x, trips=2**62)

    thread = threading.Thread(target=run_until_the_timeout)
    thread.start()
    while not busy._turns._real_lock.locked():
        time.sleep(0.001)
    child = os.fork()
    if child == 0:
        status = 1
        try:
            signal.alarm(60)
            with pytest.raises(lamina.InvalidError, match="when the process forked"):
                busy.run(x=x, trips=3)
            fresh = lamina.VirtualMachine(lib, threads=2)
            status = 0 if np.array_equal(fresh.run(x=x, trips=3)[0], expected) else 1
        finally:
            os._exit(status)
    thread.join()
    assert os.waitpid(child, 0)[1] == 0
    np.testing.assert_array_equal(busy.run(x=x, trips=3)[0], expected)
