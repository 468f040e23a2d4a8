"""Language and speech models that give one token after another."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamina import _core, _options
from lamina._arrays import PortIndex, as_input_array
from lamina._turns import Turns
from lamina.device import Device, _main_device, cpu
from lamina.errors import InvalidError, Note
from lamina.library import Library
from lamina.report import BenchmarkResult, Profile, Report, _latency_us

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Result = TypeVar("_Result")


@dataclass(frozen=True, kw_only=True)
class DecoderBenchmark(BenchmarkResult):
    """Each of `results` is a whole generation. The other times are medians."""

    prefill_us: float
    token_us: float
    tokens_per_s: float

    def __str__(self) -> str:
        return (
            f"prompt {self.prefill_us / 1e3:.3f} ms, token {self.token_us / 1e3:.3f} ms "
            f"({self.tokens_per_s:.1f} tokens/s)"
        )


def _token_list(tokens: ArrayLike | None) -> list[int]:
    """One token, a row of them, or a batch of one row, as a tokenizer gives it."""
    array = np.asarray(() if tokens is None else tokens)
    is_one_row = array.ndim < 2 or (array.ndim == 2 and len(array) == 1)
    if array.size > 0 and not (is_one_row and array.dtype.kind in "iu"):
        raise InvalidError(
            f"tokens must be one row of whole numbers, not {array.dtype} of shape {array.shape}"
        )
    ids: list[int] = array.astype(np.int64).ravel().tolist()
    return ids


class Decoder:
    """Runs a model with token ids, logits and a key/value cache. It holds one sequence.

    Lamina supplies the masks, positions and cache, which stays on the device. A library that was
    built without `context=` is compiled again, for 2,048 tokens or all that the model takes. A call
    that the context has no room for raises `LimitError`, and changes nothing.

    Args:
        timeout: The seconds that one call may take before it raises `DeviceError`.
    """

    @_options.takes_options("module")
    def __init__(
        self,
        lib: Library,
        device: Device | Sequence[Device] | None = None,
        *,
        timeout: float | None = None,
        **options: "Unpack[_options.ModuleArguments]",
    ) -> None:
        if not isinstance(lib, Library):
            raise TypeError(f"lib comes from lamina.build or load_module, not {type(lib).__name__}")
        self.device = _main_device(device) or cpu()
        self.timeout = self.device._timeout if timeout is None else timeout
        self._turns = Turns()
        self._decoder = _core.Decoder(
            lib._for_device(self.device)._program,
            self.device._machine,
            {**options, "timeout": self.timeout},
        )
        self.lib = Library(self._decoder.program())
        self._inputs = PortIndex(self.lib.inputs, "input", [""] * len(self.lib.inputs))

    @property
    def context(self) -> int:
        """The most tokens that a sequence can have."""
        return self.lib._program.context()

    @property
    def length(self) -> int:
        """The tokens so far, fed or generated."""
        return self._call(self._decoder.length)

    def set_input(self, name: str, value: ArrayLike) -> None:
        """Set an input besides the tokens, such as an encoder's result, and start anew."""
        port = self.lib.inputs[self._inputs[name]]
        self._call(lambda: self._decoder.set_input(port.name, as_input_array(value, port)))

    def reset(self) -> None:
        """Start a new sequence."""
        self._call(self._decoder.reset)

    def feed(self, tokens: ArrayLike, *, all_logits: bool = False) -> NDArray[np.float32]:
        """Append the tokens, and return the last one's logits, of shape [vocabulary].

        With `all_logits` they are every token's, [tokens, vocabulary]. That takes a run for each
        token, unless the library was built with `all_logits=True`.
        """
        ids = _token_list(tokens)
        return self._call(lambda: self._decoder.feed(ids, all_logits))

    def generate(
        self, prompt: ArrayLike = (), new_tokens: int = 32, *, stop_tokens: ArrayLike = ()
    ) -> list[int]:
        """Append the prompt and then the likeliest tokens, one after another, and return those.

        It ends early after one of `stop_tokens`. Without a prompt it goes on from where it is.
        """
        ids, stops = _token_list(prompt), _token_list(stop_tokens)
        return self._call(lambda: self._decoder.generate(ids, new_tokens, stops))

    @_options.takes_options("bench")
    def benchmark(
        self,
        prompt_tokens: int | None = None,
        new_tokens: int | None = None,
        *,
        prompt: ArrayLike | None = None,
        number: int = 1,
        max_latency: str | float | None = None,
        **options: Any,
    ) -> DecoderBenchmark:
        """Time whole generations, each from an empty cache. Afterwards the decoder is reset.

        Args:
            prompt_tokens: The length of a seeded prompt, unless `prompt` gives one. By default 128.
            new_tokens: Tokens to generate, greedily. By default 32.
            max_latency: The result has a `failure` if a generation's median is over it.
        """
        ids = _token_list(prompt)
        counts = {"prompt_tokens": prompt_tokens, "new_tokens": new_tokens}
        options["number"] = number
        report = Report(
            self._measure(lambda: self._decoder.benchmark(ids, counts, options), max_latency)
        )
        data = report.data
        return DecoderBenchmark(
            tuple(sample * 1e-6 for sample in data.samples_us),
            data.number,
            report.failure,
            prefill_us=data.prefill_us,
            token_us=data.token_us,
            tokens_per_s=data.tokens_per_s,
        )

    @_options.takes_options("profile")
    def profile(
        self,
        prompt_tokens: int | None = None,
        new_tokens: int | None = None,
        *,
        prompt: ArrayLike | None = None,
        max_latency: str | float | None = None,
        **options: Any,
    ) -> Profile:
        """Time and memory by layer, for the whole prompt and for one later token.

        It takes the tokens as `benchmark` does. Afterwards the decoder is reset.
        """
        ids = _token_list(prompt)
        counts = {"prompt_tokens": prompt_tokens, "new_tokens": new_tokens}
        return Profile(
            self._measure(lambda: self._decoder.profile(ids, counts, options), max_latency)
        )

    def _measure(self, work: Callable[[], _core.Report], limit: str | float | None) -> _core.Report:
        limit_us = _latency_us(limit)
        report = self._call(work)
        return report if limit_us is None else _core.check_latency(report, limit_us)

    def _call(self, work: Callable[[], _Result]) -> _Result:
        with self._turns.lock:
            self._decoder.set_timeout(self.timeout or 0.0)
            result = work()
            notes = self._decoder.take_notes()
        for note in notes:
            warnings.warn(note, Note, stacklevel=3)
        return result
