# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Builds the debug kernel: Debian's Linux 6.12 source with the checkers on."""

from pathlib import Path

from . import cache, linux_source
from .report import Command, run_logged, say

CONFIGS = cache.CHECKOUT / "scripts" / "configs"
FRAGMENTS = [CONFIGS / f"{name}.config" for name in ("lab", "tests", "debug")]
RECIPE = cache.PACKAGE / "root" / "build-debug-kernel.sh"


def settings(config: Path) -> list[str]:
    return [line for line in config.read_text().splitlines() if line.startswith("CONFIG_")]


def tree() -> Path:
    """The built tree, cut down to what booting it and building modules need."""
    wanted = sorted({line for fragment in FRAGMENTS for line in settings(fragment)})

    def build(path: Path) -> None:
        say("building the debug kernel (once: 10 to 20 minutes on two cores)")
        (path / "wanted.config").write_text("\n".join(wanted) + "\n")
        command: Command = ["nice", "sh", RECIPE, linux_source.archive()]
        run_logged("building the debug kernel", command, cache.CACHE / "debug-kernel.log", path)

    return cache.entry("debug-kernel", [RECIPE.read_text(), *wanted], build, resumes=True)
