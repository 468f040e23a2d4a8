"""A runtime links only the operators and variants that its registry names."""

import subprocess

from support import LAMINA, ROOT

CUT_DOWN = LAMINA.parent / "cut_down_runtime"
STORED = ROOT / "tests/fixtures/format-1"


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_it_runs_its_program_and_names_what_another_needs():
    program = next((STORED / "batched_product").glob("*.lam"))
    assert output_of(CUT_DOWN, program) == "64\n"
    assert "(lamina.Conv) needs an operator" in output_of(
        CUT_DOWN, next((STORED / "winograd").glob("*.lam"))
    )


def test_other_families_are_left_out():
    symbols, all_symbols = (output_of("nm", "--demangle", path) for path in (CUT_DOWN, LAMINA))
    assert "MatMulKernel" in symbols
    for family in ("WinogradKernel", "RecurrentKernel", "QuantizedDenseKernel", "DetectionOps"):
        assert family in all_symbols
        assert family not in symbols
