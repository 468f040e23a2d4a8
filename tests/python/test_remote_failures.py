"""Each way in which a remote job can fail ends in its own error, and the next job succeeds."""

import contextlib
import os
import select
import signal
import socket
import struct
import subprocess

import flatbuffers
import numpy as np
import pytest

from control_flow_models import save_model
from remote_support import Client, listening_agent, wait_until

HELLO, DATA = 0, 0xFFFFFFFF


@pytest.fixture
def client(lamina_bin, tmp_path):
    return Client(lamina_bin, tmp_path)


def header(kind, size):
    return struct.pack("<4sII", b"LMNA", kind, size)


def hello(protocol, program):
    builder = flatbuffers.Builder()
    release = builder.CreateString("9.9.9")
    builder.StartObject(3)
    builder.PrependInt32Slot(0, protocol, 0)
    builder.PrependInt32Slot(1, program, 0)
    builder.PrependUOffsetTRelativeSlot(2, release, 0)
    builder.Finish(builder.EndObject())
    return header(HELLO, len(builder.Output())) + builder.Output()


def answer_to(agent, request):
    with socket.create_connection(("127.0.0.1", agent.port), timeout=20) as peer:
        peer.sendall(request)
        return b"".join(iter(lambda: peer.recv(4096), b""))


@contextlib.contextmanager
def impostor(client, *job):
    """Starts a client against a socket that the test itself answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(20)
        process = client.start(
            "run", *job, "--remote", f"tcp://127.0.0.1:{server.getsockname()[1]}"
        )
        with server.accept()[0] as peer:
            peer.settimeout(20)
            yield process, peer


def test_bad_peers_are_turned_away(client):
    with listening_agent(client, "--stall-limit", "0.5") as agent:
        for request, words in [
            (b"GET / HTTP/1.1\r\n\r\n", "not Lamina's protocol"),
            (b"\n", "not Lamina's protocol"),
            (header(HELLO, 2**31), "a frame of 2.00 GiB, and the limit is 1.00 MiB"),
            (header(HELLO, 16) + b"\xff" * 16, "cannot be read"),
            (header(DATA, 1) + b"x", "data that nothing had announced"),
            (b"", "did not finish its handshake within 0.5 s"),
            (hello(1, 1) + header(DATA, 100), "silent for 0.5 s"),
            (hello(99, 1), "the client is Lamina 9.9.9 .protocol 99"),
            (hello(1, 99), "program format 99"),
        ]:
            answer = answer_to(agent, request)
            assert agent.wait_for_log(words)[0].encode() in answer
        client.check_run(*agent.remote)


def test_keys_must_match(client, tmp_path):
    right, wrong, short = tmp_path / "right", tmp_path / "wrong", tmp_path / "short"
    client.call("keygen", right)
    client.call("keygen", wrong)
    short.write_text("secret\n")

    def refusal(agent, *key, status=4):
        return client.call("run", *client.looping, *agent.remote, *key, status=status).stderr

    with (
        listening_agent(client, "--key-file", right, "--stall-limit", "2") as agent,
        socket.create_connection(("127.0.0.1", agent.port)),  # A silent peer holds up nobody.
    ):
        assert "refused the key" in refusal(agent, "--key-file", wrong)
        agent.wait_for_log("wrong key")
        assert "needs its key" in refusal(agent)
        assert "at least 16" in refusal(agent, "--key-file", short, status=2)
        client.check_run(*agent.remote, "--key-file", right)
        agent.wait_for_log("did not finish its handshake")
    with listening_agent(client) as agent:
        assert "without --key-file" in refusal(agent, "--key-file", right)


def test_only_loopback_is_served_without_a_key(client):
    # An address reserved for documentation, which no machine has, so nothing could be bound.
    command = [client.agent_bin, "--listen", "192.0.2.1:0"]
    done = subprocess.run(
        command, capture_output=True, text=True, env=client.environment, timeout=20
    )
    assert done.returncode == 2 and "lamina keygen" in done.stderr


@pytest.mark.parametrize("ending, words", [("close", "was closed"), ("stall", "silent for 0.5 s")])
def test_a_client_that_vanishes_during_an_upload(client, tmp_path, ending, words):
    with (
        listening_agent(client, "--stall-limit", "0.5") as agent,
        impostor(client, *client.convolutional) as (process, near),
        socket.create_connection(("127.0.0.1", agent.port)) as far,
    ):
        passed = 0
        while passed < 400_000:
            for source in select.select([near, far], [], [], 20)[0]:
                data = source.recv(16384)
                assert data
                (far if source is near else near).sendall(data)
                passed += len(data)
        process.kill()
        client.finish(process, status=-signal.SIGKILL)
        if ending == "close":
            far.close()
        agent.wait_for_log(f"the upload broke off: .*{words}")
        assert not list((tmp_path / "cache/lamina/programs").iterdir())
        assert "uploading" in client.check_run(*agent.remote)


def test_an_endless_model(client):
    with listening_agent(client, "--time-limit", "1") as agent:
        stopped = client.call("run", *client.endless, *agent.remote, "--timeout", "0.2", status=4)
        assert "timed out after 0.2 s" in stopped.stderr
        assert "--time-limit" in client.call("run", *client.endless, *agent.remote, status=4).stderr
        client.check_run(*agent.remote)


def test_a_killed_or_stuck_worker(client):
    with listening_agent(client) as agent:
        for signal_number, options, words in [
            (signal.SIGKILL, [], "worker process was killed by signal 9"),
            (signal.SIGSTOP, ["--timeout", "2"], "the agent stopped the worker"),
        ]:
            process = client.start("run", *client.endless, *agent.remote, *options)
            os.kill(agent.wait_for_busy_worker(), signal_number)
            assert words in client.finish(process, status=4).stderr
        client.check_run(*agent.remote)


def test_a_job_over_the_memory_limit(client, tmp_path):
    text = """main (int64[1] size) => (float y) {
      ones = ConstantOfShape<value = float[1] {1}>(size)
      y = ReduceSum<keepdims = 0>(ones)
    }"""
    np.save(tmp_path / "size.npy", [2**27])
    job = [save_model(tmp_path, "hog", text), "--executor=vm", f"--input=size={tmp_path}/size.npy"]
    with listening_agent(client, "--memory-limit", "256MiB") as agent:
        refusal = client.call("run", *job, *agent.remote, "--threads=1", status=2).stderr
        assert "--memory-limit is 256 MiB" in refusal
        client.check_run(*agent.remote, "--threads=1")


def test_others_wait_are_told_so_and_go_on_when_the_first_client_dies(client):
    with listening_agent(client) as agent:
        first = client.start("run", *client.endless, *agent.remote)
        agent.wait_for_busy_worker()
        impatient = client.call("run", *client.looping, *agent.remote, "--timeout=0.3", status=4)
        assert "0.3 s of waiting for another client" in impatient.stderr
        patient = client.start("run", *client.looping, *agent.remote)
        assert "waiting for the device" in patient.stderr.readline()
        first.kill()
        client.finish(first, status=-signal.SIGKILL)
        client.finish(patient)
        wait_until(lambda: not agent.workers())


def test_a_killed_agent(client):
    with listening_agent(client) as agent:
        process = client.start("run", *client.endless, *agent.remote)
        worker = agent.wait_for_busy_worker()
        agent.process.kill()
        assert "the connection was closed" in client.finish(process, status=4).stderr
        wait_until(lambda: not is_running(worker))
        refused = client.call("run", *client.looping, *agent.remote, status=4)
        assert "is lamina-agent listening there?" in refused.stderr


def is_running(pid):
    with contextlib.suppress(OSError), open(f"/proc/{pid}/stat") as stat:
        return stat.read().split()[2] != "Z"
    return False


@pytest.mark.parametrize(
    "answer, words",
    [
        (b"SSH-2.0-OpenSSH\r\n", "not Lamina's protocol"),
        (header(HELLO, 2**31), "the limit is 256 MiB"),
        (hello(99, 1), "the agent is Lamina 9.9.9 (protocol 99, program format 1), and the client"),
        (b"", "silent for 3 s"),
    ],
    ids=["garbage", "oversized", "newer", "silent"],
)
def test_bad_agents(client, answer, words):
    with impostor(client, *client.looping, "--timeout", "1") as (process, peer):
        peer.sendall(answer)
        assert words in client.finish(process, status=4).stderr


def test_a_command_that_fails_is_quoted(client):
    remote = "exec:echo the cable is loose >&2; exit 7"
    stderr = client.call("run", *client.looping, "--remote", remote, status=4).stderr
    assert "status 7" in stderr and stderr.rstrip().endswith("the cable is loose")
