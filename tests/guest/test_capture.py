# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""nohca's packets as other people's decoders see them: tshark for the headers, scapy for the ICRC."""

import shlex
import subprocess

import pytest
import verbs_check
from harness import Lab

RC_OPCODES = "send,send_imm,send_inv,write,write_imm,read,fetch_add,compare_swap"
MARKS = {"traffic_class": 0x68, "hop_limit": 17, "flow_label": 0xABCDE, "service_level": 5}
VLAN = 7
# These guess at what the payload of any send is, and the tests' bytes are none of theirs.
PAYLOAD_DECODERS = [
    "fcoib", "infiniband.eoib", "infiniband_sdp", "iser", "lnet", "nvme-rdma", "rpcordma", "smb_direct", "smc"
]


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    path = tmp_path_factory.mktemp("capture") / "roce.pcap"
    with Lab(f"--capture {shlex.quote(str(path))}") as lab:
        lab.run(f"""modprobe 8021q; ip link add link eth0 name vlan up type vlan id {VLAN}
            ip address add 198.51.100.$LAB_INDEX/24 dev vlan""")
        for address in (lab[1].ipv4, lab[1].ipv6, "198.51.100.1"):
            verbs_check.transfer(lab, address, opcodes=RC_OPCODES, mtus=256, **MARKS)
        verbs_check.transfer(lab, lab[1].ipv4, type="uc", opcodes="send_imm,write", mtus=4096, **MARKS)
        verbs_check.transfer(lab, lab[1].ipv6, type="ud", opcodes="send,send_imm", mtus=4096, **MARKS)
        # Connection management, and messages that have middle packets.
        lab.pair("rping -s -C 2 -S 10000", f"rping -c -C 2 -S 10000 -a {lab[1].ipv4}", port=None)
        lab.cluster.check_kernel_logs(scan_for_leaks=False)
    return path


def tshark(capture, selection, *fields):
    command = ["tshark", "-r", capture, "-o", "ip.check_checksum:TRUE", "-Y", selection, "-T", "fields"]
    # RoCEv2 leaves the UDP checksum zero over IPv6 too: the ICRC covers the packet.
    command += ["-o", "udp.ignore_ipv6_zero_checksum:TRUE"]
    command += [word for name in PAYLOAD_DECODERS for word in ("--disable-protocol", name)]
    command += [word for field in fields for word in ("-e", field)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return [tuple(line.split("\t")) for line in output.splitlines()]


def test_tshark_decodes_every_packet(capture):
    faulty = "udp.dstport == 4791 && (!infiniband.bth || _ws.malformed || _ws.expert.severity >= warning)"
    assert tshark(capture, faulty, "frame.number", "_ws.col.info", "_ws.expert.message") == []
    packets = tshark(capture, "infiniband", "infiniband.bth.opcode", "_ws.col.info")
    rc = set(range(0x15)) - {0x01} | {0x16, 0x17}
    assert {int(opcode) for opcode, _ in packets} >= rc | {0x20, 0x23, 0x25, 0x26, 0x28, 0x2A, 0x64, 0x65}
    for message in ("ConnectRequest", "ConnectReply", "ReadyToUse", "DisconnectRequest"):
        assert any(message in summary for _, summary in packets), message


def test_scapy_computes_the_same_icrcs(capture):
    # Loading scapy takes seconds, which collecting the tests should not.
    from scapy.contrib.roce import BTH
    from scapy.utils import rdpcap

    packets = [packet for packet in rdpcap(str(capture)) if BTH in packet]
    assert len(packets) == len(tshark(capture, "udp.dstport == 4791", "frame.number")) > 400
    for packet in packets:
        assert packet[BTH].compute_icrc(b"") == packet.original[-4:], packet.summary()


def test_packets_are_marked_as_the_program_set(capture):
    def marks(selection, *fields):
        found = tshark(capture, f"infiniband && {selection}", *fields)
        return {tuple(int(value, 0) for value in packet) for packet in found}

    traffic_class, hop_limit, flow_label, service_level = MARKS.values()
    ((rping_starts,),) = marks("infiniband.cm.req", "frame.number")
    before_rping, dscp = f"ip && frame.number < {rping_starts}", traffic_class >> 2
    assert marks(before_rping, "ip.dsfield.dscp", "ip.ttl") == {(dscp, hop_limit)}
    assert marks("ipv6", "ipv6.tclass.dscp", "ipv6.hlim", "ipv6.flow") == {(dscp, hop_limit, flow_label)}
    # Connections ask for ECN marks, and datagrams do not.
    assert marks("ip && infiniband.bth.opcode < 96", "ip.dsfield.ecn") == {(2,)}
    assert marks("ip && infiniband.deth", "ip.dsfield.ecn") == {(0,)}
    assert marks("ip.addr == 198.51.100.1", "vlan.id", "vlan.priority") == {(VLAN, service_level)}
