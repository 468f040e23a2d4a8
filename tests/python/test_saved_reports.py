"""A saved report of any kind renders like the original, whichever release wrote it."""

import json
import pickle
import re
from typing import get_args, get_type_hints

import pytest

import lamina as package
from lamina.report_data import Record
from profiled_models import HOSTILE_NAMES, save_nested_net
from report_commands import COMMANDS, PREPARATION, save_command_inputs
from support import ROOT, lamina, lamina_error, save_convnet

RELEASED = ROOT / "tests/fixtures/reports-0.1.0"
STORED = sorted(ROOT.glob("tests/fixtures/reports-*/*.json"))
FORMATS = {"profile": ["csv", "html", "trace"], "memory": ["csv", "html"], "inspect": []}
# The others measure time, so no two runs of their commands agree.
REPEATABLE = [name for name in COMMANDS if not name.startswith(("profile", "bench"))]


def kind_of(name):
    return name.split("_")[0]


def formats_of(name):
    formats = ["table", "json", *FORMATS.get(kind_of(name), ["csv"])]
    return [form for form in formats if (name, form) != ("profile_isolated", "trace")]


def assert_holds(new, old, place=""):
    """`new` has all that `old` has."""
    if isinstance(old, dict):
        for name in old:
            assert_holds(new[name], old[name], f"{place}.{name}")
    elif isinstance(old, list):
        for new_item, old_item in zip(new, old, strict=True):
            assert_holds(new_item, old_item, place)
    else:
        assert new == old, place


def assert_typed(record):
    """Each declared field is there, with a value of its type."""
    for name, hint in get_type_hints(type(record)).items():
        value = getattr(record, name)
        if type(None) in get_args(hint):
            if value is None:
                continue
            hint = get_args(hint)[0]
        values, item_type = (value, get_args(hint)[0]) if type(value) is tuple else ([value], hint)
        for item in values:
            assert isinstance(item, item_type), f"{type(record).__name__}.{name}"
            if isinstance(item, Record):
                assert_typed(item)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    save_command_inputs(folder)
    for words in PREPARATION:
        lamina(*words.split(), cwd=folder)
    return folder


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_a_released_report_opens_whole_and_in_every_format(path):
    stored = json.loads(path.read_text(encoding="utf-8"))
    view = ["--by", stored["by"]] if "by" in stored else []
    if path.stem == "profile_grouped":  # A group's percentiles come from samples, which are gone.
        stored["rows"], stored["by"], view = stored.pop("kernels"), "kernel", []
        del stored["overhead_us"]  # The same, but summed in another order.
    assert_holds(json.loads(lamina("show", path, "--format", "json", *view).stdout), stored)
    for form in ("table", "csv", "html", "trace"):
        if form in formats_of(path.stem):
            assert lamina("show", path, "--format", form).stdout
        else:
            assert f"no {form}" in lamina_error("show", path, "--format", form)

    report = package.load_report(path)
    assert report.kind == kind_of(path.stem)
    assert (report.failure is not None) == (COMMANDS[path.stem][1] != 0)
    assert report.table() == lamina("show", path).stdout
    assert_typed(report.data)


@pytest.mark.parametrize("name", REPEATABLE)
def test_a_saved_report_renders_like_the_original(name, inputs):
    words, status = COMMANDS[name]
    saved = inputs / f"{name}.json"
    failure = lamina(*words.split(), "-o", saved, status=status, cwd=inputs).stderr
    assert (package.load_report(saved).failure or "") in failure
    for form in {"table", "json", "csv"}.intersection(formats_of(name)):
        if (name, form) == ("plan_impossible", "csv"):  # The command withholds these offsets.
            continue
        original = lamina(*words.split(), "--format", form, status=status, cwd=inputs)
        assert lamina("show", saved, "--format", form).stdout == original.stdout


@pytest.mark.parametrize("by", ["kernel", "op", "module", "function"])
def test_a_profile_that_was_saved_cut_still_has_every_grouping(by):
    path = RELEASED / "profile_grouped.json"
    whole = json.loads(path.read_text())
    shown = json.loads(lamina("show", path, "--by", by, "--top", 1, "--format", "json").stdout)
    assert shown["by"] == by and len(shown["rows"]) == (1 if by == "function" else 2)
    times = [sum(row["time_us"] for row in rows) for rows in (shown["rows"], whole["kernels"])]
    assert times[0] == pytest.approx(times[1])
    rows = package.load_report(path).rows(by=by, top=1)
    assert [row.name for row in rows] == [row["name"] for row in shown["rows"]]


