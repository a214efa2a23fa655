# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What `make bench` measures. To add a row, add its figures to FIGURES and their relation to ROWS."""

import ctypes
import functools
import json
import re
import shlex
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import verbs_check
import kernel_board
from harness import Lab, perftest_result
from nohca_lab import builds
from nohca_lab.cache import CHECKOUT

MIB = 1 << 20
REPEATS = 3
IDLE_SECONDS = 5

NOHCA, SOFT, RXE = "--adapter pci", "--adapter soft", "--adapter rxe"


@dataclass(frozen=True)
class OnHost:
    measure: Callable[[], float]


@dataclass(frozen=True)
class InGuests:
    options: str  # of `lab run`; figures with the same options share a boot
    measure: Callable[[Lab], float]


@dataclass(frozen=True)
class Row:
    """A figure beside its baseline. The target is for their ratio, or for the figure if it has no baseline."""

    title: str
    unit: str
    figure: str
    baseline: str | None = None
    at_least: float | None = None
    at_most: float | None = None


def memcpy_gbits() -> float:
    """The C library's, on 1 MiB, at its best: a busy host must not flatter the adapter."""
    source, target = ctypes.create_string_buffer(b"x" * MIB), ctypes.create_string_buffer(MIB)
    copies = 1000

    def seconds() -> float:
        started = time.perf_counter()
        for _ in range(copies):
            ctypes.memmove(target, source, MIB)
        return time.perf_counter() - started

    return copies * MIB * 8 / min(seconds() for _ in range(20)) / 1e9


@functools.cache
def native_program() -> str:
    builds.user_space(["nohca-bench-native"])
    return str(builds.USER / "bin/nohca-bench-native")


@functools.cache
def native_figures() -> dict[str, float]:
    figures: dict[str, float] = json.loads(subprocess.check_output([native_program()]))
    return figures


def native(name: str) -> OnHost:
    return OnHost(lambda: native_figures()[name])


def instructions_per_write(batch: int, within: str = "main") -> OnHost:
    """By callgrind. The difference between two runs leaves the set-up out."""
    posts = 2000

    def count(made: int) -> int:
        command = ["valgrind", "--tool=callgrind", "--callgrind-out-file=/dev/null", f"--toggle-collect={within}"]
        command += [native_program(), str(batch), str(made)]
        report = subprocess.run(command, check=True, capture_output=True, text=True).stderr
        return int(re.findall(r"Collected : (\d+)", report)[0])

    return OnHost(lambda: (count(2 * posts) - count(posts)) / (posts * batch))


def perftest(command: str, heading: str, scale: float = 1) -> Callable[[Lab], float]:
    def measure(lab: Lab) -> float:
        return scale * statistics.median(perftest_result(lab.pair(command)[1])[heading] for _ in range(REPEATS))

    return measure


@functools.cache
def nvme_reads_per_second(lab: Lab, transport: str) -> dict[str, float]:
    """By fio's job name. One run of the recipe gives both figures."""
    _, host = lab.run(f"{shlex.quote(str(CHECKOUT))}/examples/nvme-speed.sh {transport} json")
    report = json.loads(host.stdout[host.stdout.index("{"):host.stdout.rindex("}") + 1])
    return {job["jobname"]: job["read"]["iops"] for job in report["jobs"]}


def nvme(transport: str, job: str) -> Callable[[Lab], float]:
    return lambda lab: nvme_reads_per_second(lab, transport)[job]


def iperf3_gbits(lab: Lab) -> float:
    def once() -> float:
        _, client = lab.pair("iperf3 -s -1", f"iperf3 -J -t 4 -c {lab[1].ipv4}", port=5201)
        return float(json.loads(client.stdout)["end"]["sum_received"]["bits_per_second"]) / 1e9

    return statistics.median(once() for _ in range(REPEATS))


def idle_cpu_percent(lab: Lab) -> float:
    threads = Path(f"/proc/{lab.cluster.network.servers[0].pid}/task")

    def nanoseconds_run() -> int:
        return sum(int(file.read_text().split()[0]) for file in threads.glob("*/schedstat"))

    before = nanoseconds_run()
    time.sleep(IDLE_SECONDS)
    return (nanoseconds_run() - before) / (IDLE_SECONDS * 1e9) * 100


def own_memory_mib(lab: Lab) -> float:
    """Resident memory, without the guests' RAM, which is shared memory."""
    status = Path(f"/proc/{lab.cluster.network.servers[0].pid}/status").read_text()
    return sum(map(int, re.findall(r"^Rss(?:Anon|File):\s+(\d+) kB", status, re.MULTILINE))) / 1024


@functools.cache
def check_figures(lab: Lab, name: str, **arguments: int) -> dict[str, float]:
    """One run of a program of tests/verbs gives a figure and its baseline."""
    output = verbs_check.run(lab[1], name, **arguments)
    return {key: float(value) for key, value in re.findall(r"^(\w+) ([\d.]+)$", output, re.MULTILINE)}


def busy_qp(company: str) -> Callable[[Lab], float]:
    return lambda lab: check_figures(lab, "measure_busy_qp")[company]


def registration(mib: int) -> Callable[[Lab], float]:
    return lambda lab: check_figures(lab, "measure_registration", mib=mib)["milliseconds"]


large_writes = perftest("ib_write_bw -F --report_gbits --size 1048576 --tx-depth 16 -D 4", "BW average[Gb/sec]")
small_writes = perftest("ib_write_bw -F --size 64 -D 4", "MsgRate[Mpps]", scale=1e6)
small_read = perftest("ib_read_lat -F --size 64 --iters 5000", "t_typical[usec]")

