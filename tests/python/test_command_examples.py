"""Runs every `lamina` command that the README, the docs and the help show."""

import re
import shlex
import shutil
import wave

import numpy as np
import onnx
import pytest
from onnx import helper
from PIL import Image

from decoder_models import Sizes, save_decoder
from quantized_twin import save_quantized_twin
from support import LAMINA, ROOT, graph, lamina, node, random_array, save_convnet, save_model, value
from tflite_cases.files import floats, single

LOCAL_AGENT = f"exec:{shlex.quote(str(LAMINA.with_name('lamina-agent')))} --stdio"
BRIEF = {"profile": {"--runs": "2"}, "bench": {"--repeat": "1", "--number": "2"}}
PAGES = [path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if path.exists()]


def commands_in(text):
    lines = text.replace("\\\n", " ").splitlines()
    found = (re.match(r"\s*(?:\$ )?(?:build/bin/)?lamina (.*)", line) for line in lines)
    return [shlex.split(match[1], comments=True) for match in found if match]


def page_commands(page):
    return commands_in("".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)))


def as_a_test(words):
    """The command with an agent on this machine in place of a board, and with few repeats."""
    words = words[: words.index(">")] + ["-o", words[-1]] if ">" in words else list(words)
    if "--remote" in words:
        words[words.index("--remote") + 1] = LOCAL_AGENT
    if "--key-file" in words:
        position = words.index("--key-file")
        del words[position : position + 2]
    if words[0] == "sweep" and "--fail-above" in words:  # Two runs say little about time.
        words[words.index("--fail-above") + 1] = "100000%"
    if "--max-latency" in words:  # No test depends on how fast the machine is.
        words[words.index("--max-latency") + 1] = "100s"
    for option, count in BRIEF.get(words[0], {}).items():
        if option not in words:
            words += [option, count]
    return words


def save_tflite_files(folder):
    np.save(folder / "frame.npy", random_array(1, 8))
    for name in ("model", "wake_word"):
        model = single("ABS", [floats(1, 8)])
        model.main.sign("decode", ["x"], ["y"])
        (folder / f"{name}.tflite").write_bytes(model.serialize())


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Small stand-ins for the files that the examples name."""
    folder = tmp_path_factory.mktemp("files")
    images = random_array(2, 1, 3, 224, 224)
    np.save(folder / "images.npy", images)
    np.save(folder / "image.npy", images[0])
    np.save(folder / "frames.npy", random_array(3, 1, 8))
    (folder / "photos").mkdir()
    for name in ("cat.jpg", "photos/cat.jpg", "photos/dog.png"):
        Image.radial_gradient("L").save(folder / name)
    with wave.open(str(folder / "speech.wav"), "wb") as sound:
        sound.setparams((1, 2, 16000, 0, "NONE", ""))
        sound.writeframes(bytes(48))
    (folder / "speech").mkdir()
    shutil.copy(folder / "speech.wav", folder / "speech")
    for name in ("model", "float"):
        model = save_convnet(folder / f"{name}.onnx", size=224, input_name="data")
    save_quantized_twin(model, folder / "int8.onnx", images)
    save_model(
        folder / "bert.onnx",
        [node("Gather", "table input_ids", "y")],
        [value("input_ids", ["batch", "length"], np.int64)],
        [value("y", None)],
        {"table": random_array(9, 4)},
    )
    save_model(
        folder / "vad.onnx",
        [node("Add", "input state", "stateN")],
        [value("input", [1, 8]), value("state", [1, 8]), value("sr", [], np.int64)],
        [value("stateN", [1, 8])],
    )
    save_decoder(folder / "decoder.onnx", sizes=Sizes(layers=1, positions=2048))
    np.save(folder / "prompt.npy", np.arange(5))
    np.save(folder / "tokens.npy", np.arange(20).reshape(4, 5))
    save_tflite_files(folder)
    np.save(folder / "rows.npy", random_array(2, 4))
    scaler = node("Scaler", "X", "y", domain="ai.onnx.ml", offset=[1.0], scale=[2.0])
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 3)]
    classical = graph([scaler], [value("X", ["rows", 4])], [value("y", None)])
    onnx.save(helper.make_model(classical, opset_imports=opsets), folder / "forest.onnx")
    (folder / "buffers.csv").write_text("id,lower,upper,size\na,0,2,8\nb,1,3,8\n")
    (folder / "lab.toml").write_text('models = ["vad.onnx"]\n[options]\nruns = 2\n')
    lamina("compile", model, "-o", folder / "model.lam")
    lamina("run", model, "--dump-root", folder / "dump")
    lamina("profile", model, "--runs", 2, "-o", folder / "old.json")
    for name in ("new", "lab", "product"):
        shutil.copy(folder / "old.json", folder / f"{name}.json")
    return folder


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def run_in_order(commands, files, folder):
    shutil.copytree(files, folder, dirs_exist_ok=True)
    for words in commands:
        lamina(*as_a_test(words), cwd=folder)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page_commands(page)], ids=lambda page: page.name
)
def test_page(page, files, tmp_path):
    run_in_order(page_commands(page), files, tmp_path)


def test_help(files, tmp_path):
    names = re.findall(r"^  ([a-z]+)  ", lamina("--help").stdout, re.MULTILINE)
    commands = [words for name in names for words in commands_in(lamina(name, "--help").stdout)]
    assert {words[0] for words in commands} == set(names) > {"profile", "keygen"}
    run_in_order(commands, files, tmp_path)
