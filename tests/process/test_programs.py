# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Stock programs, unchanged: rdma-core's examples and tests, perftest, UCX, libfabric and Open MPI."""

import json
import os

import pytest
import pyverbs_suite
from container import ADDRESS, ADDRESS6, finish, under_run

quick = pytest.mark.quick


@pytest.fixture(params=["", "--check", pytest.param("--fault shuffle", marks=pytest.mark.full)],
                ids=["plain", "checked", "shuffled"])
def any_box(request, box):
    """A correct program gets no finding, and no shuffle makes it fail."""
    box.options = request.param
    return box


BY_RDMA_CM = {
    "rping": ("rping -s -C 20 -V -S 20000 -a {0}", "rping -c -C 20 -V -S 20000 -a {0}"),
    "ucmatose": ("ucmatose -b {0} -c 10 -m", "ucmatose -s {0} -c 10 -m"),
    "udaddy": ("udaddy -b {0} -c 3", "udaddy -s {0} -c 3"),
    "rdma_server": ("rdma_server -s {0}", "rdma_client -s {0}"),
    "rstream": ("rstream -b {0} -T v -S 100000 -C 5 -I 5", "rstream -s {0} -T v -S 100000 -C 5 -I 5"),
    "riostream": ("riostream -b {0} -S 100000 -C 5 -I 5", "riostream -s {0} -S 100000 -C 5 -I 5"),
}


@pytest.mark.parametrize("address", [pytest.param("127.0.0.1", marks=quick), "::1", ADDRESS, ADDRESS6])
@pytest.mark.parametrize("program", BY_RDMA_CM)
def test_librdmacm_example(any_box, program, address):
    server, client = (line.format(address) for line in BY_RDMA_CM[program])
    any_box.run(f"pair cm '{server}' '{client}'; nohca why --check")


@pytest.mark.parametrize("address", ["10.1.0.1", "fd01::1"])
@pytest.mark.parametrize("program", ["rping", "ucmatose", "udaddy"])
def test_librdmacm_example_between_two_machines(two_boxes, program, address):
    one, other = two_boxes
    server, client = (line.format(address) for line in BY_RDMA_CM[program])
    serving = one.start(under_run(), server)
    one.run("await listens_by_rdma")
    other.run(client)
    finish(serving)


@quick
def test_xrc_by_rdma_cm(any_box):
    any_box.run("pair cm 'rdma_xserver -c x' 'rdma_xclient -c x -s 127.0.0.1'")


@quick
def test_a_file_through_rsockets(any_box):
    any_box.run("""head -c 20M /dev/urandom >one; rcopy >/dev/null & await listens_by_rdma
        rcopy one 127.0.0.1:other; cmp one other; kill $!""")


def test_sockets_through_librspreload_between_two_machines(two_boxes):
    one, other = two_boxes
    stream = "LD_PRELOAD=$(echo /usr/lib/*/rsocket/librspreload.so) nohca run rstream -T s -T v -S 1000 -C 5 -I 5"
    server = one.start(f"{stream} -b 10.1.0.1")
    one.run("await listens_by_rdma")
    assert "custom" in other.shell(f"{stream} -s 10.1.0.1").stdout
    finish(server)


def test_a_group_reaches_each_member(box):
    mckey = f"stdbuf -oL mckey -m 239.1.2.3 -b {ADDRESS}"
    box.run(f"""{mckey} >one & {mckey} >other & await 'grep -s receiving one && grep -s receiving other'
        {mckey} -s; wait %1; wait %2""")


@quick
@pytest.mark.parametrize("mode", ["", "-e"], ids=["polling", "events"])
@pytest.mark.parametrize("program", ["rc", "uc", "ud", "srq", "xsrq"])
def test_pingpong(any_box, program, mode):
    pingpong = f"ibv_{program}_pingpong -g 1 -n 100 {mode} {'' if program == 'xsrq' else '-c'}"
    assert "invalid data" not in any_box.run(f"pair 18515 '{pingpong}' '{pingpong} 127.0.0.1'").stdout


@pytest.mark.parametrize("test", [
    "write_bw", "read_bw", "send_bw", "atomic_bw", "write_lat", "read_lat", "send_lat", "atomic_lat",
    "write_bw -b -q 4", "send_bw -c UD", "send_bw -c UC", "write_bw -c XRC", "send_bw --use-srq", "send_lat -e",
    "write_bw --odp", "read_bw --odp", "send_lat --odp",
])
def test_perftest(any_box, test):
    command = f"ib_{test} -F -n 600"
    assert "#iterations" in any_box.run(f"pair 18515 '{command}' '{command} 127.0.0.1'").stdout


