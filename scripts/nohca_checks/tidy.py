# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Runs clang-tidy on every file of the user-space build, except those that have passed as they are."""

import hashlib
import json
import os
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from nohca_lab import builds
from nohca_lab.cache import CACHE, CHECKOUT

PASSED = CACHE / "clang-tidy"
# Options that only g++ knows are not faults of the code.
CLANG_TIDY = ["clang-tidy", "--quiet", "--extra-arg=-Wno-unknown-warning-option", "--extra-arg=-Wno-error"]


def passes() -> bool:
    builds.user_space(["build.ninja"])
    PASSED.mkdir(exist_ok=True)
    database = json.loads((builds.USER / "compile_commands.json").read_text())
    # A file that several targets compile is checked once.
    units = {unit["file"]: unit for unit in database}
    version = subprocess.run(["clang-tidy", "--version"], capture_output=True, text=True).stdout.splitlines()[0]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return all(list(pool.map(lambda unit: _check(unit, version), units.values())))


def _check(unit: dict[str, str], version: str) -> bool:
    source = Path(unit["file"])
    compiler, *arguments = shlex.split(unit["command"])
    flags = [word for word, before in zip(arguments, ["", *arguments]) if before not in ("-o", "-c")]
    flags = [word for word in flags if word not in ("-o", "-c")]
    verdict = PASSED / _fingerprint(source, [compiler, *flags], unit["directory"], version)
    if verdict.exists():
        return True
    command = [*CLANG_TIDY, str(source), "--", *flags]
    result = subprocess.run(command, cwd=unit["directory"], capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, end="", flush=True)
        return False
    verdict.touch()
    return True


def _fingerprint(source: Path, command: list[str], directory: str, version: str) -> str:
    """Covers the file, the project's headers that it includes, the flags and the checks."""
    rule = subprocess.run([*command, "-MM", "-MG", source], cwd=directory, capture_output=True, text=True).stdout
    inputs = [Path(directory, name) for name in shlex.split(re.sub(r"\\\n", "", rule))[1:]]
    inputs += [source, *(parent / ".clang-tidy" for parent in source.parents)]
    digest = hashlib.sha256(repr([version, CLANG_TIDY, command]).replace(str(CHECKOUT), "").encode())
    for path in filter(Path.exists, inputs):
        digest.update(path.read_bytes())
    return digest.hexdigest()
