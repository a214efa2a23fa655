# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""`lab run`, `lab shell`, `lab up` and `lab build`, inside the lab's root."""

import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import FrameType

from . import builds, kernels
from .artifacts import Artifacts
from .cluster import Cluster, State, Timeout
from .findings import Inquiry
from .guest import Guest, Job
from .options import Options
from .orders import Orders
from .report import LabError, say
from .scenario import Scenario
from .terminal import Terminal

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
LONGEST_LINE = 1 << 20
# Once the command has failed in one guest, the others may be waiting for a peer that will never come.
GRACE_SECONDS = 60


class Printer:
    """A job's sink: passes output on, in whole lines when they carry a prefix."""

    _lock = threading.Lock()

    def __init__(self, prefix: str, keep: Callable[[bytes], None] | None) -> None:
        self._prefix = prefix.encode()
        self._keep = keep
        self._partial = {"stdout": b"", "stderr": b""}

    def __call__(self, stream: str, data: bytes) -> None:
        if self._keep:
            self._keep(data)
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
    with Cluster(options) as cluster:
        artifacts = Artifacts(cluster, options.artifacts) if options.artifacts else None
        hung: list[Guest] = []
        try:
            status = _use(cluster, artifacts, hung)
        except LabError as error:
            say("\n".join([str(error), *cluster.kernel_reports()]))
            status = 1
        _explain(cluster, artifacts, hung, aloud=status != 0 and options.action != "shell")
    if status == 0:
        cluster.network.check_endings()
    return status


def _use(cluster: Cluster, artifacts: Artifacts | None, hung: list[Guest]) -> int:
    options, orders = cluster.options, Orders(cluster)
    with Scenario(cluster, artifacts.note if artifacts else lambda _: None):
        if options.action == "up":
            return _keep(cluster, orders)
        status = Terminal(cluster).run() if options.action == "shell" else _run(cluster, artifacts, hung)
    cluster.check_kernel_logs(scan_for_leaks=status == 0)
    if options.disks:
        cluster.run_in(cluster.running(), ["sync"])
    return status


def _explain(cluster: Cluster, artifacts: Artifacts | None, hung: list[Guest], aloud: bool) -> None:
    if not aloud and not artifacts:
        return
    inquiry = Inquiry(cluster)
    findings = inquiry.gather(hung)
    for finding in findings if aloud else []:
        say(finding.shown())
    if artifacts:
        artifacts.finish(inquiry, findings)


def _keep(cluster: Cluster, orders: Orders) -> int:
    """Guests that have been used for debugging may hang, so their end waits for none of them for long."""
    orders.keep()
    if cluster.options.disks:
        cluster.run_in(cluster.running(), ["sync"], GRACE_SECONDS)
    if reports := cluster.kernel_reports():
        raise LabError("\n".join(reports))
    return 0


def _run(cluster: Cluster, artifacts: Artifacts | None, hung: list[Guest]) -> int:
    """Returns the first status that is not 0. Guests stay up until all are done, since they serve each other.

    Those in which the command has not ended are added to `hung`.
    """
    options = cluster.options
    running: dict[Job, Printer] = {}
    for guest in cluster.guests:
        prefix = f"[{guest.index}] " if len(cluster.guests) > 1 else ""
        printer = Printer(prefix, partial(artifacts.add_output, guest) if artifacts else None)
        running[guest.start(options.command, printer, environment=options.environment)] = printer
    deadline = time.monotonic() + options.timeout
    statuses: list[int] = []
    try:
        while running:
            cluster.wait_until(lambda: any(job.status is not None for job in running), deadline - time.monotonic(), "")
            for job in [job for job in running if job.status is not None]:
                running.pop(job).flush()
                if job.lost:
                    say(f"the command has ended with guest {job.guest.index}")
                    continue
                cluster.barrier.abandon(f"the command has already ended in guest {job.guest.index}")
                statuses.append(job.status or 0)
                if job.status:
                    say(f"the command exited with status {job.status} in guest {job.guest.index}")
                    deadline = min(deadline, time.monotonic() + GRACE_SECONDS)
    except Timeout:
        hung += [job.guest for job in running]
        late = ", ".join(f"{guest.index}{' (paused)' * (cluster.states[guest] == State.PAUSED)}" for guest in hung)
        if not any(statuses):
            raise LabError(f"timed out after {options.timeout:g} s; still running in guest {late}") from None
        say(f"giving up on the command in guest {late}")
    finally:
        for printer in running.values():
            printer.flush()
    if not statuses:
        raise LabError("the command has run to its end in no guest")
    return next(filter(None, statuses), 0)
