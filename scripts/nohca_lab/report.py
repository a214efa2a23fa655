# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Progress lines, errors, and long commands whose output matters only when they fail."""

import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

Command = Sequence[str | Path]

PROGRESS_INTERVAL_SECONDS = 15
TAIL_LINES = 40


class LabError(Exception):
    """A failure that the user can act on; shown as a message, not as a traceback."""


def say(message: str) -> None:
    print(f"lab: {message}", file=sys.stderr, flush=True)


def tail(log: Path, lines: int = TAIL_LINES) -> str:
    return "\n".join(log.read_text(errors="replace").splitlines()[-lines:])


def run_logged(what: str, command: Command, log: Path, cwd: Path | None = None) -> None:
    """Runs a command into a log, and shows its latest line now and then while it lasts."""
    started = time.monotonic()
    with log.open("wb") as output, subprocess.Popen(
        command, cwd=cwd, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT
    ) as process:
        try:
            while process.returncode is None:
                try:
                    process.wait(PROGRESS_INTERVAL_SECONDS)
                except subprocess.TimeoutExpired:
                    say(f"{what}, {time.monotonic() - started:.0f} s: {tail(log, 1).strip()[:70]}")
        finally:
            process.terminate()
    if process.returncode != 0:
        raise LabError(f"{what} failed; {log} ends with:\n{tail(log)}")
