# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Guests as tests and benchmarks use them: shell commands, server and client pairs, and counters."""

import functools
import json
import re
import shlex
from contextlib import ExitStack
from ipaddress import ip_address
from signal import SIGKILL

from nohca_lab import builds, options
from nohca_lab.cluster import Cluster, Timeout
from nohca_lab.guest import Guest, Input, Job

# Long enough for a debug kernel on a crowded host; only a hang should reach it.
DEFAULT_TIMEOUT = 300
PERFTEST_PORT = 18515  # also that of the ibv_*_pingpong programs


class Command:
    """A shell command that has been started in a guest."""

    def __init__(self, cluster: Cluster, job: Job, script: str) -> None:
        self._cluster = cluster
        self._job = job
        self._script = script

    @property
    def status(self) -> int | None:
        return self._job.status

    @property
    def stdout(self) -> str:
        return self._job.stdout

    @property
    def stderr(self) -> str:
        return self._job.stderr

    def __str__(self) -> str:
        return f"`{self._script}` in guest {self._job.guest.index}, status {self.status}:\n{self.stdout}{self.stderr}"

    def wait(self, timeout: float = DEFAULT_TIMEOUT, check: bool = True) -> "Command":
        try:
            self._cluster.wait_until(lambda: self.status is not None, timeout, "a command")
        except Timeout:
            raise AssertionError(f"no end after {timeout} s of {self}") from None
        assert not check or self.status == 0, str(self)
        return self

    def wait_for_output(self, text: str, timeout: float = DEFAULT_TIMEOUT) -> None:
        """Output goes to a pipe, so a C program needs `stdbuf -oL` before it."""

        def seen() -> bool:
            return text in self.stdout or text in self.stderr

        self._cluster.wait_until(lambda: seen() or self.status is not None, timeout, repr(text))
        assert seen(), f"no {text!r} from {self}"

    def type(self, line: str) -> None:
        """To a command that was started with a terminal."""
        self._job.type(f"{line}\n".encode())

    def signal(self, number: int) -> None:
        self._job.signal(number)

    def stop(self, how: int = SIGKILL) -> "Command":
        self.signal(how)
        return self.wait(check=False)


class Node:
    """One guest."""

    def __init__(self, cluster: Cluster, guest: Guest) -> None:
        self.index = guest.index
        self.adapter = cluster.options.adapters[guest.index - 1]
        self.ipv4 = f"192.0.2.{guest.index}"
        self.ipv6 = f"2001:db8::{guest.index}"
        self.monitor = cluster.monitor(guest)
        self.log = guest.log
        self.commands: list[Command] = []
        self._cluster = cluster
        self._guest = guest

    def start(self, script: str, terminal: bool = False) -> Command:
        job = self._guest.start(["sh", "-ec", script], stdin=Input.TERMINAL if terminal else Input.NONE)
        command = Command(self._cluster, job, script)
        self.commands.append(command)
        return command

    def run(self, script: str, timeout: float = DEFAULT_TIMEOUT, check: bool = True) -> Command:
        return self.start(script).wait(timeout, check)

    def wait_for(self, condition: str, timeout: float = DEFAULT_TIMEOUT) -> None:
        self.run(f"until {condition}; do sleep 0.1; done", timeout)

    def wait_for_listener(self, server: Command, port: int | None) -> None:
        """Waits for a TCP port, or with None for any rdma_cm listener."""
        tcp = f"grep -qs ':{port or 0:04X} 0*:0000 0A' /proc/net/tcp /proc/net/tcp6"
        probe = self.start(f"until {tcp if port else 'rdma resource show cm_id | grep -q LISTEN'}; do sleep 0.1; done")
        self._cluster.wait_until(lambda: (probe.status, server.status) != (None, None), DEFAULT_TIMEOUT, "a listener")
        assert probe.status == 0, f"nothing listened: {server}"

    def device(self) -> str:
        return self.run("ls /sys/class/infiniband").stdout.strip()

    def gid_index(self, address: str) -> int:
        """Of one of this guest's addresses, such as `node.ipv4`."""
        wanted = ip_address(address if ":" in address else f"::ffff:{address}")
        table = self.run("cd /sys/class/infiniband/*/ports/1/gids; grep -s : * || true").stdout
        indexes = {ip_address(gid): int(index) for index, gid in (line.split(":", 1) for line in table.split())}
        return indexes[wanted]

    def counters(self) -> dict[str, int]:
        (link,) = json.loads(self.run("rdma -j statistic show").stdout)
        return {name: value for name, value in link.items() if name not in ("ifindex", "ifname", "port")}


class Lab(ExitStack):
    """Guests booted with the options of `scripts/lab run`; `lab[1]` is guest 1."""

    def __init__(self, arguments: str) -> None:
        super().__init__()
        self.arguments = arguments
        self.reusable = True  # a test that leaves the guests unfit for the next one clears this
        self.cluster = self.enter_context(Cluster(options.parse(["run", *shlex.split(arguments), "true"])))
        self.nodes = [Node(self.cluster, guest) for guest in self.cluster.guests]

    def __getitem__(self, index: int) -> Node:
        return {node.index: node for node in self.nodes}[index]

    def run(self, script: str, timeout: float = DEFAULT_TIMEOUT) -> list[Command]:
        """In all guests at once."""
        return [command.wait(timeout) for command in [node.start(script) for node in self.nodes]]

    def pair(
        self,
        server: str,
        client: str | None = None,
        port: int | None = PERFTEST_PORT,
        server_index: int = 1,
        client_index: int = 2,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> tuple[Command, Command]:
        """Runs a server, then its client once it listens. Both must succeed.

        The client defaults to the server's command with the server's address added.
        """
        host = self[server_index]
        serving = host.start(server)
        host.wait_for_listener(serving, port)
        calling = self[client_index].run(client or f"{server} {host.ipv4}", timeout, check=False)
        assert calling.status == 0, f"{calling}\n{serving}"
        return serving.wait(timeout), calling

    def perftest_by_rdma_cm(
        self, command: str, address: str, server_index: int = 1, client_index: int = 2
    ) -> dict[str, float]:
        """Runs both sides of a perftest command that has -R."""
        server = f"LD_PRELOAD={shlex.quote(_listen_early())} {command}"
        return perftest_result(self.pair(server, f"{command} {address}", None, server_index, client_index)[1])

    def stop_commands(self) -> None:
        for node in self.nodes:
            while node.commands:
                if (command := node.commands.pop()).status is None:
                    command.stop()


@functools.cache
def _listen_early() -> str:
    """The library that mends a race in perftest's server. Its source in examples/perftest explains it."""
    builds.user_space(["perftest-listen-early"])
    return str(builds.USER / "lib/perftest-listen-early.so")


def perftest_result(command: Command) -> dict[str, float]:
    """The first line of figures by its headings, such as "#iterations" and "BW average[Gb/sec]"."""
    table = re.search(r"^ *(#bytes.*)\n(?:.*\n)*? *(\d[\d. \t]*)$", command.stdout, re.MULTILINE)
    assert table, str(command)
    return dict(zip(re.findall(r"#\w+|\S[^]]*\]", table[1]), map(float, table[2].split())))
