"""Images, sounds and arrays as users have them, beside what Pillow and NumPy make of them."""

import io
import os
import struct
import subprocess
import sys
import wave
import zipfile
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

import lamina
import support
from lamina import Samples, TensorInfo, read_input, read_input_sequence
from support import ROOT, lamina_error, lamina_json, node, random_array, save_model, value

ORIENTATION = 0x112
DECODERS_DIFFER = 3  # JPEG leaves the rounding of its transform and of its colours open.
IMAGENET = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def port(*shape, dtype=np.float32, name="x"):
    return TensorInfo(name, np.dtype(dtype), shape)


AS_STORED = port(None, None, 3, dtype=np.uint8)


def picture(height=24, width=40, seed=0):
    """Smooth, and with no symmetry."""
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 5, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.BICUBIC)


def save_sound(path, channels, rate=16000, width=2):
    """`channels` is [channels, length], from -1 to 1."""
    integers = np.round(np.transpose(channels) * 2.0 ** (8 * width - 1)).astype("<i8", order="C")
    stored = (integers + (128 if width == 1 else 0)).view(np.uint8).reshape(-1, 8)[:, :width]
    with wave.open(str(path), "wb") as file:
        file.setparams((len(channels), width, rate, 0, "NONE", ""))
        file.writeframes(stored.tobytes())
    return path


def tone(hertz, rate, seconds=0.25):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(int(rate * seconds)) / rate)


def identity(folder, *shape):
    ports = [value("x", shape)], [value("y", shape)]
    return save_model(folder / "identity.onnx", [node("Identity", "x", "y")], *ports)


