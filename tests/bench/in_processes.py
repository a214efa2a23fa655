# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Figures of `nohca run`, and their baselines: UCX's shared memory, and TCP."""

import contextlib
import functools
import json
import re
from collections.abc import Iterator

import container
from figures import MIB, REPEATS, OnHost, Samples, repeated
from nohca_lab import builds

NO_CMA = "strace -f --seccomp-bpf -o /dev/null -e trace=/process_vm -e inject=/process_vm:error=EPERM"
RESULT = "--out_json --out_json_file result"
MPIRUN = "mpirun -n 8 --oversubscribe --bind-to none"
MPI_OVER = {
    "nohca": "--mca pml ucx --mca btl self --mca pml_ucx_tls any --mca pml_ucx_devices any "
             "-x UCX_TLS=rc_verbs,ud_verbs,self",
    "TCP": "--mca pml ob1 --mca btl tcp,self --mca btl_tcp_if_include lo",
}


@contextlib.contextmanager
def _box() -> Iterator[container.Container]:
    builds.user_space(["nohca", "preload", "provider"])
    with container.Container() as box:
        yield box


def _result(output: str, heading: str) -> float:
    return float(re.findall(rf'{heading}"?: ([\d.]+)', output)[0])


def under_run(perftest: str, heading: str, scale: float = 1) -> OnHost:
    script = f"pair 18515 '{perftest} -F -x 1' '{perftest} -F -x 1 {RESULT} 127.0.0.1' >/dev/null; cat result"

    def measure() -> Samples:
        with _box() as box:
            return repeated(lambda: scale * _result(box.run(script).stdout, heading))

    return OnHost(measure)


def ucx_shared_memory(test: str, column: int, scale: float = 1) -> OnHost:
    """A column of ucx_perftest's last line: 1 is typical µs, 5 is MiB/s, and 7 messages a second."""
    # Debian's build expects to be started by mpirun unless its input is a terminal.
    command = f"UCX_TLS=posix,cma ucx_perftest </dev/ptmx -f {test}"

    def measure() -> Samples:
        with _box() as box:
            return repeated(lambda: scale * float(box.shell(
                f"pair 13337 '{command} >/dev/null' '{command} 127.0.0.1'").stdout.splitlines()[-1].split()[column]))

    return OnHost(measure)


@functools.cache
def _all_reduce_microseconds(transport: str) -> list[dict[str, float]]:
    with _box() as box:
        box.shell("mpicxx -O2 -o all_reduce src/tests/bench/all_reduce.cpp")
        run = box.run if transport == "nohca" else box.shell
        return [json.loads(run(f"{MPIRUN} {MPI_OVER[transport]} ./all_reduce").stdout.splitlines()[-1])
                for _ in range(REPEATS)]


def all_reduce(transport: str, size: int) -> OnHost:
    return OnHost(lambda: [times[str(size)] for times in _all_reduce_microseconds(transport)])


@functools.cache
def _across_a_cable(mtu: int) -> dict[str, Samples]:
    writes = f"ib_write_bw -F -x 1 --size {MIB} --tx-depth 16 -D 2 --report_gbits"
    with _box() as near, _box() as far:
        container.join_by_cable(near, far, mtu)

        def exchange(port: int, server: str, client: str) -> str:
            serving = far.start(server)
            far.shell(f"await listens {port}")
            output = near.shell(client).stdout
            container.finish(serving)
            return output

        def tcp() -> float:
            report = json.loads(exchange(5201, "iperf3 -s -1", "iperf3 -J -t 2 -c 10.1.0.2"))
            return float(report["end"]["sum_received"]["bits_per_second"]) / 1e9

        def nohca() -> float:
            client = f"nohca run -- {writes} {RESULT} 10.1.0.2 >/dev/null; cat result"
            return _result(exchange(18515, f"nohca run -- {writes}", client), "BW_average")

        return {"nohca": repeated(nohca), "TCP": repeated(tcp)}


def across_a_cable(what: str, mtu: int) -> OnHost:
    """Gb/s between two network namespaces that a veth pair joins."""
    return OnHost(lambda: _across_a_cable(mtu)[what])


def start_milliseconds() -> Samples:
    """With no hub there yet."""
    script = "TIMEFORMAT=%3R; time nohca run --fabric fabric-$$ -- true"
    with _box() as box:
        return repeated(lambda: 1000 * float(box.shell(script).stderr))
