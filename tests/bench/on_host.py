# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Figures that need no guest: memcpy, and the native programs of this directory."""

import ctypes
import functools
import json
import re
import subprocess
import time

from figures import MIB, OnHost, Samples, repeated
from nohca_lab import builds


def memcpy_gbits() -> Samples:
    """The C library's, on 1 MiB. Each sample is the best of four: a busy host must not flatter the adapter."""
    source, target = ctypes.create_string_buffer(b"x" * MIB), ctypes.create_string_buffer(MIB)
    copies = 1000

    def gbits() -> float:
        started = time.perf_counter()
        for _ in range(copies):
            ctypes.memmove(target, source, MIB)
        return copies * MIB * 8 / (time.perf_counter() - started) / 1e9

    return repeated(lambda: max(repeated(gbits, 4)))


@functools.cache
def _program(name: str) -> str:
    builds.user_space([f"nohca-bench-{name}"])
    return str(builds.USER / f"bin/nohca-bench-{name}")


@functools.cache
def _figures(program: str, *arguments: str) -> dict[str, Samples]:
    return json.loads(subprocess.check_output([_program(program), *arguments]))


def native(name: str, scale: float = 1) -> OnHost:
    return OnHost(lambda: [scale * sample for sample in _figures("native")[name]])


def between_servers(which: str, name: str) -> OnHost:
    return OnHost(lambda: _figures("servers", which)[name])


def instructions_per_write(batch: int, within: str = "main") -> OnHost:
    """By callgrind, which counts the same each time. The difference between two runs leaves the set-up out."""
    posts = 2000

    def count(made: int) -> int:
        command = ["valgrind", "--tool=callgrind", "--callgrind-out-file=/dev/null", f"--toggle-collect={within}"]
        command += [_program("native"), str(batch), str(made)]
        report = subprocess.run(command, check=True, capture_output=True, text=True).stderr
        return int(re.findall(r"Collected : (\d+)", report)[0])

    return OnHost(lambda: [(count(2 * posts) - count(posts)) / (posts * batch)])