@pytest.mark.parametrize(
    ("mode", "name", "keywords"),
    [
        *[(mode, "a.png", {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")],
        ("P", "a.png", {"transparency": 0, "bits": 4}),
        *[(mode, "a.jpg", {}) for mode in ("RGB", "L", "CMYK")],
        ("RGB", "a.jpg", {"progressive": True}),
        ("RGB", "misnamed.png", {"format": "JPEG"}),
    ],
)
def test_images_decode_as_in_pillow(tmp_path, mode, name, keywords):
    picture().convert(mode).save(tmp_path / name, **keywords)
    expected = np.asarray(Image.open(tmp_path / name).convert("RGB"), int)
    assert np.abs(read_input(tmp_path / name, AS_STORED) - expected).max() <= DECODERS_DIFFER


def test_sixteen_bits_keep_their_precision(tmp_path):
    depths = np.arange(48, dtype=np.uint16).reshape(6, 8) * 1001
    Image.fromarray(depths).save(tmp_path / "a.png")
    read = read_input(tmp_path / "a.png", port(1, 1, 6, 8))
    np.testing.assert_allclose(read[0, 0], depths / 65535, atol=1e-6)


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_photographs_are_turned_upright(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    exif.endian = "<" if orientation % 2 else ">"
    picture().save(tmp_path / name, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(tmp_path / name))
    assert (
        np.abs(read_input(tmp_path / name, AS_STORED) - np.asarray(upright, int)).max()
        <= DECODERS_DIFFER
    )
    small = read_input(tmp_path / name, port(12, 8, 3, dtype=np.uint8), image_resize="stretch")
    assert np.abs(small - np.asarray(upright.resize((8, 12), Image.BILINEAR), int)).mean() < 2


@pytest.mark.parametrize("size", [(32, 32), (64, 128), (16, 8), (800, 1200)])
def test_images_are_cropped_resized_and_normalised(tmp_path, size):
    picture(*size).save(tmp_path / "a.jpg", quality=95)
    cropped = ImageOps.fit(Image.open(tmp_path / "a.jpg"), (32, 32), Image.BILINEAR)
    expected = (np.asarray(cropped) / 255 - IMAGENET[0]) / IMAGENET[1]
    planes = read_input(tmp_path / "a.jpg", port("batch", 3, 32, 32), image_mean="imagenet")
    assert np.abs(planes[0].transpose(1, 2, 0) - expected).mean() < 0.02
    pixels = read_input(
        tmp_path / "a.jpg", port(2, 32, 32, 3), image_mean="imagenet", image_order="bgr"
    )
    np.testing.assert_array_equal(pixels, [planes[0, ::-1].transpose(1, 2, 0)] * 2)


def test_shrinking_does_not_alias(tmp_path):
    stripes = np.tile(np.array([0, 255], np.uint8), (90, 45))
    Image.fromarray(stripes).save(tmp_path / "a.png")
    assert np.abs(read_input(tmp_path / "a.png", port(10, 10))[:, 1:-1] - 0.5).max() < 0.02


@pytest.mark.parametrize(
    ("dtype", "options", "rule"),
    [
        (np.float32, {}, lambda p: p / 255),
        (np.float32, {"image_mean": 0.5, "image_std": "0.5"}, lambda p: p / 127.5 - 1),
        (np.float32, {"image_mean": 127, "image_std": 128}, lambda p: (p - 127) / 128),
        (np.float32, {"image_mean": (104, 117, 123)}, lambda p: p - [104, 117, 123]),
        (np.float32, {"image_scale": "1/127.5", "image_mean": 1}, lambda p: p / 127.5 - 1),
        (np.float16, {"image_scale": 1}, lambda p: p),
        (np.uint8, {}, lambda p: p),
        (np.int8, {}, lambda p: p - 128),
    ],
)
def test_pixels_become_values(tmp_path, dtype, options, rule):
    picture().save(tmp_path / "a.png")
    read = read_input(tmp_path / "a.png", port(1, 24, 40, 3, dtype=dtype), **options)
    assert read.dtype == dtype
    np.testing.assert_allclose(read[0], rule(np.asarray(picture(), float)), atol=1e-5)


def test_grey_inputs_and_open_sizes(tmp_path):
    picture().save(tmp_path / "a.png")
    grey = read_input(tmp_path / "a.png", port("batch", 24, 40), image_scale=1)
    np.testing.assert_allclose(grey[0], np.asarray(picture().convert("L")), atol=0.51)
    assert read_input(tmp_path / "a.png", port(None, 3, 48, None)).shape == (1, 3, 48, 80)
    assert read_input(tmp_path / "a.png", port(None, None, None, None)).shape == (1, 3, 24, 40)


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_sounds_of_any_depth_are_mixed_or_kept_apart(tmp_path, width):
    stereo = np.stack([tone(440, 16000), tone(1000, 16000)])
    path = save_sound(tmp_path / "a.wav", stereo, width=width)
    close = {"atol": 2.0 ** -(8 * width - 1) + 1e-7}
    np.testing.assert_allclose(read_input(path, port(1, None))[0], stereo.mean(0), **close)
    np.testing.assert_allclose(read_input(path, port(1, 2, None))[0], stereo, **close)
    np.testing.assert_allclose(read_input(path, port(1, None, 2))[0], stereo.T, **close)


def test_a_piped_float_sound_with_other_chunks(tmp_path):
    values = tone(440, 16000).astype("<f4")
    layout = struct.pack("<HHIIHHHHIH14x", 0xFFFE, 1, 16000, 64000, 4, 32, 22, 32, 4, 3)
    chunks = b"LIST\3\0\0\0odd\0fmt \x28\0\0\0" + layout + b"data\xff\xff\xff\xff"
    (tmp_path / "a.wav").write_bytes(b"RIFF\xff\xff\xff\xffWAVE" + chunks + values.tobytes())
    np.testing.assert_array_equal(read_input(tmp_path / "a.wav", port(None)), values)
    integers = read_input(tmp_path / "a.wav", port(None, dtype=np.int16))
    np.testing.assert_allclose(integers, values * 32768, atol=0.5)


@pytest.mark.parametrize("rate", [8000, 22050, 44100, 48000])
def test_sounds_are_resampled_and_frames_join(tmp_path, rate):
    too_high = tone(10000, rate) * (rate > 20000) / 2
    path = save_sound(tmp_path / "a.wav", [tone(440, rate, 0.2) + too_high[: rate // 5]], rate)
    whole = read_input(path, port(1, None))[0]
    np.testing.assert_allclose(whole[200:-200], tone(440, 16000, 0.2)[200:-200], atol=1e-3)
    frames = Samples(path, [port("batch", 512)])
    backwards = [frames[index]["x"][0] for index in reversed(range(len(frames)))]
    np.testing.assert_allclose(np.concatenate(backwards[::-1]), np.pad(whole, (0, 384)), atol=1e-6)
    assert read_input_sequence(path, port(1, 400), sample_rate=8000).shape == (4, 1, 400)
    with pytest.warns(lamina.Note, match="first of its 7 frames; read_input_sequence"):
        np.testing.assert_allclose(read_input(path, port(512)), whole[:512], atol=1e-6)


@pytest.mark.parametrize(
    "change", [np.array, np.asfortranarray, lambda a: a.astype(">f8"), lambda a: a[:, None]]
)
def test_the_first_axis_counts_samples(tmp_path, change):
    array = random_array(6, 2, 3)
    np.save(tmp_path / "a.npy", change(array))
    samples = Samples(tmp_path / "a.npy", [port("batch", 2, 3)])
    assert samples[-1]["x"].dtype == np.float32
    np.testing.assert_array_equal([sample["x"][0] for sample in samples], array)


def test_arrays_fill_fixed_batches_and_bytes_are_images(tmp_path):
    np.save(tmp_path / "a.npy", random_array(7, 5))
    np.testing.assert_array_equal(
        [sample["x"] for sample in Samples(tmp_path / "a.npy", [port(3, 5)])],
        random_array(7, 5)[:6].reshape(2, 3, 5),
    )
    images = np.stack([picture(seed=seed) for seed in range(3)])
    np.savez(tmp_path / "set.npz", images=images, labels=np.arange(3))
    samples = Samples(tmp_path / "set.npz", [port(1, 3, 24, 40)])
    np.testing.assert_allclose(samples[2]["x"][0].transpose(1, 2, 0), images[2] / 255, atol=1e-7)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_archives_go_by_input_name(tmp_path, save):
    ids, rows = np.arange(600, dtype=np.int32).reshape(200, 3), random_array(200, 2000)
    save(tmp_path / "a.npz", rows=rows, ids=ids, rate=16000, unused=np.zeros(2))
    inputs = [
        port(1, None, dtype=np.int64, name="ids"),
        port(2000, name="rows"),
        port(dtype=np.int64, name="rate"),
    ]
    samples = Samples(tmp_path / "a.npz", inputs)
    assert len(samples) == 200
    for index in (150, 3, 199):
        assert samples[index]["ids"].tolist() == [ids[index].tolist()]
        assert samples[index]["rate"] == 16000
        np.testing.assert_array_equal(samples[index]["rows"], rows[index])
    np.testing.assert_array_equal(read_input(tmp_path / "a.npz", inputs[0]), ids)

    np.save(tmp_path / "few=ids.npy", ids[:7])
    with pytest.raises(lamina.InvalidError, match=r"a.npz has 200 samples, but .*ids.npy has 7"):
        Samples({"rows": tmp_path / "a.npz", "ids": tmp_path / "few=ids.npy"}, inputs)
    with pytest.raises(lamina.InvalidError, match="'ids' is given twice"):
        Samples([tmp_path / "a.npz", f"ids={tmp_path}/a.npz"], inputs)


def test_a_folder_as_users_have_it(tmp_path):
    names = ["cats/2.png", "cats/10.PNG", "dogs/größer 1.jpeg", "z"]
    for seed, name in enumerate(names):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        picture(20 + seed, 50 - seed, seed).save(tmp_path / name, "JPEG" if seed > 1 else "PNG")
    (tmp_path / "cats/._2.png").write_bytes(b"\0\5\x16\7")
    (tmp_path / "README.txt").write_text("photographs")
    (tmp_path / "Thumbs.db").touch()
    (tmp_path / "dogs/loop").symlink_to(tmp_path)
    (tmp_path / "dogs/gone.jpg").symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "half.jpg").write_bytes((tmp_path / "z").read_bytes()[:-40])
    np.save(tmp_path / "labels.npy", np.arange(4))
    wanted = port(1, 3, 8, 8)
    with pytest.warns(lamina.Note) as notes:
        samples = Samples(f"{tmp_path}/", [port(dtype=np.int64, name="n"), wanted])
    assert "left out 2 files" in str(notes[0].message) and "README.txt" in str(notes[0].message)
    assert "half.jpg: the JPEG image is cut short" in str(notes[1].message)
    np.testing.assert_array_equal(
        [sample["x"] for sample in samples], [read_input(tmp_path / n, wanted) for n in names]
    )


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.wav"])
def test_memory_does_not_grow_with_the_samples(tmp_path, name):
    shape = (1024, 16384)  # 64 MiB
    if name == "a.wav":
        with wave.open(str(tmp_path / name), "wb") as file:
            file.setparams((16, 4, 16000, 0, "NONE", ""))
            file.writeframes(bytes(64 << 20))
    else:
        (np.save if name == "a.npy" else np.savez_compressed)(
            tmp_path / name, np.zeros(shape, "f4")
        )
    script = """if True:
        import lamina, numpy, re, sys
        peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        before = peak()
        port = lamina.TensorInfo("x", numpy.dtype("f4"), (1, 16384))
        for _ in lamina.Samples(sys.argv[1], [port]):
            pass
        print(peak() - before)
    """
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "build/python")}
    command = [sys.executable, "-c", script, tmp_path / name]
    assert int(subprocess.check_output(command, env=environment, timeout=120)) < 16 << 10


def encoded(image_format):
    picture().save(file := io.BytesIO(), image_format)
    return file.getvalue()


def huge_png():
    header = b"IHDR" + struct.pack(">II", 17000, 17000) + encoded("PNG")[24:29]
    return (
        encoded("PNG")[:12] + header + struct.pack(">I", zlib.crc32(header)) + encoded("PNG")[33:]
    )


def wav(encoding=1, rate=16000, size=8):
    layout = struct.pack("<IHHIIHH4sI", 16, encoding, 1, rate, 0, 2, 16, b"data", size)
    return b"RIFF\0\0\0\0WAVEfmt " + layout + bytes(8)


def archive(name="x.npy"):
    np.save(array := io.BytesIO(), random_array(50, 16))
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr(name, array.getvalue())
    return file.getvalue()


def flipped(contents, at):
    return contents[:at] + bytes([contents[at] ^ 0x10]) + contents[at + 1 :]


IMAGE, SOUND = (1, 3, 8, 8), (1, 16)


@pytest.mark.parametrize(
    ("contents", "shape", "error", "words"),
    [
        (encoded("PNG")[:-30], IMAGE, lamina.InvalidError, "PNG image is cut short"),
        (flipped(encoded("PNG"), 100), IMAGE, lamina.InvalidError, "PNG image is damaged"),
        (huge_png(), IMAGE, lamina.LimitError, "17000x17000 is too large"),
        (encoded("JPEG")[:-30], IMAGE, lamina.InvalidError, "JPEG image is cut short"),
        (encoded("JPEG").replace(b"\0\1\5\1", b"\0\1\xff\1"), IMAGE, lamina.InvalidError, "table"),
        (encoded("GIF"), IMAGE, lamina.InvalidError, "images must be PNG or JPEG"),
        (encoded("PNG"), SOUND, lamina.InvalidError, "1x16, which is no image"),
        (wav(), (1, 80, 3000), lamina.InvalidError, "no waveform.*features"),
        (wav(encoding=0x55), SOUND, lamina.UnsupportedError, "plain PCM"),
        (wav(rate=1), SOUND, lamina.LimitError, "at 1 Hz"),
        (wav(size=100), SOUND, lamina.InvalidError, "cut short"),
        (archive()[:-30], SOUND, lamina.InvalidError, "damaged or cut short"),
        (flipped(archive(), 2000), SOUND, lamina.InvalidError, "damaged or cut short"),
        (archive("data.pkl"), SOUND, lamina.InvalidError, "without arrays"),
        (archive(), (1, 17), lamina.InvalidError, "float32 50x16, which is not samples of input"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_bad_files_are_named_with_their_fault(tmp_path, contents, shape, error, words):
    (tmp_path / "bad").write_bytes(contents)
    with pytest.raises(error, match=f"bad: .*{words}"):
        list(Samples(tmp_path / "bad", [port(*shape)]))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--image-mean", "0.5,0.5"], "--image-mean has 2 numbers, but input 'x' has 3 channels"),
        (["--image-mean", "coco"], "--image-mean coco is not a number"),
        (["--image-std", "0"], "must be above 0"),
        (["--image-scale", "1/0"], "a fraction such as 1/255"),
        (["--image-order", "gbr"], "choose rgb or bgr"),
    ],
)
def test_bad_options_are_named(tmp_path, flags, words):
    picture().save(tmp_path / "a.png")
    model = identity(tmp_path, *IMAGE)
    assert words in lamina_error("run", model, "--input", tmp_path / "a.png", *flags)


@pytest.mark.parametrize("remote", [False, True])
def test_run_reads_an_image_and_ranks_its_answer(tmp_path, lamina_bin, remote):
    picture().save(tmp_path / "a.jpg")
    model = support.save_convnet(tmp_path / "model.onnx")
    flags = ["--input", tmp_path / "a.jpg", "--image-mean", "imagenet", "--top-k", "3"]
    flags += ["--remote", f"exec:{lamina_bin}-agent --stdio --cache-dir {tmp_path}"] * remote
    image = read_input(tmp_path / "a.jpg", port(1, 3, 16, 16), image_mean="imagenet")
    scores = support.oracle(model, {"x": image})["y"][0]
    support.lamina("run", model, *flags, "-o", tmp_path / "run.json")
    top = lamina.load_report(tmp_path / "run.json").data.outputs[0].top
    assert [entry.index for entry in top] == np.argsort(-scores)[:3].tolist()
    assert top[0].value == pytest.approx(scores.max(), rel=1e-4)
    table = support.lamina("show", tmp_path / "run.json").stdout
    assert table.splitlines()[-3].split()[:2] == ["1", str(scores.argmax())]


def test_run_takes_a_sound_frame_by_frame(tmp_path):
    clicks = np.zeros(40)
    clicks[[5, 16 + 9, 32 + 2]] = 0.5
    path = save_sound(tmp_path / "a.wav", [clicks])
    report = lamina_json(
        "run", identity(tmp_path, *SOUND), "--input-sequence", path, "--top-k", "1"
    )
    top = report["outputs"][0]["top"]
    assert [(entry["sample"], entry["index"]) for entry in top] == [(0, 5), (1, 9), (2, 2)]


def test_an_input_that_is_cut_short_during_a_run_is_an_error(tmp_path):
    np.save(tmp_path / "frames.npy", np.ones((4000, 1, 256), np.float32))
    model = identity(tmp_path, 1, 256)
    command = [support.LAMINA, "run", model, "--input-sequence", tmp_path / "frames.npy"]
    command += ["--period-ms", "30", "--dump-root", tmp_path / "dump"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not (tmp_path / "dump").exists():
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.01)
        os.truncate(tmp_path / "frames.npy", 0)
        assert "frames.npy was changed while it was in use" in process.stderr.read()
    assert process.returncode == 2
