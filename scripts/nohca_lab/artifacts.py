# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What the --artifacts directory keeps of each guest, beside the logs."""

import tarfile
import tempfile
from functools import partial
from pathlib import Path
from typing import IO

from .cluster import Cluster
from .findings import ASK_SECONDS, LAB_OWN, TITLES, Finding, Inquiry
from .guest import Guest
from .recording import Recording
from .report import say

SNAPSHOT = r"rdma -j statistic show | tr -d '\n'; echo"
# A guest that has panicked cannot be asked, so the file is kept fresh all along.
SNAPSHOT_INTERVAL_SECONDS = 2
CORES_SECONDS = 120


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


class Artifacts:
    def __init__(self, cluster: Cluster, directory: Path) -> None:
        self._directory = directory
        self._counters = {guest: CounterFile(directory, guest.index) for guest in cluster.guests}
        # Those of an earlier run would pass for this one's.
        for guest in cluster.guests:
            for name in ("output.log", *(f"{topic}.txt" for topic in TITLES)):
                (directory / f"guest{guest.index}.{name}").unlink(missing_ok=True)
        self._recording = Recording(cluster, directory) if cluster.options.nohca_guests() else None
        self._save_counters(Inquiry(cluster))
        loop = ["sh", "-c", f"while sleep {SNAPSHOT_INTERVAL_SECONDS}; do {SNAPSHOT}; done"]
        self._loops = [guest.start(loop, file, environment=LAB_OWN) for guest, file in self._counters.items()]

    def add_output(self, guest: Guest, data: bytes) -> None:
        with (self._directory / f"guest{guest.index}.output.log").open("ab") as file:
            file.write(data)

    def note(self, text: str) -> None:
        if self._recording:
            self._recording.note(text)

    def finish(self, inquiry: Inquiry, findings: list[Finding]) -> None:
        for loop in self._loops:
            loop.signal()
        self._save_counters(inquiry)
        if self._recording:
            self._recording.finish()
        for finding in findings:
            (self._directory / f"guest{finding.guest.index}.{finding.topic}.txt").write_text(finding.text)
            if finding.topic == "crashes":
                self._save_cores(inquiry, finding.guest)

    def _save_counters(self, inquiry: Inquiry) -> None:
        inquiry.run(dict(self._counters), ["sh", "-c", SNAPSHOT], ASK_SECONDS)

    def _save_cores(self, inquiry: Inquiry, guest: Guest) -> None:
        # A core is mostly holes, which tar leaves out.
        pack = ["sh", "-c", "cd /run/lab-cores && tar --create --sparse --mode=644 -- *"]
        with tempfile.TemporaryFile(dir=self._directory) as archive:
            if [job.status for job in inquiry.run({guest: partial(_write, archive)}, pack, CORES_SECONDS)] != [0]:
                return say(f"the cores of guest {guest.index} could not be fetched")
            archive.seek(0)
            with tarfile.open(fileobj=archive) as cores:
                cores.extractall(self._directory, filter="data")


def _write(file: IO[bytes], stream: str, data: bytes) -> None:
    if stream == "stdout" and not file.closed:
        file.write(data)
