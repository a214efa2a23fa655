# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""RoCEv2 between two guests: nohca with nohca, and nohca with rxe in both roles.

With NOHCA_FULL=1 in the environment, the `large` cases of rxe and the kernel board too move 16 MiB for every
opcode and MTU, which takes many minutes.
"""

import json
import os
from itertools import product

import pytest
import verbs_check
from harness import PERFTEST_PORT, perftest_result
from verbs_check import LATEST_MIXED, OLDEST_WITH_RXE, ONE_CPU, WITH_RXE

LARGE = 16 << 20
MTUS = [256, 512, 1024, 2048, 4096]
OPCODES = ["write", "read", "send", "send_imm", "write_imm", "send_inv"]
ATOMICS = ["fetch_add", "compare_swap"]
GAUGES = ["contexts", "pds", "cqs", "qps", "srqs", "keys"]
FULL = pytest.mark.full

families = pytest.mark.parametrize("family", ["ipv4", "ipv6"])
nohca_pairs = pytest.mark.lab("", full=["--separate", LATEST_MIXED])
every_pair = pytest.mark.lab("", WITH_RXE, full=["--separate", LATEST_MIXED, OLDEST_WITH_RXE])


def roles(lab):
    """Each (server, client) that is worth running: two guests of one kind need only one."""
    return [(lab[1], lab[2])] + [(lab[2], lab[1])] * (lab[1].adapter != lab[2].adapter)


def pair(lab, server, client, serve, call, **keywords):
    return lab.pair(serve, call, server_index=server.index, client_index=client.index, **keywords)


def large_cases(lab, family):
    if {node.adapter for node in lab.nodes} == {"pci"} or os.environ.get("NOHCA_FULL"):
        return list(product(OPCODES, MTUS))
    # An emulated kernel needs up to ten seconds for 16 MiB at the smallest MTU. So each opcode and each MTU comes once.
    return list(zip(OPCODES, [4096, *reversed(MTUS)])) if family == "ipv4" else [("write", 4096), ("read", 4096)]


def edge_cases(opcodes, steps=(-1, 0, 1)):
    return {(opcode, mtu, n) for opcode, mtu in product(opcodes, MTUS) for n in (0, 1, *(mtu + s for s in steps))}


@pytest.mark.lab(*ONE_CPU, WITH_RXE, full=["--separate", LATEST_MIXED, OLDEST_WITH_RXE])
@families
@pytest.mark.parametrize("many_large", [pytest.param(False, id="short"), pytest.param(True, id="large", marks=FULL)])
def test_rc_data_is_intact_for_each_opcode_size_and_mtu(lab, family, many_large):
    large = large_cases(lab, family) if many_large else [("write" if family == "ipv4" else "read", 4096)]
    wanted = edge_cases(OPCODES) | {(*case, LARGE) for case in large} | set(product(ATOMICS, MTUS, [8]))
    for server, _ in roles(lab):
        assert wanted == verbs_check.transfer(
            lab, getattr(server, family), server.index,
            opcodes=",".join(OPCODES + ATOMICS), large=",".join(f"{opcode}:{mtu}" for opcode, mtu in large))


@every_pair
@families
def test_uc_data_is_intact_for_each_opcode_size_and_mtu(lab, family):
    opcodes = ["send", "send_imm", "write", "write_imm"]
    for server, _ in roles(lab):
        address = getattr(server, family)
        verified = verbs_check.transfer(lab, address, server.index, type="uc", opcodes=",".join(opcodes))
        assert verified == edge_cases(opcodes)


@every_pair
@families
def test_ud_data_is_intact_for_each_opcode_and_size(lab, family):
    for server, _ in roles(lab):
        verified = verbs_check.transfer(lab, getattr(server, family), server.index, type="ud", opcodes="send,send_imm")
        assert verified == edge_cases(["send", "send_imm"], steps=(-1, 0))


@every_pair
@families
def test_rping(lab, family):
    for server, client in roles(lab):
        options = f"-a {getattr(server, family)} -C 20 -S 5000 -V"
        _, calling = pair(lab, server, client, f"rping -s {options}", f"rping -c -v {options}", port=None)
        assert calling.stdout.count("ping data: rdma-ping-") == 20


@every_pair
@families
@pytest.mark.parametrize("program", ["ucmatose", "udaddy"])
def test_rdma_cm_example(lab, family, program):
    for server, client in roles(lab):
        address = getattr(server, family)
        script = f"{program} -c 2"
        for side in pair(lab, server, client, f"{script} -b {address}", f"{script} -s {address}", port=None):
            assert "data transfers complete" in side.stdout and "return status 0" in side.stdout


@every_pair
@pytest.mark.parametrize("program, family", [
    ("ibv_ud_pingpong", "ipv4"), ("ibv_ud_pingpong", "ipv6"), ("ibv_uc_pingpong", "ipv4"), ("ibv_srq_pingpong", "ipv6")
])
def test_pingpong(lab, program, family):
    scripts = {node: f"{program} --events --chk -n 50 -g {node.gid_index(getattr(node, family))}" for node in lab.nodes}
    for server, client in roles(lab):
        for side in pair(lab, server, client, scripts[server], f"{scripts[client]} {server.ipv4}"):
            assert "50 iters in" in side.stdout and "invalid data" not in side.stdout


@every_pair
@pytest.mark.parametrize("program, family", [("ib_write_bw", "ipv4"), ("ib_send_bw", "ipv4"), ("ib_read_bw", "ipv6")])
def test_perftest_connects_by_rdma_cm(lab, program, family):
    script = f"{program} -R -F --size 8192 --iters 100" + " --ipv6-addr" * (family == "ipv6")
    for server, client in roles(lab):
        result = lab.perftest_by_rdma_cm(script, getattr(server, family), server.index, client.index)
        assert result["#iterations"] == 100


@every_pair
@pytest.mark.parametrize("program, atomic", [("ib_atomic_bw", "FETCH_AND_ADD"), ("ib_atomic_lat", "CMP_AND_SWAP")])
def test_perftest_atomics(lab, program, atomic):
    script = f"{program} -F --iters 100 --atomic_type {atomic}"
    for server, client in roles(lab):
        _, calling = pair(lab, server, client, script, f"{script} {server.ipv4}")
        assert perftest_result(calling)["#iterations"] == 100


@pytest.mark.lab(WITH_RXE, full=[OLDEST_WITH_RXE])
def test_rxe_may_round_its_reads_in_flight_up(lab):
    _, client = lab.pair("ib_read_bw -F -o 3 --size 8192 --iters 200")
    assert perftest_result(client)["#iterations"] == 200


@pytest.mark.lab(full=ONE_CPU)
def test_a_path_mtu_above_the_interfaces_fails_and_is_named(lab):
    lab.run("ip link set eth0 mtu 1500")
    pingpong = "ibv_rc_pingpong -e -n 5 -g 1 --mtu 4096"
    server = lab[1].start(f"exec {pingpong}")
    lab[1].wait_for_listener(server, PERFTEST_PORT)
    failed = lab[2].run(f"{pingpong} {lab[1].ipv4}", check=False)
    lab.run("ip link set eth0 mtu 9000")
    assert "retry counter exceeded" in failed.stderr
    assert "does not fit the MTU of the interface, 1500" in lab[2].run("nohca why").stdout


@nohca_pairs
def test_xsrq_pingpong(lab):
    scripts = [f"ibv_xsrq_pingpong --events -n 50 -g {node.gid_index(node.ipv4)}" for node in lab.nodes]
    for side in lab.pair(scripts[0], f"{scripts[1]} {lab[1].ipv4}"):
        assert "success" in side.stdout


@nohca_pairs
@pytest.mark.parametrize("program", ["ib_send_bw", "ib_write_bw", "ib_read_bw"])
def test_perftest_over_xrc(lab, program):
    _, client = lab.pair(f"{program} -c XRC -F --size 8192 --iters 100")
    assert "XRC" in client.stdout and perftest_result(client)["#iterations"] == 100


@pytest.mark.lab(*ONE_CPU, WITH_RXE, full=["--separate", LATEST_MIXED, OLDEST_WITH_RXE])
def test_mckey(lab):
    """A sender destroys its QP without waiting. rxe then drops what its worker has not sent, so it gets more."""
    for receiver, sender in roles(lab):
        script = f"stdbuf -oL mckey -m 239.0.0.{receiver.index}"
        receiving = receiver.start(f"{script} -C 10 -b {receiver.ipv4}")
        receiving.wait_for_output("joined")
        options = "-C 2000" if sender.adapter == "rxe" else "-C 10 -o -l"  # send only, and without loopback
        sender.run(f"chrt --idle 0 {script} {options} -b {sender.ipv4} -s")
        assert "data transfers complete" in receiving.wait(60).stdout


@nohca_pairs
@pytest.mark.parametrize("network, prefix", [("198.51.100.", 24), ("2001:db8:7::", 64)], ids=["ipv4", "ipv6"])
def test_vlan(lab, network, prefix):
    lab.run(f"""modprobe 8021q; ip link add link eth0 name vlan7 up type vlan id 7
        echo 0 >/proc/sys/net/ipv6/conf/vlan7/accept_dad
        ip address add {network}$LAB_INDEX/{prefix} dev vlan7 {"nodad" * (prefix == 64)}""")
    address = f"{network}1"
    assert len(verbs_check.transfer(lab, address, opcodes=",".join(OPCODES), mtus=4096)) == 5 * len(OPCODES)
    assert verbs_check.transfer(lab, address, type="ud", opcodes="send", mtus=4096)
    lab.pair(f"rping -s -a {address} -C 5 -V", f"rping -c -a {address} -C 5 -V", port=None)
    lab.run("ip link del vlan7")


def connect_cycles(lab, **arguments):
    script = verbs_check.command("connect_cycles", **arguments)
    lab.pair(script, f"{script} server={lab[1].ipv4}", port=None, timeout=900)


@pytest.mark.lab(*ONE_CPU)
def test_rdma_create_qp_makes_one_sided_qps(lab):
    connect_cycles(lab, cycles=32, at_once=16, one_sided=1)


@pytest.mark.lab(*ONE_CPU)
@pytest.mark.parametrize("cycles", [1000, pytest.param(10_000, marks=FULL)])
def test_connect_cycles_leave_nothing_behind(lab, cycles):
    """So many on the PCI adapter. The same driver and firmware in the kernel get a tenth."""
    cycles //= 1 if lab[1].adapter == "pci" else 10

    def counts(node):
        (listed,) = json.loads(node.run("rdma -j resource show").stdout)
        return listed, {name: value for name, value in node.counters().items() if name in GAUGES}

    before = list(map(counts, lab.nodes))
    connect_cycles(lab, cycles=cycles // 20, at_once=1)
    connect_cycles(lab, cycles=cycles - cycles // 20, at_once=16)
    assert list(map(counts, lab.nodes)) == before
