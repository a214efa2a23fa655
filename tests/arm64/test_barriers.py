# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The compiler gives each barrier the instruction that tests/model/barriers.pml takes it for."""

import subprocess

import pytest
from nohca_lab.cache import CHECKOUT


@pytest.mark.parametrize("statement, instructions", [
    ("word.store(1)", {"stlr"}),
    ("word.load()", {"ldar", "ldapr"}),
    ("store_load_fence()", {"dmb\tosh"}),
    ("index.store(1)", {"stlr"}),
    ("index.load()", {"ldar"}),
])
def test_instruction(statement, instructions):
    source = f"""#include <atomic>
        #include <nohca/base/shared.hpp>
        using namespace nohca;
        void f(Shared<u32>& word, std::atomic<u32>& index) {{ {statement}; }}"""
    command = ["aarch64-linux-gnu-g++", "-std=gnu++23", "-O2", f"-I{CHECKOUT}/include", "-S", "-o-", "-xc++", "-"]
    assembly = subprocess.check_output(command, input=source, text=True).replace(" ", "\t")
    assert any(f"\t{instruction}" in assembly for instruction in instructions), assembly
