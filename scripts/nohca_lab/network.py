# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Joins the guests: starts the `nohca serve` processes, and tells each QEMU what to attach."""

import json
import re
import select
import socket
import threading
import time
from pathlib import Path

from . import builds
from .kept import Home
from .options import Options
from .process import Process
from .report import LabError
from .topology import Port, Topology, mac_address

READY_SECONDS = 60


def needs_server(options: Options) -> bool:
    """One or two virtio-net guests need no switch, so nothing of nohca's slows an rxe baseline."""
    is_one_cable = len(options.adapters) <= 2 and options.ports == 1
    return "pci" in options.adapters or not is_one_cable or options.capture is not None


class CableEnd:
    """While its guest is off, the lab takes the frames, or the other guest's transmit queue would time out."""

    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        self._plugged = threading.Event()
        self._drainer: threading.Thread | None = None

    def plug(self) -> int:
        self._plugged.set()
        if self._drainer:
            self._drainer.join()
        return self.socket.fileno()

    def unplug(self) -> None:
        self._plugged.clear()
        self._drainer = threading.Thread(target=self._drain, daemon=True)
        self._drainer.start()

    def close(self) -> None:
        self.plug()
        self.socket.close()

    def _drain(self) -> None:
        # QEMU writes each frame whole, so the next starts where the socket is empty.
        while True:
            try:
                if not self.socket.recv(1 << 20, socket.MSG_DONTWAIT):
                    return
            except BlockingIOError:
                if self._plugged.wait(0.05) and not select.select([self.socket], [], [], 0)[0]:
                    return
            except ConnectionError:
                return


