# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Builds siw, the kernel's software iWARP driver, which Debian's kernels leave out. It is a baseline."""

from pathlib import Path

from . import cache, linux_source
from .kernels import Kernel
from .report import Command, LabError, run_logged, say

RECIPE = cache.PACKAGE / "root" / "build-siw.sh"


def module(kernel: Kernel) -> Path:
    if kernel.name != "6.12":
        raise LabError("--adapter siw is built from the source of Linux 6.12; use --kernel 6.12")

    def build(path: Path) -> None:
        say("building siw (once: about a minute)")
        command: Command = ["sh", RECIPE, kernel.headers, linux_source.archive()]
        run_logged("building siw", command, cache.CACHE / "siw.log", path)

    return cache.entry("siw", [RECIPE.read_text(), *kernel.identity], build) / "siw.ko"
