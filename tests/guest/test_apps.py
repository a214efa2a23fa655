# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Runs the recipes under examples/, and sees from the adapters' counters that their data went by RDMA."""

import re
import shlex

import pytest
import verbs_check
from harness import perftest_result
from nohca_lab.cache import CHECKOUT
from nohca_lab.orders import Orders

KIB, MIB = 1 << 10, 1 << 20
HANG_SECONDS = 900

PCI = ""
DEBUG = "--kernel debug"
WITH_RXE = "--adapter pci,rxe"
SOFT = "--adapter soft"
IOMMU = "--iommu --cpus 2"


def follow(lab, recipe, to_server, to_client, timeout=HANG_SECONDS):
    """Returns the output of guest 1 and of guest 2. Their RDMA payload must reach the given bytes."""
    counted = [node for node in lab.nodes if node.adapter != "rxe"]
    before = [node.counters() for node in counted]
    commands = [node.start(f"{shlex.quote(str(CHECKOUT))}/examples/{recipe}") for node in lab.nodes]

    def decided():
        statuses = [command.status for command in commands]
        return any(statuses) or None not in statuses

    try:
        lab.cluster.wait_until(decided, timeout, recipe)
    finally:
        print(*commands, sep="\n")
    assert [command.status for command in commands] == [0, 0]

    assert counted
    for node, earlier in zip(counted, before):
        later = node.counters()
        received, sent = (to_server, to_client) if node.index == 1 else (to_client, to_server)
        assert later["rx_bytes"] - earlier["rx_bytes"] >= received
        assert later["tx_bytes"] - earlier["tx_bytes"] >= sent
    return [command.stdout for command in commands]


def verify_disk(lab, recipe):
    """fio leaves out the end of a job's region if no block fits there."""
    server, client = follow(lab, recipe, to_server=31 * MIB, to_client=31 * MIB)
    assert re.findall(r"err= *(\d+)", client) == ["0"]
    assert re.search(r"READ: .* io=3[12]\.\dMiB", client)
    return server, client


def check_load(output):
    assert re.findall(r"err= *(\d+)", output) == ["0"]
    assert "READ:" in output and "WRITE:" in output


@pytest.mark.lab(PCI, SOFT, full=[DEBUG, WITH_RXE, IOMMU])
def test_nvme_data_is_intact(lab):
    _, client = verify_disk(lab, "nvme-fio.sh")
    assert f"I/O queues: {2 * lab.cluster.options.cpus + 1}\n" in client


def test_nvme_data_is_intact_with_shared_receive_queues(lab):
    # The target has them only while a host is connected.
    watcher = lab[1].start("until rdma resource show srq | grep -q nvmet_rdma; do sleep 0.5; done")
    verify_disk(lab, "nvme-fio.sh --srq")
    assert watcher.status == 0


@pytest.mark.parametrize("cycles", [10, pytest.param(200, marks=pytest.mark.full)])
def test_nvme_reconnects_under_load(lab, cycles):
    _, client = follow(lab, f"nvme-reconnect.sh {cycles}", to_server=64 * KIB, to_client=cycles * 64 * KIB)
    assert f"cycles: {cycles}\n" in client
    check_load(client)


@pytest.mark.lab(full=["--disk 64M", "--disk 64M --adapter soft"])
def test_nvme_loses_no_io_when_the_targets_machine_crashes(lab):
    Orders(lab.cluster)
    lab.reusable = False
    client = lab[2].run(f"'{CHECKOUT}/examples/nvme-target-crash.sh' 1").stdout
    assert "after crash 1: live\n" in client
    check_load(client)


def test_nvme_reset_loses_no_io(lab):
    _, client = follow(lab, "nvme-reset.sh 3", to_server=256 * KIB, to_client=256 * KIB)
    assert client.count(": live\n") == 3
    check_load(client)


@pytest.mark.lab(PCI, full=[DEBUG, IOMMU, SOFT])
def test_nfs_files_are_intact(lab):
    server, client = follow(lab, "nfs.sh", to_server=38 * MIB, to_client=38 * MIB)
    assert "proto=rdma" in client
    assert "intact: 31 files\n" in server and "intact: 31 files\n" in client


