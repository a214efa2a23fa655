# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Plays a scenario's steps on running guests."""

import re
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable

from .cluster import ANSWER_SECONDS, Cluster, State
from .findings import LAB_OWN
from .guest import Guest
from .report import LabError, say
from .timetable import LINK_DOWN, Step


class Scenario:
    """A context manager. Each guest has a thread, so that a slow one holds up no other."""

    def __init__(self, cluster: Cluster, note: Callable[[str], None]) -> None:
        self._cluster = cluster
        self._note = note
        self._ended = threading.Event()
        self._ids: dict[tuple[int, int, int], str] = {}  # of the faults that are set, by event, guest and rail
        self._pulls: Counter[tuple[int, int]] = Counter()  # how many events have a cable out, by guest and rail

    def __enter__(self) -> "Scenario":
        start = time.monotonic()
        for guest in self._cluster.guests:
            if steps := [step for step in self._cluster.steps if step.guest == guest.index]:
                threading.Thread(target=self._play, args=(guest, steps, start), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()

    def _play(self, guest: Guest, steps: list[Step], start: float) -> None:
        for step in steps:
            if self._ended.wait(start + step.seconds - time.monotonic()):
                return
            self._note(str(step))
            try:
                self._take(guest, step)
            except (LabError, OSError, subprocess.TimeoutExpired) as error:
                if not self._ended.is_set():
                    say(f"the scenario's step at {step.seconds:g} s, {step}, has failed: {error}")

    def _take(self, guest: Guest, step: Step) -> None:
        cluster = self._cluster
        if step.fault is None:
            # A guest's faults end with it.
            for key in [key for key in list(self._ids) if key[1] == guest.index]:
                del self._ids[key]
            return cluster.kill(guest) if step.begins else cluster.restart(guest)
        for rail in step.rails:
            key = (step.event, guest.index, rail)
            if step.fault == LINK_DOWN and cluster.options.adapters[guest.index - 1] != "pci":
                self._pulls[guest.index, rail] += 1 if step.begins else -1
                if cluster.states[guest] != State.OFF:
                    cluster.set_cable(guest, rail, plugged=self._pulls[guest.index, rail] == 0)
            elif step.begins and cluster.states[guest] != State.OFF:
                answer = self._ask(guest, rail, ["fault", "set", *step.fault.split()])
                self._ids[key] = re.findall(r": fault (\d+):", answer)[0]
            elif key in self._ids:
                self._ask(guest, rail, ["fault", "clear", self._ids.pop(key)])

    def _ask(self, guest: Guest, rail: int, words: list[str]) -> str:
        """The server of a PCI adapter answers at once, however busy the guest is."""
        network = self._cluster.network
        if self._cluster.options.adapters[guest.index - 1] == "pci":
            command = network.ask(guest.index, rail, *words)
            answer = subprocess.run(command, capture_output=True, text=True, timeout=ANSWER_SECONDS)
            status, output, errors = answer.returncode, answer.stdout, answer.stderr
        else:
            command = ["nohca", *words, "--device", network.topology.device_name(guest.index, rail)]
            job = guest.start(command, environment=LAB_OWN)
            self._cluster.wait_until(lambda: job.status is not None, ANSWER_SECONDS, "nohca fault")
            status, output, errors = job.status or 0, job.stdout, job.stderr
        if status != 0:
            raise LabError(errors.removeprefix("nohca: ").strip())
        return output
