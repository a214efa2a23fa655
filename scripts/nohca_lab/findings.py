# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What the guests and their adapters can tell about a failure."""

import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

from .cluster import Cluster, State
from .guest import Guest, Job, Sink
from .options import NOHCA_ADAPTERS

# lab-stacks leaves out the processes that have this.
LAB_OWN = {"LAB_OWN": "1"}
ASK_SECONDS = 20
TRACE_SECONDS = 60
LINES_SHOWN = {"why": 20, "status": 40}
NOTHING = "no incident is on record"
TITLES = {
    "crashes": "crashed programs",
    "why": "nohca why",
    "status": "the device and its QPs",
    "stacks": "processes that have not ended",
}


@dataclass(frozen=True)
class Finding:
    guest: Guest
    topic: str  # one of TITLES
    text: str

    def shown(self) -> str:
        lines, most = self.text.splitlines(), LINES_SHOWN.get(self.topic, 400)
        if (hidden := len(lines) - most) > 0:
            # The latest records, and the first QPs.
            note = [f"({hidden} more lines; --artifacts keeps them all)"]
            lines = note + lines[-most:] if self.topic == "why" else lines[:most] + note
        return "\n    ".join([f"guest {self.guest.index}, {TITLES[self.topic]}:", *lines])


class Inquiry:
    """A guest that fails to answer once is not asked again."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._silent: set[Guest] = set()

    def gather(self, hung: Sequence[Guest]) -> list[Finding]:
        """With the stacks of the `hung` guests' processes."""
        found = []
        adapters = dict(zip(self._cluster.guests, self._cluster.options.adapters))
        soft = [guest for guest, adapter in adapters.items() if adapter == "soft"]
        others = [guest for guest in hung if adapters[guest] not in NOHCA_ADAPTERS]
        for topic in ("why", "status"):
            found += [self._ask_server(guest, topic) for guest, adapter in adapters.items() if adapter == "pci"]
            found += self._ask(soft, topic, ["nohca", topic], ASK_SECONDS)
        found += self._ask(others, "status", ["rdma", "resource", "show", "qp"], ASK_SECONDS)
        found += self._ask(hung, "stacks", ["lab-stacks"], TRACE_SECONDS)
        found += self._ask(self._cluster.guests, "crashes", ["lab-crashes"], TRACE_SECONDS)
        found = [finding for finding in found if finding.text and NOTHING not in finding.text]
        return sorted(found, key=lambda finding: (finding.guest.index, list(TITLES).index(finding.topic)))

    def run(self, sinks: dict[Guest, Sink | None], command: list[str], seconds: float) -> list[Job]:
        """In those guests that can be asked. A job's status is None if it has not ended in time."""
        jobs = [guest.start(command, sinks[guest], environment=LAB_OWN) for guest in sinks if self._answers(guest)]
        self._cluster.linger_for(jobs, seconds)
        for job in jobs:
            if job.status is None:
                job.signal()
                self._silent.add(job.guest)
        return jobs

    def _answers(self, guest: Guest) -> bool:
        alive = self._cluster.machine(guest).status() is None
        return alive and self._cluster.states[guest] == State.UP and guest not in self._silent

    def _ask(self, guests: Sequence[Guest], topic: str, command: list[str], seconds: float) -> list[Finding]:
        late = f"(the guest has not finished this within {seconds:g} s)"
        jobs = self.run(dict.fromkeys(guests), command, seconds)
        return [Finding(job.guest, topic, job.stdout + job.stderr + late * (job.status is None)) for job in jobs]

    def _ask_server(self, guest: Guest, topic: str) -> Finding:
        """That works also while the guest hangs."""
        network, text = self._cluster.network, ""
        for rail in range(self._cluster.options.ports):
            command = network.ask(guest.index, rail, topic)
            try:
                answer = subprocess.run(command, capture_output=True, text=True, timeout=ASK_SECONDS)
            except subprocess.TimeoutExpired:
                return Finding(guest, topic, f"(nohca serve has not answered within {ASK_SECONDS} s)")
            if NOTHING not in answer.stderr:
                name = network.topology.device_name(guest.index, rail)
                text += (answer.stdout + answer.stderr).replace(str(network.adapter_socket(guest.index, rail)), name)
        return Finding(guest, topic, text)
