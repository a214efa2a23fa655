# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The verbs interface within one guest, on any nohca adapter."""

import json
import re

import pytest
import verbs_check
from verbs_check import ONE_CPU, TWO_CPUS, declared

THREADED = declared(files="threads") + declared(files="hostile")


def resources(node, kind, pid):
    return [item for item in json.loads(node.run(f"rdma -j resource show {kind}").stdout) if item.get("pid") == pid]


def gids(node):
    """The netdev of each address in the GID table."""
    table = node.run("""cd /sys/class/infiniband/*/ports/1
        for entry in $(cd gid_attrs/ndevs; grep -s . ? || true); do echo ${entry#*:} $(cat gids/${entry%:*}); done""")
    return {gid: netdev for netdev, gid in map(str.split, table.stdout.splitlines())}


@pytest.mark.lab(*ONE_CPU)
@pytest.mark.parametrize("name", [name for name in declared() if name not in THREADED])
def test_check(lab, name):
    verbs_check.run(lab[1], name)


@pytest.mark.lab(*TWO_CPUS)
@pytest.mark.parametrize("name", THREADED)
def test_threads(lab, name):
    verbs_check.run(lab[1], name)


@pytest.mark.lab(full=ONE_CPU)
def test_16384_connected_qps_all_carry_traffic(lab):
    verbs_check.run(lab[1], "crowd_of_qps_all_carry_traffic", timeout=900)


@pytest.mark.lab(*ONE_CPU)
def test_rdma_tool_shows_objects_and_counters(lab):
    node = lab[1]
    before = node.counters()
    holder = node.start(verbs_check.command("hold_objects"))
    holder.wait_for_output("\n")
    pid, one, other = map(int, re.match(r"holding (\d+) (\d+) (\d+)", holder.stdout).groups())

    qps = {(qp["lqpn"], qp["rqpn"], qp["type"], qp["state"]) for qp in resources(node, "qp", pid)}
    assert qps == {(one, other, "RC", "RTS"), (other, one, "RC", "RTS")}
    assert [mr["mrlen"] for mr in resources(node, "mr", pid)] == [65536, 65536]
    assert [len(resources(node, kind, pid)) for kind in ("ctx", "pd", "cq", "srq")] == [1, 1, 2, 1]
    grown = {name: value - before[name] for name, value in node.counters().items()}
    assert [grown[name] for name in ("contexts", "pds", "cqs", "qps", "srqs", "keys")] == [1, 1, 2, 2, 1, 2]
    assert grown["tx_bytes"] == grown["rx_bytes"] == 10_000

    holder.stop()
    node.wait_for(f"! rdma resource show ctx | grep -q 'pid {pid} '")
    after = node.counters()
    assert all(after[name] == before[name] for name in ("contexts", "pds", "cqs", "qps", "srqs", "keys"))


@pytest.mark.lab(*ONE_CPU)
def test_port_events_follow_the_netdev(lab):
    node = lab[1]
    watcher = node.start("exec stdbuf -oL ibv_asyncwatch")
    watcher.wait_for_output("async event FD")
    node.run("ip link set eth0 down")
    watcher.wait_for_output("IBV_EVENT_PORT_ERR")
    assert "PORT_DOWN" in node.run("ibv_devinfo").stdout
    assert "IBV_EVENT_PORT_ACTIVE" not in watcher.stdout
    node.run("lab-setup-adapter")
    watcher.wait_for_output("IBV_EVENT_PORT_ACTIVE")
    assert verbs_check.transfer(lab, node.ipv6, opcodes="write", mtus=4096)


@pytest.mark.lab(*ONE_CPU)
def test_active_mtu_follows_the_netdev(lab):
    for interface_mtu, path_mtu in [(1500, 1024), (9000, 4096)]:
        listing = lab[1].run(f"ip link set eth0 mtu {interface_mtu}; ibv_devinfo").stdout
        assert re.search(rf"active_mtu:\s+{path_mtu}", listing)


@pytest.mark.lab(*ONE_CPU)
@pytest.mark.parametrize("address, prefix, gid", [
    ("198.51.100.1", 24, "0000:0000:0000:0000:0000:ffff:c633:6401"),
    ("2001:db8:1::1", 64, "2001:0db8:0001:0000:0000:0000:0000:0001"),
], ids=["ipv4", "ipv6"])
def test_gids_follow_the_netdev(lab, address, prefix, gid):
    node = lab[1]
    watcher = node.start("exec stdbuf -oL ibv_asyncwatch")
    watcher.wait_for_output("async event FD")
    node.run(f"ip address add {address}/{prefix} dev eth0")
    watcher.wait_for_output("IBV_EVENT_GID_CHANGE")
    assert gids(node)[gid] == "eth0"
    lab[2].run(f"ip route add {address} dev eth0")
    assert verbs_check.transfer(lab, address, opcodes="read", mtus=1024)

    lab[2].run(f"ip route del {address} dev eth0")
    node.run(f"ip address del {address}/{prefix} dev eth0")
    node.wait_for(f"! grep -qs {gid} /sys/class/infiniband/*/ports/1/gids/?")
