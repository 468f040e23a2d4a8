"""A sweep's table, CSV and page, with names that try not to stay text."""

import csv
import io
import json
import re
from html.parser import HTMLParser

import pytest

from profiled_models import HOSTILE_NAMES, save_products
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
