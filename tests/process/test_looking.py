# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""`nohca why`, `fault`, `status`, `top` and captures on a fabric."""

import json
import re

import pytest
from container import ADDRESS, finish, under_run
from mistakes import MISTAKES, ONLY_ON_RECORD

pytestmark = pytest.mark.quick

PINGPONG = "ibv_rc_pingpong -e -g 1 -n 50 -c"
FLOOD = "ibv_rc_pingpong -e -g 1 -n 1000000000"
SERVER, CLIENT = "rping -s -C 3 -V", "rping -c -C 3 -V -a"


@pytest.mark.parametrize("name", MISTAKES)
def test_the_real_cause_outlives_the_program(box, name):
    symptom, cause = MISTAKES[name]
    result = box.run(f"NOHCA_EXPLAIN=1 mistake-{name} && exit 9; nohca why")
    assert symptom in result.stdout and re.search(cause, result.stdout, re.M)
    assert name in ONLY_ON_RECORD or re.search(cause, result.stderr, re.M)


def test_a_cause_in_another_process_is_named(box):
    output = box.run(f"""{PINGPONG} -m 512 -s 4096 & await listens 18515
        {PINGPONG} -m 1024 -s 4096 127.0.0.1 && exit 9; wait; nohca why""").stdout
    assert "disagree on the MTU" in output


def test_a_peer_that_has_ended_is_named(box):
    stream = "ib_write_bw -F --run_infinitely -u 8"
    output = box.run(f"""{stream} & await listens 18515
        (await 'grep -qvx 0 /sys/class/infiniband/nohca0/ports/1/counters/port_rcv_data'; kill -KILL $!) &
        {stream} 127.0.0.1 || nohca why""").stdout
    assert re.search("RETRY_EXC_ERR.*has ended", output), output


def test_a_refused_connection_is_named(box):
    output = box.run(f"{CLIENT} 127.0.0.1 -p 7001 || nohca why").stdout
    assert re.search(r"pid \d+: .*7001.*reason 8", output), output


def test_a_fabric_is_seen_from_outside(box):
    flood = f"nohca run --fabric f {FLOOD} >/dev/null 2>&1"
    box.shell(f"{flood} & await listens 18515; {flood} 127.0.0.1 &")
    box.shell("await 'nohca status --fabric f | grep -c RTS | grep -x 2'")
    (adapter,) = json.loads(box.shell("nohca status --fabric f --json").stdout)["adapters"]
    one, other = adapter["qps"]
    assert adapter["name"] == "nohca0" and one["pid"] != other["pid"] and one["qp"] == other["peer_qp"]
    assert box.shell("nohca top --fabric f --count 1 --interval 50ms").stdout.count("RTS") == 2

    box.run("nohca fault set fail-request --status REM_ACCESS_ERR; await 'nohca why | grep REM_ACCESS_ERR'",
            "--fabric f")
    box.shell("pkill ibv_rc_pingpong || true; await '! ls f'")


def test_the_default_fabric_needs_no_option(box):
    sleeper = box.start(under_run(), "await '[ -e done ]'")
    box.shell("await 'nohca status'; nohca fault set loss 1%; nohca fault list | grep loss; touch done")
    finish(sleeper)


@pytest.mark.parametrize("fault, cause", [("link-down", "port is down"), ("partition", "partition")])
def test_a_cut_stops_data_and_connections_until_it_is_cleared(box, fault, cause):
    box.run(f"""{FLOOD} & await listens 18515; {FLOOD} 127.0.0.1 & await 'nohca status | grep -c RTS | grep -x 2'
        nohca fault set {fault}; wait -n && exit 9; pkill ibv_rc_pingpong || true; nohca why | grep '{cause}'
        {SERVER} & await listens_by_rdma; timeout 0.3 {CLIENT} 127.0.0.1 && exit 9
        nohca fault clear; {CLIENT} 127.0.0.1; wait $!""")


def test_a_capture_is_roce_that_wireshark_reads(box):
    box.run(f"pair cm '{SERVER}' '{CLIENT} {ADDRESS}'; nohca capture stop", "--capture rping.pcap")
    packets = box.shell("tshark -r rping.pcap -T fields -e _ws.col.info -e _ws.malformed").stdout
    for kind in ("ConnectRequest", "ConnectReply", "ReadyToUse", "RC RDMA Read Response", "RC RDMA Write",
                 "DisconnectRequest"):
        assert kind in packets, packets
    assert "Malformed" not in packets


def test_a_fabric_without_the_port_says_so(two_boxes):
    one, _ = two_boxes
    script = f"pair cm '{SERVER}' '{CLIENT} 10.1.0.1'; {CLIENT} 10.1.0.2"
    result = one.run(f'nohca run --fabric second bash -c "{script}"', check=False)
    assert result.returncode != 0 and "without UDP port 4791: Address already in use" in result.stderr