FIGURES: dict[str, OnHost | InGuests] = {
    "memcpy": OnHost(memcpy_gbits),
    "native memcpy": native("memcpy_gbits"),
    "native one copy": native("one_copy_gbits"),
    "native packets": native("packets_gbits"),
    "native small writes": native("small_writes_per_second"),
    "native single small writes": native("single_small_writes_per_second"),
    "instructions in a batch": instructions_per_write(32),
    "instructions alone": instructions_per_write(1),
    "instructions to post": instructions_per_write(1, "*Writer::post*"),
    "instructions to poll": instructions_per_write(1, "*Writer::reap*"),
    "nohca large writes": InGuests(NOHCA, large_writes),
    "nohca small writes": InGuests(NOHCA, small_writes),
    "nohca small read": InGuests(NOHCA, small_read),
    "nohca TCP": InGuests(NOHCA, iperf3_gbits),
    "virtio-net TCP": InGuests(RXE, iperf3_gbits),
    "nohca idle CPU": InGuests(NOHCA, idle_cpu_percent),
    "nohca own memory": InGuests(NOHCA, own_memory_mib),
    "QP alone": InGuests(NOHCA, busy_qp("alone")),
    "QP in a crowd": InGuests(NOHCA, busy_qp("crowded")),
    "64 MiB": InGuests(NOHCA, registration(64)),
    "256 MiB": InGuests(NOHCA, registration(256)),
    "1 GiB": InGuests(NOHCA, registration(1024)),
    "soft large writes": InGuests(SOFT, large_writes),
    "soft small writes": InGuests(SOFT, small_writes),
    **{f"{driver} in one guest, {program}": InGuests(kernel_board.OPTIONS, kernel_board.in_one_guest(driver, program))
       for driver in kernel_board.MODULES for program in kernel_board.PROGRAMS},
    "rxe large writes": InGuests(RXE, large_writes),
    "rxe small writes": InGuests(RXE, small_writes),
    "rxe small read": InGuests(RXE, small_read),
    "nohca NVMe random": InGuests(NOHCA, nvme("rdma", "random")),
    "nohca NVMe sequential": InGuests(NOHCA, nvme("rdma", "sequential")),
    "rxe NVMe random": InGuests(RXE, nvme("rdma", "random")),
    "rxe NVMe sequential": InGuests(RXE, nvme("rdma", "sequential")),
    "nvme-tcp random": InGuests(RXE, nvme("tcp", "random")),  # over virtio-net, QEMU to QEMU
    "nvme-tcp sequential": InGuests(RXE, nvme("tcp", "sequential")),
}

ROWS = [
    Row("1 MiB writes", "Gb/s", "nohca large writes", "memcpy", at_least=0.5),
    Row("1 MiB writes", "Gb/s", "nohca large writes", "rxe large writes"),
    Row("64 B writes", "/s", "nohca small writes", "rxe small writes", at_least=100),
    Row("64 B read, typical", "µs", "nohca small read", "rxe small read", at_most=0.01),
    Row("native 1 MiB writes, one copy", "Gb/s", "native one copy", "native memcpy", at_least=0.8),
    Row("native 1 MiB writes, packets with ICRC", "Gb/s", "native packets", "native memcpy", at_least=0.15),
    Row("native 64 B writes, 32 a post", "/s", "native small writes", at_least=20e6),
    Row("native 64 B writes, 1 a post", "/s", "native single small writes"),
    Row("instructions for a 64 B write, 32 a post", "", "instructions in a batch"),
    Row("instructions for a 64 B write, 1 a post", "", "instructions alone"),
    Row("instructions to post it", "", "instructions to post"),
    Row("instructions to poll for it", "", "instructions to poll"),
    *(Row(f"kernel board, one guest, {title}", unit, f"nohca in one guest, {program}",
          f"{other} in one guest, {program}", at_least, at_most)
      for title, unit, program, at_least, at_most in [("1 MiB writes", "Gb/s", "large writes", 4, None),
                                                      ("64 B writes", "/s", "small writes", 5, None),
                                                      ("64 B read", "µs", "small read", None, 1 / 3)]
      for other in ("rxe", "siw")),
    Row("kernel board, two guests, 1 MiB writes", "Gb/s", "soft large writes", "rxe large writes", at_least=1.5),
    Row("kernel board, two guests, 64 B writes", "/s", "soft small writes", "rxe small writes", at_least=1.5),
    Row("NVMe-oF 4 KiB random reads", "/s", "nohca NVMe random", "rxe NVMe random", at_least=1),
    Row("NVMe-oF 4 KiB random reads", "/s", "nohca NVMe random", "nvme-tcp random", at_least=1),
    Row("NVMe-oF 1 MiB sequential reads", "MiB/s", "nohca NVMe sequential", "rxe NVMe sequential", at_least=1),
    Row("NVMe-oF 1 MiB sequential reads", "MiB/s", "nohca NVMe sequential", "nvme-tcp sequential", at_least=1),
    Row("iperf3 over the netdev", "Gb/s", "nohca TCP", "virtio-net TCP", at_least=1),
    Row("idle adapter, CPU", "%", "nohca idle CPU", at_most=1),
    Row("idle adapter, own memory", "MiB", "nohca own memory", at_most=30),
    Row("64 B writes beside 16,384 idle QPs", "/s", "QP in a crowd", "QP alone", at_least=0.9),
    # Time in proportion to pages gives ratios of 4 and 16; the targets allow half as much again.
    Row("registering 256 MiB", "ms", "256 MiB", "64 MiB", at_most=6),
    Row("registering 1 GiB", "ms", "1 GiB", "64 MiB", at_most=24),
]
