# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The user's own terminal."""

import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

ESCAPE_KEY = b"\x1d"  # Ctrl-]


def write(data: bytes, output: TextIO = sys.stdout) -> None:
    output.buffer.write(data)
    output.buffer.flush()


@contextmanager
def raw_input() -> Iterator[None]:
    if not sys.stdin.isatty():
        yield
        return
    saved = termios.tcgetattr(sys.stdin)
    tty.setraw(sys.stdin)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, saved)
