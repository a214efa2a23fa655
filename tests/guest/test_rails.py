# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Guests with several adapters: their addresses and topology, and the recipes that lose or stripe over rails."""

import json
import re
import shlex

import pytest
from nohca_lab.cache import CHECKOUT

PCI = "--ports 2"
SOFT = "--ports 2 --adapter soft"
STATED = "--cpus 2 --ports 8 --port numa=1,pci=c1:00.0,name=mlx5_0,speed=100G --port numa=0,speed=2.5G,enforce"
MIXED = f"{STATED} --adapter pci,soft --disk 8M"


def follow(lab, recipe):
    """Returns the output of guest 2."""
    commands = [node.start(f"{shlex.quote(str(CHECKOUT))}/examples/{recipe}") for node in lab.nodes]
    try:
        lab.cluster.wait_until(lambda: any(each.status for each in commands)
                               or all(each.status == 0 for each in commands), 900, recipe)
    finally:
        print(*commands, sep="\n")
    assert all(command.status == 0 for command in commands)
    return commands[1].stdout


def counters(node, name):
    return [link[name] for link in sorted(json.loads(node.run("rdma -j statistic show").stdout),
                                          key=lambda link: link["ifname"])]


@pytest.mark.lab(PCI, full=[SOFT, MIXED, "--ports 2 --one-subnet --adapter pci,soft", "--ports 2 --adapter pci,rxe",
                            "--ports 2 --kernel 6.1 --separate", "--ports 2 --kernel debug --adapter pci,soft"])
def test_each_rail_has_its_address_at_gid_1_and_carries_its_traffic(lab):
    topology, rails = lab.cluster.network.topology, lab.cluster.options.ports
    for rail in sorted({0, 1, rails - 1}):
        names = [topology.device_name(index, rail) for index in (1, 2)]
        server, client = (topology.addresses(index, rail)[0] for index in (1, 2))
        for node, name, address in zip(lab.nodes, names, (server, client)):
            gid, interface = node.run(f"cd /sys/class/infiniband/{name}/ports/1; cat gids/1 gid_attrs/ndevs/1"
                                      ).stdout.split()
            assert (bytes.fromhex(gid.replace(":", ""))[12:], interface) == (
                bytes(map(int, address.split("."))), f"eth{rail}")
        before = counters(lab[1], "rx_bytes")
        lab.pair("rping -s -C 5 -S 4096", f"rping -c -V -C 5 -S 4096 -I {client} -a guest1-rail{rail}", port=None)
        lab.pair(f"ibv_rc_pingpong -d {names[0]} -g 1 -n 5", f"ibv_rc_pingpong -d {names[1]} -g 1 -n 5 guest1")
        grown = [later > earlier for earlier, later in zip(before, counters(lab[1], "rx_bytes"))]
        assert grown == [each == rail for each in range(rails)]


@pytest.mark.lab(PCI, full=[SOFT, "--ports 2 --kernel 6.1 --separate", "--ports 2 --kernel debug --adapter pci,soft"])
def test_the_standard_counters_follow_the_adapters_own(lab):
    def standard():
        names = "port_xmit_data port_xmit_packets link_downed"
        return [int(value) for value in
                lab[2].run(f"cd /sys/class/infiniband/nohca1/ports/1/counters; cat {names}").stdout.split()]

    before = standard()
    lab.pair("ibv_rc_pingpong -d nohca1 -g 1 -s 65536 -n 50")
    lab[2].run("nohca fault set link-down -d nohca1; nohca fault clear")
    lab[2].wait_for("grep -q ACTIVE /sys/class/infiniband/nohca1/ports/1/state")
    words, packets, downs = (later - earlier for earlier, later in zip(before, standard()))
    assert words >= 50 * 65536 // 4 and packets >= 50 * 16 and downs == 1


