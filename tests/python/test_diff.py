"""`lamina diff` on real profiles. Where a time decides the result, the test sets it."""

import json

import pytest

from profiled_models import profile_json, save_nested_net
from support import lamina


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    return profile_json(save_nested_net(tmp_path_factory.mktemp("diff") / "net.onnx"))


@pytest.fixture
def diff(tmp_path):
    def run(before, after, *options, status=0):
        paths = [tmp_path / "old.json", tmp_path / "new.json"]
        for path, content in zip(paths, (before, after), strict=True):
            path.write_bytes(
                content if isinstance(content, bytes) else json.dumps(content).encode()
            )
        return lamina("diff", *paths, *options, status=status)

    return run


def with_times(profile, slow_layer=None, machine=1):
    """Every kernel takes exactly 100 us, and `slow_layer` twice that."""

    def times(prefix, time_us):
        names = ("min", "p10", "median", "p90")
        return {f"{prefix}{name}_us": machine * time_us for name in names}

    rows = [row | times("", 200 if row["name"] == slow_layer else 100) for row in profile["rows"]]
    total_us = sum(row["min_us"] for row in rows) / machine
    loops = times("calibration_", 10) | times("load_calibration_", 10)
    return profile | {"rows": rows} | times("on_core_", total_us) | loops


def test_a_profile_equals_itself(diff, profile):
    report = json.loads(diff(profile, profile, "--fail-above", "0%", "--format", "json").stdout)
    assert (report["verdict"], report["change_percent"]) == ("same", 0)
    assert {(row["kind"], row["verdict"]) for row in report["rows"]} == {("matched", "same")}


def test_a_slower_layer_fails_and_is_named(diff, profile):
    before, after = with_times(profile), with_times(profile, "/net/body/Conv")
    result = diff(before, after, "--fail-above", "5%", status=1)
    assert "/net/body/Conv" in result.stderr
    assert result.stdout.splitlines()[4].split()[0] == "body/Conv"
    diff(before, after)
    diff(before, after, "--fail-above", "50%")
    diff(after, before, "--fail-above", "5%")


def test_a_slower_machine_is_not_a_regression(diff, profile):
    result = diff(with_times(profile), with_times(profile, machine=1.3), "--fail-above", "5%")
    assert "the machine itself ran 30.0% slower" in result.stdout


def test_more_memory_fails(diff, profile):
    larger = profile | {"peak_bytes": 2 * profile["peak_bytes"]}
    assert "peak memory grew" in diff(profile, larger, "--fail-above", "5%", status=1).stderr


def test_more_arithmetic_is_shown(diff, profile, tmp_path):
    wider = profile_json(save_nested_net(tmp_path / "net.onnx", second_kernel=5))
    rows = json.loads(diff(profile, wider, "--format", "json").stdout)["rows"]
    changed = [row["name"] for row in rows if row["after"]["flops"] > row["before"]["flops"]]
    assert changed == ["/net/body/Conv"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_resaved_profile_reads_the_same(diff, profile, encoding):
    text = "Nightly run\n\n" + json.dumps(profile, indent="\t", sort_keys=True) + "\n\n"
    resaved = text.replace("\n", "\r\n").encode(encoding)
    assert diff(resaved, profile).stdout == diff(profile, profile).stdout


@pytest.mark.parametrize(
    ("content", "status", "cause"),
    [
        (b"", 2, "empty"),
        (b"name,time_us\n", 2, "no JSON object"),
        (b'{"rows": [{"name": "a", ', 2, "not valid JSON"),
        (b'{"schema": 1, "samples_us": [1]}', 2, "a benchmark"),
        (b'{"schema": 99}', 3, "schema 99"),
    ],
)
def test_another_kind_of_file_is_named(diff, profile, content, status, cause):
    assert cause in diff(profile, content, status=status).stderr
