"""The checker of layers, and the build's own rule, on a small tree with planted faults."""

import subprocess
import sys

import pytest

SOUND_TREE = {
    "CMakeLists.txt": """
        set(lamina_device_folders platform base ops runtime)
        set(lamina_host_folders compiler api cli)""",
    "cmake/Dependencies.cmake": "lamina_header_library(json nlohmann json.hpp a-package)",
    "include/lamina/tensor.h": '#include <vector>\n#include "lamina/error.h"',
    "src/platform/CMakeLists.txt": "lamina_library(platform)",
    "src/platform/io/files.cc": '#include <sys/mman.h>\n#include "platform/result.h"',
    "src/base/CMakeLists.txt": "lamina_library(base DEPENDS platform)",
    "src/ops/CMakeLists.txt": "lamina_library(ops DEPENDS base)",
    "src/runtime/CMakeLists.txt": "# lamina_library(runtime DEPENDS base)\n"
    "lamina_library(runtime DEPENDS ops compiler)",
    "src/runtime/vm.cc": '#include "ops/op.h"\n// #include <unistd.h>',
    "src/compiler/CMakeLists.txt": "lamina_library(compiler DEPENDS\n ops api USES deps::json)",
    "src/compiler/compile.cc": '#include <nlohmann/json.hpp>\n#include "ops/op.h"',
    "src/api/CMakeLists.txt": "lamina_library(api DEPENDS compiler)",
    "src/cli/CMakeLists.txt": "lamina_library(cli DEPENDS base api)",
    "src/cli/main.cc": '#include "base/file.h"\n#include "cli/a.h"\n#include "lamina/tensor.h"',
    "python/bindings/arrays.h": "#include <nanobind/ndarray.h>",
    "python/bindings/core.cc": '#include "arrays.h"\n#include "cli/command.h"',
}


def write_tree(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture
def check(repository, tmp_path):
    def faults(planted):
        write_tree(tmp_path, {**SOUND_TREE, **planted})
        command = [sys.executable, repository / "scripts/check_layers.py", tmp_path]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.stderr == ""
        return done.stdout.splitlines() if done.returncode == 1 else []

    return faults


@pytest.mark.parametrize(
    ("path", "line", "reason"),
    [
        ("src/base/a.cc", '#include "ops/op.h"', "ops comes after base"),
        ("src/compiler/a.h", '#include "api/source.h"', "api comes after compiler"),
        ("src/runtime/deep/a.cc", '#include "base/file.h"', "not among the DEPENDS"),
        ("src/runtime/a.cc", "#include <base/file.h>", "not among the DEPENDS"),
        ("src/runtime/a.cc", '#include "compiler/compile.h"', "nothing of the host half"),
        ("src/ops/a.cc", '#include "ops/../runtime/vm.h"', "without .."),
        ("src/base/a.cc", "#include <unistd.h>", "system headers"),
        ("src/base/a.cc", '  #  include "sys/stat.h"', "system headers"),
        ("src/cli/a.cc", "#include <csignal>", "system headers"),
        ("src/api/a.cc", "#include <nlohmann/json.hpp>", "does not declare"),
        ("src/cli/a.cc", '#include "api/source.h"', "only public headers and base"),
        ("src/cli/a.cc", '#include "platform/result.h"', "only public headers and base"),
        ("python/bindings/a.cc", '#include "cli/output.h"', "only public headers and base"),
        ("python/bindings/a.cc", "#include <unistd.h>", "system headers"),
        ("include/lamina/a.h", '#include "base/file.h"', "only public headers"),
    ],
)
def test_a_forbidden_include_is_the_only_fault(check, path, line, reason):
    [fault] = check({path: f"#pragma once\n{line}\n"})
    assert fault.startswith(f"{path}:2: ") and reason in fault


def test_a_folder_may_hold_32_files(check):
    assert check({f"src/ops/families/{number}.cc": "" for number in range(32)}) == []
    assert check({"src/ops/families/one_more.h": ""}) == [
        "src/ops/families: 33 files, and the most is 32"
    ]


def test_a_folder_must_be_in_one_half(check):
    assert check({"src/stray/a.cc": ""}) == ["src/stray: CMakeLists.txt lists it in neither half"]


def test_the_build_refuses_a_dependency_on_a_later_folder(repository, tmp_path):
    script = f'include("{repository}/cmake/Library.cmake")\nlamina_library(base DEPENDS ops)'
    (tmp_path / "base.cmake").write_text(script)
    done = subprocess.run(["cmake", "-P", tmp_path / "base.cmake"], capture_output=True, text=True)
    assert done.returncode != 0 and "base depends on ops" in done.stderr
