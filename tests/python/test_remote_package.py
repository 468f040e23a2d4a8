"""`lamina.rpc`: one connection outlives interruptions, dead workers and a restarted agent."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lamina
from control_flow_models import IF_IN_LOOP, parse_model
from remote_support import Client, listening_agent, wait_until
from support import random_array

X = random_array(2, 8)


@pytest.fixture
def client(lamina_bin, tmp_path):
    return Client(lamina_bin, tmp_path)


@pytest.fixture(scope="module")
def library():
    return lamina.build(parse_model(IF_IN_LOOP))


def check_run(module, library, x=X):
    (expected,) = lamina.VirtualMachine(library).run(trips=np.array(9), x=x)
    np.testing.assert_array_equal(module.run(trips=np.array(9), x=x)[0], expected)


def test_modules_work_as_local_ones_do(client, tmp_path):
    client.call("keygen", tmp_path / "key")
    with listening_agent(client, "--key-file", tmp_path / "key") as agent:
        device = lamina.rpc.connect("127.0.0.1", agent.port, (tmp_path / "key").read_text()).cpu()
        library = lamina.build(client.convolutional[0])
        local, remote = lamina.GraphModule(library), lamina.GraphModule(library, device)
        x = random_array(1, 3, 20, 20)
        for module in (local, remote):
            module.set_input("x", x)
        for _ in range(2):
            local.run()
            remote.run()
            np.testing.assert_array_equal(remote.get_output(0), local.get_output(0))
            x *= -2  # Both read their inputs in place.
        np.testing.assert_array_equal(remote.debug_get_output("b"), local.debug_get_output("b"))
        assert len(remote.benchmark(repeat=2, number=1).results) == 2
        assert "classifier" in remote.profile(runs=2).table()
        del module, remote
        wait_until(lambda: not agent.workers())


def test_threads_share_a_connection(client, library):
    with listening_agent(client) as agent:
        device = lamina.rpc.connect("127.0.0.1", agent.port).cpu()

        def work(seed):
            module = lamina.VirtualMachine(library, device, threads=1)
            for rows in range(1, 10):
                check_run(module, library, random_array(rows, 8, seed=seed))

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))


def test_a_module_runs_again_after_any_failure(client, library):
    def fail(error, words, act):
        actor = threading.Thread(target=lambda: act(agent.wait_for_busy_worker()))
        actor.start()
        with pytest.raises(error, match=words):
            module.run(trips=np.array(2**62), x=X)
        actor.join()

    with listening_agent(client) as agent:
        module = lamina.VirtualMachine(library, lamina.rpc.connect("127.0.0.1", agent.port).cpu())
        fail(lamina.DeviceError, "signal 9", lambda worker: os.kill(worker, signal.SIGKILL))
        check_run(module, library)
        workers = agent.workers()
        fail(KeyboardInterrupt, None, lambda _: os.kill(os.getpid(), signal.SIGINT))
        check_run(module, library)
        assert agent.workers() == workers
        fail(lamina.DeviceError, "connection was closed", lambda _: agent.process.kill())
    with listening_agent(client, "--listen", f"127.0.0.1:{agent.port}"):
        check_run(module, library)
