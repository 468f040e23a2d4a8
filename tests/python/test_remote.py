"""Remote jobs do what local ones do."""

import json
import shlex
import shutil
import stat

import numpy as np
import pytest

from control_flow_models import save_model
from remote_support import Client, listening_agent, save_convolutional_model


@pytest.fixture
def client(lamina_bin, tmp_path):
    return Client(lamina_bin, tmp_path)


def through_a_pipe(*command):
    return ["--remote", "exec:" + shlex.join(map(str, [*command, "--stdio"]))]


def profile_of(client, job, *options):
    return json.loads(client.call("profile", *job, "--runs=3", "--format=json", *options).stdout)


def check_profile(client, job, remote, *options):
    """Checks a remote profile against a local one, and gives it."""

    def counts(report):
        return {layer: row["calls"] for row in report["rows"] for layer in row["layers"]}

    local, report = profile_of(client, job, *options), profile_of(client, job, *options, *remote)
    assert report.keys() == local.keys() and report["executor"] == local["executor"]
    assert counts(report) == counts(local)
    assert all(row["time_us"] >= 0 for row in report["rows"])
    total = sum(row["time_us"] for row in report["rows"]) + report["overhead_us"]
    assert total == pytest.approx(report["total_us"], rel=1e-3) and total > 0
    return report


@pytest.mark.parametrize("executor", ["graph", "vm"])
def test_every_command_works_on_both_executors(client, tmp_path, executor):
    remote = through_a_pipe(client.agent_bin)
    job = [*client.convolutional, "--executor", executor]
    client.check_run(*remote, job=job)
    assert check_profile(client, job, remote)["executor"] == executor
    bench = client.call("bench", *job, "--repeat=3", "--number=2", "--format=json", *remote)
    assert len(json.loads(bench.stdout)["samples_us"]) == 3

    for place, options in [("here", []), ("there", remote)]:
        client.call("run", *job, "--dump-root", tmp_path / place, *options)
    here, there = (sorted((tmp_path / place).rglob("*.npy")) for place in ("here", "there"))
    assert len(here) >= 5
    assert [path.read_bytes() for path in there] == [path.read_bytes() for path in here]
    assert "classifier" in client.call("compare", *job, *remote).stdout


def test_control_flow_and_streams(client, tmp_path):
    remote = through_a_pipe(client.agent_bin)
    client.check_run(*remote, job=client.looping)
    check_profile(client, client.looping, remote)
    rows = profile_of(client, client.looping, "--by=instruction", *remote)["rows"]
    assert {row["name"]: row["calls"] for row in rows}["branch"] == 100

    text = "main (float[2] x, float[2] sum) => (float[2] next) { next = Add(x, sum) }"
    frames = np.arange(10, dtype=np.float32).reshape(5, 2)
    np.save(tmp_path / "frames.npy", frames)
    stream = [save_model(tmp_path, "sum", text), "--carry", "next=sum"]
    sums, _ = client.output([*stream, "--input-sequence", f"x={tmp_path}/frames.npy"], *remote)
    np.testing.assert_array_equal(sums, frames.cumsum(axis=0))


def test_opencl_runs_on_the_agents_device(client):
    remote, job = through_a_pipe(client.agent_bin), [*client.convolutional, "--device=opencl"]
    client.check_run(*remote, job=job)
    report = check_profile(client, job, remote)
    assert "opencl" in {row["device"] for row in report["rows"]}
    assert report["machine"]["devices"]


def test_errors_keep_their_kind_and_words(client, tmp_path):
    text = "main (float[3] x, int64 i) => (float y) { [lookup] y = Gather(x, i) }"
    job = [*client.job(save_model(tmp_path, "lookup", text), (3,)), "--input", "i=7"]
    local = client.call("run", *job, status=2).stderr
    assert "lookup" in local
    assert client.call("run", *job, *through_a_pipe(client.agent_bin), status=2).stderr.endswith(
        local
    )


def test_a_key_encrypts_tcp(client, tmp_path):
    key = tmp_path / "board.key"
    client.call("keygen", key)
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    assert "exists already" in client.call("keygen", key, status=2).stderr
    with listening_agent(client, "--key-file", key) as agent:
        client.check_run(*agent.remote, "--key-file", key)


def test_programs_are_cached_within_the_cap(client, tmp_path):
    jobs = [client.job(save_convolutional_model(tmp_path, n), (1, 3, 20, 20)) for n in range(3)]
    with listening_agent(client, "--cache-limit", "2.5MiB") as agent:

        def uploads(index):
            return "uploading" in client.check_run(*agent.remote, job=jobs[index])

        # Two fit, and the one that was used longest ago makes room.
        assert [uploads(n) for n in (0, 1, 0, 2, 0, 1)] == [True, True, False, True, False, True]
        cached = list((tmp_path / "cache/lamina/programs").iterdir())
        assert len(cached) == 2
        for path in cached:
            path.write_bytes(path.read_bytes()[:-8] + b"spoiled!")
        assert uploads(0)

    with listening_agent(client, "--cache-limit=0", "--cache-dir", tmp_path / "none") as agent:
        client.check_run(*agent.remote)
        assert not list((tmp_path / "none/programs").iterdir())


def test_eight_clients_at_once(client, tmp_path):
    jobs = [client.job(client.convolutional[0], (1, 3, 20, 20), seed) for seed in range(8)]
    with listening_agent(client) as agent:
        processes = [
            client.start("run", *job, "--output-dir", tmp_path / str(index), *agent.remote)
            for index, job in enumerate(jobs)
        ]
        uploads = sum("uploading" in client.finish(process).stderr for process in processes)
    assert uploads == 1
    for index, job in enumerate(jobs):
        actual = np.load(tmp_path / f"{index}/output_0.npy")
        np.testing.assert_array_equal(actual, client.output(job)[0])


def test_the_aarch64_agent_under_emulation(client, repository):
    binary = repository / "build/aarch64/bin/lamina-agent"
    if not binary.exists() or not shutil.which("qemu-aarch64"):
        pytest.skip("needs qemu-aarch64 and `make agent-aarch64`")
    assert binary.stat().st_size <= 5_000_000
    remote = through_a_pipe("qemu-aarch64", binary)
    for job in (client.convolutional, client.looping):
        client.check_run(*remote, job=job)
        assert "aarch64" in json.dumps(check_profile(client, job, remote, "--threads=1")["machine"])
