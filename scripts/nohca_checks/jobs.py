# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Runs jobs, several at once, each when those that it needs have passed."""

import os
import re
import select
import shlex
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from nohca_lab.cache import CHECKOUT
from nohca_lab.report import tail

from .results import Result, conclude, count, verdict

PROGRESS_INTERVAL_SECONDS = 30
FAILED_LOG_LINES = 80


@dataclass
class Job:
    """A command. Unless it has a way to `read` its tests' results, it counts as one test."""

    name: str
    command: list[str]
    needs: list[str] = field(default_factory=list)
    read: Callable[[Path], list[Result]] | None = None  # takes its log

    results: list[Result] = field(default_factory=list)  # never empty once it has ended
    seconds: float = 0
    cpu_seconds: float = 0

    @property
    def passed(self) -> bool:
        return bool(self.results) and not count(self.results, "failed")


def file_name(job: str) -> str:
    return re.sub(r"[^\w.]+", "-", job).strip("-")


@dataclass
class _Running:
    job: Job
    process: subprocess.Popen[bytes]
    log: Path
    started: float


class Runner:
    def __init__(self, logs: Path, workers: int) -> None:
        self.jobs: list[Job] = []
        self._logs = logs
        self._workers = workers
        self._started = time.monotonic()
        self._running: dict[int, _Running] = {}  # by pidfd

    def run(self, jobs: list[Job]) -> None:
        """Earlier jobs start first. A failure stops only the jobs that need the failed one."""
        self.jobs += jobs
        waiting = list(jobs)
        try:
            while waiting or self._running:
                for job in list(waiting):
                    if len(self._running) < self._workers and self._start_if_ready(job):
                        waiting.remove(job)
                if self._running:
                    self._wait()
        finally:
            for running in self._running.values():
                running.process.terminate()
            for running in self._running.values():
                running.process.wait()

    def _start_if_ready(self, job: Job) -> bool:
        needed = [other for other in self.jobs if other.name in job.needs]
        if not all(other.results for other in needed):
            return False
        if broken := [other.name for other in needed if not other.passed]:
            self._finish(job, [Result(job.name, "failed")], f"it was not run, since it needs {' and '.join(broken)}")
            return True
        log = self._logs / f"{file_name(job.name)}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(job.command, cwd=CHECKOUT, stdin=subprocess.DEVNULL, stdout=output,
                                       stderr=output)
        self._running[os.pidfd_open(process.pid)] = _Running(job, process, log, time.monotonic())
        return True

    def _wait(self) -> None:
        ended = select.select(self._running, [], [], PROGRESS_INTERVAL_SECONDS)[0]
        for pidfd in ended:
            self._reap(self._running.pop(pidfd))
            os.close(pidfd)
        for running in [] if ended else self._running.values():
            self._say(f"... {running.job.name}: {tail(running.log, 1).strip()[-100:]}")

    def _reap(self, running: _Running) -> None:
        job = running.job
        _, status, usage = os.wait4(running.process.pid, 0)
        running.process.returncode = status
        job.seconds, job.cpu_seconds = time.monotonic() - running.started, usage.ru_utime + usage.ru_stime
        if job.read:
            results = conclude(job.read(running.log), job.name, status == 0)
        else:
            results = [Result(job.name, verdict(status == 0), job.seconds)]
        self._finish(job, results, tail(running.log, FAILED_LOG_LINES))

    def _finish(self, job: Job, results: list[Result], why: str) -> None:
        """`why` explains a failure that does not explain itself."""
        job.results = results
        for result in results:
            if result.outcome == "failed":
                result.detail = result.detail or why
                result.repeat = result.repeat or shlex.join(job.command)
                print(f"---- {result.name}\n{result.detail}\n----")
        outcome = "ok" if job.passed else f"{count(results, 'failed')} FAILED"
        tests = f"{count(results, 'passed')} passed in " if job.read else ""
        self._say(f"{outcome}: {job.name}, {tests}{job.seconds:.0f} s")

    def _say(self, text: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self._started), 60)
        done = sum(bool(job.results) for job in self.jobs)
        print(f"{minutes:2}:{seconds:02} [{done}/{len(self.jobs)}] {text}", flush=True)