def test_a_saved_memory_plan_draws_the_same_buffers_and_steps(inputs):
    def drawn(page):
        profile = json.loads(re.search(r'id="profile"[^>]*>(.*?)</script>', page, re.DOTALL)[1])
        return profile["buffers"], [(row["name"], row["live_bytes"]) for row in profile["rows"]]

    words = COMMANDS["memory_planned"][0].split()
    lamina(*words, "-o", "plan.json", cwd=inputs)
    shown = lamina("show", "plan.json", "--format", "html", cwd=inputs).stdout
    assert drawn(shown) == drawn(lamina(*words, "--format", "html", cwd=inputs).stdout)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("profile_graph", "--by instruction", "no times by instruction"),
        ("memory_planned", "--by op", "--by is only for those from profile"),
        ("bench", "--top 3", "from 'lamina bench', and --top is only for"),
        ("inspect_static", "--format csv", "choose table or json"),
    ],
)
def test_a_view_that_the_data_does_not_allow_is_refused(name, options, cause):
    assert cause in lamina_error("show", RELEASED / f"{name}.json", *options.split())


@pytest.mark.parametrize(
    ("words", "written", "cause"),
    [
        ("profile net.onnx --runs 1 --format trace -o other", "other", "it is a trace"),
        ("inspect net.onnx --graph-json -o other", "other", "TVM's graph JSON"),
        ("inspect net.onnx --metadata -o other", "other", "TVM's metadata.json"),
        ("run net.onnx --dump-root dump", "dump/index.json", "the index of a dump"),
    ],
)
def test_json_that_is_no_report_is_named(words, written, cause, inputs):
    lamina(*words.split(), cwd=inputs)
    assert cause in lamina_error("show", written, cwd=inputs)


@pytest.mark.parametrize(
    ("name", "change", "status", "cause"),
    [
        ("bench", {"kind": "forecast"}, 3, "the kind 'forecast'"),
        ("bench", {"schema": 2}, 3, "schema 2"),
        ("bench", {"samples_us": ["fast"]}, 2, "'samples_us' is text"),
        ("memory_planned", {"buffers": []}, 2, "the peak names buffer"),
        ("compare_passed", {"rows": []}, 2, "no rows"),
        ("inspect_open", {"inputs": [{"shape": [1, 2], "dim_names": ["n"]}]}, 2, "2 dimensions"),
        ("run", {"outputs": [{"name": "y", "shape": [1] * 11}]}, 2, "outputs[0]"),
        ("plan_fits", {"csv": "id,lower,upper,size\na,0,1,8\n"}, 2, "'a' has no offset"),
    ],
)
def test_a_damaged_report_is_refused(name, change, status, cause, tmp_path):
    document = json.loads((RELEASED / f"{name}.json").read_text(encoding="utf-8"))
    (tmp_path / "damaged.json").write_text(json.dumps(document | change))
    message = lamina_error("show", tmp_path / "damaged.json", status=status)
    assert "damaged.json: " in message and cause in message


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_text_in_a_report_cannot_steer_a_terminal(path):
    choices = {"kind", "verdict", "csv"}

    def hostile(value, name=""):
        if isinstance(value, dict):
            return {key: hostile(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [hostile(item) for item in value]
        return HOSTILE_NAMES[2] + value if isinstance(value, str) and name not in choices else value

    report = package.load_report(json.dumps(hostile(json.loads(path.read_bytes()))))
    assert "\x1b" not in report.table() + (report.csv() if "csv" in formats_of(path.stem) else "")


def test_show_does_not_overwrite_its_report(tmp_path):
    path = tmp_path / "bench.json"
    path.write_bytes((RELEASED / "bench.json").read_bytes())
    assert "overwrite the report" in lamina_error("show", path, "--format", "csv", "-o", path)


def test_python_saves_loads_and_combines_reports(tmp_path):
    lib = package.build(save_nested_net(tmp_path / "net.onnx"), threads=1)
    profile = package.GraphModule(lib, package.cpu(), threads=1).profile(runs=3)
    profile.save(tmp_path / "profile.json")
    loaded = package.load_report(tmp_path / "profile.json")
    assert isinstance(loaded, package.Profile)
    assert loaded.data == profile.data == pickle.loads(pickle.dumps(profile)).data
    assert len({*loaded.rows(), *profile.rows()}) == len(profile.rows())
    assert (loaded.table(), loaded.html()) == (profile.table(), profile.html())
    assert loaded.data.rows[0].moved_bytes > 0  # A field that the class does not declare.
    assert loaded.data.arena_bytes == lib.memory().data.arena_bytes

    (tmp_path / "wide.json").write_text(profile.json(), encoding="utf-16")
    changes = package.diff(loaded, tmp_path / "wide.json").data
    assert (changes.verdict, changes.change_percent) == ("same", 0)
    assert {row.name for row in changes.rows} == {row.name for row in profile.rows()}

    with pytest.raises(AttributeError, match="ProfileData has no field 'speed'"):
        _ = loaded.data.speed
    with pytest.raises(package.InvalidError, match="missing.json"):
        package.load_report(tmp_path / "missing.json")


def test_the_manuals_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save_convnet(tmp_path / "model.onnx", size=32, input_name="data")
    page = (ROOT / "docs/reports.md").read_text(encoding="utf-8")
    exec(re.search(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)[1], {})
    assert "\nConv " in capsys.readouterr().out
