"""Sequences and optionals: resolved while compiling where they can be, and else run on the VM."""

import numpy as np
import pytest

import lamina
from checking import check_model
from control_flow_models import parse_model, save_model
from support import input_flags, oracle, random_array, run_outputs

X = random_array(6, 8)
NUMBERS = """
  zero = Constant<value = int64 {0}>()
  one = Constant<value = int64 {1}>()
  two = Constant<value = int64 {2}>()
  last = Constant<value = int64 {-1}>()
"""

KNOWN = {
    "split and pick": """
      rows = SplitToSequence<keepdims = 0>(x)
      a = SequenceAt(rows, zero)
      b = SequenceAt(rows, last)
      y = Mul(a, b)""",
    "unbind as PyTorch writes it": """
      rows = SplitToSequence<keepdims = 0>(x, one)
      y = ConcatFromSequence<axis = -1, new_axis = 1>(rows)""",
    "uneven pieces": """
      three = Constant<value = int64 {3}>()
      pieces = SplitToSequence<axis = -1>(x, three)
      fewer = SequenceErase(pieces, one)
      more = SequenceInsert(fewer, x, last)
      y = ConcatFromSequence<axis = 1>(more)""",
    "stack": """
      nothing = SequenceEmpty()
      a = SequenceInsert(nothing, x)
      minus = Neg(x)
      b = SequenceInsert(a, minus, zero)
      same = Identity(b)
      y = ConcatFromSequence<axis = -1, new_axis = 1>(same)""",
    "map": """
      pieces = SplitToSequence(x, two)
      mapped, copies = SequenceMap<body = each (float[A, 8] piece, int64 k)
                                    => (float[A, 8] r, float[A, 8] c) {
        factor = Cast<to = 1>(k)
        r = Mul(piece, factor)
        c = Identity(piece)
      }>(pieces, two)
      y = ConcatFromSequence<axis = 1>(mapped)""",
    "optional": """
      maybe = Optional(x)
      has = OptionalHasElement(maybe)
      y = If<then_branch = yes () => (float[6, 8] a) { a = OptionalGetElement(maybe) },
             else_branch = no () => (float[6, 8] b) { b = Neg(x) }>(has)""",
}


def model_of(folder, body, inputs="float[6, 8] x"):
    return save_model(folder, "model", f"main ({inputs}) => (float[] y) {{{NUMBERS}{body}}}")


@pytest.mark.parametrize("name", KNOWN)
def test_known_sequences_leave_a_static_model(tmp_path, name):
    assert check_model(model_of(tmp_path, KNOWN[name]), tmp_path, {"x": X})["executor"] == "graph"


@pytest.mark.parametrize("name", KNOWN)
def test_the_same_with_open_shapes(tmp_path, name):
    path = model_of(tmp_path, KNOWN[name], "float[N, C] x")
    check_model(path, tmp_path, {"x": X}, "--executor", "vm")


