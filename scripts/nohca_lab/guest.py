# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The host's end of a guest's agent: jobs, their output, and their exit status."""

import itertools
import os
import signal
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from .kernel_log import KernelLog

# Takes "stdout" or "stderr", and the bytes.
Sink = Callable[[str, bytes], None]


class Job:
    """A command in a guest. Its output is kept unless it has a sink."""

    def __init__(self, guest: "Guest", number: int, sink: Sink | None) -> None:
        self.guest = guest
        self.status: int | None = None
        self.output = {"stdout": bytearray(), "stderr": bytearray()}
        self.sink = sink or (lambda stream, data: self.output[stream].extend(data))
        self._number = number

    @property
    def stdout(self) -> str:
        return self.output["stdout"].decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.output["stderr"].decode(errors="replace")

    def signal(self, number: signal.Signals = signal.SIGKILL) -> None:
        """Signals the job's whole process group."""
        self.guest.send("signal", self._number, b"%d" % number)

    def type(self, keys: bytes) -> None:
        self.guest.send("input", self._number, keys)


class Guest:
    """`changed` is notified whenever something that the lab may wait for has happened."""

    def __init__(self, index: int, agent: socket.socket, console: Path, changed: threading.Condition) -> None:
        self.index = index
        self.log = KernelLog(console)
        self.booted = False
        self._agent = agent
        self._sending = threading.Lock()
        self._changed = changed
        self._jobs: dict[int, Job] = {}
        self._numbers = itertools.count(1)
        threading.Thread(target=self._receive, daemon=True).start()

    def start(self, command: Sequence[str], sink: Sink | None = None, terminal: bool = False) -> Job:
        number = next(self._numbers)
        job = self._jobs[number] = Job(self, number, sink)
        self.send("terminal" if terminal else "start", number, os.fsencode("\0".join(command)))
        return job

    def send(self, kind: str, job: int, data: bytes) -> None:
        # A guest that has died is reported by whoever waits for it.
        with self._sending, suppress(ConnectionError):
            self._agent.sendall(f"{kind} {job} {len(data)}\n".encode() + data)

    def _receive(self) -> None:
        with suppress(ConnectionError), self._agent.makefile("rb") as stream:
            while (header := stream.readline()).endswith(b"\n"):
                kind, job, length = header.decode().split()
                data = stream.read(int(length))
                if kind == "hello":
                    self.booted = True
                elif kind == "exit":
                    self._jobs[int(job)].status = int(data)
                else:
                    self._jobs[int(job)].sink(kind, data)
                with self._changed:
                    self._changed.notify_all()
