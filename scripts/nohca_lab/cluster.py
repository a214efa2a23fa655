# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A set of running guests: builds what they need, boots them, judges their logs, and ends them."""

import signal
import socket
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from . import builds, cache, initramfs, kernels, qemu, siw
from .barrier import Barrier
from .guest import Guest, Job
from .network import Network, needs_server
from .options import Options
from .process import Process
from .report import LabError, tail

# For the lab's own steps in a guest. A debug kernel on a crowded host needs minutes.
PATIENCE_SECONDS = 600
POLL_SECONDS = 0.05


class Timeout(LabError):
    pass


class Cluster:
    """A context manager, for use inside the lab's root."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.guests: list[Guest] = []
        self.barrier = Barrier(len(options.adapters))
        self._machines: list[Process] = []
        self._changed = threading.Condition()
        self._cleanup = ExitStack()

    def __enter__(self) -> "Cluster":
        with self._cleanup:
            self._boot()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def monitor(self, guest: Guest) -> Path:
        """The guest's QMP socket."""
        return self._work / f"monitor{guest.index}"

    def machine(self, guest: Guest) -> Process:
        """The guest's QEMU."""
        return self._machines[guest.index - 1]

    def wait_until(self, done: Callable[[], object], seconds: float, what: str) -> None:
        """Raises when time runs out, or when a guest or an adapter dies."""
        deadline = time.monotonic() + seconds
        with self._changed:
            while not done():
                self._check_alive()
                if time.monotonic() > deadline:
                    raise Timeout(f"timed out after {seconds:g} s waiting for {what}")
                self._changed.wait(POLL_SECONDS)

    def run_everywhere(self, command: list[str], seconds: float = PATIENCE_SECONDS) -> list[Job]:
        jobs = [guest.start(command) for guest in self.guests]
        self.wait_until(lambda: all(job.status is not None for job in jobs), seconds, command[0])
        for job in jobs:
            if job.status != 0:
                raise LabError(f"{command[0]} failed in guest {job.guest.index}:\n{job.stderr}{_console(job.guest)}")
        return jobs

    def check_kernel_logs(self, scan_for_leaks: bool) -> None:
        """Raises if a kernel has reported anything since the last check."""
        if scan_for_leaks:
            self.run_everywhere(["lab-scan-leaks"])
        # Once this mark has come through a console, so has everything before it.
        mark = f"lab: mark {time.monotonic_ns()}"
        self.run_everywhere(["sh", "-c", f"echo '<4>{mark}' >/dev/kmsg"])
        self.wait_until(lambda: all(mark in guest.log.text() for guest in self.guests), PATIENCE_SECONDS, "a console")
        self._check_alive()
        if reports := self.kernel_reports():
            raise LabError("\n".join(reports))

    def kernel_reports(self) -> list[str]:
        found = [(guest.index, guest.log.new_report()) for guest in self.guests]
        return [f"the kernel of guest {index} reported:\n{report}" for index, report in found if report]

    def _check_alive(self) -> None:
        for server in self.network.servers:
            if failure := server.failure():
                raise LabError(failure)
        for guest, machine in zip(self.guests, self._machines):
            if failure := machine.failure():
                raise LabError(f"{failure}\n{guest.log.new_report() or _console(guest)}")

    def _boot(self) -> None:
        options = self.options
        qemu.check(options)
        kernel = kernels.find(options.kernel)
        uses_nohca = bool(options.nohca_guests())
        if targets := ["nohca"] * (uses_nohca or needs_server(options)) + ["provider"] * uses_nohca:
            builds.user_space(targets)
        modules = builds.modules(kernel) if uses_nohca else []
        if "siw" in options.adapters:
            modules.append(siw.module(kernel))

        self._work = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(dir="/run/lab")))
        logs = options.artifacts or self._work
        image = initramfs.build(options, kernel, modules, self._work)
        self.network = Network(options, self._work, logs)
        self._cleanup.callback(self.network.stop)
        self.network.start()
        for index in range(1, len(options.adapters) + 1):
            self._start_guest(index, qemu.machine(options, kernel, image, index), logs)
        try:
            self.wait_until(lambda: all(guest.booted for guest in self.guests), PATIENCE_SECONDS, "the guests to boot")
            self.run_everywhere(["lab-setup-adapter"])
            if options.disks:
                self.run_everywhere(["modprobe", "virtio_blk"])
            self._set_faults()
        except Timeout as timeout:
            raise LabError("\n".join([str(timeout), *map(_console, self.guests)])) from None

    def _set_faults(self) -> None:
        for guest, words in self.options.faults:
            for index in [guest] if guest else self.options.nohca_guests():
                job = self.guests[index - 1].start(["nohca", "fault", "set", *words])
                self.wait_until(lambda: job.status is not None, PATIENCE_SECONDS, "a fault to be set")
                if job.status != 0:
                    raise LabError(f"--fault: {job.stderr.removeprefix('nohca: ').strip()}")

    def _start_guest(self, index: int, command: list[str], logs: Path) -> None:
        (agent, agent_port), (barrier, barrier_port) = socket.socketpair(), socket.socketpair()
        self._cleanup.enter_context(agent)
        self._cleanup.enter_context(barrier)
        console = logs / f"guest{index}.console.log"
        console.write_bytes(b"")
        guest = Guest(index, agent, console, self._changed)
        with agent_port, barrier_port, ExitStack() as blank_disks:
            descriptors = [agent_port.fileno(), barrier_port.fileno()]
            command += qemu.channels(console, self.monitor(guest), descriptors) + self.network.qemu_arguments(index)
            for disk in self.options.disks:
                if isinstance(disk, int):
                    # Without a name, it goes away with QEMU however the lab ends.
                    blank = blank_disks.enter_context(tempfile.TemporaryFile(dir=cache.CACHE))
                    blank.truncate(disk)
                    descriptors.append(blank.fileno())
                    command += qemu.disk(Path(f"/proc/self/fd/{blank.fileno()}"))
                elif index == 1:
                    command += qemu.disk(disk)
            descriptors += self.network.descriptors(index)
            machine = Process(f"QEMU of guest {index}", command, logs / f"guest{index}.qemu.log", descriptors)
        self._cleanup.callback(machine.stop, signal.SIGKILL)
        self._machines.append(machine)
        self.guests.append(guest)
        self.barrier.serve(barrier)


def _console(guest: Guest) -> str:
    return f"the console of guest {guest.index} ends with:\n{tail(guest.log.path)}"
