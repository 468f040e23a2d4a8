"""The HTML page, in headless Chromium."""

import html
import json
import re
import shutil
import subprocess

import pytest

from decoder_models import save_decoder
from profiled_models import (
    HOSTILE_NAMES,
    profile_text,
    save_if_in_loop,
    save_nested_net,
    save_products,
)
from support import lamina

# Runs after the page's own script, as a user would act, and leaves what it saw in an element.
VISIT = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const names = () => all("td.name").map((cell) => cell.childNodes[1].textContent);
const click = (selector, text) => all(selector).find((node) => node.textContent === text)?.click();
const seen = { errors, names: names(), images: all("img").length };
for (const chart of all("svg")) seen[chart.id] = chart.querySelectorAll(".mark").length;
seen.badNumbers = /NaN|Infinity|undefined/.test(document.querySelector("main").innerHTML);
seen.findings = all("#findings li").map((item) => item.textContent);
seen.titles = all("th").map((cell) => cell.textContent);
click("th", "Time");
seen.byTime = names();
for (const query of ["rELU", ""]) {
  byId("search").value = query;
  byId("search").dispatchEvent(new Event("input"));
  seen.found ??= names();
}
click("button", "Operator");
seen.operators = names();
click("button", "Block");
click("button", "The whole prompt");
seen.footer = all("tfoot td").map((cell) => cell.textContent);
addElement(document.body, "output", {}, JSON.stringify(seen));
</script>"""
CATCH_ERRORS = "<script>const errors = []; onerror = (text) => errors.push(text);</script>"


@pytest.fixture
def visit(tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("Chromium is not installed")

    def run(page):
        assert not re.search(r"https?://|<link|<script[^>]* src", page), "it must work offline"
        path = tmp_path / "page.html"
        page = page.replace("<body>", "<body>" + CATCH_ERRORS, 1)
        path.write_text(page.replace("</body>", VISIT + "</body>"), encoding="utf-8")
        command = [browser, "--headless", "--no-sandbox", "--disable-gpu", "--no-first-run"]
        command += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        command += [f"--user-data-dir={tmp_path / 'browser'}", "--dump-dom", path.as_uri()]
        dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120).stdout
        seen = json.loads(html.unescape(re.search("<output>(.*)</output>", dom)[1]))
        assert (seen["errors"], seen["images"], seen["badNumbers"]) == ([], 0, False)
        return seen

    return run


def embedded(page, name):
    return json.loads(re.search(f'<script id="{name}"[^>]*>(.*?)</script>', page, re.DOTALL)[1])


def test_the_table_sorts_searches_and_groups(visit, tmp_path):
    page = profile_text(save_nested_net(tmp_path / "net.onnx"), "--format", "html")
    profile, labels = embedded(page, "profile"), embedded(page, "view")["labels"]
    seen = visit(page)
    assert seen["names"] == labels
    times = {label: row["time_us"] for label, row in zip(labels, profile["rows"], strict=True)}
    assert seen["byTime"] == sorted(labels, key=lambda label: -times[label])
    assert seen["found"] == ["stem/conv/Conv"]  # The activation is fused into it.
    assert sorted(seen["operators"]) == sorted({row["op"] for row in profile["rows"]})
    assert [text.partition(": ")[2] for text in seen["findings"]] == [
        finding["text"] + "." for finding in profile["findings"]
    ]
    assert seen["timeline"] > 0
    assert seen["roofline"] == sum(row["flops"] > 0 for row in profile["rows"])
    assert seen["memory"] == len(profile["buffers"])


def test_five_hundred_rows_with_hostile_names_stay_text(visit, tmp_path):
    names = [f"layer{i}" for i in range(496)] + [name.replace("/", "") for name in HOSTILE_NAMES]
    model = save_products(tmp_path / "<img src=x>.onnx", [*names, HOSTILE_NAMES[0]])
    seen = visit(profile_text(model, "--format", "html"))
    assert seen["names"] == [*names, HOSTILE_NAMES[0]]


def test_a_vm_profile_hides_the_branch_not_taken(visit, tmp_path):
    model = save_if_in_loop(tmp_path / "loop.onnx")
    seen = visit(profile_text(model, "--format", "html"))
    assert "late" in seen["names"] and "never" not in seen["names"]
    assert "Calls" in seen["titles"]


def test_the_memory_page_has_no_times(visit, tmp_path):
    model = save_nested_net(tmp_path / "net.onnx")
    page = lamina("memory", model, "--format", "html").stdout
    seen = visit(page)
    assert (seen["timeline"], seen["roofline"]) == (0, 0)
    assert seen["memory"] == len(embedded(page, "profile")["buffers"]) > 0
    assert "Live" in seen["titles"] and "Time" not in seen["titles"]


@pytest.mark.parametrize("name", ["memory_planned", "memory_measured"])
def test_a_saved_memory_report_has_a_page(name, visit, repository):
    path = repository / f"tests/fixtures/reports-0.1.0/{name}.json"
    seen = visit(lamina("show", path, "--format", "html").stdout)
    calls = json.loads(path.read_text())["functions"]
    assert len(seen["names"]) == sum(call["kernel"] != "alias" for call in calls)
    assert seen["memory"] > 0 and "Weights" in seen["titles"] and "Time" not in seen["titles"]


def test_a_decoder_is_shown_by_phase_and_against_its_context(visit, tmp_path):
    model = save_decoder(tmp_path / "decoder.onnx")
    page = lamina("profile", model, "--runs", 2, "--context", 64, "--format", "html").stdout
    seen = visit(page)
    assert seen["names"].count("layers.*/mlp/up_proj/MatMul") == 1
    assert "Bandwidth" in seen["titles"] and "100.0%" in seen["footer"]
    assert (seen["context-time"], seen["context-memory"]) == (9, 9)
    seen = visit(lamina("memory", model, "--format", "html").stdout)
    assert (seen["context-time"], seen["context-memory"]) == (0, 9)
