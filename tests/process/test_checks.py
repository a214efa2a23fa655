# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""verbs-check on the process board: within one process, between two, and between two machines."""

import pytest
from container import ADDRESS, ADDRESS6, finish, under_run
from scapy.contrib.roce import BTH
from scapy.utils import rdpcap
from verbs_check import declared

quick = pytest.mark.quick

OPCODES = "send,send_imm,send_inv,write,write_imm,read,fetch_add,compare_swap"
TRANSFERS = {
    "rc": f"opcodes={OPCODES} large=send:1024,write:256,read:1024",
    "uc": "type=uc opcodes=send,send_imm,write,write_imm",
    "ud": "type=ud opcodes=send,send_imm",
}
PEER_PORT = 18515


@quick
@pytest.mark.parametrize("name", declared("CHECK") + declared("FAULT_CHECK"))
def test_check(box, name):
    assert box.run(f"verbs-check {name} seconds=1").stdout.endswith(f"{name} passed\n")


@quick
def test_a_memfd_stands_in_for_a_dmabuf(box):
    box.run("verbs-check memfd_stands_in_for_a_dmabuf")


@quick
@pytest.mark.parametrize("name", ["fatal", pytest.param("mailbox_timeout", marks=pytest.mark.full)])
def test_the_adapter_dies_on_demand(box, name):
    assert "the device died" in box.run(f"verbs-check {name}_kills_the_device").stdout


@quick
@pytest.mark.parametrize("name", declared("PROGRAM", "descriptors"))
def test_what_programs_do_to_their_descriptors(box, name):
    assert box.run(f"verbs-check {name}").stdout.endswith(f"{name} passed\n")


@pytest.mark.parametrize("address", [pytest.param("127.0.0.1", marks=quick), "::1", ADDRESS, ADDRESS6])
@pytest.mark.parametrize("service", TRANSFERS)
def test_data_between_two_processes(box, service, address):
    transfer = f"verbs-check transfer {TRANSFERS[service]}"
    assert box.run(f"pair {PEER_PORT} '{transfer}' '{transfer} server={address}'").stdout.count("transfer passed") == 2


def test_data_survives_a_bad_wire(box):
    transfer = f"verbs-check transfer opcodes={OPCODES} mtus=256,1024"
    faults = "--fault 'loss 3%' --fault 'duplicate 5%' --fault 'reorder 5% --hold 200us'"
    output = box.run(f"pair {PEER_PORT} '{transfer}' '{transfer} server=::1'; nohca fault list", faults).stdout
    assert output.count("transfer passed") == 2 and output.count("struck") == 3 and "struck 0" not in output


@pytest.mark.parametrize("address", ["10.1.0.1", "fd01::1"])
@pytest.mark.parametrize("service", TRANSFERS)
def test_data_between_two_machines(two_boxes, service, address):
    one, other = two_boxes
    transfer = f"verbs-check transfer {TRANSFERS[service]} mtus=256,1024"
    server = one.start(under_run(), transfer)
    one.shell(f"await listens {PEER_PORT}")
    assert other.run(f"{transfer} server={address}").stdout == finish(server).stdout


def test_each_packet_of_a_train_has_the_icrc_for_its_ip_id(two_boxes):
    one, other = two_boxes
    other.as_root("ethtool -K wire tx-udp-segmentation off")  # so that the cable carries the packets themselves
    capture = one.start("tcpdump -i wire -Z root -c 200 -w pcap udp dst port 4791 and src 10.1.0.2 2>log", user=0)
    writes = "ib_write_bw -F -x 1 --size 65536 --iters 20"
    server = one.start(under_run(), writes)
    one.shell(f"await listens {PEER_PORT}; await grep -qs listening log")
    other.run(f"{writes} 10.1.0.1")
    finish(server), finish(capture)
    packets = rdpcap(f"/proc/{one.pid}/root/tmp/pcap")
    assert max(packet["IP"].id for packet in packets) > 8
    assert all(packet[BTH].compute_icrc(b"") == packet.original[-4:] for packet in packets)


def test_many_connections_come_and_go(box):
    cycles = "verbs-check connect_cycles cycles=1000 at_once=100"
    assert box.run(f"pair cm '{cycles}' '{cycles} server=127.0.0.1'; nohca why --check").stdout.count("passed") == 2
