# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What is particular to the adapter inside the kernel: its port, limits and removal."""

import struct

import pytest
import verbs_check
from namespaces import cable, equip, guest_with_namespaces
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6

pytestmark = pytest.mark.lab("--adapter soft")
node = pytest.fixture(guest_with_namespaces)
on_the_debug_kernel = pytest.mark.lab("--guests 1 --kernel debug --adapter soft")

NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"
ROCE_PORT = f"{4791:04X}"
REMOVALS = ["ip netns delete a", "ip -n a link delete wire", "rdma link delete a0"]


def test_rxe_on_the_port_is_named(lab):
    node = lab[1]
    node.run("""rdma link delete nohca0; rmmod nohca_soft nohca
                modprobe rdma_rxe; rdma link add rxe0 type rxe netdev eth0; modprobe nohca_soft""")
    refused = node.run("rdma link add nohca0 type nohca netdev eth0", check=False)
    assert "Address already in use" in refused.stderr
    assert "rxe" in node.run("dmesg | grep 'port 4791' | tail -1").stdout
    node.run("rdma link delete rxe0; rmmod rdma_rxe; lab-setup-adapter")


@pytest.mark.parametrize("removal", REMOVALS)
def test_removal_finishes_under_traffic(node, removal):
    cable(node)
    equip(node, "a", "wire")
    equip(node, "b", "wire")
    # The programs stay outside the namespaces, which they would otherwise keep alive.
    flood = "ib_write_bw -F -x 1 --run_infinitely --size 65536 --tx-depth 16"
    target = node.start(f"exec {flood} -d a0")
    node.wait_for("ss -ltn | grep -q 18515")
    node.start(f"{flood} -d b0 127.0.0.1")
    node.wait_for("rdma statistic show link a0/1 | grep -Eq 'rx_bytes [0-9]{7}'")
    node.run("pkill -STOP -f 'd [a]0$'")

    node.run(removal, timeout=60)
    node.wait_for("[ ! -e /sys/class/infiniband/a0 ] && ! pgrep -x nohca/a0", timeout=60)
    assert target.status is None  # it still has its QP and its region


@on_the_debug_kernel
@pytest.mark.parametrize("removal", [REMOVALS[0], *(pytest.param(way, marks=pytest.mark.full) for way in REMOVALS[1:])])
def test_removal_under_traffic_passes_the_kernels_checkers(node, removal):
    test_removal_finishes_under_traffic(node, removal)


@on_the_debug_kernel
def test_unloading_removes_every_link(lab):
    lab[1].run("rmmod nohca_soft; [ ! -e /sys/class/infiniband/nohca0 ]")
    assert ROCE_PORT not in lab[1].run("cat /proc/net/udp /proc/net/udp6").stdout
    lab[1].run("lab-setup-adapter")
    lab.pair("ibv_rc_pingpong -c -e -g 1 -n 20", client_index=1)


def forged_write_lands(victim, own, forger, source):
    """An unprivileged UDP socket sends an RDMA write that is right in every field, the ICRC too."""
    waiting = victim.start(verbs_check.command("await_one_packet", own=own, peer=source))
    waiting.wait_for_output("\n")
    qp, address, key, psn = map(int, waiting.stdout.split()[1:5])
    ipv6 = ":" in source
    network = IPv6(src=source, dst=own) if ipv6 else IP(src=source, dst=own, id=0, flags="DF")
    write = BTH(opcode=0x0A, dqpn=qp, psn=psn) / (struct.pack("!QII", address, key, 8) + b"intruder")
    payload = bytes(network / UDP(sport=50000, dport=4791) / write)[len(network) + len(UDP()):]
    # With IP_PMTUDISC_DO, an unconnected socket sends IPv4 id 0.
    forger.run(f"""{NOBODY} python3 -ISc 'from _socket import *
s = socket({"AF_INET6" if ipv6 else "AF_INET"}, SOCK_DGRAM); s.setsockopt(IPPROTO_IP, 10, 2)
s.bind(("{source}", 50000)); s.sendto(bytes.fromhex("{payload.hex()}"), ("{own}", 4791))'""")
    return "written" in waiting.wait().stdout


@pytest.mark.parametrize("family, other_local", [("ipv4", "192.0.2.77"), ("ipv6", "2001:db8::77")])
def test_a_local_udp_socket_cannot_speak_for_a_qp(lab, family, other_local):
    node, own = lab[1], getattr(lab[1], family)
    # RoCE cannot tell who sends from another machine. That this one lands shows that the packets are well made.
    assert forged_write_lands(node, own, lab[2], getattr(lab[2], family))
    assert not forged_write_lands(node, own, node, own)
    # As if the peer were on another device of this machine.
    node.run(f"""modprobe dummy; ip link add other up type dummy; ip address add {other_local} dev other
        ip neighbour add {other_local} lladdr 02:00:00:00:00:77 dev eth0""")
    assert not forged_write_lands(node, own, node, other_local)
    node.run(f"ip link delete other; ip neighbour delete {other_local} dev eth0")
    assert "no adapter on this machine sent it" in node.run("nohca why").stdout