class Network:
    def __init__(self, options: Options, topology: Topology, work: Path, logs: Path) -> None:
        self.topology = topology
        self._options = options
        self._work = work
        self._logs = logs
        self._hub = work / "hub"
        self._cables: dict[int, CableEnd] = {}  # by guest
        self.servers: list[Process] = []  # the switch first
        self._bad_endings: list[str] = []

    def start(self) -> None:
        options = self._options
        pci = [index for index, adapter in enumerate(options.adapters, 1) if adapter == "pci"]
        if not needs_server(options):
            if len(options.adapters) == 2:
                self._cables = dict(enumerate(map(CableEnd, socket.socketpair()), 1))
            return
        local = [] if options.separate else pci
        uplink = ["--listen", str(self._hub)] if len(local) < len(options.adapters) else []
        capture = ["--capture", str(options.capture)] if options.capture else []
        self._serve("serve", local, [*uplink, *capture])
        if options.separate:
            for index in pci:
                self._serve(f"serve{index}", [index], ["--connect", str(self._hub)])

    def stop(self) -> None:
        for server in reversed(self.servers):
            server.stop()
            if server.status() != 0:
                self._bad_endings.append(server.ending())  # while its log is there
        for cable in self._cables.values():
            cable.close()

    def check_endings(self) -> None:
        """After `stop`. A server fails at its end if its capture is not whole."""
        if self._bad_endings:
            raise LabError("\n".join(self._bad_endings))

    def control_socket(self, server: str = "serve") -> Path:
        """Of the switch, or with --separate of guest N's adapter as "serveN"."""
        options = self._options
        return (Home(options.name).directory if options.action == "up" else self._work) / f"{server}.control"

    def ask(self, index: int, rail: int, *command: str) -> list[str]:
        """A nohca command about a guest's PCI adapter, for the host."""
        control = self.control_socket(f"serve{index}" if self._options.separate else "serve")
        return [str(builds.SERVER), *command, "--control", str(control), "--adapter", mac_address(index, rail)]

    def wires(self, index: int) -> list[str]:
        """The netdevs of the guest's QEMU."""
        has_any = self._options.adapters[index - 1] != "pci" and bool(self._cables or self.servers)
        return [numbered("wire", port.rail) for port in self.topology.ports if has_any]

    def plug(self, index: int) -> list[int]:
        """The descriptors that a guest's new QEMU needs."""
        return [self._cables[index].plug()] if index in self._cables else []

    def unplug(self, index: int) -> None:
        if index in self._cables:
            self._cables[index].unplug()

    def device(self, index: int, rail: int = 0) -> dict[str, object]:
        """A guest's PCI adapter, for -device and device_add."""
        address = {"type": "unix", "path": str(self.adapter_socket(index, rail))}
        return {"driver": "vfio-user-pci", "id": numbered("adapter", rail), "bus": numbered("bay", rail),
                "socket": address}

    def restart(self, server: Process) -> None:
        """Starts a server again that has been stopped."""
        self.servers[self.servers.index(server)] = _ready(Process(server.name, server.command, server.log))

    def qemu_arguments(self, index: int) -> list[str]:
        return [word for port in self.topology.ports for word in self._port_arguments(index, port)]

    def adapter_socket(self, index: int, rail: int = 0) -> Path:
        return self._work / numbered(f"adapter{index}", rail)

    def _port_arguments(self, index: int, port: Port) -> list[str]:
        rail = port.rail
        if self._options.adapters[index - 1] == "pci":
            # Behind a root port, the adapter can be unplugged.
            return [*_bay(port), "-device", json.dumps(self.device(index, rail))]
        nic = f"virtio-net-pci,id={numbered('nic', rail)},mac={mac_address(index, rail)}"
        nic += ",host_mtu=9000,rx_queue_size=1024,romfile="
        bay = _bay(port) if port.pci_bus else []
        nic += f",bus={numbered('bay', rail) if bay else 'pcie.0'}"
        if index in self._cables:
            backend = f"stream,addr.type=fd,addr.str={self._cables[index].socket.fileno()}"
        elif self.servers:
            backend = f"stream,addr.type=unix,addr.path={self._hub}"
        else:
            return [*bay, "-device", nic]  # with no peer, QEMU drops its frames
        wire = numbered("wire", rail)
        return [*bay, "-netdev", f"{backend},id={wire}", "-device", f"{nic},netdev={wire}"]

    def _serve(self, name: str, guests: list[int], arguments: list[str]) -> None:
        adapters = [(index, port.rail) for index in guests for port in self.topology.ports]
        sockets = [str(self.adapter_socket(*adapter)) for adapter in adapters]
        macs = [word for adapter in adapters for word in ("--mac", mac_address(*adapter))]
        command = [str(builds.SERVER), "serve", *sockets, *macs, *arguments]
        command += ["--control", str(self.control_socket(name)), *["--hot-plug"] * self._options.hot_plug]
        self.servers.append(Process(f"nohca {name}", command, self._logs / f"{name}.log"))
        _ready(self.servers[-1])


def numbered(name: str, rail: int) -> str:
    return f"{name}-{rail}" if rail else name


def _bay(port: Port) -> list[str]:
    """A root port. For a stated bus it sits on a host bridge of its own, which has the bus before that."""
    root_port = f"pcie-root-port,id={numbered('bay', port.rail)},chassis={1 + port.rail}"
    if port.pci_bus is None:
        return ["-device", f"{root_port},bus=pcie.0"]
    bridge = f"pxb-pcie,id=bridge{port.rail},bus=pcie.0,bus_nr={port.pci_bus - 1}"
    bridge += "" if port.numa is None else f",numa_node={port.numa}"
    return ["-device", bridge, "-device", f"{root_port},bus=bridge{port.rail}"]


def _ready(server: Process) -> Process:
    deadline = time.monotonic() + READY_SECONDS
    while not re.search(rb"^ready", server.log.read_bytes(), re.MULTILINE):
        if failure := server.failure():
            raise LabError(failure)
        if time.monotonic() > deadline:
            raise LabError(f"{server.name} was not ready after {READY_SECONDS} s")
        time.sleep(0.02)
    return server
