"""A sweep's table, CSV and page, with names that try not to stay text."""

import csv
import io
import json
import pickle
import re
from html.parser import HTMLParser

import pytest

import lamina
from profiled_models import HOSTILE_NAMES, save_products
from support import ROOT, lamina_error
from support import lamina as command
from sweep_support import Board


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.attributes = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.texts.append(text)


@pytest.fixture
def report(lab):
    save_products(lab.folder / "net.onnx", HOSTILE_NAMES)
    (lab.folder / "@broken<b>.onnx").write_bytes(b"not a model")
    models = ", ".join(f'{{ path = "net.onnx", name = {json.dumps(n)} }}' for n in HOSTILE_NAMES)
    machines = f'["local", {{ name = "+<u>board", address = "{Board(lab, "board").address}" }}]'
    lab.write(machines, 'runs = 2\nexecutor = ["graph", "vm"]', f'[{models}, "@*.onnx"]')
    return lab.sweep()


def test_names_stay_text_in_every_format(report, capsys):
    assert [result.model for result in report.results[::4]] == [*HOSTILE_NAMES, "@broken<b>.onnx"]

    table = report.table()
    assert "\x1b" not in table + capsys.readouterr().err
    assert re.search(
        r"\\x1b\[2J\\nwipe +\+<u>board +executor=vm +[\d.]+ \w+ +[\d.]+ \w+ +ok", table
    )

    rows = list(csv.DictReader(io.StringIO(report.csv())))
    assert not any(cell.startswith(("=", "+", "-", "@")) for row in rows for cell in row.values())
    for row, result in zip(rows, report.results, strict=True):
        assert row["model"].removeprefix("'") == result.model
        assert row["option_executor"] == result.options["executor"]
        assert json.loads(row["median_us"] or "null") == result.median_us

    page = Page(report.html())
    assert not {"script", "img", "u", "link"} & set(page.tags)
    assert not [name for name, _ in page.attributes if name.startswith("on") or name == "src"]
    layers = {name.replace("\x1b", r"\x1b").replace("\n", r"\n") for name in HOSTILE_NAMES}
    assert all(page.texts.count(name) == 2 + 16 for name in layers), "2 rows, and 16 jobs' layers"
    links = {value for name, value in page.attributes if name == "href"} - {"#closed"}
    assert links <= {f"#{value}" for name, value in page.attributes if name == "id"}
    assert (len(links), page.tags.count("circle"), page.texts.count("failed")) == (20, 16, 4)


def test_a_saved_sweep_shows_again_as_it_did(report, lab):
    saved = lab.folder / "saved.json"
    report.save(saved)
    assert lamina.load_report(saved) == pickle.loads(pickle.dumps(report)) == report
    assert report.data.results[0].layers[0].name == HOSTILE_NAMES[0]
    shown = command("show", saved)
    assert shown.stdout == report.table() and "its check failed: 4 jobs failed" in shown.stderr
    command("show", "/dev/stdin", "-o", lab.folder / "page.html", input=report.json())
    assert (lab.folder / "page.html").read_text(encoding="utf-8") == report.html()

    saved.write_text(f"[1/1] a progress line\n{report.json()}done\n", encoding="utf-16")
    assert lamina.load_report(saved) == report
    assert "only for those from profile" in lamina_error("show", saved, "--by", "op")
    saved.write_text(report.json().replace('"median_us": null', '"median_us": "<b>"'))
    assert "damaged" in lamina_error("show", saved)


def test_stored_reports_still_show():
    stored = sorted(ROOT.glob("tests/fixtures/sweep-*/lab.json"))
    assert stored
    for path in stored:
        report = lamina.load_report(path)
        for saved, now in zip(
            json.loads(path.read_text())["results"], report.to_dict()["results"], strict=True
        ):
            assert saved.items() <= now.items()
        assert "no plan fits" in report.table() and "classifier" in report.html()
