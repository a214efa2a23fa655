# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""`lab run`, `lab shell`, `lab up` and `lab build`, inside the lab's root."""

import signal
import sys
import threading
import time
from contextlib import ExitStack, suppress
from types import FrameType

from . import builds, kernels
from .artifacts import CounterRecorder
from .cluster import Cluster, Timeout
from .keeper import Keeper
from .options import Options
from .report import LabError, say
from .terminal import Terminal

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
LONGEST_LINE = 1 << 20
# Once the command has failed in one guest, the others may be waiting for a peer that will never come.
GRACE_SECONDS = 60


class Printer:
    """A job's sink: passes output on, in whole lines when they carry a prefix."""

    _lock = threading.Lock()

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix.encode()
        self._partial = {"stdout": b"", "stderr": b""}

    def __call__(self, stream: str, data: bytes) -> None:
        if self._prefix:
            *lines, rest = (self._partial[stream] + data).split(b"\n")
            if len(rest) > LONGEST_LINE:
                lines, rest = [*lines, rest], b""
            self._partial[stream] = rest
            data = b"".join(self._prefix + line + b"\n" for line in lines)
        output = sys.stdout if stream == "stdout" else sys.stderr
        # A reader that has seen enough, such as head, does not change the verdict.
        with self._lock, suppress(BrokenPipeError), open(output.fileno(), "wb", closefd=False) as file:
            file.write(data)

    def flush(self) -> None:
        for stream, rest in self._partial.items():
            if rest:
                self(stream, b"\n")


def main(serialised: str) -> None:
    options = Options.deserialise(serialised)
    for number in ENDING_SIGNALS:
        signal.signal(number, _end)
    try:
        sys.exit(_build(options) if options.action == "build" else _use_guests(options))
    except (LabError, OSError) as error:
        say(str(error))
        sys.exit(1)


def _end(number: int, _: FrameType | None) -> None:
    # `timeout` signals both its child and its group: the second must not cut the clean-up short.
    for each in ENDING_SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    sys.exit(128 + number)


def _build(options: Options) -> int:
    if options.user_space:
        builds.user_space(["all"])
    else:
        print(*builds.modules(kernels.find(options.kernel)), sep="\n")
    return 0


def _use_guests(options: Options) -> int:
    with Cluster(options) as cluster, ExitStack() as recording:
        if options.artifacts:
            recording.enter_context(CounterRecorder(cluster, options.artifacts))
        try:
            if options.action == "up":
                return _keep(cluster)
            status = Terminal(cluster).run() if options.action == "shell" else _run(cluster)
        except LabError as error:
            raise LabError("\n".join([str(error), *cluster.kernel_reports()])) from None
        cluster.check_kernel_logs(scan_for_leaks=status == 0)
        if options.disks:
            cluster.run_everywhere(["sync"])
        return status


def _keep(cluster: Cluster) -> int:
    """Guests that have been used for debugging may hang, so their end waits for none of them for long."""
    Keeper(cluster).run()
    if cluster.options.disks:
        cluster.run_everywhere(["sync"], GRACE_SECONDS)
    if reports := cluster.kernel_reports():
        raise LabError("\n".join(reports))
    return 0


def _run(cluster: Cluster) -> int:
    """Returns the first status that is not 0. Guests stay up until all are done, since they serve each other."""
    several = len(cluster.guests) > 1
    printers = [Printer(f"[{guest.index}] " if several else "") for guest in cluster.guests]
    command = cluster.options.command
    running = {guest.start(command, printer): printer for guest, printer in zip(cluster.guests, printers)}
    deadline = time.monotonic() + cluster.options.timeout
    status = 0
    try:
        while running:
            cluster.wait_until(lambda: any(job.status is not None for job in running), deadline - time.monotonic(), "")
            for job in [job for job in running if job.status is not None]:
                running.pop(job).flush()
                cluster.barrier.abandon(f"the command has already ended in guest {job.guest.index}")
                if job.status:
                    say(f"the command exited with status {job.status} in guest {job.guest.index}")
                    status = status or job.status
                    deadline = min(deadline, time.monotonic() + GRACE_SECONDS)
    except Timeout:
        late = ", ".join(str(job.guest.index) for job in running)
        if not status:
            raise LabError(f"timed out after {cluster.options.timeout:g} s; still running in guest {late}") from None
        say(f"giving up on the command in guest {late}")
    finally:
        for printer in printers:
            printer.flush()
    return status
