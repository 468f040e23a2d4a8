"""What profiles and memory reports say of a decoder."""

import csv
import io
import json
import math
import re

import pytest

from decoder_models import Sizes, save_decoder
from support import LAMINA, lamina, lamina_error, lamina_json, save_convnet

PHASES = ("prefill", "decode")
BRIEF = ("--runs", 3, "--threads", 1, "--prompt-tokens", 6, "--new-tokens", 3)


def profile_of(folder, spelling, *flags, sizes=None):
    model = save_decoder(folder / "model.onnx", spelling, sizes)
    lamina("profile", model, *BRIEF, *flags, "-o", folder / "profile.json")
    return folder / "profile.json"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return profile_of(tmp_path_factory.mktemp("profile"), "builder", "--context", 64)


def time_of(rows, phase):
    return sum(row["time_us"] for row in rows if row["phase"] == phase)


@pytest.mark.parametrize("by", ["kernel", "op", "module", "block", "function"])
def test_the_phases_are_apart_and_add_up(saved, by):
    profile = lamina_json("show", saved, "--by", by)
    totals = {phase["name"]: phase["total_us"] for phase in profile["phases"]}
    assert tuple(totals) == PHASES
    assert sum(totals.values()) == pytest.approx(profile["total_us"])
    for phase in PHASES:
        assert 0 < time_of(profile["rows"], phase) <= totals[phase]
    whole = sum(time_of(profile["rows"], phase) for phase in PHASES) + profile["overhead_us"]
    assert whole == pytest.approx(profile["total_us"])


def test_a_token_moves_one_row_of_each_table_of_rotations(saved):
    rows = lamina_json("show", saved, "--by", "block")["kernels"]
    rows = [row for row in rows if row["phase"] == "decode" and row["op"] == "RotaryEmbedding"]
    assert rows
    for row in rows:
        heads_bytes = 4 * math.prod(row["output_shape"])
        assert 2 * heads_bytes < row["moved_bytes"] <= 3 * heads_bytes + 8


def test_a_token_is_held_against_the_bandwidth_for_all_that_it_moves(saved):
    profile = json.loads(saved.read_text())
    rows = [row for row in profile["rows"] if row["phase"] == "decode" and row["moved_bytes"]]
    assert sum(row["moved_bytes"] for row in rows) == pytest.approx(profile["token_bytes"])
    for row in rows:
        reached = row["moved_bytes"] / row["time_us"] / profile["token_bytes_per_us"]
        assert row["bandwidth_percent"] == pytest.approx(100 * reached)
    assert profile["tokens_per_s"] == pytest.approx(1e6 / profile["token_us"])
    points = profile["by_context"]
    assert [point["context"] for point in points] == [1, *range(8, 65, 8)]
    assert all(point["token_us"] > 0 for point in points)
    assert points[-1]["total_bytes"] == profile["total_bytes"]


def test_every_format_survives_saving(saved):
    assert lamina_json("show", saved) == json.loads(saved.read_text())
    table = lamina("show", saved).stdout
    for words in ("The whole prompt", "One token", "layers.*/attn", "Bandwidth", "tokens/s"):
        assert words in table
    assert "layers.*" not in lamina("show", saved, "--by", "kernel").stdout
    rows = list(csv.DictReader(io.StringIO(lamina("show", saved, "--format", "csv").stdout)))
    assert {row["phase"] for row in rows} == set(PHASES)
    events = json.loads(lamina("show", saved, "--format", "trace").stdout)["traceEvents"]
    assert [event["name"] for event in events].count("__main__") == 2
    assert lamina_json("diff", saved, saved)["verdict"] == "same"


@pytest.mark.parametrize("spelling", ["optimum", "dynamo"])
def test_blocks_roll_up_however_many_there_are(tmp_path, spelling):
    sizes = Sizes(layers=11, heads=2, groups=1, depth=32)
    profile = lamina_json("show", profile_of(tmp_path, spelling, sizes=sizes), "--by", "block")
    assert len(profile["rows"]) <= 50 < len(profile["kernels"])
    for phase in PHASES:
        assert time_of(profile["rows"], phase) == pytest.approx(time_of(profile["kernels"], phase))
    products = [row for row in profile["rows"] if re.match(r"layers.\*/mlp/up_proj", row["name"])]
    assert [(row["phase"], row["calls"]) for row in products] == [(phase, 11) for phase in PHASES]


def test_layers_without_paths_roll_up_by_what_they_do(tmp_path):
    rows = lamina_json("profile", save_convnet(tmp_path / "net.onnx"), "--runs", 1, "--by", "block")
    assert {row["name"]: row["calls"] for row in rows["rows"]}["Conv 1x8x16x16"] == 3


def test_modules_come_from_dynamos_scopes(tmp_path):
    program = tmp_path / "model.lam"
    lamina(
        "compile", save_decoder(tmp_path / "model.onnx", "dynamo"), "--context", 9, "-o", program
    )
    remote = ("--remote", f"exec:{LAMINA.with_name('lamina-agent')} --stdio")
    rows = lamina_json("profile", program, *BRIEF, "--by", "module", *remote)["rows"]
    for phase in PHASES:
        names = {row["name"] for row in rows if row["phase"] == phase}
        assert names >= {"layers.0", "layers.1", "layers.2", "final"}


def test_only_the_cache_grows_with_the_context(tmp_path):
    model = save_decoder(tmp_path / "model.onnx")
    short, long = (lamina_json("memory", model, "--context", length) for length in (200, 500))
    sizes = Sizes()
    per_token = 2 * sizes.layers * sizes.groups * sizes.depth * 4
    assert (long["cache_bytes_per_token"], long["state_bytes"]) == (per_token, 500 * per_token)
    assert long["total_bytes"] - short["total_bytes"] == pytest.approx(300 * per_token, rel=0.05)
    assert long["arena_bytes"] <= 1.05 * short["arena_bytes"]
    budget = long["arena_bytes"] // 3
    assert lamina_json("memory", model, "--memory-budget", budget)["arena_bytes"] <= budget


def test_the_longest_context_fits_and_one_more_does_not(tmp_path):
    model = save_decoder(tmp_path / "model.onnx", sizes=Sizes(layers=1))
    budget = ("--total-memory", lamina_json("memory", model, "--context", 300)["total_bytes"])
    lamina("memory", model, *budget, "-o", tmp_path / "memory.json")
    longest = json.loads((tmp_path / "memory.json").read_text())["longest_context"]
    assert longest >= 300
    assert f"fits the budget is {longest}" in lamina("show", tmp_path / "memory.json").stdout
    lamina("compile", model, *budget, "--context", longest, "-o", tmp_path / "model.lam")
    message = lamina_error("memory", model, *budget, "--context", longest + 1, status=1)
    assert f"the longest context that fits is --context {longest}" in message
