# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A scenario's steps, each for one guest, checked against the lab that they are for."""

import json
from dataclasses import dataclass
from typing import Any

from .options import NOHCA_ADAPTERS, Options
from .report import LabError
from .topology import Topology, ask_nohca

LINK_DOWN = "link-down"


@dataclass(frozen=True)
class Step:
    seconds: float
    event: int
    begins: bool
    guest: int
    rails: list[int]
    fault: str | None  # without one, the guest crashes

    def __str__(self) -> str:
        if self.fault is None:
            return f"guest {self.guest} {'crashes' if self.begins else 'boots'}"
        rails = f"rail{'s' * (len(self.rails) > 1)} {', '.join(map(str, self.rails))}"
        return f"{rails} of guest {self.guest}: {'' if self.begins else 'end of '}{self.fault}"


def read_steps(options: Options, topology: Topology) -> list[Step]:
    if not options.scenario:
        return []
    steps = []
    for given in json.loads(ask_nohca("--scenario", ["scenario", "--json", str(options.scenario)])):
        try:
            steps += _for_each_guest(given, options, topology)
        except ValueError as mistake:
            raise LabError(f"--scenario: {options.scenario}:{given['line']}: {mistake}") from None
    return steps


def _for_each_guest(given: dict[str, Any], options: Options, topology: Topology) -> list[Step]:
    if (given["guest"] or 0) > len(options.adapters):
        raise ValueError(f"there is no guest {given['guest']}; the last is {len(options.adapters)}")
    if (given["rail"] or 0) >= options.ports:
        raise ValueError(f"there is no rail {given['rail']}; they count from 0, and --ports is {options.ports}")
    guests = [guest for guest, adapter in enumerate(options.adapters, 1) if given["guest"] in (None, guest)
              and (adapter in NOHCA_ADAPTERS or given["fault"] in (None, LINK_DOWN))]
    if not guests:
        raise ValueError("that fault needs a guest whose adapter is pci or soft")
    steps = []
    for guest in guests:
        rails = [rail for rail in range(options.ports)
                 if given["rail"] in (None, rail) and given["adapter"] in (None, topology.device_name(guest, rail))]
        if rails:
            steps.append(Step(given["at_ns"] / 1e9, given["event"], given["begins"], guest, rails, given["fault"]))
    if not steps:
        raise ValueError(f"there is no adapter {given['adapter']}")
    return steps
