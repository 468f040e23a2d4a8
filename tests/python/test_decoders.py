"""Decoders of every usual spelling, from Python and from the command, beside ONNX Runtime."""

import shlex

import numpy as np
import onnx
import pytest

import lamina
import support
from decoder_models import SPELLINGS, Sizes, encoder_results, save_decoder, whole_sequence_logits
from support import assert_close, input_flags, lamina_error, lamina_json, run_outputs

AGENT = f"exec:{shlex.quote(str(support.LAMINA.with_name('lamina-agent')))} --stdio"
TOKENS = np.random.default_rng(0).integers(0, 97, 150).tolist()  # More than one chunk.


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decoders")
    return {name: save_decoder(folder / f"{name}.onnx", name) for name in SPELLINGS}


@pytest.fixture(scope="module")
def lib(models):
    return lamina.build(models["builder"], context=24, threads=1)


@pytest.fixture(params=["here", "remote"])
def device(request):
    return lamina.cpu() if request.param == "here" else lamina.rpc.connect(AGENT).cpu()


def load(models, spelling, **options):
    decoder = lamina.Decoder(lamina.build(models[spelling], threads=1, **options), threads=1)
    for name, value in encoder_results(spelling).items():
        decoder.set_input(name, value)
    return decoder


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_chunks_and_steps_agree_with_one_whole_run(models, spelling):
    expected = whole_sequence_logits(models[spelling], spelling, TOKENS)
    decoder = load(models, spelling, context=len(TOKENS))
    assert decoder.lib.memory().data.measured is False
    assert_close(decoder.feed(TOKENS[:140]), expected[139])
    assert_close(decoder.feed(TOKENS[140:145], all_logits=True), expected[140:145])
    assert_close(decoder.feed(TOKENS[145:]), expected[-1])
    decoder.reset()  # What the cache still holds must not show.
    assert_close(decoder.feed(TOKENS[:3], all_logits=True), expected[:3])


def test_a_short_context_takes_tokens_after_a_past_whatever_the_mask(models):
    expected = whole_sequence_logits(models["square"], "square", TOKENS[:9])
    decoder = load(models, "square", context=9)
    decoder.feed(TOKENS[:4])
    assert_close(decoder.feed(TOKENS[4:9]), expected[-1])


def test_a_cache_that_slides_gives_the_logits_of_a_whole_one(models, tmp_path):
    model = onnx.load(models["blocks"])
    attention = next(node for node in model.graph.node if node.op_type == "GroupQueryAttention")
    attention.attribute.append(onnx.helper.make_attribute("sliding_window_cache", 1))
    sliding = tmp_path / "sliding.onnx"
    onnx.save(model, sliding)

    expected = whole_sequence_logits(models["blocks"], "blocks", TOKENS[:20])
    decoder = lamina.Decoder(lamina.build(sliding, context=20))
    assert_close(decoder.feed(TOKENS[:20], all_logits=True), expected)
    with pytest.raises(lamina.UnsupportedError, match=r"sliding_window_cache.*context"):
        lamina.build(sliding)


@pytest.mark.parametrize("spelling", ["builder", "merged"])
def test_all_logits_are_computed_only_if_asked_for(models, spelling):
    expected = whole_sequence_logits(models[spelling], spelling, TOKENS[:131])
    every = load(models, spelling, context=131, all_logits=True)
    assert_close(every.feed(TOKENS[:131], all_logits=True), expected)
    last = load(models, spelling, context=131)
    io_bytes = [decoder.lib.memory().data.io_bytes for decoder in (last, every)]
    assert io_bytes[0] < 2048 < 128 * expected[0].nbytes <= io_bytes[1]