@pytest.mark.parametrize("recipe", ["srp.sh", "iser.sh"])
def test_scsi_data_is_intact(lab, recipe):
    verify_disk(lab, recipe)


@pytest.mark.lab(PCI, full=[WITH_RXE, SOFT])
def test_ucx(lab):
    active_messages, puts, tagged = 1000 * (4096 + 2048), 200 * 64 * KIB, 2 * 20 * 256 * KIB
    _, client = follow(lab, "ucx.sh", to_server=active_messages + puts + tagged, to_client=100 * 64 * KIB)
    assert len(re.findall(r"^\W*(?:rc|ud)_\w+ +\d+ +[\d.]+", client, re.MULTILINE)) == 9


def ucx_latency(lab, options, prefix=""):
    """Debian's build expects to be started by mpirun unless its input is a terminal."""
    script = f"{prefix} UCX_MODULES=ib UCX_TLS=rc_verbs,ud_verbs:aux ucx_perftest -t tag_lat -w 10 -f {options}"
    lab.pair(f"{script} </dev/ptmx", f"{script} {lab[1].ipv4} </dev/ptmx", port=13337, timeout=120)


@pytest.mark.lab(full=[PCI, SOFT])
def test_ucx_sleeps_between_messages(lab):
    ucx_latency(lab, "-n 3000 -E sleep")


@pytest.mark.lab(full=[PCI, SOFT])
def test_ucx_on_a_vlan(lab):
    lab.run("""modprobe 8021q; ip link add link eth0 name vlan7 up type vlan id 7
               ip address add 198.51.100.$LAB_INDEX/24 dev vlan7""")
    index = "$(basename $(grep -ls ffff:c633 /sys/class/infiniband/*/ports/1/gids/?))"
    lab.run(f"until [ {index} ]; do sleep 0.1; done 2>/dev/null")
    ucx_latency(lab, "-n 200", f"UCX_IB_GID_INDEX={index}")
    lab.run("ip link delete vlan7")


@pytest.mark.lab(full=[PCI, SOFT])
def test_smc_needs_no_fallback_to_tcp(lab):
    before = lab[1].counters()["rx_bytes"]
    lab.run("modprobe smc")
    lab.pair(shlex.quote(f"{CHECKOUT}/tests/guest/smc_echo.py"), port=7000)
    assert lab[1].counters()["rx_bytes"] - before >= 2 * MIB
    lab.reusable = False  # SMC keeps its QPs for ten minutes


@pytest.mark.lab(full=[IOMMU])
def test_a_region_past_the_servers_dma_mappings_is_refused(lab):
    verbs_check.run(lab[1], "regions_work_until_one_is_refused")
    assert "65,535 DMA mappings" in lab[1].run("nohca why").stdout


def test_libfabric(lab):
    _, client = follow(lab, "libfabric.sh", to_server=2 * 20 * 256 * KIB, to_client=2 * 20 * 256 * KIB)
    assert re.findall(r"^(\w+) +20 +=20 ", client, re.MULTILINE) == ["64", "256k"] * 2


@pytest.mark.full
def test_qperf(lab):
    _, client = follow(lab, "qperf.sh", to_server=MIB, to_client=MIB)
    assert len(re.findall(r"^ +(?:latency|bw|msg_rate) += +[1-9]", client, re.MULTILINE)) >= 6


def test_mpi_results_are_correct(lab):
    # Four pairs of ranks span the guests, and each moves 512 KiB by all-to-all, by put and by get.
    _, client = follow(lab, "mpi.sh", to_server=6 * MIB, to_client=6 * MIB)
    assert re.findall(r"(\S+): correct on 4 ranks", client) == ["all-to-all", "all-reduce", "one-sided"]


def test_polling_guests_do_not_starve_the_adapter(lab):
    _, client = lab.pair("ib_send_lat -F --iters 1000")
    assert perftest_result(client)["#iterations"] == 1000
