# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Measures the three drivers that run inside the kernel: one after the other in the same guest, or between two."""

import functools

from figures import Samples, repeated
from harness import Lab
from in_guests import GBITS, LATENCY, RATE, Measure, run_perftest

# Guest 2 only idles. It is there so that the lab provides siw's module as well.
OPTIONS = "--adapter soft,siw"
MODULES = {"nohca": "nohca_soft", "rxe": "rdma_rxe", "siw": "siw"}

# siw can connect only through rdma_cm, so all three do.
PROGRAMS = {
    "large writes": ("ib_write_bw -R --report_gbits --size 1048576 --tx-depth 16 -D 2", GBITS, 1.0),
    "small writes": ("ib_write_bw -R --size 64 -D 2", RATE, 1e6),
    "small read": ("ib_read_lat -R --size 64 --iters 3000", LATENCY, 1.0),
}


@functools.lru_cache(maxsize=1)
def _load(lab: Lab, driver: str) -> None:
    node = lab[1]
    node.run(f"""rdma link delete {node.device()}; modprobe -r {' '.join(MODULES.values())}
                 modprobe {MODULES[driver]}; rdma link add {driver}0 type {driver} netdev eth0""")
    node.wait_for("rdma link show | grep -q ACTIVE")


def in_one_guest(driver: str, program: str) -> Measure:
    def measure(lab: Lab) -> Samples:
        _load(lab, driver)
        command, heading, scale = PROGRAMS[program]
        return repeated(lambda: scale * run_perftest(lab, command, client_index=1)[heading])

    return measure


def between_guests(mtu: int) -> Measure:
    def measure(lab: Lab) -> Samples:
        command, heading, _ = PROGRAMS["large writes"]
        lab.run(f"ip link set eth0 mtu {mtu}")
        samples = repeated(lambda: run_perftest(lab, command)[heading])
        lab.run("ip link set eth0 mtu 9000")
        return samples

    return measure
