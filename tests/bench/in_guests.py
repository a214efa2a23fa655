# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Figures from two guests: perftest, fio, iperf3, the programs of tests/verbs, and the idle server."""

import functools
import json
import re
import shlex
import time
from collections.abc import Callable
from pathlib import Path

import verbs_check
from figures import REPEATS, Samples, repeated
from harness import Lab, perftest_result
from nohca_lab.cache import CHECKOUT

IDLE_SECONDS = 5
GBITS, RATE, LATENCY = "BW average[Gb/sec]", "MsgRate[Mpps]", "t_typical[usec]"

Measure = Callable[[Lab], Samples]


def run_perftest(lab: Lab, command: str, client_index: int = 2) -> dict[str, float]:
    if " -R " in command:
        return lab.perftest_by_rdma_cm(f"{command} -F", lab[1].ipv4, client_index=client_index)
    return perftest_result(lab.pair(f"{command} -F", client_index=client_index)[1])


@functools.cache
def _perftest_runs(lab: Lab, command: str, times: int) -> list[dict[str, float]]:
    return [run_perftest(lab, command) for _ in range(times)]


def perftest(command: str, heading: str, times: int = REPEATS) -> Measure:
    scale = 1e6 if heading == RATE else 1
    return lambda lab: [scale * result[heading] for result in _perftest_runs(lab, command, times)]


def bandwidth(verb: str, size: int, times: int = REPEATS) -> Measure:
    """Only the client polls, and for sends nobody: they wait for events, which rule out -D."""
    length = f"--events --iters {(8 << 30) // size} --noPeak" if verb == "send" else "-D 2"
    depth = max(16, min(128, (16 << 20) // size))
    return perftest(f"ib_{verb}_bw --report_gbits --size {size} --tx-depth {depth} {length}", GBITS, times)


def small_writes(qps: int = 1) -> Measure:
    return perftest(f"ib_write_bw --size 64 --qp {qps} -D 2", RATE)


def read_latency(size: int, iterations: int, times: int = REPEATS) -> Measure:
    return perftest(f"ib_read_lat --size {size} --iters {iterations}", LATENCY, times)


@functools.cache
def _nvme_reads_per_second(lab: Lab, transport: str) -> dict[str, float]:
    """By fio's job name. One run of the recipe gives both figures."""
    _, host = lab.run(f"{shlex.quote(str(CHECKOUT))}/examples/nvme-speed.sh {transport} json")
    report = json.loads(host.stdout[host.stdout.index("{"):host.stdout.rindex("}") + 1])
    return {job["jobname"]: job["read"]["iops"] for job in report["jobs"]}


def nvme(transport: str, job: str) -> Measure:
    return lambda lab: [_nvme_reads_per_second(lab, transport)[job]]


def iperf3_gbits(lab: Lab) -> Samples:
    def once() -> float:
        _, client = lab.pair("iperf3 -s -1", f"iperf3 -J -t 2 -c {lab[1].ipv4}", port=5201)
        return float(json.loads(client.stdout)["end"]["sum_received"]["bits_per_second"]) / 1e9

    return repeated(once)


def idle_cpu_percent(lab: Lab) -> Samples:
    threads = Path(f"/proc/{lab.cluster.network.servers[0].pid}/task")

    def nanoseconds_run() -> int:
        return sum(int(file.read_text().split()[0]) for file in threads.glob("*/schedstat"))

    before = nanoseconds_run()
    time.sleep(IDLE_SECONDS)
    return [(nanoseconds_run() - before) / (IDLE_SECONDS * 1e9) * 100]


def own_memory_mib(lab: Lab) -> Samples:
    """Resident memory, without the guests' RAM, which is shared memory."""
    status = Path(f"/proc/{lab.cluster.network.servers[0].pid}/status").read_text()
    return [sum(map(int, re.findall(r"^Rss(?:Anon|File):\s+(\d+) kB", status, re.MULTILINE))) / 1024]


@functools.cache
def _outputs(lab: Lab, program: str, times: int, paired: bool, **arguments: int) -> list[str]:
    script = verbs_check.command(program, **arguments)
    if paired:
        return [lab.pair(script, f"{script} server={lab[1].ipv4}")[1].stdout for _ in range(times)]
    return [lab[1].run(script).stdout for _ in range(times)]


def reported(program: str, name: str, times: int = REPEATS, paired: bool = False, **arguments: int) -> Measure:
    """By a program of tests/verbs. The same runs give all of its figures."""
    return lambda lab: [float(re.findall(rf"^{name} ([\d.]+)$", output, re.MULTILINE)[0])
                        for output in _outputs(lab, program, times, paired, **arguments)]
