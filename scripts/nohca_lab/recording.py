# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The samples that `nohca report` takes in each guest, and the page of all of them."""

import json
import signal
import threading
import time
from pathlib import Path

from .cluster import Cluster
from .findings import LAB_OWN
from .guest import Guest, Job
from .report import LabError, say
from .topology import ask_nohca

LAST_SAMPLE_SECONDS = 5


class Recording:
    def __init__(self, cluster: Cluster, directory: Path) -> None:
        self._cluster = cluster
        self._page = directory / "report.html"
        self._page.unlink(missing_ok=True)
        self._path = directory / "report.jsonl"
        self._file = self._path.open("w")
        self._lock = threading.Lock()
        self._jobs: list[Job] = []
        for guest in cluster.guests:
            self._follow(guest)
        cluster.on_return = self._follow

    def note(self, text: str) -> None:
        self._write({"time": time.time(), "note": text})

    def finish(self) -> None:
        for job in self._jobs:
            job.signal(signal.SIGTERM)
        self._cluster.linger_for(self._jobs, LAST_SAMPLE_SECONDS)
        with self._lock:
            self._file.close()
        try:
            ask_nohca("the report", ["report", "--from", str(self._path), str(self._page)])
        except LabError as error:
            say(str(error))

    def _follow(self, guest: Guest) -> None:
        if guest.index not in self._cluster.options.nohca_guests():
            return
        partial = b""
        offset: float | None = None  # a guest's clock is right only to a second

        def take(stream: str, data: bytes) -> None:
            nonlocal partial, offset
            *lines, partial = (partial + data * (stream == "stdout")).split(b"\n")
            for sample in map(json.loads, lines):
                offset = time.time() - sample["time"] if offset is None else offset
                self._write(sample | {"time": sample["time"] + offset, "machine": f"guest {guest.index}"})

        self._jobs.append(guest.start(["nohca", "report", "--json"], take, environment=LAB_OWN))

    def _write(self, line: dict[str, object]) -> None:
        with self._lock:
            if not self._file.closed:
                print(json.dumps(line), file=self._file, flush=True)
