"""Running, timing and looking inside a compiled model."""

import json
import os
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from numpy.typing import ArrayLike, NDArray

from lamina import _core, _options
from lamina._arrays import PortIndex, as_input_array
from lamina.device import Device, cpu
from lamina.errors import InvalidError, Note
from lamina.library import Library
from lamina.report import BenchmarkResult, Profile, Report

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Result = TypeVar("_Result")


class Executor:
    """What `GraphModule` and `VirtualMachine` share: a program with its memory and threads.

    Calls release the GIL. Those on one executor take turns, so use one for each thread that should
    run at the same time; executors of one library share its weights.

    Args:
        dump_root: A folder into which every run writes each kernel's outputs.
        dump_tvm_files: Also write the three files of TVM's debug executor there.
        threads: By default one for each of `cores`, or else as many as the machine can run.
        cores: The cores to pin the threads to.
        timeout: The seconds that one run or measurement may take before it raises `DeviceError`.
    """

    _executor_name = ""

    @_options.takes_options("module")
    def __init__(
        self,
        lib: Library,
        device: Device | None = None,
        dump_root: str | os.PathLike[str] | None = None,
        *,
        dump_tvm_files: bool = False,
        timeout: float | None = None,
        **options: "Unpack[_options.ModuleArguments]",
    ) -> None:
        if not isinstance(lib, Library):
            raise TypeError(f"lib comes from lamina.build or load_module, not {type(lib).__name__}")
        if not isinstance(device, Device | None):
            raise TypeError(f"device comes from lamina.cpu or opencl, not {type(device).__name__}")
        self.device = device or cpu()
        self.lib = lib._for_device(self.device)
        self.dump_root = dump_root
        self.dump_tvm_files = dump_tvm_files
        self.timeout = timeout
        cores = options.get("cores")
        pinned = 0 if cores is None else len(cores)
        self._threads = options.get("threads") or pinned or self.device.threads
        self._executor_name = options.get("executor") or self._executor_name
        self._inputs = PortIndex(self.lib.inputs, "input")
        self._outputs = PortIndex(self.lib.outputs, "output")
        self._lock = threading.Lock()
        self._module = _core.Module(
            self.lib._program,
            self.device._machine,
            {**options, "executor": self._executor_name, "timeout": timeout},
        )

    def get_num_inputs(self) -> int:
        return len(self.lib.inputs)

    def get_num_outputs(self) -> int:
        return len(self.lib.outputs)

    def set_input(
        self, key: str | int | None = None, value: ArrayLike | None = None, /, **inputs: ArrayLike
    ) -> None:
        """Set an input by name or index, or several by keyword.

        A dense array of the input's type is not copied: every later run reads it in place.
        """
        if (key is None) != (value is None):
            raise TypeError("set_input takes a name and a value, or keywords")
        named: dict[Any, ArrayLike] = inputs if value is None else {key: value, **inputs}
        self._call(lambda: None, named)

    def set_input_sequence(self, key: str | int, slices: ArrayLike) -> None:
        """Give each run the next slice of the first axis.

        After the last, the sequence and any carried state start again.
        """
        port = self.lib.inputs[self._inputs[key]]
        self._call(lambda: self._module.set_input_sequence(port.name, as_input_array(slices, port)))

    def carry(self, output: str, input: str) -> None:
        """Feed each run's `output` to the next run's `input`, which starts as zeros unless set."""
        self._call(lambda: self._module.carry(output, input))

    def get_output(self, key: str | int) -> NDArray[Any]:
        """An output of the last run, by index or name. Later runs leave the array alone."""
        with self._lock:
            return self._module.get_output(self._outputs[key])

    @_options.takes_options("bench")
    def benchmark(
        self,
        /,
        repeat: int = 10,
        number: int = 10,
        min_repeat_ms: float | None = None,
        limit_zero_time_iterations: int = 100,
        end_to_end: bool = False,
        cooldown_interval_ms: float = 0,
        repeats_to_cooldown: int = 1,
        *,
        period_ms: float = 0,
        **inputs: ArrayLike,
    ) -> BenchmarkResult:
        """Time the whole model. Inputs that were never set get seeded data.

        Args:
            repeat: Samples to take.
            number: Runs in one timed span. A sample is the span divided by this.
            min_repeat_ms: A shorter span is dropped, and taken again with a larger `number`.
            limit_zero_time_iterations: Spans of 0 ns after which a sample is accepted.
            end_to_end: Also time copying the inputs in and the outputs out.
            cooldown_interval_ms: An untimed sleep after a sample.
            repeats_to_cooldown: With value k, the sleep follows samples 0, k, 2k and so on.
            period_ms: Start a run this often. Every run is then a sample of its own.
        """
        if isinstance(repeat, Device):
            raise TypeError("benchmark takes no device: the module has its own")
        options = {
            "repeat": repeat,
            "number": number,
            "min_repeat_ms": min_repeat_ms,
            "limit_zero_time_iterations": limit_zero_time_iterations,
            "end_to_end": end_to_end,
            "cooldown_interval_ms": cooldown_interval_ms,
            "repeats_to_cooldown": repeats_to_cooldown,
            "period_ms": period_ms,
            **self._take_options("bench", inputs),
        }
        samples_us, final_number = self._call(lambda: self._module.benchmark(options), inputs)
        return BenchmarkResult(tuple(sample * 1e-6 for sample in samples_us), final_number)

    @_options.takes_options("profile")
    def profile(
        self,
        /,
        *values: ArrayLike,
        runs: int | None = None,
        counters: bool = False,
        isolated: bool = False,
        instructions: bool = False,
        period_ms: float = 0,
        **inputs: ArrayLike,
    ) -> Profile:
        """Time and memory, layer by layer. Inputs that were never set get seeded data.

        Args:
            runs: Profiled runs. By default, as many as fit in about two seconds.
            counters: Also count hardware events, in further runs.
            isolated: Repeat each kernel alone, with warm caches.
            instructions: Time every instruction of the VM, which `by="instruction"` needs.
            period_ms: Start a run this often.
        """
        options = {
            "runs": runs,
            "counters": counters,
            "isolated": isolated,
            "instructions": instructions,
            "period_ms": period_ms,
            **self._take_options("profile", inputs),
        }
        named = self._name_inputs(values, inputs)
        return Profile(self._call(lambda: self._module.profile(options), named))

    def memory(self) -> Report:
        """The memory plan or, on the VM, the high-water marks of one run."""
        if (self._executor_name or self.lib.executor) == "graph":
            return self.lib.memory(threads=self._threads)
        return Report(self._call(self._module.measured_memory))

    def debug_get_output(self, name: str) -> NDArray[Any]:
        """Run on the current inputs, and return the tensor, or the layer's output, with this name.

        It comes in ONNX's layout. One that was fused away comes from an unfused compilation.
        """
        return self._call(lambda: self._module.debug_get_output(name))

    def compare(
        self, against: str | os.PathLike[str] | None = None, *, tolerance: float | None = None
    ) -> Report:
        """The error of each layer against the reference kernels, another model or a dump folder.

        The report has a `failure` if an error exceeds `tolerance`, as a share of the tensor's
        largest value.
        """
        path = os.fsencode(against or "")
        return Report(self._call(lambda: self._module.compare(path, tolerance)))

    def _take_options(self, kind: _options.Kind, keywords: dict[str, Any]) -> dict[str, Any]:
        """Remove the options from among the inputs.

        An input wins over an option of its name, so that a new option breaks no script.
        """
        given = [name for name in _options.names(kind) if name in keywords]
        return {name: keywords.pop(name) for name in given if name not in self._inputs}

    def _name_inputs(
        self, values: Sequence[ArrayLike], inputs: Mapping[str, ArrayLike]
    ) -> dict[str, ArrayLike]:
        if len(values) > len(self.lib.inputs):
            raise InvalidError(f"the model has {len(self.lib.inputs)} inputs, not {len(values)}")
        named = {port.name: value for port, value in zip(self.lib.inputs, values, strict=False)}
        if twice := named.keys() & inputs.keys():
            raise InvalidError(f"the input '{min(twice)}' is given both by position and by name")
        return {**named, **inputs}

    def _run(self) -> None:
        if self.dump_root is None:
            self._module.run()
        else:
            self._module.run_and_dump(os.fsencode(self.dump_root), self.dump_tvm_files)

    def _results(self) -> list[NDArray[Any]]:
        self._run()
        return [self._module.get_output(index) for index in range(len(self.lib.outputs))]

    def _call(
        self, work: Callable[[], _Result], inputs: Mapping[Any, ArrayLike] | None = None
    ) -> _Result:
        """Set the inputs and do the work in one turn, then warn the public method's caller."""
        with self._lock:
            self._module.set_timeout(self.timeout or 0.0)
            for key, value in (inputs or {}).items():
                port = self.lib.inputs[self._inputs[key]]
                self._module.set_input(port.name, as_input_array(value, port))
            result = work()
            notes = self._module.take_notes()
        for note in notes:
            warnings.warn(note, Note, stacklevel=3)
        return result


