# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The inside of a kept lab: serves `lab attach` until `lab down`. See kept.py for the other end."""

import json
import math
import signal
import socket
import threading
from contextlib import suppress
from typing import IO, Any

from .cluster import Cluster
from .guest import Job
from .kept import Home
from .report import LabError
from .terminal import on_terminal


class Keeper:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._down = False

    def run(self) -> None:
        path = Home(self._cluster.options.name).socket
        with socket.socket(socket.AF_UNIX) as listener:
            # It gets its name once it listens, since that tells `lab up` that all is ready.
            early = path.with_suffix(".early")
            early.unlink(missing_ok=True)
            listener.bind(str(early))
            listener.listen()
            early.rename(path)
            threading.Thread(target=self._accept, args=(listener,), daemon=True).start()
            self._cluster.wait_until(lambda: self._down, math.inf, "lab down")

    def _accept(self, listener: socket.socket) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(listener.accept()[0],), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        def send(kind: str, data: bytes) -> None:
            with suppress(OSError):
                connection.sendall(f"{kind} {len(data)}\n".encode() + data)

        with suppress(LabError, OSError), connection, connection.makefile("rb", buffering=0) as stream:
            request: dict[str, Any] = json.loads(stream.readline())
            guests = self._cluster.guests
            if request.get("down"):
                self._down = True
            elif request["guest"] > len(guests):
                send("stderr", f"lab: there is no guest {request['guest']}; the last is {len(guests)}\n".encode())
                send("exit", b"2")
            else:
                command = request["command"] or ["bash"]
                if request["terminal"]:
                    command = on_terminal(command, request["rows"], request["columns"], request["term"])
                job = guests[request["guest"] - 1].start(command, send, request["terminal"])
                keys = threading.Thread(target=_forward_keys, args=(stream, job), daemon=True)
                keys.start()
                self._cluster.wait_until(lambda: job.status is not None, math.inf, "a command")
                send("exit", b"%d" % (job.status or 0))
                keys.join()


def _forward_keys(stream: IO[bytes], job: Job) -> None:
    with suppress(OSError):
        while keys := stream.read(1024):
            job.type(keys)
    job.signal(signal.SIGHUP)