GROWN = """
  nothing = SequenceEmpty()
  pieces, sums = Loop<body = step (int64 i, bool more, seq(float[A, 8]) before)
                          => (bool again, seq(float[A, 8]) after, float[1, 1] sum) {
    end = Add(i, one)
    axes = Constant<value = int64[1] {0}>()
    ends = Unsqueeze(end, axes)
    piece = Slice(x, axes, ends)
    sum = ReduceSum(piece)
    %s
    again = Identity(more)
  }>(n, "", nothing)
"""
AT_RUN_TIME = {
    "append": GROWN % "after = SequenceInsert(before, piece)"
    + "y = ConcatFromSequence<axis = 0>(pieces)",
    "prepend and read": GROWN % "after = SequenceInsert(before, piece, zero)"
    + "y = SequenceAt(pieces, one)",
    "stacked beside it": GROWN % "after = SequenceInsert(before, piece)" + "y = Identity(sums)",
    # Two appends to one sequence must not write to the same place.
    "fork": GROWN
    % """minus = Neg(piece)
      kept = SequenceInsert(before, piece)
      other = SequenceInsert(before, minus)
      from_other = SequenceAt(other, last)
      after = SequenceInsert(kept, from_other)"""
    + "y = ConcatFromSequence<axis = 0>(pieces)",
    "window": GROWN
    % """longer = SequenceInsert(before, piece)
      length = SequenceLength(longer)
      full = Greater(length, two)
      after = If<then_branch = cut () => (seq(float[A, 8]) a) { a = SequenceErase(longer, zero) },
                 else_branch = keep () => (seq(float[A, 8]) b) { b = Identity(longer) }>(full)"""
    + "y = ConcatFromSequence<axis = 0>(pieces)",
    "nested loops": GROWN
    % """after = Loop<body = inner (int64 j, bool go, seq(float[A, 8]) s)
                               => (bool on, seq(float[A, 8]) t) {
        t = SequenceInsert(s, piece)
        on = Identity(go)
      }>(i, "", before)"""
    + "y = ConcatFromSequence<axis = 0>(pieces)",
    "map in a loop": GROWN
    % """longer = SequenceInsert(before, piece)
      after = SequenceMap<body = each (float[A, 8] e) => (float[A, 8] r) { r = Neg(e) }>(longer)"""
    + "y = ConcatFromSequence<axis = 0>(pieces)",
    "position from an input": """
      rows = SplitToSequence<axis = 1, keepdims = 0>(x)
      y = SequenceAt(rows, n)""",
    "unbind and pick": """
      rows = SplitToSequence<axis = 1, keepdims = 0>(x, one)
      y = SequenceAt(rows, n)""",
    "unbind by a computed length": """
      length = Min(n, one)
      rows = SplitToSequence<keepdims = 0>(x, length)
      y = SequenceAt(rows, last)""",
    "optional from a branch": """
      large = Greater(n, two)
      maybe = If<then_branch = yes () => (optional(float[6, 8]) a) { a = Optional(x) },
                 else_branch = no () => (optional(float[6, 8]) b) {
                   b = Optional<type = float[6, 8]>()
                 }>(large)
      has = OptionalHasElement(maybe)
      y = If<then_branch = get () => (float[6, 8] c) { c = OptionalGetElement(maybe) },
             else_branch = other () => (float[6, 8] d) { d = Neg(x) }>(has)""",
}


@pytest.mark.parametrize("name", AT_RUN_TIME)
def test_sequences_at_run_time(tmp_path, name):
    path = model_of(tmp_path, AT_RUN_TIME[name], "float[6, 8] x, int64 n")
    check_model(path, tmp_path, {"x": X, "n": np.array(5)})
    vm = lamina.VirtualMachine(lamina.build(path), threads=1)
    for n in 2, 6, 3:
        inputs = {"x": X, "n": np.array(n)}
        np.testing.assert_allclose(vm.run(**inputs)[0], oracle(path, inputs)["y"], atol=1e-5)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (
            "s = SequenceConstruct(x, x)\n y = SequenceAt(s, two)",
            "position 2 is outside a sequence of 2",
        ),
        (
            "s = SequenceConstruct(x)\n t = SequenceErase(s, one)\n y = SequenceAt(t, zero)",
            "position 1 is outside a sequence of 1",
        ),
        ("s = SequenceEmpty()\n y = ConcatFromSequence<axis = 0>(s)", "sequence is empty"),
        ("o = Optional<type = float[6, 8]>()\n y = OptionalGetElement(o)", "holds nothing"),
        ("s = SequenceConstruct(x)\n y = Neg(s)", "'s' must be a tensor"),
        ("y = SequenceAt(x, zero)", "'x' must be a sequence"),
        (
            "s = SequenceConstruct(x, one)\n y = SequenceAt(s, zero)",
            "is float32, but 'one' is int64",
        ),
    ],
)
def test_misuse_is_an_error(tmp_path, body, words):
    with pytest.raises(lamina.InvalidError, match=words):
        lamina.VirtualMachine(lamina.build(model_of(tmp_path, body)), threads=1).run(X)


