"""`lamina fit` on decoders, judged by ONNX Runtime's logits."""

from dataclasses import replace

import numpy as np
import pytest

import lamina as api
from decoder_models import SPELLINGS, Sizes, encoder_results, save_decoder, whole_sequence_logits
from support import lamina_error, lamina_json

pytestmark = pytest.mark.filterwarnings("ignore::lamina.Note")

WORK = {"prompt_tokens": 8, "new_tokens": 4}
WORK_FLAGS = ["--prompt-tokens", 8, "--new-tokens", 4, "--threads", 1]


def sequences(count, length, seed=0):
    return np.random.default_rng(seed).integers(0, 97, (count, length))


def total_bytes(library):
    return library.memory().data.total_bytes


def divergence(expected, actual):
    def log_chances(logits):
        shifted = logits - logits.max(axis=-1, keepdims=True)
        return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))

    first, second = log_chances(expected), log_chances(actual)
    return (np.exp(first) * (first - second)).sum(axis=-1).mean()


@pytest.mark.parametrize("spelling", [name for name in SPELLINGS if name != "blocks"])
def test_a_float_decoder_gets_blocks_and_its_true_divergence(tmp_path, monkeypatch, spelling):
    kind, usual = SPELLINGS[spelling]
    sizes = replace(usual, layers=1, depth=32)
    monkeypatch.setitem(SPELLINGS, spelling, (kind, sizes))
    model = save_decoder(tmp_path / "decoder.onnx", spelling)
    others = encoder_results(spelling)
    shapes = {name: value.shape for name, value in others.items()}
    whole = api.build(model, context=16, threads=1, shapes=shapes).memory().data
    limit = whole.total_bytes - int(0.58 * whole.constant_bytes)
    tokens = sequences(24, 16).astype(kind.token_type)

    result = api.fit(model, tokens, total_memory=limit, inputs=others, threads=1, **WORK)

    report = result.report.data
    assert result.fits, result
    assert total_bytes(result.library) == report.after.total_bytes <= limit
    assert any(layer.kernel.startswith("blocks.int8") for layer in report.layers)
    decoder = api.Decoder(result.library, threads=1)
    divergences = []
    for sequence in sequences(12, 16, seed=1).tolist():
        for name, value in others.items():
            decoder.set_input(name, value)
        decoder.reset()
        expected = whole_sequence_logits(model, spelling, sequence)
        divergences.append(divergence(expected, decoder.feed(sequence, all_logits=True)))
    assert np.mean(divergences) == pytest.approx(report.after.kl_divergence, rel=0.5)
    assert 0 < report.after.kl_divergence < 0.05


@pytest.mark.parametrize("transposed", ["embedding", "head"])
@pytest.mark.parametrize("spelling", ["builder", "dynamo"])
def test_a_tied_table_gets_blocks_and_is_stored_once(tmp_path, spelling, transposed):
    usual = SPELLINGS[spelling][1]
    sizes = replace(usual, layers=1, depth=16, vocabulary=4000, transposed=transposed)
    model = save_decoder(tmp_path / "decoder.onnx", spelling, sizes)
    whole = api.build(model, context=16, threads=1).memory().data
    table_bytes = 4 * sizes.vocabulary * sizes.width
    assert whole.constant_bytes < 1.5 * table_bytes
    limit = whole.total_bytes - int(0.7 * whole.constant_bytes)

    result = api.fit(model, sequences(24, 16), total_memory=limit, threads=1, **WORK)

    assert result.fits, result
    layers = result.report.data.layers
    assert [layers[0].kernel, layers[-1].kernel] == ["blocks.gather", "blocks.int8"]
    assert total_bytes(result.library) <= limit
    tokens = sequences(1, 10)[0].tolist()
    expected = whole_sequence_logits(model, spelling, tokens)
    actual = api.Decoder(result.library, threads=1).feed(tokens, all_logits=True)
    assert np.linalg.norm(actual - expected) < 0.15 * np.linalg.norm(expected)


def test_weights_that_are_stored_as_halves_get_blocks(tmp_path):
    model = save_decoder(tmp_path / "decoder.onnx", sizes=Sizes(depth=32, stores_halves=True))
    whole = api.build(model, context=16, threads=1, prefer="size").memory().data
    limit = whole.total_bytes - int(0.4 * whole.constant_bytes)

    result = api.fit(model, sequences(24, 16), total_memory=limit, threads=1, **WORK)

    assert result.fits, result
    assert "blocks.int8" in {layer.kernel for layer in result.report.data.layers}
    assert 0 < result.report.data.after.kl_divergence < 0.05


def test_a_tighter_limit_takes_layers_from_8_bits_to_4(tmp_path):
    sizes = SPELLINGS["builder"][1]
    model = save_decoder(tmp_path / "decoder.onnx")
    for index, length in enumerate([5, 20, 9, 14] * 3):
        (tmp_path / "tokens").mkdir(exist_ok=True)
        np.save(tmp_path / "tokens" / f"{index}.npy", sequences(1, length, index)[0])
    whole = lamina_json("memory", model, "--context", 20, "--threads", 1)
    weights = whole["source_constant_bytes"] - 4 * sizes.positions * sizes.depth  # Less the angles.

    def fit(saved_share, *more):
        limit = whole["total_bytes"] - int(saved_share * weights)
        arguments = ["--data", tmp_path / "tokens", "--total-memory", limit, *WORK_FLAGS]
        return lamina_json("fit", model, *arguments, *more)

    program, exported = tmp_path / "fitted.lam", tmp_path / "fitted.onnx"
    loose, tight = fit(0.6), fit(0.74, "-o", program, "--save-onnx", exported)

    assert "int4" not in {layer["weight_dtype"] for layer in loose["layers"]}
    assert {"int4", "int8"} <= {layer["weight_dtype"] for layer in tight["layers"]}
    assert loose["after"]["kl_divergence"] < tight["after"]["kl_divergence"]
    decoder = api.Decoder(api.load_module(program))
    assert decoder.context == 20
    tokens = sequences(1, 10)[0].tolist()
    expected = whole_sequence_logits(exported, "builder", tokens)
    actual = decoder.feed(tokens, all_logits=True)
    assert np.linalg.norm(actual - expected) < 0.03 * np.linalg.norm(expected)


def test_without_samples_it_rounds_and_says_that_error_was_not_checked(tmp_path):
    model = save_decoder(tmp_path / "decoder.onnx")
    whole = lamina_json("memory", model, *WORK_FLAGS)
    limit = whole["total_bytes"] - whole["constant_bytes"] // 2

    report = lamina_json("fit", model, "--total-memory", limit, *WORK_FLAGS)

    assert report["fits"]
    assert report["after"]["kl_divergence"] is None
    assert "error was not checked" in report["warnings"][0]


def test_a_sample_longer_than_the_context_is_refused(tmp_path):
    model = save_decoder(tmp_path / "decoder.onnx")
    np.save(tmp_path / "tokens.npy", sequences(4, 40))

    arguments = ["--data", tmp_path / "tokens.npy", "--max-error", "5%", "--context", 32]

    assert "40 tokens, which is more than --context 32" in lamina_error("fit", model, *arguments)
