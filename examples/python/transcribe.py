"""Turns a WAV file into words, with Whisper as ONNX Runtime's model builder writes it.

    pip install scipy "tokenizers<1"
    python transcribe.py whisper_tiny/ speech.wav

The folder holds encoder.onnx, decoder.onnx and tokenizer.json.
"""

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.io import wavfile
from scipy.signal import get_window, resample_poly
from tokenizers import Tokenizer

import lamina

RATE = 16_000
WINDOW, HOP = 400, 160  # In samples.
CLIP = 30 * RATE  # Whisper hears half a minute at a time.
CONTEXT = 224


def read_sound(path: Path) -> NDArray[np.float64]:
    """One channel at 16 kHz, between -1 and 1."""
    rate, stored = wavfile.read(path)
    sound = stored.astype(np.float64)
    if stored.dtype.kind != "f":
        limits = np.iinfo(stored.dtype)
        sound = 2 * (sound - limits.min) / (limits.max - limits.min + 1) - 1
    return resample_poly(sound.mean(axis=1) if sound.ndim == 2 else sound, RATE, rate)


def mel_filters(bands: int) -> NDArray[np.float64]:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz, its 15th step."""
    growth = np.log(6.4) / 27
    steps = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / growth, bands + 2)
    edges = np.where(steps < 15, steps * 1000 / 15, 1000 * np.exp(growth * (steps - 15)))
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
    return np.stack([np.interp(hertz, at, [0, 2 / (at[2] - at[0]), 0]) for at in corners])


def log_mel(clip: NDArray[np.float64], bands: int) -> NDArray[np.float32]:
    padded = np.pad(np.pad(clip, (0, CLIP - len(clip))), WINDOW // 2, mode="reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[::HOP][:-1]
    power = np.abs(np.fft.rfft(frames * get_window("hann", WINDOW))) ** 2
    levels = np.log10(np.maximum(mel_filters(bands) @ power.T, 1e-10))
    return ((np.maximum(levels, levels.max() - 8) + 4) / 4).astype(np.float32)[None]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sound", type=Path)
    parser.add_argument("--language", default="en")
    options = parser.parse_args()

    tokenizer = Tokenizer.from_file(str(options.folder / "tokenizer.json"))
    marks = ["startoftranscript", options.language, "transcribe", "notimestamps", "endoftext"]
    *prompt, end = (tokenizer.token_to_id(f"<|{mark}|>") for mark in marks)
    if None in prompt:
        parser.error(f"this model does not know the language {options.language!r}")

    encoder = lamina.GraphModule(
        lamina.build(options.folder / "encoder.onnx", dims={"batch_size": 1})
    )
    decoder = lamina.Decoder(lamina.build(options.folder / "decoder.onnx", context=CONTEXT))
    bands = encoder.lib.inputs[0].shape[1]

    sound = read_sound(options.sound)
    for start in range(0, len(sound), CLIP):
        encoder.run(audio_features=log_mel(sound[start : start + CLIP], bands))
        # The decoder attends to these for the whole clip. Setting one starts a new sequence.
        for output in encoder.lib.outputs:
            if "_cross_" in output.name:
                name = output.name.replace("present", "past")
                decoder.set_input(name, encoder.get_output(output.name))
        words = decoder.generate(prompt, CONTEXT - len(prompt), stop_tokens=[end])
        print(tokenizer.decode(words).strip())


if __name__ == "__main__":
    main()
