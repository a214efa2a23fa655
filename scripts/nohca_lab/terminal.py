# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""`lab shell`: a shell in every guest, and the user's terminal attached to one at a time."""

import math
import os
import shutil
import sys
import termios
import threading
import tty
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from .cluster import Cluster
from .report import say

NEXT_GUEST_KEY = b"\x1d"  # Ctrl-]
BACKLOG_BYTES = 65536


class Terminal:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._lock = threading.Lock()
        self._current = 0
        self._backlogs = [b""] * len(cluster.guests)

    def run(self) -> int:
        """Lasts until one of the shells ends, and returns its status."""
        guests = self._cluster.guests
        if len(guests) > 1:
            say("this is guest 1; Ctrl-] moves to the next guest, and leaving a shell ends the lab")
        columns, rows = shutil.get_terminal_size()
        command = ["sh", "-c", f"stty rows {rows} cols {columns}; exec bash <$(tty)"]
        with _raw_input():
            self._shells = [
                guest.start(command, partial(self._show, position), terminal=True)
                for position, guest in enumerate(guests)
            ]
            threading.Thread(target=self._forward_keys, daemon=True).start()
            self._cluster.wait_until(lambda: any(job.status is not None for job in self._shells), math.inf, "a shell")
        return max(job.status or 0 for job in self._shells)

    def _show(self, position: int, _: str, data: bytes) -> None:
        with self._lock:
            if position == self._current:
                _write(data)
            else:
                self._backlogs[position] = (self._backlogs[position] + data)[-BACKLOG_BYTES:]

    def _forward_keys(self) -> None:
        while keys := os.read(sys.stdin.fileno(), 1024):
            for count, piece in enumerate(keys.split(NEXT_GUEST_KEY)):
                if count:
                    self._move_on()
                self._shells[self._current].type(piece)
        self._shells[self._current].type(b"exit\n")

    def _move_on(self) -> None:
        with self._lock:
            self._current = (self._current + 1) % len(self._shells)
            _write(b"\r\nlab: guest %d\r\n" % (self._current + 1) + self._backlogs[self._current])
            self._backlogs[self._current] = b""


def _write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


@contextmanager
def _raw_input() -> Iterator[None]:
    if not sys.stdin.isatty():
        yield
        return
    saved = termios.tcgetattr(sys.stdin)
    tty.setraw(sys.stdin)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, saved)
