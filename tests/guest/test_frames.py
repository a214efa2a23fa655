"""Raw packet QPs and the netdev's offloads between guests, judged by scapy."""

import errno
import json
import re

import pytest
import verbs_check
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Dot1Q, Ether

PORT = 1766
# From Microsoft's "Verifying the RSS Hash Calculation": source, its port, destination, hash.
RSS_KEY = "6d5a56da255b0ec24167253d43a38fb0d0ca2bcbae7b30b477cb2da38030f20c6a42b73bbeac01fa"
RSS_VECTORS = [
    (IP(src="66.9.149.187", dst="161.142.100.80"), 2794, 0x51CCC178),
    (IPv6(src="3ffe:2501:200:1fff::7", dst="3ffe:2501:200:3::1"), 2794, 0x40207D3D),
]
NETWORKS = pytest.mark.parametrize("network", [vector[0] for vector in RSS_VECTORS], ids=["ipv4", "ipv6"])


def mac_of(node):
    return node.run("cat /sys/class/net/eth0/address").stdout.strip()


def ethernet(lab):
    return Ether(src=mac_of(lab[2]), dst=mac_of(lab[1]))


def exchange(lab, frames, count, **sending):
    """Guest 2 sends. Returns what guest 1 gets: (queue, tag, VLAN, checksum flag, bytes)."""
    receiver = lab[1].start(verbs_check.command("receive_frames", port=PORT, key=RSS_KEY, count=count))
    receiver.wait_for_output("listening")
    verbs_check.run(lab[2], "send_frames", frames=",".join(bytes(frame).hex() for frame in frames), **sending)
    lines = re.findall(r"^frame (\d+) (\d+) (\d+) (\d) (\w+)$", receiver.wait().stdout, re.MULTILINE)
    return [(*map(int, numbers), bytes.fromhex(text)) for *numbers, text in lines]


def test_steering_hash_tags_and_stripping(lab):
    link = ethernet(lab)
    frames, expected = [link / RSS_VECTORS[0][0] / UDP(dport=PORT + 1)], []
    for network, source_port, rss_hash in RSS_VECTORS:
        for tag, transport in [(6, TCP), (17, UDP)]:
            packet = network / transport(sport=source_port, dport=PORT) / b"odd"
            frames += [link / packet, link / Dot1Q(prio=5, vlan=12) / packet]
            expected += [(rss_hash % 4, tag, vlan, 1, bytes(link / packet)) for vlan in (0, 0xA00C)]
    assert exchange(lab, frames, len(expected)) == expected


@NETWORKS
def test_checksums(lab, network):
    link = ethernet(lab)
    right = [link / network / transport(dport=PORT) / b"abc" for transport in (TCP, UDP)]
    wrong = [link / network / transport(dport=PORT, chksum=1) / b"abc" for transport in (TCP, UDP)]
    assert [frame[3:] for frame in exchange(lab, wrong, 2)] == [(0, bytes(frame)) for frame in wrong]
    assert [frame[3:] for frame in exchange(lab, wrong, 2, checksum=1)] == [(1, bytes(frame)) for frame in right]


@NETWORKS
def test_segments(lab, network):
    link, mss = ethernet(lab), 1400
    payload = bytes(offset % 256 for offset in range(20_001))
    expected = []
    for index, at in enumerate(range(0, len(payload), mss)):
        packet = network.copy()
        if packet.version == 4:
            packet.id += index
        flags = "APF" if at + mss >= len(payload) else "A"
        expected.append(bytes(link / packet / TCP(dport=PORT, seq=at, flags=flags) / payload[at:at + mss]))
    headers = link / network / TCP(dport=PORT, flags="APF")
    assert [frame[4] for frame in exchange(lab, [headers], len(expected), mss=mss, payload=len(payload))] == expected


def test_raw_qp_needs_cap_net_raw(lab):
    lab[1].run("setpriv --bounding-set -net_raw " + verbs_check.command("raw_qp_is_refused", errno=errno.EPERM))


@pytest.mark.lab("--adapter soft")
def test_kernel_board_has_no_raw_qps(lab):
    verbs_check.run(lab[1], "raw_qp_is_refused", errno=errno.EOPNOTSUPP)


def test_raw_ethernet_bw(lab):
    before = lab[1].counters()["rx_frames"]
    program, one, other = "raw_ethernet_bw -F --size 1000 --iters 100", mac_of(lab[1]), mac_of(lab[2])
    server = lab[1].start(f"{program} --server -B {one} -E {other}")
    lab[1].wait_for("rdma statistic show | grep -q 'rules 1'")
    lab[2].run(f"{program} --client -B {other} -E {one}")
    assert re.search(r"^ *1000 +100 ", server.wait().stdout, re.MULTILINE)
    assert lab[1].counters()["rx_frames"] >= before + 100


def statistics(node):
    return {name: int(value) for name, value in re.findall(r"(\w+): (\d+)", node.run("ethtool -S eth0").stdout)}


@pytest.mark.lab("", verbs_check.DEBUG_PCI, full=["--kernel 6.1", "--kernel latest"])
@pytest.mark.parametrize("family", ["ipv4", "ipv6"])
def test_netdev_segments_tcp_and_the_peer_kernel_accepts_it(lab, family):
    """With the receiver's offload off, its own kernel checks every checksum."""
    before = statistics(lab[2])["queue0_tx_segmented"]
    lab[1].run("ethtool -K eth0 rx off")
    _, client = lab.pair("iperf3 -s -1", f"iperf3 -J -n 4M -c {getattr(lab[1], family)}", port=5201)
    assert json.loads(client.stdout)["end"]["sum_sent"]["bytes"] >= 4 << 20
    assert statistics(lab[2])["queue0_tx_segmented"] > before
    assert re.search(r"TcpInCsumErrors +0 ", lab[1].run("ethtool -K eth0 rx on; nstat -az TcpInCsumErrors").stdout)


@pytest.mark.lab("--guests 1 --cpus 2")
def test_netdev_has_a_queue_for_each_cpu(lab):
    assert re.findall(r"Combined:\s+(\d+)", lab[1].run("ethtool -l eth0").stdout) == ["2", "2"]
    features = lab[1].run("ethtool -k eth0").stdout
    assert "tcp-segmentation-offload: on" in features and "receive-hashing: on" in features


@pytest.mark.lab(full=["--guests 2 --cpus 2", "--kernel 6.1 --cpus 2", "--kernel latest --cpus 2"])
def test_ethtool_shows_and_sets_the_spreading(lab):
    node = lab[1]
    key = ":".join(re.findall("..", RSS_KEY))
    # Linux 6.1 refuses the "no change" that a newer ethtool sends for this setting.
    spread = "ethtool -X eth0 xfrm none"
    for weights, busy, idle in [("0 1", 1, 0), ("1 0", 0, 1)]:
        shown = node.run(f"{spread} weight {weights} hkey {key}; ethtool -x eth0").stdout
        assert key in shown and "toeplitz: on" in shown
        assert set(" ".join(re.findall(r"^ +\d+:((?: +\d+)+)$", shown, re.MULTILINE)).split()) == {str(busy)}
        before = statistics(node)
        lab[2].run(f"bash -c 'for port in {{1..40}}; do echo >/dev/udp/{node.ipv4}/$port; done; sleep 0.5'")
        grown = {name: count - before[name] for name, count in statistics(node).items()}
        assert grown[f"queue{busy}_rx_packets"] >= 40 > 4 * grown[f"queue{idle}_rx_packets"]
    assert node.run(f"{spread} hfunc xor", check=False).status != 0
    node.run(f"{spread} default")
