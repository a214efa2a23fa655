# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Runs the recipes under examples/, and sees from the adapters' counters that their data went by RDMA."""

import re
import shlex

import pytest
from harness import perftest_result
from nohca_lab.cache import CHECKOUT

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


def test_libfabric(lab):
    _, client = follow(lab, "libfabric.sh", to_server=2 * 20 * 256 * KIB, to_client=2 * 20 * 256 * KIB)
    assert re.findall(r"^(\w+) +20 +=20 ", client, re.MULTILINE) == ["64", "256k"] * 2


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
