"""This host with the first release's agent, and that release's command with this agent."""

import json
import shlex
import subprocess

import numpy as np
import pytest

from control_flow_models import save_model
from remote_support import Client, listening_agent

NOISE = "main (float[4] x) => (float[4] y) { y = RandomUniformLike(x) }"


@pytest.fixture(scope="module")
def released_bin(repository):
    built = subprocess.run(repository / "scripts/build-released.sh", capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    if not built.stdout:
        pytest.skip(built.stderr.strip())
    return repository / built.stdout.strip() / "lamina"


@pytest.fixture(params=["released agent", "released command"])
def client(request, lamina_bin, released_bin, tmp_path):
    new_host = request.param == "released agent"
    client = Client(lamina_bin if new_host else released_bin, tmp_path)
    client.agent_bin = (released_bin if new_host else lamina_bin).with_name("lamina-agent")
    return client


def through_a_pipe(client):
    return ["--remote", "exec:" + shlex.join([str(client.agent_bin), "--stdio"])]


def test_every_kind_of_job_works(client, tmp_path):
    def report(*arguments):
        return json.loads(client.call(*arguments, "--format=json").stdout)

    def counts(profile):
        return {layer: row["calls"] for row in profile["rows"] for layer in row["layers"]}

    client.call("keygen", tmp_path / "key")
    with listening_agent(client, "--key-file", tmp_path / "key") as agent:
        remote = [*agent.remote, "--key-file", tmp_path / "key"]
        for job in (client.convolutional, client.looping):
            client.check_run(*remote, job=job)
            profile = report("profile", *job, "--runs=2", *remote)
            assert counts(profile) == counts(report("profile", *job, "--runs=2"))
            assert profile["runs"] == 2 and profile["total_us"] > 0
        timed = report("bench", *client.looping, "--repeat=3", "--number=2", *remote)
        assert len(timed["samples_us"]) == 3
        client.call("compare", *client.convolutional, *remote)


def test_errors_keep_their_kinds(client):
    remote = through_a_pipe(client)
    refusal = client.call("run", *client.looping, "--cores=1000", *remote, status=2)
    assert "core 1000 is not available" in refusal.stderr
    late = client.call("run", *client.endless, "--timeout=0.2", *remote, status=4)
    assert "timed out" in late.stderr


def test_an_operator_that_the_released_agent_lacks_is_refused_before_any_upload(
    lamina_bin, released_bin, tmp_path
):
    client = Client(lamina_bin, tmp_path)
    model = save_model(tmp_path, "noise", NOISE)
    client.call("compile", model, "-o", tmp_path / "noise.lam")
    client.call("run", model, *through_a_pipe(client))
    client.agent_bin = released_bin.with_name("lamina-agent")
    for source in (model, tmp_path / "noise.lam"):
        refusal = client.call("run", source, *through_a_pipe(client), status=3).stderr
        assert "the operator RandomUniformLike" in refusal and "lamina-agent that has it" in refusal
        assert "uploading" not in refusal


def test_every_stored_model_runs_on_the_released_agent(
    lamina_bin, released_bin, repository, tmp_path
):
    """Between them they use every variant, so each is either avoided or planned as it was."""
    client = Client(lamina_bin, tmp_path)
    client.agent_bin = released_bin.with_name("lamina-agent")
    models = sorted(repository.glob("tests/fixtures/format-1/*/model.onnx"))
    assert len(models) >= 10
    models.append(repository / "tests/fixtures/format-2/narrow_weights/model.onnx")
    for model in models:
        inputs = [
            f"--input={path.name.removeprefix('input.').removesuffix('.npy')}={path}"
            for path in model.parent.glob("input.*.npy")
        ]
        job = [model, *inputs, "--threads=2"]
        actual, _ = client.output(job, *through_a_pipe(client))
        expected, _ = client.output(job)
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4, err_msg=str(model))


def test_a_model_that_needs_denormals_runs_on_the_released_agent_with_a_note(
    lamina_bin, released_bin, repository, tmp_path
):
    client = Client(lamina_bin, tmp_path)
    client.agent_bin = released_bin.with_name("lamina-agent")
    job = [repository / "tests/fixtures/format-1/elementwise/model.onnx"]
    assert "flushes denormals" in client.output(job, *through_a_pipe(client))[1]
    assert "denormals" not in client.output(job)[1]
    refusal = client.call("run", *job, "--exact", *through_a_pipe(client), status=3)
    assert "format 2" in refusal.stderr


def test_state_is_carried_across_releases(client, tmp_path):
    text = "main (float[2] x, float[2] sum) => (float[2] next) { next = Add(x, sum) }"
    frames = np.arange(10, dtype=np.float32).reshape(5, 2)
    np.save(tmp_path / "frames.npy", frames)
    job = [save_model(tmp_path, "sum", text), "--carry", "next=sum"]
    job += ["--input-sequence", f"x={tmp_path}/frames.npy"]
    sums, _ = client.output(job, "--remote", f"exec:{shlex.quote(str(client.agent_bin))} --stdio")
    np.testing.assert_array_equal(sums, frames.cumsum(axis=0))