@pytest.mark.parametrize(
    ("cache_type", "share", "tolerance"), [("float16", 0.5, 3e-3), ("int8", 0.35, 5e-2)]
)
def test_a_narrow_cache(models, cache_type, share, tolerance):
    decoder = load(models, "builder", context=40, cache_type=cache_type)
    expected = whole_sequence_logits(models["builder"], "builder", TOKENS[:40])
    assert_close(decoder.feed(TOKENS[:40], all_logits=True), expected, tolerance)
    sizes = Sizes()
    full = 2 * sizes.layers * sizes.groups * sizes.depth * 40 * 4
    assert full / 4 <= decoder.lib.memory().data.state_bytes <= share * full


def test_generating_is_greedy_and_goes_on(models, lib, device):
    decoder = lamina.Decoder(lib, device, threads=1)
    new = decoder.generate(TOKENS[:5], 8)
    expected = whole_sequence_logits(models["builder"], "builder", [*TOKENS[:5], *new, 7])
    assert new == expected[4:12].argmax(axis=1).tolist()
    assert (decoder.length, decoder.context) == (13, 24)
    assert_close(decoder.feed([7], all_logits=True), expected[-1:])

    decoder.reset()
    decoder.feed(np.array([TOKENS[:5]], np.int32))
    assert [*decoder.generate(new_tokens=1), *decoder.generate(new_tokens=7)] == new
    decoder.reset()
    stopped = decoder.generate(TOKENS[:5], 8, stop_tokens=[new[3]])
    assert stopped == new[: new.index(new[3]) + 1]
    assert decoder.length == 5 + len(stopped)


def test_a_refused_call_changes_nothing(models, lib, device):
    decoder = lamina.Decoder(lib, device, threads=1)
    decoder.feed(TOKENS[:20])
    for call in (lambda: decoder.feed(TOKENS[:5]), lambda: decoder.generate(TOKENS[:2], 3)):
        with pytest.raises(lamina.LimitError, match="context is full.* 24 tokens.*context=25"):
            call()
    refusals = {"no token 97": [1, 97], "no token -1": [-1], "one row": [[1], [2]], "at least": []}
    for words, tokens in {**refusals, "whole numbers": [1.5]}.items():
        with pytest.raises(lamina.InvalidError, match=words):
            decoder.feed(tokens)
    with pytest.raises(lamina.InvalidError, match="supplies input 'input_ids' itself"):
        decoder.set_input("input_ids", [[1]])
    expected = whole_sequence_logits(models["builder"], "builder", TOKENS[:24])
    assert_close(decoder.feed(TOKENS[20:24]), expected[-1])


def test_a_plain_library_stays_plain_and_also_decodes(models, tmp_path):
    plain = lamina.build(models["whisper"], threads=1)
    assert "past_key_self_0" in [port.name for port in plain.inputs]
    assert plain.states == {}
    decoder = lamina.Decoder(plain, threads=1)
    assert decoder.context == SPELLINGS["whisper"][1].positions
    with pytest.raises(lamina.InvalidError, match="'past_key_cross_0' has not been set"):
        decoder.feed([1])
    plain.export_library(tmp_path / "plain.lam")
    with pytest.raises(lamina.InvalidError, match="not compiled as a decoder"):
        lamina.Decoder(lamina.load_module(tmp_path / "plain.lam"))
    with pytest.raises(lamina.InvalidError, match="at most 200 tokens, not 201"):
        lamina.build(models["whisper"], context=201)


def test_measuring_from_python(lib, device):
    decoder = lamina.Decoder(lib, device, threads=1)
    decoder.feed(TOKENS[:3])
    result = decoder.benchmark(6, 4, repeat=3)
    assert len(result.results) == 3
    assert 0 < result.prefill_us < 1e6 * result.max
    assert result.tokens_per_s == pytest.approx(1e6 / result.token_us)
    assert decoder.length == 0
    profile = decoder.profile(prompt=TOKENS[:7], runs=2)
    assert (profile.data.prompt_tokens, profile.data.new_tokens) == (7, 17)
    assert {row.phase for row in profile.rows(by="block")} == {"prefill", "decode"}
    assert "layers.*/mlp/up_proj/MatMul" in profile.table(width=200)


