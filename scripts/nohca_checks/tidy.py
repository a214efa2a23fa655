# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Runs clang-tidy on every file of the user-space build, except those that have passed as they are."""

import hashlib
import json
import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from nohca_lab import builds
from nohca_lab.cache import CACHE, CHECKOUT

PASSED = CACHE / "clang-tidy"
# From version 22 on, the checks skip the system's headers, which took most of their time.
PROGRAM = "clang-tidy-22"
# Options that only g++ knows are not faults of the code.
CLANG_TIDY = [PROGRAM, "--quiet", "--extra-arg=-Wno-unknown-warning-option", "--extra-arg=-Wno-error"]
# This clang cannot evaluate fmt 10's check of format strings. g++ does that check.
CLANG_TIDY += ["--extra-arg=-DFMT_CONSTEVAL="]
# This check sees only the file that clang-tidy is given, so it needs a run of its own for a file within a unit.
UNUSED_USING = "--checks=-*,misc-unused-using-decls"
USING_DECLARATION = re.compile(r"^ *using (?!namespace|enum)[\w:]+;", re.MULTILINE)


@dataclass(frozen=True)
class Run:
    source: Path
    command: tuple[str, ...]  # the compiler and its flags
    options: tuple[str, ...] = ()


def passes() -> bool:
    builds.user_space(["build.ninja"])
    PASSED.mkdir(exist_ok=True)
    version = subprocess.run([PROGRAM, "--version"], capture_output=True, text=True).stdout.splitlines()[0]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return all(list(pool.map(lambda run: _check(run, version), _runs())))


def _runs() -> Iterator[Run]:
    """A file that several targets compile is checked once."""
    covered: set[Path] = set()
    for entry in json.loads((builds.USER / "compile_commands.json").read_text()):
        source, words = Path(entry["file"]), shlex.split(entry["command"])
        command = tuple(word for word, before in zip(words, ["", *words]) if not {word, before} & {"-o", "-c"})
        is_unit = source.parent.name == "Unity"
        members = {*map(Path, re.findall(r'#include "(.*)"', source.read_text()))} if is_unit else {source}
        if fresh := members - covered:
            covered |= fresh
            yield Run(source, command)
            if is_unit:
                yield from (Run(file, command, (UNUSED_USING,)) for file in fresh
                            if USING_DECLARATION.search(file.read_text()))


def _check(run: Run, version: str) -> bool:
    verdict = PASSED / _fingerprint(run, version)
    if verdict.exists():
        return True
    command = [*CLANG_TIDY, f"--config-file={CHECKOUT}/.clang-tidy", *run.options, str(run.source)]
    result = subprocess.run([*command, "--", *run.command[1:]], cwd=builds.USER, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, end="", flush=True)
        return False
    verdict.touch()
    return True


def _fingerprint(run: Run, version: str) -> str:
    """Covers the file, the project's files that it includes, the flags and the checks."""
    rule = subprocess.run([*run.command, "-MM", "-MG", run.source], cwd=builds.USER, capture_output=True, text=True)
    inputs = [builds.USER / name for name in shlex.split(re.sub(r"\\\n", "", rule.stdout))[1:]]
    texts = [path.read_text() for path in [*inputs, run.source, CHECKOUT / ".clang-tidy"] if path.exists()]
    everything = repr([version, CLANG_TIDY, run.options, run.command, texts])
    # Without the checkout's path, so that another checkout has the same verdicts.
    return hashlib.sha256(everything.replace(str(CHECKOUT), "").encode()).hexdigest()
