"""A command line for each kind of report, and for each shape that one can take."""

import numpy as np

from profiled_models import save_if_in_loop, save_nested_net
from quantized_twin import save_quantized_twin
from support import node, random_array, save_model, value

# By name: the words, and the exit status. The name starts with the report's kind.
COMMANDS = {
    "profile_graph": ("profile net.onnx --threads 1 --runs 5 --counters", 0),
    "profile_grouped": ("profile net.onnx --threads 1 --runs 5 --by op --top 2", 0),
    "profile_isolated": ("profile net.onnx --threads 1 --runs 3 --isolated", 0),
    "profile_instructions": ("profile small.onnx --shape x=2x3 --runs 5 --by instruction", 0),
    "profile_opencl": ("profile net.onnx --threads 1 --runs 3 --device opencl", 0),
    "bench": ("bench net.onnx --threads 1 --repeat 5 --number 2", 0),
    "memory_planned": ("memory net.onnx --threads 1 --memory-budget 96KiB", 0),
    "memory_measured": ("memory loop.onnx --threads 1", 0),
    "memory_opencl": ("memory net.onnx --threads 1 --device opencl", 0),
    "inspect_static": ("inspect net.onnx", 0),
    "inspect_open": ("inspect small.onnx", 0),
    "inspect_unsupported": ("inspect unknown.onnx", 3),
    "compare_passed": ("compare net.onnx --threads 1", 0),
    "compare_departed": ("compare net.onnx --threads 1 --tolerance 0", 1),
    "compare_quantized": ("compare int8.onnx --threads 1 --against net.onnx", 0),
    "compare_nonfinite": ("compare small.onnx --input x=negative.npy", 1),
    "run": ("run small.onnx --input x=negative.npy --output-dir outputs", 0),
    "plan_fits": ("plan buffers.csv", 0),
    "plan_impossible": ("plan buffers.csv --capacity 16", 1),
    "diff": ("diff old.json new.json --fail-above 5%", 1),
}

# The profiles that the diff reads.
PREPARATION = [
    "profile net.onnx --threads 1 --runs 5 -o old.json",
    "profile large.onnx --threads 1 --runs 5 -o new.json",
]


def save_command_inputs(folder):
    net = save_nested_net(folder / "net.onnx")
    save_nested_net(folder / "large.onnx", second_kernel=3, size=48)
    save_quantized_twin(net, folder / "int8.onnx", random_array(2, 1, 3, 32, 32))
    save_if_in_loop(folder / "loop.onnx")
    ports = [value("x", ["batch", 3])], [value("y", ["batch", 3])]
    save_model(folder / "small.onnx", [node("Log", "x", "y", "=層/Log")], *ports)
    save_model(folder / "unknown.onnx", [node("NoSuchOperator", "x", "y", "odd")], *ports)
    np.save(folder / "negative.npy", np.array([[-1, 0.5, 2], [0, 3, 4]], np.float32))
    (folder / "buffers.csv").write_text(
        'id,lower,upper,size,alignment,gaps\n"a,1",0,9,10,,3-6\nb,3,6,10,,\nc,0,9,12,8,\n'
    )
