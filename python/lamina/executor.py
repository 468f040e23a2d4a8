"""Running, timing and looking inside a compiled model."""

import json
import os
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamina import _core, _options, nd
from lamina._arrays import PortIndex, as_input_array
from lamina._ports import Port, group_ports, variable_ports
from lamina._turns import Turns
from lamina.device import Device, _main_device, cpu
from lamina.errors import InvalidError, Note
from lamina.library import Library, PlacedLibrary
from lamina.report import BenchmarkResult, Profile, Report, _latency_us

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Result = TypeVar("_Result")

# As `benchmark` takes them by position.
_BENCH_ORDER = (
    "repeat",
    "number",
    "min_repeat_ms",
    "limit_zero_time_iterations",
    "end_to_end",
    "cooldown_interval_ms",
    "repeats_to_cooldown",
)
_TVM_BENCH_DEFAULTS = {"repeat": 5, "number": 5}


def _check_function(name: object) -> None:
    if name not in ("run", "main"):
        raise InvalidError(f"a model's only function is 'run', or 'main', not {name!r}")


class _Outputs(list[nd.NDArray]):
    """TVM's VM returns a lone output itself, so a list of one answers for it."""

    def numpy(self) -> NDArray[Any]:
        if len(self) != 1:
            raise InvalidError(f"the model has {len(self)} outputs; choose one by its index")
        return self[0].numpy()

    asnumpy = numpy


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
        lib: Library | PlacedLibrary,
        device: Device | Sequence[Device] | None = None,
        dump_root: str | os.PathLike[str] | None = None,
        *,
        dump_tvm_files: bool = False,
        timeout: float | None = None,
        **options: "Unpack[_options.ModuleArguments]",
    ) -> None:
        if isinstance(lib, PlacedLibrary):
            device = device or lib.device
            lib = lib.lib
        if not isinstance(lib, Library):
            raise TypeError(f"lib comes from lamina.build or load_module, not {type(lib).__name__}")
        self.device = _main_device(device) or cpu()
        self.lib = lib._for_device(self.device)
        self.dump_root = dump_root
        self.dump_tvm_files = dump_tvm_files
        self.timeout = self.device._timeout if timeout is None else timeout
        cores = options.get("cores")
        pinned = 0 if cores is None else len(cores)
        self._threads = options.get("threads") or pinned or self.device.threads
        self._executor_name = options.get("executor") or self._executor_name
        program = self.lib._program
        self._input_ports = group_ports(program.inputs())
        self._output_ports = group_ports(program.outputs())
        self._inputs = PortIndex(self.lib.inputs, "input", [p.alias for p in self._input_ports])
        self._outputs = PortIndex(self.lib.outputs, "output", [p.alias for p in self._output_ports])
        optional = group_ports(program.inputs_with_defaults()) + variable_ports(program.inputs())
        self._defaults = {port.info.name: port for port in optional}
        self._given: dict[str, NDArray[Any]] = {}
        self._turns = Turns()
        self._module = _core.Module(
            self.lib._program,
            self.device._machine,
            {**options, "executor": self._executor_name, "timeout": self.timeout},
        )

    def get_num_inputs(self) -> int:
        return len(self.lib.inputs)

    def get_num_outputs(self) -> int:
        return len(self.lib.outputs)

    def get_input_index(self, name: str) -> int:
        """The input's position, or -1."""
        return self._inputs.get(name, -1)

    def get_output_index(self, name: str) -> int:
        """The output's position, or -1."""
        return self._outputs.get(name, -1)

    def get_input_info(self) -> tuple[dict[str, Any], dict[str, str]]:
        """The shapes and the types of the inputs, by name."""
        ports = self.lib.inputs
        return {p.name: p.shape for p in ports}, {p.name: p.dtype.name for p in ports}

    def set_input(self, key: str | int | None = None, value: Any = None, /, **inputs: Any) -> None:
        """Set an input by name or index, or several by keyword.

        A dense array of the input's type is not copied: every later run reads it in place.
        A sequence is a list of arrays, a map a dict, and an empty optional None. The first value
        for an input whose default was compiled in has the model compiled again.
        """
        spelled_out = self._take_keywords(("key", "value"), inputs)
        key, value = spelled_out.get("key", key), spelled_out.get("value", value)
        empties = value is None and key in self._inputs and self._input_port(key).is_optional
        if (key is None) != (value is None) and not empties:
            raise TypeError("set_input takes a name and a value, or keywords")
        named: dict[Any, ArrayLike] = inputs if key is None else {key: value, **inputs}
        self._call(lambda: None, named)

    def get_input(self, key: str | int, out: NDArray[Any] | None = None) -> nd.NDArray:
        """The array that runs read for an input, so writing to it sets the input.

        An input that was never set becomes zeros, if its shape is fixed.
        """
        port = self._input_port(key).info
        if port.name not in self._given:
            sizes = [size for size in port.shape or () if isinstance(size, int)]
            if port.shape is None or len(sizes) != len(port.shape):
                raise InvalidError(f"the input '{port.name}' has no fixed shape, and was not set")
            self.set_input(key, np.zeros(sizes, port.dtype))
        return nd.as_result(self._given[port.name], out)

    def load_params(self, params: bytes | bytearray) -> None:
        """Accept what `save_param_dict(lib.get_params())` gives. The weights are in the library."""
        if bytes(params):
            raise InvalidError("a library holds its own weights, so it cannot load those of TVM")

    def set_input_sequence(self, key: str | int, slices: ArrayLike) -> None:
        """Give each run the next slice of the first axis.

        After the last, the sequence and any carried state start again.
        """
        port = self._input_port(key).info
        self._call(lambda: self._module.set_input_sequence(port.name, as_input_array(slices, port)))

    def carry(self, output: str, input: str) -> None:
        """Feed each run's `output` to the next run's `input`, which starts as zeros unless set."""
        self._call(lambda: self._module.carry(output, input))

    def get_state(self, name: str) -> NDArray[Any]:
        """A copy of a state, by its input's name: what the last run left, or its first value."""
        return self._call(lambda: self._module.get_state(name))

    def set_state(self, name: str, value: ArrayLike) -> None:
        """Have the next run start from a copy of `value`."""
        port = self._input_port(name).info
        self._call(lambda: self._module.set_state(port.name, as_input_array(value, port)))

    def reset_state(self) -> None:
        """Return every state to zeros, or to its input's default, and start sequences again."""
        self._call(self._module.reset_state)

    def get_output(self, key: str | int, out: NDArray[Any] | None = None) -> Any:
        """An output of the last run, by index or name, in a new array or else in `out`.

        Later runs leave the array alone. A sequence is a list of arrays, ZipMap's result a list of
        dicts, and an empty optional None.
        """
        with self._turns.lock:
            return self._output_ports[self._outputs[key]].result(self._module, out)

    @overload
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
        max_latency: str | float | None = None,
        **inputs: ArrayLike,
    ) -> BenchmarkResult: ...

    @overload
    def benchmark(self, /, device: Device, *values: Any, **keywords: Any) -> BenchmarkResult: ...

    @_options.takes_options("bench")
    def benchmark(self, /, *values: Any, **inputs: Any) -> BenchmarkResult:
        """Time the whole model. Inputs that were never set get seeded data.

        By position, it takes repeat, number, min_repeat_ms, limit_zero_time_iterations, end_to_end,
        cooldown_interval_ms and repeats_to_cooldown. As in TVM, the module's device and `func_name`
        may come first, and then `repeat` and `number` default to 5.

        With `max_latency`, such as "10ms", the result has a `failure` if the median is over it.
        """
        limit_us = self._take_latency_limit(inputs)
        options = {
            name: inputs.pop(name) for name in (*_BENCH_ORDER, "period_ms") if name in inputs
        }
        options |= self._take_keywords(_options.names("bench"), inputs)
        _check_function(self._take_keywords(["func_name"], inputs).get("func_name", "run"))
        if isinstance(inputs.get("device"), Device):
            values = (inputs.pop("device"), *values)
        defaults = {}
        if values and isinstance(values[0], Device):
            self._check_device(values[0])
            values, inputs = self._after_tvms_device(values[1:], inputs)
            defaults = _TVM_BENCH_DEFAULTS
        if len(values) > len(_BENCH_ORDER):
            raise TypeError(f"benchmark takes at most {len(_BENCH_ORDER)} options by position")
        placed = dict(zip(_BENCH_ORDER, values, strict=False))
        if twice := placed.keys() & options.keys():
            raise TypeError(f"benchmark got multiple values for argument '{min(twice)}'")
        options = defaults | placed | options
        samples_us, final_number = self._call(lambda: self._module.benchmark(options), inputs)
        result = BenchmarkResult(tuple(sample * 1e-6 for sample in samples_us), final_number)
        if limit_us is None or result.median * 1e6 <= limit_us:
            return result
        median, limit = f"{result.median * 1e3:.4g} ms", f"{limit_us / 1e3:.4g} ms"
        return replace(
            result, failure=f"the median latency of {median} is over the limit of {limit}"
        )

    @property
    def module(self) -> "Executor":
        """Itself, for TVM's `module.module.time_evaluator`."""
        return self

    def time_evaluator(
        self, func_name: str, dev: Device, number: int = 10, repeat: int = 1, **options: Any
    ) -> Callable[[], BenchmarkResult]:
        """A function that calls `benchmark` with these options."""
        _check_function(func_name)
        return lambda: self.benchmark(dev, number=number, repeat=repeat, **options)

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
        **inputs: Any,
    ) -> Profile:
        """Time and memory, layer by layer. Inputs that were never set get seeded data.

        Args:
            runs: Profiled runs. By default, as many as fit in about two seconds.
            counters: Also count hardware events, in further runs.
            isolated: Repeat each kernel alone, with warm caches.
            instructions: Time every instruction of the VM, which `by="instruction"` needs.
            period_ms: Start a run this often.
            max_latency: Such as "10ms". The profile has a `failure` if the median is over it.

        TVM's `func_name` is accepted, and any `collectors` mean `counters=True`.
        """
        limit_us = self._take_latency_limit(inputs)
        as_in_tvm = self._take_keywords(("func_name", "collectors"), inputs)
        _check_function(as_in_tvm.get("func_name", "main"))
        options = {
            "runs": runs,
            "counters": counters or bool(as_in_tvm.get("collectors")),
            "isolated": isolated,
            "instructions": instructions,
            "period_ms": period_ms,
            **self._take_keywords(_options.names("profile"), inputs),
        }
        named = self._name_inputs(values, inputs)
        report = self._call(lambda: self._module.profile(options), named)
        return Profile(report if limit_us is None else _core.check_latency(report, limit_us))

    def memory(self) -> Report:
        """The memory plan or, on the VM without one, the high-water marks of one run."""
        if (self._executor_name or self.lib.executor) == "graph":
            return self.lib.memory(threads=self._threads)
        return Report(self._call(self._module.measured_memory))

    def debug_get_output(self, name: str | int, out: NDArray[Any] | None = None) -> nd.NDArray:
        """Run on the current inputs, and return the tensor, or the layer's output, with this name.

        It comes in ONNX's layout. One that was fused away comes from an unfused compilation. A
        number is the index of a node in `lib.get_graph_json()`.
        """
        layer = name if isinstance(name, str) else self._graph_node(name)["name"]
        return nd.as_result(self._call(lambda: self._module.debug_get_output(layer)), out)

    def compare(
        self, against: str | os.PathLike[str] | None = None, *, tolerance: float | None = None
    ) -> Report:
        """The error of each layer against the reference kernels, another model or a dump folder.

        The report has a `failure` if an error exceeds `tolerance`, as a share of the tensor's
        largest value.
        """
        path = os.fsencode(against or "")
        return Report(self._call(lambda: self._module.compare(path, tolerance)))

    def _take_keywords(self, names: Iterable[str], keywords: dict[str, Any]) -> dict[str, Any]:
        """Remove these arguments from among the inputs.

        An input wins over an argument of its name, so that a new argument breaks no script.
        """
        return {n: keywords.pop(n) for n in names if n in keywords and n not in self._inputs}

    def _take_latency_limit(self, keywords: dict[str, Any]) -> float | None:
        return _latency_us(self._take_keywords(["max_latency"], keywords).get("max_latency"))

    def _input_port(self, key: Any) -> Port:
        return self._defaults.get(key) or self._input_ports[self._inputs[key]]

    def _check_device(self, device: Device) -> None:
        if device != self.device:
            raise InvalidError(f"the module is on {self.device}, not {device}")

    def _after_tvms_device(
        self, values: tuple[Any, ...], inputs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Of what follows the device in a call of `benchmark`: the options, and the inputs."""
        if values:
            _check_function(values[0])
        return values[1:], inputs

    def _graph_node(self, index: int) -> dict[str, Any]:
        nodes: list[dict[str, Any]] = json.loads(self.lib.get_graph_json())["nodes"]
        if not 0 <= index < len(nodes):
            raise InvalidError(f"there is no node {index}; the graph has {len(nodes)}")
        return nodes[index]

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

    def _results(self) -> _Outputs:
        self._run()
        return self._all_outputs()

    def _all_outputs(self) -> _Outputs:
        return _Outputs(port.result(self._module) for port in self._output_ports)

    def _call(
        self, work: Callable[[], _Result], inputs: Mapping[Any, ArrayLike] | None = None
    ) -> _Result:
        """Set the inputs and do the work in one turn, then warn the public method's caller."""
        with self._turns.lock:
            self._module.set_timeout(self.timeout or 0.0)
            for key, value in (inputs or {}).items():
                for name, array in self._input_port(key).arrays(value):
                    self._module.set_input(name, array)
                    self._given[name] = array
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
        self,
        number: int = 10,
        repeat: int = 1,
        min_repeat_ms: float = 0,
        limit_zero_time_iterations: int = 100,
        cooldown_interval_ms: float = 0,
        repeats_to_cooldown: int = 1,
    ) -> list[list[float]]:
        """Time each kernel alone, with warm caches.

        Returns seconds as `[node][repeat]`, for the nodes of `lib.get_graph_json()`. Inputs,
        weights and aliases take 0. `profile(isolated=True)` has the same times, with names.
        `limit_zero_time_iterations` is accepted for TVM's sake, since no sample is taken again.
        """
        if repeat < 1:
            raise InvalidError(f"repeat is {repeat}, and must be at least 1")
        nodes = json.loads(self.lib.get_graph_json())["nodes"]
        options = {"isolated": True, "runs": 1, "number": number, "min_repeat_ms": min_repeat_ms}
        profiles = []
        for sample in range(repeat):
            profiles.append(self._call(lambda: self._module.profile(options)))
            if sample % max(repeats_to_cooldown, 1) == 0:
                time.sleep(cooldown_interval_ms / 1e3)
        samples = [
            {row["name"]: row["time_us"] * 1e-6 for row in Profile(profile).to_dict()["rows"]}
            for profile in profiles
        ]
        return [
            [0.0 if node["op"] == "null" else sample.get(node["name"], 0.0) for sample in samples]
            for node in nodes
        ]

    def run_individual_node(
        self, index: int, number: int = 10, repeat: int = 1, *timing: Any, **keywords: Any
    ) -> BenchmarkResult:
        """The times that `run_individual` gives for one node."""
        self._graph_node(index)
        seconds = self.run_individual(number, repeat, *timing, **keywords)[index]
        return BenchmarkResult(tuple(seconds), number)


