# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The linters, and the files that each one reads."""

import os
import re
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from nohca_lab.cache import CHECKOUT

from . import kernel_c, layers, tidy
from .results import Result, verdict

NOT_SOURCE_DIRECTORIES = {".git", "build", "__pycache__"}


def sources(suffixes: tuple[str, ...], interpreter: str | None = None) -> list[str]:
    """By suffix, or by a script's first line."""
    found = []
    for directory, subdirectories, names in os.walk(CHECKOUT):
        subdirectories[:] = set(subdirectories) - NOT_SOURCE_DIRECTORIES
        for path in (Path(directory, name) for name in names if not name.endswith(".mod.c")):
            if path.suffix in suffixes or (interpreter and not path.suffix and _is_run_by(path, interpreter)):
                found.append(str(path.relative_to(CHECKOUT)))
    return sorted(found)


def _is_run_by(path: Path, interpreter: str) -> bool:
    with path.open("rb") as file:
        return re.match(rf"#!.*\b{interpreter}$".encode(), file.readline(100)) is not None


def _passes(command: list[str], files: list[str]) -> bool:
    return subprocess.run([*command, *files], cwd=CHECKOUT, stdin=subprocess.DEVNULL).returncode == 0


def _c_and_cxx() -> list[str]:
    return sources((".c", ".h", ".cpp", ".hpp"))


def _kernel_c(*suffixes: str) -> list[str]:
    """Headers that C++ includes too follow C++'s style."""
    return [name for name in sources(suffixes) if "/linux/" in name or name.startswith(layers.ABI)]


def _layers_hold() -> bool:
    violations = list(layers.violations(CHECKOUT, _c_and_cxx()))
    print(*violations, sep="\n", end="\n" if violations else "")
    return not violations


def _python() -> list[str]:
    return sources((".py",), "python3")


def _typed_python() -> list[str]:
    return [name for name in _python() if not name.startswith("tests/")]


def reformat() -> None:
    _passes(["clang-format", "-i"], _c_and_cxx())


LINTERS: dict[str, Callable[[], bool]] = {
    "clang-format": lambda: _passes(["clang-format", "--dry-run", "--Werror"], _c_and_cxx()),
    "flake8": lambda: _passes(["flake8"], _python()),
    "mypy": lambda: _passes(["mypy", "--no-error-summary"], _typed_python()),
    "shellcheck": lambda: _passes(["shellcheck"], sources((".sh",), "(ba)?sh")),
    "layers": _layers_hold,
    "sparse": lambda: kernel_c.sparse_passes(_kernel_c(".c")),
    "checkpatch": lambda: kernel_c.checkpatch_passes(_kernel_c(".c", ".h")),
    "clang-tidy": tidy.passes,
}
# `make check` leaves these out.
SLOW = {"sparse", "checkpatch", "clang-tidy"}


def run(names: list[str]) -> list[Result]:
    results = []
    for name in names:
        started = time.monotonic()
        outcome = verdict(LINTERS[name]())
        print(f"{name} {outcome} in {time.monotonic() - started:.0f} s", flush=True)
        results.append(Result(name, outcome, repeat=f"scripts/lab exec -- scripts/lint {name}"))
    return results