class GraphModule(Executor):
    """Runs a library on the executor that the compiler chose for it."""

    def run(self, /, **inputs: ArrayLike) -> None:
        """Set the given inputs and run once. `get_output` then has the results."""
        self._call(self._run, inputs)

    def run_individual(
        self, number: int = 10, repeat: int = 1, min_repeat_ms: float = 0
    ) -> list[list[float]]:
        """Time each kernel alone, with warm caches.

        Returns seconds as `[node][repeat]`, for the nodes of `lib.get_graph_json()`. Inputs,
        weights and aliases take 0. `profile(isolated=True)` has the same times, with names.
        """
        if repeat < 1:
            raise InvalidError(f"repeat is {repeat}, and must be at least 1")
        nodes = json.loads(self.lib.get_graph_json())["nodes"]
        options = {"isolated": True, "runs": 1, "number": number, "min_repeat_ms": min_repeat_ms}
        profiles = self._call(lambda: [self._module.profile(options) for _ in range(repeat)])
        samples = [
            {row["name"]: row["time_us"] * 1e-6 for row in Profile(profile).to_dict()["rows"]}
            for profile in profiles
        ]
        return [
            [0.0 if node["op"] == "null" else sample.get(node["name"], 0.0) for sample in samples]
            for node in nodes
        ]


class VirtualMachine(Executor):
    """Runs any library on the VM, which handles run-time shapes and control flow."""

    _executor_name = "vm"

    def run(self, /, *values: ArrayLike, **inputs: ArrayLike) -> list[NDArray[Any]]:
        """Set the inputs given by position or name, run once, and return every output."""
        return self._call(self._results, self._name_inputs(values, inputs))