class VirtualMachine(Executor):
    """Runs any library on the VM, which handles run-time shapes and control flow."""

    _executor_name = "vm"

    def run(self, /, *values: ArrayLike, **inputs: ArrayLike) -> _Outputs:
        """Set the inputs given by position or name, run once, and return every output."""
        return self._call(self._results, self._name_inputs(values, inputs))

    def invoke(self, func_name: str, /, *values: ArrayLike, **inputs: ArrayLike) -> _Outputs:
        """TVM's name for `run`."""
        _check_function(func_name)
        return self._call(self._results, self._name_inputs(values, inputs))

    def invoke_stateful(self, func_name: str, /, *values: ArrayLike, **inputs: ArrayLike) -> None:
        """Run once. `get_outputs` then has the results."""
        _check_function(func_name)
        self._call(self._run, self._name_inputs(values, inputs))

    def get_outputs(self) -> _Outputs:
        """Every output of the last run."""
        return self._call(self._all_outputs)

    def set_input(self, key: str | int | None = None, /, *values: Any, **inputs: ArrayLike) -> None:
        """Set an input by name or index, several by keyword or, after "main", all in order."""
        if key == "main" and key not in self._inputs:
            self._call(lambda: None, self._name_inputs(values, inputs))
        else:
            super().set_input(key, *values, **inputs)

    def _after_tvms_device(
        self, values: tuple[Any, ...], inputs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (), self._name_inputs(values, inputs)
