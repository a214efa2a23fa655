# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Measures the three drivers that run inside the kernel, one after the other in the same guest."""

import functools

from figures import Samples, repeated
from harness import Lab, perftest_result
from in_guests import GBITS, LATENCY, RATE, Measure

# Guest 2 only idles. It is there so that the lab provides siw's module as well.
OPTIONS = "--adapter soft,siw"
MODULES = {"nohca": "nohca_soft", "rxe": "rdma_rxe", "siw": "siw"}

# siw can connect only through rdma_cm, so all three do.
PROGRAMS = {
    "large writes": ("ib_write_bw --report_gbits --size 1048576 --tx-depth 16 -D 2", GBITS, 1.0),
    "small writes": ("ib_write_bw --size 64 -D 2", RATE, 1e6),
    "small read": ("ib_read_lat --size 64 --iters 3000", LATENCY, 1.0),
}


@functools.cache
def _figures(lab: Lab, driver: str) -> dict[str, Samples]:
    node = lab[1]
    node.run(f"""rdma link delete {node.device()}; modprobe -r {' '.join(MODULES.values())}
                 modprobe {MODULES[driver]}; rdma link add {driver}0 type {driver} netdev eth0""")
    node.wait_for("rdma link show | grep -q ACTIVE")

    def once(command: str, heading: str, tries: int = 5) -> float:
        try:
            return perftest_result(lab.pair(f"{command} -R -F", port=None, client_index=1)[1])[heading]
        except AssertionError as error:
            # perftest's server listens a second time, and on one CPU its client can get there first.
            if tries == 1 or "RDMA_CM_EVENT_REJECTED; error: 8" not in str(error):
                raise
            lab.stop_commands()
            return once(command, heading, tries - 1)

    return {name: repeated(lambda: scale * once(command, heading))
            for name, (command, heading, scale) in PROGRAMS.items()}


def in_one_guest(driver: str, program: str) -> Measure:
    return lambda lab: _figures(lab, driver)[program]