@pytest.mark.parametrize("where", [[], ["--remote", AGENT]], ids=["here", "remote"])
def test_run_writes_tokens_and_logits(models, tmp_path, where):
    program, given = tmp_path / "model.lam", encoder_results("whisper")
    support.lamina("compile", models["whisper"], "--context", 16, "-o", program)
    flags = input_flags(tmp_path, {"input_ids": np.array(TOKENS[:6]), **given})
    for model in (models["whisper"], program):
        support.lamina("run", model, *flags, "--new-tokens", 5, "--output-dir", tmp_path, *where)
        tokens, logits = np.load(tmp_path / "tokens.npy"), np.load(tmp_path / "logits.npy")
        expected = whole_sequence_logits(models["whisper"], "whisper", [*TOKENS[:6], *tokens[:-1]])
        assert_close(logits, expected[5:])
        np.testing.assert_array_equal(tokens, logits.argmax(axis=1), strict=True)


def test_the_defaults(models, tmp_path):
    tokens, logits = run_outputs(models["merged"], tmp_path)
    assert (tokens.shape, logits.shape) == ((32,), (32, 97))
    assert lamina_json("memory", models["merged"])["context"] == 160
    assert lamina_json("memory", models["merged"], "--prompt-tokens", 3)["context"] == 35
    support.lamina("compile", models["merged"], "-o", tmp_path / "model.lam")
    assert lamina_json("memory", tmp_path / "model.lam")["context"] == 2048
    short = lamina_json("bench", models["merged"], "--context", 40, "--repeat", 1)
    assert (short["prompt_tokens"], short["new_tokens"], short["number"]) == (20, 20, 1)


def test_a_command_line_that_handles_the_cache_keeps_its_meaning(models, tmp_path):
    expected = whole_sequence_logits(models["dynamo"], "dynamo", TOKENS[:4])
    empty = {f"args_{index}": np.zeros((1, 1, 0, 24), np.float32) for index in range(6)}
    flags = input_flags(tmp_path, {"input_ids": np.array([TOKENS[:4]]), **empty})
    logits, *presents = run_outputs(models["dynamo"], tmp_path, *flags)
    assert_close(logits[0], expected)
    assert [present.shape for present in presents] == [(1, 1, 4, 24)] * 6
    message = lamina_error("run", models["dynamo"], *flags, "--new-tokens", 2)
    assert "--new-tokens has Lamina step the decoder" in message and "--input args_0" in message
    inspected = lamina_json("inspect", models["optimum"])
    assert "position_ids" in [port["name"] for port in inspected["inputs"]]
    inspected = lamina_json("inspect", models["optimum"], "--context", 8)
    assert "position_ids" not in [port["name"] for port in inspected["inputs"]]


def test_wrong_options_are_explained(models, tmp_path):
    model, program = models["builder"], tmp_path / "model.lam"
    support.lamina("compile", model, "--context", 16, "-o", program)
    prompt = input_flags(tmp_path, {"input_ids": np.array(TOKENS[:6])})
    np.save(tmp_path / "batch.npy", np.ones((2, 3), np.int64))
    for words, arguments in {
        "room for 16 tokens, and 22 are needed": [
            program,
            "--prompt-tokens",
            20,
            "--new-tokens",
            2,
        ],
        "compiled for a context of 16": [program, "--context", 32],
        "not compiled with --cache-type float16": [program, "--cache-type", "float16"],
        "choose float32, float16 or int8": [model, "--cache-type", "int4"],
        "contradicts --prompt-tokens 5": [model, *prompt, "--prompt-tokens", 5],
        "one row of token ids": [model, "--input", f"input_ids={tmp_path / 'batch.npy'}"],
        "--new-tokens": [model, "--new-tokens", 0],
        "is not a decoder": [support.save_convnet(tmp_path / "net.onnx"), "--new-tokens", 2],
    }.items():
        assert words in lamina_error("run", *arguments)