def test_perftest_by_rdma_cm_with_a_server_that_is_slow_to_listen_again(any_box):
    """The server calls rdma_getaddrinfo after it has told the client to go on. See examples/perftest."""
    slow = any_box.slow_down("rdma_getaddrinfo")
    preload = f"LD_PRELOAD=$LD_PRELOAD:{slow}:/tmp/src/build/user/lib/perftest-listen-early.so"
    command = "ib_write_bw -R -q 2 -F -n 600"
    assert "#iterations" in any_box.run(f"pair cm '{preload} {command}' '{command} 127.0.0.1'").stdout


@pytest.mark.parametrize("transports, test", [
    ("", "-d nohca0:1 -x rc_verbs -t put_bw -D zcopy -s 65536"),
    ("", "-d nohca0:1 -x rc_verbs -t fadd -s 8"),
    ("", "-d nohca0:1 -x ud_verbs -t am_lat -D short -s 8"),
    ("rc_verbs,ud_verbs:aux", "-t tag_bw -s 262144"),
    ("ud_verbs", "-t tag_bw -s 262144"),
])
def test_ucx(any_box, transports, test):
    run_ucx(any_box, transports, test)


@pytest.mark.parametrize("options", ["", "--check"])
def test_ucx_that_sleeps(box, options):
    """Not shuffled: it does not poll again after it has armed."""
    box.options = options
    run_ucx(box, "rc_verbs,ud_verbs:aux", "-t tag_lat -s 8 -E sleep")


def test_ucx_with_on_demand_paging(any_box):
    paged = "UCX_REG_NONBLOCK_MEM_TYPES=host"
    run_ucx(any_box, f"rc_verbs,ud_verbs:aux {paged}", "-t tag_bw -s 262144 -B", "page_faults")


def run_ucx(box, transports, test, counter="tx_packets"):
    # Debian's build expects to be started by mpirun unless its input is a terminal.
    command = f"UCX_TLS={transports or 'all'} ucx_perftest </dev/ptmx -n 100 -w 10 -f {test}"
    box.run(f"""pair 13337 '{command}' '{command} 127.0.0.1'; nohca why --check
        grep -vx 0 /sys/class/infiniband/*/ports/1/hw_counters/{counter}""")


@pytest.mark.parametrize("endpoint", ["msg", "rdm"])
def test_libfabric(any_box, endpoint):
    command = f"FI_PROVIDER=verbs,ofi_rxm fi_pingpong -p verbs -e {endpoint} -c -S 262144 -I 20"
    any_box.run(f"pair 47592 '{command}' '{command} {ADDRESS}'")


@pytest.mark.full
def test_libfabric_sees_its_last_cqes_before_the_peers_disconnect(box):
    """It polls, reads rdma_cm's events, and at a disconnect destroys the QP. On busy CPUs, time between those shows."""
    command = "FI_PROVIDER=verbs,ofi_rxm timeout 20 fi_pingpong -p verbs -e rdm -S 262144 -I 3"
    box.run(f"""repeat() {{ for _ in $(seq 80); do pair $1 "{command} -B $1" "{command} -P $1 {ADDRESS}"; done; }}
                repeat 47601 & other=$!
                repeat 47602; wait $other""")


def test_rping_ends_well_although_it_closes_its_channel_under_a_thread(box):
    """On one CPU, that thread is often still on its way back from the last event."""
    pairs = "for _ in {1..40}; do pair cm 'rping -s -C 1' 'rping -c -C 1 -a 127.0.0.1'; done"
    assert "Bad file descriptor" not in box.run(f"taskset -pc {min(os.sched_getaffinity(0))} $$; {pairs}").stderr


def test_open_mpi_with_eight_ranks(any_box):
    output = any_box.run("""mpicxx -O1 -o exchange src/examples/mpi/exchange.cpp
        mpirun -n 8 --oversubscribe --bind-to none --mca mpi_yield_when_idle 1 \\
            --mca pml ucx --mca osc ucx --mca btl self --mca pml_ucx_tls any --mca pml_ucx_devices any \\
            -x UCX_TLS=rc_verbs,ud_verbs,self ./exchange""").stdout
    assert output.count("correct on 8 ranks") == 3


def test_pyverbs_as_on_the_kernel_board(box):
    names = " ".join(pyverbs_suite.NAMES)
    lines = box.run(f"python3 src/tests/guest/pyverbs_runner.py src/build/pyverbs {names}").stdout
    verdicts = {name: (outcome, detail) for name, outcome, detail in map(json.loads, lines.splitlines())}
    wrong = {name: verdict for name, verdict in verdicts.items()
             if verdict[0] != ("skipped" if pyverbs_suite.is_listed(name, "process") else "passed")}
    assert not wrong and len(verdicts) == len(pyverbs_suite.NAMES)
