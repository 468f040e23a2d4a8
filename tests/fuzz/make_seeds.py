"""Writes a starting corpus for each fuzzer: make_seeds.py LAMINA FOLDER.

The models are ONNX's own node tests, from the installed package, the project's fixtures,
and the cases of its TFLite tests.
"""

import shlex
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from PIL import Image

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
NODE_TESTS = Path(onnx.__file__).parent / "backend/test/data/node"
LARGEST_SEED_BYTES = 16 << 10

TABLES = [
    "id,lower,upper,size\na,0,3,4\nb,3,9,4\nc,0,9,4\nd,9,21,8\n",
    '\ufeffPlan\r\n\r\nBuffer;Begin;End;Size;Alignment;Offset\r\n"a";0;3;4;2;\r\nb;1;5;6;;8\r\n',
    "id,lower,upper,size,gaps,hint\na,0,10,2,2-4 6-8,\nb,1,9,2,,3\n",
]


def with_weights(test):
    """The test's model with all inputs but the first as weights, as real models have them."""
    model = onnx.load(test / "model.onnx")
    for index, port in list(enumerate(model.graph.input))[1:]:
        if port.type.HasField("tensor_type"):
            tensor = onnx.load_tensor(test / f"test_data_set_0/input_{index}.pb")
            weight = numpy_helper.from_array(numpy_helper.to_array(tensor), port.name)
            model.graph.initializer.append(weight)
    return model.SerializeToString()


def write_models(lamina, folder):
    models = {path.stem: path.read_bytes() for path in FIXTURES.glob("*/*.onnx")}
    for test in sorted(NODE_TESTS.iterdir()):
        if "expanded" not in test.name and len(model := with_weights(test)) < LARGEST_SEED_BYTES:
            models[test.name] = model
    for name, model in models.items():
        source = folder / "onnx" / name
        source.write_bytes(model)
        command = [lamina, "compile", source, "--threads", "1", "-o", folder / "program" / name]
        subprocess.run(command, capture_output=True, check=False)  # Some use unsupported types.
    # One that keeps an input with a default.
    kept = [folder / "onnx/test_add", "--shape", "y=3x4x5", "-o", folder / "program/default"]
    subprocess.run([lamina, "compile", *kept], capture_output=True, check=True)


def write_tflite_models(folder):
    sys.path.append(str(FIXTURES.parent / "python"))
    from tflite_cases import operators, quantized, stateful

    for family in (
        *operators.FAMILIES,
        operators.mediapipe,
        *quantized.FAMILIES,
        *stateful.FAMILIES,
    ):
        for index, model in enumerate(family()):
            (folder / "tflite" / f"{family.__name__}_{index}").write_bytes(model.serialize())


def write_arrays(folder):
    grid = np.arange(6).reshape(2, 3)
    arrays = [
        grid,
        grid.astype(">f4"),
        np.asfortranarray(grid, np.float16),
        grid > 2,
        np.array(1.0),
        np.array(["low", "größer"]),
        np.array([b"yes", b"no"]),
    ]
    for index, array in enumerate(arrays):
        with open(folder / "npy" / str(index), "wb") as file:
            np.lib.format.write_array(file, array, version=(index % 3 + 1, 0))


def write_data(folder):
    pixels = np.arange(6 * 9 * 3, dtype=np.uint8).reshape(6, 9, 3)
    exif = Image.Exif()
    exif[0x112] = 6
    for name in ["RGB.jpg", "CMYK.jpg", "P.png", "LA.png"]:
        Image.fromarray(pixels).convert(name.split(".")[0]).save(folder / name, exif=exif)
    with wave.open(str(folder / "stereo.wav"), "wb") as sound:
        sound.setparams((2, 3, 44100, 0, "NONE", ""))
        sound.writeframes(pixels.tobytes())
    np.savez(folder / "stored.npz", image=pixels, labels=np.arange(3))
    np.savez_compressed(folder / "compressed.npz", sound=np.zeros((3, 16), ">f8"))


def record_conversations(lamina, folder):
    agent = shlex.quote(str(lamina.with_name("lamina-agent")))
    cache = shlex.quote(str(folder / "cache"))
    for command in ["run", "bench", "profile"]:
        sent, received = (
            shlex.quote(str(folder / "frames" / f"{command}-{side}")) for side in "sr"
        )
        tap = shlex.quote(f"tee {sent} | {agent} --stdio --cache-dir {cache} | tee {received}")
        model = folder / "onnx/test_if"
        subprocess.run(
            [lamina, command, model, "--remote", f"exec:sh -c {tap}"],
            capture_output=True,
            check=True,
        )


def write_c_calls(folder):
    """64 bytes that choose calls, and then a program."""
    random = np.random.default_rng(0)
    for program in sorted((folder / "program").iterdir()):
        (folder / "c_api" / program.name).write_bytes(random.bytes(64) + program.read_bytes())


def main():
    lamina, folder = (Path(argument).resolve() for argument in sys.argv[1:])
    for name in ["onnx", "tflite", "program", "npy", "data", "csv", "report", "frames", "c_api"]:
        (folder / name).mkdir(parents=True, exist_ok=True)
    write_models(lamina, folder)
    write_tflite_models(folder)
    write_c_calls(folder)
    write_arrays(folder)
    write_data(folder / "data")
    for index, table in enumerate(TABLES):
        (folder / "csv" / str(index)).write_text(table, encoding="utf-8")
    for report in Path(__file__).parents[1].glob("fixtures/reports-*/*.json"):
        (folder / "report" / report.name).write_bytes(report.read_bytes())
    record_conversations(lamina, folder)


if __name__ == "__main__":
    main()