def test_a_branch_that_cannot_run_fails_only_if_taken(tmp_path):
    body = """
      shape = Constant<value = int64[1] {5}>()
      s = If<then_branch = bad () => (seq(float[]) a) { r = Reshape(x, shape)
                                                        a = SequenceConstruct(r) },
             else_branch = good () => (seq(float[]) b) { b = SequenceConstruct(x, x) }>(c)
      y = SequenceAt(s, last)"""
    vm = lamina.VirtualMachine(lamina.build(model_of(tmp_path, body, "float[6, 8] x, bool c")))
    np.testing.assert_array_equal(vm.run(X, False)[0], X)
    with pytest.raises(lamina.InvalidError, match="Reshape"):
        vm.run(X, True)


APPEND = """
main (seq(float16[N]) before, optional(float16[2]) extra)
    => (seq(float16[N]) after, optional(float16[2]) same) {
  has = OptionalHasElement(extra)
  after = If<then_branch = yes () => (seq(float16[N]) a) { e = OptionalGetElement(extra)
                                                           a = local.Append(before, e) },
             else_branch = no () => (seq(float16[N]) b) { b = Identity(before) }>(has)
  same = Identity(extra)
}
<domain: "local", opset_import: ["": 18]>
Append (list, item) => (longer) { longer = SequenceInsert(list, item) }
"""


def test_python_takes_and_gives_lists_and_none(tmp_path):
    lamina.build(parse_model(APPEND)).export_library(tmp_path / "append.lam")
    assert (tmp_path / "append.lam").read_bytes()[8] == 2  # The format.
    lib = lamina.load_module(tmp_path / "append.lam")
    assert [port.name for port in lib.inputs] == ["before", "extra"]
    vm = lamina.VirtualMachine(lib, threads=1)
    assert vm.run([]) == [[], None]
    after, same = vm.run([[1, 2, 3], []], [4, 5])
    assert [element.tolist() for element in after] == [[1, 2, 3], [], [4, 5]]
    assert same.dtype == np.float16
    assert len(vm.run(extra=None)[0]) == 2
    with pytest.raises(lamina.InvalidError, match=r"element 0 has the shape 1x1, and must have \?"):
        vm.run([[[1]]])

    vm.set_input(before=[], extra=[6, 7])
    vm.carry("after", "before")
    assert [len(vm.run()[0]) for _ in range(3)] == [1, 2, 3]


def test_the_command_has_a_file_for_each_part(tmp_path):
    path = save_model(tmp_path, "append", APPEND)
    given = {"before": np.float16([1, 2, 3]), "before:shapes": np.array([[1], [2]])}
    values, _, shapes, present = run_outputs(path, tmp_path, *input_flags(tmp_path, given))
    assert (values.tolist(), shapes.tolist(), bool(present)) == ([1, 2, 3], [[1], [2]], False)
    given["extra"] = np.float16([4, 5])
    values, same, shapes, present = run_outputs(path, tmp_path, *input_flags(tmp_path, given))
    assert (values.tolist(), same.tolist(), bool(present)) == ([1, 2, 3, 4, 5], [4, 5], True)
    assert shapes.tolist() == [[1], [2], [2]]


@pytest.mark.parametrize(
    ("element", "shapes"),
    [("float[2, 3]", [[2, 3]]), ("float[1, 3, H, W]", [[1, 3, 224, 224]]), ("int64", [[]])],
)
def test_a_seeded_sequence_has_one_element(tmp_path, element, shapes):
    text = f"main (seq({element}) x) => (seq({element}) y) {{ y = Identity(x) }}"
    values, actual = run_outputs(save_model(tmp_path, "same", text), tmp_path)
    assert actual.tolist() == shapes
    assert values.size == np.prod(shapes)
