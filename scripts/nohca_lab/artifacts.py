# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Keeps each guest's RDMA counters in the --artifacts directory."""

from contextlib import suppress
from pathlib import Path

from .cluster import Cluster
from .report import LabError

SNAPSHOT = r"rdma -j statistic show | tr -d '\n'; echo"
# A guest that has panicked cannot be asked, so the file is kept fresh all along.
SNAPSHOT_INTERVAL_SECONDS = 2
LAST_SNAPSHOT_SECONDS = 15


class CounterFile:
    """A job's sink: the latest complete line of output replaces the file."""

    def __init__(self, directory: Path, index: int) -> None:
        self._path = directory / f"guest{index}.counters.json"
        self._partial = b""

    def __call__(self, stream: str, data: bytes) -> None:
        if stream == "stdout":
            *lines, self._partial = (self._partial + data).split(b"\n")
            if lines:
                self._path.write_bytes(lines[-1] + b"\n")


class CounterRecorder:
    def __init__(self, cluster: Cluster, directory: Path) -> None:
        self._cluster = cluster
        self._files = {guest: CounterFile(directory, guest.index) for guest in cluster.guests}

    def __enter__(self) -> None:
        self._snapshot()
        loop = ["sh", "-c", f"while sleep {SNAPSHOT_INTERVAL_SECONDS}; do {SNAPSHOT}; done"]
        self._loops = [guest.start(loop, file) for guest, file in self._files.items()]

    def __exit__(self, *_: object) -> None:
        for loop in self._loops:
            loop.signal()
        with suppress(LabError):
            self._snapshot()

    def _snapshot(self) -> None:
        jobs = [guest.start(["sh", "-c", SNAPSHOT], file) for guest, file in self._files.items()]
        self._cluster.wait_until(lambda: all(job.status is not None for job in jobs), LAST_SNAPSHOT_SECONDS, "counters")
