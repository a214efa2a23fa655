# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""One guest's machine: its QEMU, the servers of its shares, and disks that outlast both."""

import json
import re
import signal
import socket
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from . import cache, qemu
from .barrier import Barrier
from .guest import Guest
from .initramfs import Share, shares
from .kernels import Kernel
from .network import Network, numbered
from .options import Options
from .process import Process
from .report import LabError, tail

MONITOR_SECONDS = 60


@dataclass(frozen=True)
class Site:
    """What the machines of a lab have in common."""

    options: Options
    kernel: Kernel
    initramfs: Path
    network: Network
    barrier: Barrier
    work: Path
    logs: Path


class Machine:
    def __init__(self, site: Site, guest: Guest) -> None:
        self.guest = guest
        self.monitor = site.work / f"monitor{guest.index}"
        self._site = site
        self._life = ExitStack()
        # Without a name, a blank disk goes away however the lab ends.
        self._blank_disks = [tempfile.TemporaryFile(dir=cache.CACHE) for _ in site.options.blank_disks()]
        for file, size in zip(self._blank_disks, site.options.blank_disks()):
            file.truncate(size)

    def power_on(self) -> None:
        site, index = self._site, self.guest.index
        (agent, agent_port), (barrier, barrier_port) = socket.socketpair(), socket.socketpair()
        self._life.enter_context(agent)
        self._life.enter_context(barrier)
        self.guest.connect(agent)
        site.barrier.serve(index, barrier)
        with agent_port, barrier_port:
            ports = [agent_port.fileno(), barrier_port.fileno()]
            exports = {share: self._export(share) for share in shares(site.options, site.kernel)}
            command = qemu.machine(site.options, site.network.topology, site.kernel, site.initramfs, index)
            command += site.network.qemu_arguments(index) + self._disks()
            command += qemu.console(self.guest.log.path, self.monitor) + qemu.links_to_host(ports, exports)
            descriptors = [*ports, *(file.fileno() for file in self._blank_disks), *site.network.plug(index)]
            self.qemu = Process(f"QEMU of guest {index}", command, site.logs / f"guest{index}.qemu.log", descriptors)
        self._life.callback(site.network.unplug, index)
        self._life.callback(self.qemu.stop, signal.SIGKILL)

    def power_off(self) -> None:
        self._life.close()
        self.guest.booted = False
        self.guest.lose_jobs()

    def close(self) -> None:
        self.power_off()
        for file in self._blank_disks:
            file.close()

    def own_ending(self) -> str | None:
        """"reboot" or "poweroff", if QEMU has ended because the guest's kernel was told to."""
        if self.qemu.status() != 0 or not self.guest.booted:
            return None
        last_words = tail(self.guest.log.path, 5)
        if re.search("reboot: Restarting system|sysrq: Resetting", last_words):
            return "reboot"
        return "poweroff" if "reboot: Power down" in last_words else None

    def set_paused(self, paused: bool) -> None:
        # A stopped QEMU takes no frames, and its peer's transmit queue would time out.
        link = [("set_link", {"name": wire, "up": not paused}) for wire in self._site.network.wires(self.guest.index)]
        self._execute([("stop", {}), *link] if paused else [*link, ("cont", {})])

    def set_cable(self, rail: int, plugged: bool) -> None:
        """Of a virtio-net interface."""
        self._execute([("set_link", {"name": numbered("nic", rail), "up": plugged})])

    def _execute(self, commands: list[tuple[str, dict[str, object]]]) -> None:
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile() as answers:
            connection.settimeout(MONITOR_SECONDS)
            connection.connect(str(self.monitor))
            for name, arguments in [("qmp_capabilities", {}), *commands]:
                connection.sendall(json.dumps({"execute": name, "arguments": arguments}).encode())
                answer = next((line for line in answers if json.loads(line).keys() & {"return", "error"}), "{}")
                if "return" not in json.loads(answer):
                    raise LabError(f"{self.qemu.name} did not take {name}: {answer}")

    def _disks(self) -> list[str]:
        blanks = (Path(f"/proc/self/fd/{file.fileno()}") for file in self._blank_disks)
        disks = [disk for disk in self._site.options.disks if isinstance(disk, int) or self.guest.index == 1]
        images = [next(blanks) if isinstance(disk, int) else disk for disk in disks]
        return [word for number, image in enumerate(images) for word in qemu.disk(image, number)]

    def _export(self, share: Share) -> Path | None:
        """The socket of the share's virtiofsd, if it needs one."""
        if not share.live:
            return None
        path = self._site.work / f"guest{self.guest.index}.{share.tag}"
        path.unlink(missing_ok=True)
        with socket.create_server(str(path), family=socket.AF_UNIX) as listener:
            command = ["/usr/libexec/virtiofsd", f"--fd={listener.fileno()}", f"--shared-dir={share.path}"]
            command += ["--cache=never", "--allow-mmap", "--sandbox=none", "--inode-file-handles=never"]
            command += [] if share.writable else ["--readonly"]
            server = Process("virtiofsd", command, Path(f"{path}.log"), [listener.fileno()])
        self._life.callback(server.stop, signal.SIGKILL)
        return path
