# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The adapters that each guest has: their addresses, and what has been stated of them."""

import subprocess
from dataclasses import dataclass, replace

from . import builds
from .options import NOHCA_ADAPTERS, Options
from .report import LabError

FIRST_SPARE_BUS = 0x81


@dataclass(frozen=True)
class Port:
    rail: int
    name: str | None = None
    numa: int | None = None
    pci_bus: int | None = None
    link: tuple[str, ...] = ()  # for `nohca link`


class Topology:
    def __init__(self, options: Options) -> None:
        self._options = options
        self.ports = [Port(rail) for rail in range(options.ports)]
        if options.port_texts:
            texts = options.port_texts + [""] * (options.ports - len(options.port_texts))
            checked = ask_nohca("--port", ["topology", "--", *texts])
            self.ports = [_port(rail, text) for rail, text in enumerate(checked.strip().split(";"))]
        self.numa_nodes = 1 + max(port.numa or 0 for port in self.ports)
        if self.numa_nodes > options.cpus:
            raise LabError(f"--port: each NUMA node needs a CPU, so add --cpus {self.numa_nodes}")
        # A NUMA node is a property of a host bridge, and a bus of its own gives a port such a bridge.
        for port in self.ports:
            if port.numa is not None and port.pci_bus is None:
                self.ports[port.rail] = replace(port, pci_bus=self._spare_bus())

    def has_numa(self) -> bool:
        return any(port.numa is not None for port in self.ports)

    def device_name(self, guest: int, rail: int) -> str:
        adapter = self._options.adapters[guest - 1]
        return self.ports[rail].name or f"{'nohca' if adapter in NOHCA_ADAPTERS else adapter}{rail}"

    def addresses(self, guest: int, rail: int) -> tuple[str, str]:
        """IPv4, in a /24, and IPv6, in a /64."""
        if rail != 0 and not self._options.one_subnet:
            return f"198.18.{rail}.{guest}", f"2001:db8:{rail}::{guest}"
        number = guest + rail * len(self._options.adapters)
        return f"192.0.2.{number}", f"2001:db8::{number}"

    def hosts(self) -> list[str]:
        """Lines of /etc/hosts."""
        return [" ".join([self.addresses(guest, port.rail)[0], *[f"guest{guest}"] * (port.rail == 0),
                          f"guest{guest}-rail{port.rail}"]) for guest, port in self._all()]

    def table(self) -> list[str]:
        """Lines for lab-setup-adapter."""
        return [" ".join([str(guest), str(port.rail), mac_address(guest, port.rail), *self.addresses(guest, port.rail),
                          self.device_name(guest, port.rail), *port.link]) for guest, port in self._all()]

    def _all(self) -> list[tuple[int, Port]]:
        return [(guest, port) for guest in range(1, len(self._options.adapters) + 1) for port in self.ports]

    def _spare_bus(self) -> int:
        taken = [port.pci_bus for port in self.ports if port.pci_bus]
        return next(bus for bus in range(FIRST_SPARE_BUS, 0x100) if all(abs(bus - other) > 1 for other in taken))


def mac_address(guest: int, rail: int = 0) -> str:
    return f"02:00:00:00:{rail:02x}:{guest:02x}"


def ask_nohca(option: str, arguments: list[str]) -> str:
    """The nohca program reads what the lab and `nohca run` both take, so that they agree."""
    answer = subprocess.run([builds.SERVER, *arguments], capture_output=True, text=True, errors="replace")
    if answer.returncode != 0:
        raise LabError(f"{option}: {answer.stderr.removeprefix('nohca: ').strip()}")
    return answer.stdout


def _port(rail: int, text: str) -> Port:
    stated = {key: value for key, _, value in (part.partition("=") for part in text.split(","))}
    link = (stated["speed"], "--width", stated["width"], *["--enforce"] * ("enforce" in stated))
    return Port(
        rail,
        None if stated["name"] == f"nohca{rail}" else stated["name"],
        int(stated["numa"]) if "numa" in stated else None,
        int(stated["pci"][:2], 16) if "pci" in stated else None,
        () if link == ("200000M", "--width", "4") else link,
    )