@pytest.mark.lab(full=[MIXED])
def test_programs_see_the_stated_topology(lab):
    for node in lab.nodes:
        place = "/sys/class/infiniband/mlx5_0/device" if node.adapter == "pci" else "/sys/class/net/eth0/device/.."
        output = node.run(f"cd -P {place}; pwd; cat numa_node local_cpulist /sys/class/infiniband/*[01]/ports/1/rate")
        assert output.stdout.splitlines() == ["/sys/devices/pci0000:c0/0000:c0:00.0/0000:c1:00.0", "1", "1",
                                              "100 Gb/sec (4X EDR)", "2.5 Gb/sec (1X SDR)"]
    assert lab[1].run("cat /sys/class/net/eth0/speed /sys/class/infiniband/nohca1/device/numa_node"
                      ).stdout.split() == ["100000", "0"]
    for status in lab.run("nohca status --json"):
        adapters = json.loads(status.stdout)["adapters"]
        assert [adapter["name"] for adapter in adapters if adapter["speed_is_enforced"]] == ["nohca1"]


@pytest.mark.tools
@pytest.mark.lab(full=[MIXED])
def test_tools_that_read_sysfs(lab):
    lab.pair("ibv_rc_pingpong -d mlx5_0 -g 1 -s 65536 -n 50")
    for node in lab.nodes:
        assert re.search(r"CA type: nohca\n(?:.*\n)*?\s+State: Active\n.*\n\s+Rate: 100\n",
                         node.run("ibstat mlx5_0").stdout)
        exporter = node.start("prometheus-node-exporter --collector.disable-defaults --collector.infiniband "
                              "--web.listen-address=127.0.0.1:9100")
        node.wait_for_listener(exporter, 9100)
        metrics = node.run("busybox wget -qO- http://127.0.0.1:9100/metrics").stdout
        sent = re.search(r'infiniband_port_data_transmitted_bytes_total\{device="mlx5_0",port="1"\} (\S+)', metrics)
        assert float(sent[1]) >= 50 * 65536 and 'node_scrape_collector_success{collector="infiniband"} 1' in metrics
    assert lab[1].run("hwloc-calc os=mlx5_0 --intersect numa --physical-output").stdout.strip() == "1"


@pytest.mark.lab(full=[PCI, SOFT])
def test_nvme_multipath_loses_each_rail_and_no_io(lab):
    output = follow(lab, "nvme-multipath.sh")
    assert re.findall(r"rail (\d) is down", output) == ["1", "0"] and re.findall(r"err= *(\d+)", output) == ["0"]


@pytest.mark.lab(PCI, full=[SOFT])
def test_ucx_stripes_over_two_rails(lab):
    assert follow(lab, "ucx-rails.sh").count("a rail has carried") == 2


@pytest.mark.lab(full=[PCI])
def test_ucx_with_a_second_device_that_has_only_a_link_local_address(lab):
    def run_ucx(setting):
        command = f"{setting} UCX_MODULES=ib UCX_TLS=rc_verbs,ud_verbs:aux ucx_perftest -t tag_bw -s 1048576 -n 10 -f"
        before = counters(lab[2], "tx_bytes")
        lab.pair(f"{command} -w 2 </dev/ptmx", f"{command} -w 2 guest1 </dev/ptmx", port=13337)
        return [later > earlier for earlier, later in zip(before, counters(lab[2], "tx_bytes"))]

    lab[2].run("ip address flush dev eth1 scope global")
    assert run_ucx("UCX_NET_DEVICES=nohca0:1") == [True, False]
    lab[1].run("ip address flush dev eth1 scope global")
    assert run_ucx("") == [True, True]
    lab.run("lab-setup-adapter")


@pytest.mark.lab(full=["--guests 4 --ports 2 --memory 1G"])
def test_mpi_on_four_guests_uses_both_rails(lab):
    output = follow(lab, "mpi.sh")
    assert re.findall(r"(\S+): correct on 4 ranks", output) == ["all-to-all", "all-reduce", "one-sided"]
    assert all(sent > 256 << 10 for node in lab.nodes for sent in counters(node, "tx_bytes"))


@pytest.mark.lab(full=[PCI, SOFT])
def test_a_bond_fails_over_under_rping(lab):
    assert re.findall(r"rping goes through (\w+)", follow(lab, "bond.sh")) == ["eth0", "eth1", "eth0"]