def test_a_link_has_no_parent_for_smc_to_take_for_a_pci_device(lab):
    lab[1].run("cd /sys/class/infiniband/nohca0; [ ! -e device ]")


@pytest.mark.full
@on_the_debug_kernel
def test_a_link_can_be_deleted_while_it_is_added(node):
    node.run("ip -n a link add alone type dummy")
    deleting = node.start("while :; do rdma link delete racy 2>/dev/null || true; done")
    node.run("for i in $(seq 20); do ip netns exec a rdma link add racy type nohca netdev alone || true; done")
    deleting.stop()


def test_an_idle_adapter_does_not_run(lab):
    lab.pair("ibv_rc_pingpong -e -g 1 -n 20")
    switches = "grep ctxt_switches /proc/$(pgrep -x nohca/nohca0)/status"
    lab[1].run(f'sleep 1; before=$({switches}); sleep 2; [ "$({switches})" = "$before" ]')


def test_pinned_memory_counts_against_the_limit(lab):
    server = "ib_write_bw -F -x 1 -n 5 --size 4194304 --tx-depth 1"
    lab.pair(f"ulimit -l 16384; {NOBODY} {server}")
    lab[1].start(server)
    lab[1].wait_for("ss -ltn | grep -q 18515")
    refused = lab[2].run(f"ulimit -l 1024; {NOBODY} {server} {lab[1].ipv4}", check=False)
    assert refused.status != 0 and "MR" in refused.stderr


def test_the_firmwares_memory_is_charged_to_its_user(lab):
    group, qps = "/sys/fs/cgroup/charged", 256
    flood = f"ib_write_bw -F -x 1 --run_infinitely --size 64 --tx-depth 256 --qp {qps}"
    lab[1].run(f"echo +memory >/sys/fs/cgroup/cgroup.subtree_control; mkdir -p {group}")
    before = lab[1].counters()["qps"]
    lab[1].start(f"echo $$ >{group}/cgroup.procs; exec {flood}")
    lab[1].wait_for("ss -ltn | grep -q 18515")
    lab[2].start(f"{flood} {lab[1].ipv4}")
    lab[1].wait_for(f"[ $(cat /sys/class/infiniband/*/ports/1/hw_counters/qps) -ge {before + qps} ]")
    # The firmware keeps 4 KiB of slab memory for the requests that a QP of this depth has in flight.
    slab = int(lab[1].run(f"awk '$1 == \"slab_unreclaimable\" {{ print $2 }}' {group}/memory.stat").stdout)
    assert slab >= qps * 4096


def joined_by_jumbo_frames(node):
    cable(node)
    for space in "ab":
        node.run(f"ip -n {space} link set wire mtu 9000")
        equip(node, space, "wire")


@pytest.mark.full
def test_dead_peers_harm_no_other_qp(node):
    joined_by_jumbo_frames(node)
    dead = 12
    each = f"for i in $(seq 100 {99 + dead}); do ip -n b address %s 198.51.100.$i/32 dev wire; done"
    node.run(each % "add")
    check = node.start(verbs_check.command("dead_peers_harm_no_other_qp", own="a0", peer="b0", dead=dead))
    node.wait_for("pgrep -r T verbs-check", timeout=60)
    node.run(each % "delete" + "; ip -n a neighbour flush all; pkill -CONT verbs-check")
    check.wait()


def test_overload_fails_nothing(node):
    joined_by_jumbo_frames(node)
    verbs_check.run(node, "overload_fails_nothing", own="a0", peer="b0")


def test_address_handles_end_at_the_limit(lab):
    verbs_check.run(lab[1], "address_handles_end_at_the_limit")


@pytest.mark.full
def test_a_flood_starves_no_task_on_one_cpu(lab):
    flood = "ib_write_bw -F -x 1 --run_infinitely --size 1048576 --qp 8"
    lab[1].start(flood)
    lab[1].wait_for("ss -ltn | grep -q 18515")
    lab[1].start(f"{flood} 127.0.0.1")
    before = lab[1].counters()["rx_bytes"]
    lab[1].wait_for(f"[ $(cat /sys/class/infiniband/*/ports/1/hw_counters/rx_bytes) -gt {before + 2**28} ]")
    # Both times are the guest's own, so a crowded host changes neither's share.
    ran, waited, _ = map(int, lab[1].run("i=0; while [ $((i += 1)) -lt 30000 ]; do :; done; cat /proc/$$/schedstat")
                         .stdout.split())
    assert ran > (ran + waited) / 10


@pytest.mark.lab("--guests 1 --cpus 2 --adapter soft")
def test_a_busy_queue_needs_no_system_call(lab):
    verbs_check.run(lab[1], "posts_to_an_awake_adapter_make_no_wakeup")
