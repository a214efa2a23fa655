# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A set of running guests: builds what they need, boots them, judges their logs, and ends them."""

import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from enum import Enum
from pathlib import Path

from . import builds, initramfs, kernels, qemu, siw
from .barrier import Barrier
from .guest import Guest, Job
from .machine import Machine, Site
from .network import Network, needs_server
from .options import Options
from .process import Process
from .report import LabError, say, tail
from .timetable import Step, read_steps
from .topology import Topology

# For a boot or a leak scan. A debug kernel on a crowded host needs minutes.
PATIENCE_SECONDS = 600
# For a step that only starts a shell.
ANSWER_SECONDS = 60
POLL_SECONDS = 0.05


class Timeout(LabError):
    pass


class State(Enum):
    BOOTING = "booting"
    UP = "up"
    PAUSED = "paused"
    OFF = "off"


class Cluster:
    """A context manager, for use inside the lab's root. Any thread may call it."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.guests: list[Guest] = []
        self.states: dict[Guest, State] = {}
        self.barrier = Barrier()
        self.steps: list[Step] = []  # of the scenario
        self.on_return: Callable[[Guest], None] = lambda _: None  # when a guest is ready after a new boot
        self._machines: dict[Guest, Machine] = {}
        self._changed = threading.Condition()
        self._failure: str | None = None  # of a boot that nobody is waiting for
        self._ended = False
        self._cleanup = ExitStack()

    def __enter__(self) -> "Cluster":
        with self._cleanup:
            self._boot()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._ended = True
        self._cleanup.close()

    def monitor(self, guest: Guest) -> Path:
        """The guest's QMP socket."""
        return self._machines[guest].monitor

    def machine(self, guest: Guest) -> Process:
        """The guest's present QEMU."""
        return self._machines[guest].qemu

    def running(self) -> list[Guest]:
        return [guest for guest in self.guests if self.states[guest] == State.UP]

    def wait_until(self, done: Callable[[], object], seconds: float, what: str) -> None:
        """Raises when time runs out, or when a guest or an adapter dies."""
        deadline = time.monotonic() + seconds
        with self._changed:
            while not done():
                self._check_alive()
                if time.monotonic() > deadline:
                    raise Timeout(f"timed out after {seconds:g} s waiting for {what}")
                self._changed.wait(POLL_SECONDS)

    def linger_for(self, jobs: Sequence[Job], seconds: float) -> None:
        """Waits for jobs in a lab that may have failed already, and raises nothing."""
        deadline = time.monotonic() + seconds
        with self._changed:
            while time.monotonic() < deadline and any(
                job.status is None and self.machine(job.guest).status() is None for job in jobs
            ):
                self._changed.wait(POLL_SECONDS)

    def run_in(self, guests: Sequence[Guest], command: list[str], seconds: float = PATIENCE_SECONDS) -> list[Job]:
        """One of the lab's own steps, which has to succeed."""
        jobs = [guest.start(command) for guest in guests]
        try:
            self.wait_until(lambda: all(job.status is not None for job in jobs), seconds, command[0])
        except Timeout:
            late = next(job.guest for job in jobs if job.status is None)
            raise LabError(f"guest {late.index} has not run {command[0]} within {seconds:g} s\n{_console(late)}")
        for job in jobs:
            if job.status != 0 and not job.lost:
                raise LabError(f"{command[0]} failed in guest {job.guest.index}:\n{job.stderr}{_console(job.guest)}")
        return jobs

    def check_kernel_logs(self, scan_for_leaks: bool) -> None:
        """Raises if a kernel has reported anything since the last check."""
        if self._flush_consoles() and scan_for_leaks:
            self.run_in(self.running(), ["lab-scan-leaks"])
            self._flush_consoles()
        with self._changed:
            self._check_alive()
        if reports := self.kernel_reports():
            raise LabError("\n".join(reports))

    def kernel_reports(self) -> list[str]:
        found = [(guest.index, guest.log.new_report()) for guest in self.guests]
        return [f"the kernel of guest {index} reported:\n{report}" for index, report in found if report]

    def kill(self, guest: Guest) -> None:
        with self._changed:
            self.states[guest] = State.OFF
            self.barrier.leave(guest.index)
            self._machines[guest].power_off()

    def restart(self, guest: Guest) -> None:
        """Returns when the guest is ready again."""
        with self._changed:
            self.await_boot(guest)
            self._power_cycle(guest)
        self.await_boot(guest)

    def set_paused(self, guest: Guest, paused: bool) -> None:
        with self._changed:
            self.await_boot(guest)
            if self.states[guest] == State.OFF:
                raise LabError(f"guest {guest.index} is off")
            self._machines[guest].set_paused(paused)
            self.states[guest] = State.PAUSED if paused else State.UP

    def set_cable(self, guest: Guest, rail: int, plugged: bool) -> None:
        with self._changed:
            self._machines[guest].set_cable(rail, plugged)

    def await_boot(self, guest: Guest) -> None:
        self.wait_until(lambda: self.states[guest] != State.BOOTING, 2 * PATIENCE_SECONDS, f"guest {guest.index}")

    def _flush_consoles(self) -> bool:
        """Returns whether the kernel has kmemleak."""
        # Once this mark has come through a console, so has everything before it.
        mark = f"lab: mark {time.monotonic_ns()}"
        script = f"echo '<4>{mark}' >/dev/kmsg; echo /sys/kernel/debug/kmemlea[k]"
        jobs = self.run_in(self.running(), ["sh", "-c", script], ANSWER_SECONDS)
        logs = [job.guest.log for job in jobs if not job.lost]
        self.wait_until(lambda: all(mark in log.text() for log in logs), ANSWER_SECONDS, "a console")
        return any("kmemleak" in job.stdout for job in jobs)

    def _check_alive(self) -> None:
        if self._failure or self._ended:
            raise LabError(self._failure or "the lab has ended")
        for server in self.network.servers:
            if failure := server.failure():
                raise LabError(failure)
        for guest in self.guests:
            machine = self._machines[guest]
            if not (failure := machine.qemu.failure()):
                continue
            if (ending := machine.own_ending()) == "reboot":
                say(f"guest {guest.index} reboots")
                self._power_cycle(guest)
            elif ending == "poweroff":
                say(f"guest {guest.index} has turned itself off")
                self.kill(guest)
            else:
                # Every thread that waits is to hear the same.
                self._failure = f"{failure}\n{guest.log.new_report() or _console(guest)}"
                raise LabError(self._failure)

    def _power_cycle(self, guest: Guest) -> None:
        self.kill(guest)
        self.states[guest] = State.BOOTING
        self._machines[guest].power_on()
        threading.Thread(target=self._prepare_again, args=(guest, self.machine(guest)), daemon=True).start()

    def _prepare_again(self, guest: Guest, life: Process) -> None:
        try:
            self.wait_until(lambda: guest.booted or life.status() is not None, PATIENCE_SECONDS, "a guest to boot")
            if life.status() is None:
                self._prepare([guest])
        except LabError as error:
            if life.status() is None:
                self._failure = self._failure or str(error)
        with self._changed:
            if life.status() is None:
                self.states[guest] = State.UP
                self.on_return(guest)
                # Under `lab run`, its command has ended with its last life.
                if self.options.action != "run":
                    self.barrier.join(guest.index)

    def _boot(self) -> None:
        options = self.options
        qemu.check(options)
        kernel = kernels.find(options.kernel)
        uses_nohca = bool(options.nohca_guests())
        if uses_nohca:
            builds.user_space(["nohca", "provider"] + ([] if options.small_root else ["preload"]))
        elif needs_server(options) or options.port_texts or options.scenario:
            builds.user_space(["nohca"])
        topology = Topology(options)
        self.steps = read_steps(options, topology)
        modules = builds.modules(kernel) if uses_nohca else []
        if "siw" in options.adapters:
            modules.append(siw.module(kernel))

        work = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(dir="/run/lab")))
        logs = options.artifacts or work
        image = initramfs.build(options, topology, kernel, modules, work)
        self.network = Network(options, topology, work, logs)
        self._cleanup.callback(self.network.stop)
        self.network.start()
        site = Site(options, kernel, image, self.network, self.barrier, work, logs)
        for index in range(1, len(options.adapters) + 1):
            console = logs / f"guest{index}.console.log"
            console.write_bytes(b"")
            guest = Guest(index, console, self._changed)
            machine = self._machines[guest] = Machine(site, guest)
            self._cleanup.callback(machine.close)
            machine.power_on()
            self.guests.append(guest)
            self.barrier.join(index)
        self.states = dict.fromkeys(self.guests, State.BOOTING)
        try:
            self.wait_until(lambda: all(guest.booted for guest in self.guests), PATIENCE_SECONDS, "the guests to boot")
        except Timeout as timeout:
            raise LabError("\n".join([str(timeout), *map(_console, self.guests)])) from None
        self._prepare(self.guests)
        self.states = dict.fromkeys(self.guests, State.UP)

    def _prepare(self, guests: list[Guest]) -> None:
        self.run_in(guests, ["lab-setup-adapter"])
        if self.options.disks:
            self.run_in(guests, ["modprobe", "virtio_blk"])
        for aim, words in self.options.faults:
            for guest in guests:
                if guest.index in ([aim] if aim else self.options.nohca_guests()):
                    self._set_fault(guest, words)

    def _set_fault(self, guest: Guest, words: list[str]) -> None:
        job = guest.start(["nohca", "fault", "set", *words])
        self.wait_until(lambda: job.status is not None, PATIENCE_SECONDS, "a fault to be set")
        if job.status != 0:
            raise LabError(f"--fault: {job.stderr.removeprefix('nohca: ').strip()}")


def _console(guest: Guest) -> str:
    return f"the console of guest {guest.index} ends with:\n{tail(guest.log.path)}"
