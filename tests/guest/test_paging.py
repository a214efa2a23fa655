# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""On-demand paging against a real kernel: swap, migration, limits, statistics, and stock programs."""

import json

import pytest
import verbs_check
from harness import perftest_result
from verbs_check import DEBUG_PCI, LATEST_MIXED, OLDEST_WITH_RXE, ONE_CPU, TWO_CPUS, WITH_RXE, declared


def with_swap(lab):
    """Linux frees a page at once only if its write is synchronous, as to brd. The debug kernel lacks that."""
    has_brd = lab.cluster.options.kernel != "debug"
    module, device = ("brd", "ram0") if has_brd else ("null_blk memory_backed=1", "nullb0")
    return f"""modprobe {module}; mkswap -q /dev/{device} 16384; swapon /dev/{device}
        trap 'swapoff /dev/{device}; rmmod {module.split()[0]}' EXIT"""


def kernel_counts(node):
    return {name: int(count) for name, count in map(str.split, node.run("cat /proc/vmstat").stdout.splitlines())}


@pytest.mark.lab(*TWO_CPUS, full=[DEBUG_PCI, "--kernel debug --adapter soft --cpus 2", "--iommu --cpus 2"])
def test_pages_are_swapped_migrated_and_taken_away_under_traffic(lab):
    node = lab[1]
    before = kernel_counts(node)
    moving = verbs_check.command("bytes_stay_right_while_pages_move", seconds=3)
    node.run(f"{with_swap(lab)}\n{moving}; {moving} compact=1")
    verbs_check.run(node, "pages_that_are_taken_away_get_no_more_writes", seconds=3)
    after = kernel_counts(node)
    swapped = "pswpout" if lab.cluster.options.kernel == "debug" else "pswpin"
    assert after[swapped] > before[swapped] and after["pgmigrate_success"] > before["pgmigrate_success"]


@pytest.mark.lab(
    full=[DEBUG_PCI, LATEST_MIXED, OLDEST_WITH_RXE, "--kernel 6.1", "--kernel debug --adapter soft --cpus 2"])
def test_each_kind_of_memory_on_other_kernels(lab):
    for node in [node for node in lab.nodes if node.adapter != "rxe"]:
        has_udmabuf = node.run("test -e /dev/udmabuf", check=False).status == 0
        assert has_udmabuf or lab.cluster.options.kernel == "6.1"
        for name in declared(files="paging") + declared(files="foreign_memory") + declared(files="tags"):
            if has_udmabuf or "udmabuf" not in name:
                verbs_check.run(node, name)


@pytest.mark.lab(*ONE_CPU)
def test_a_region_counts_against_no_memlock_and_shows_its_statistics(lab):
    node = lab[1]
    before = node.counters()["page_faults"]
    limited = "ulimit -l 1024; exec setpriv --bounding-set -ipc_lock "
    node.start(limited + verbs_check.command("hold_paged_region")).wait_for_output("holding")
    (paged,) = [mr for mr in json.loads(node.run("rdma -j statistic mr").stdout) if "page_faults" in mr]
    assert (paged["page_faults"], paged["page_invalidations"], paged["page_prefetch"]) == (16, 3, 2)
    assert node.counters()["page_faults"] > before


@pytest.mark.lab(*ONE_CPU, full=[WITH_RXE])
@pytest.mark.parametrize("verb", ["write", "read", "send"])
def test_perftest(lab, verb):
    test = f"ib_{verb}_bw -F --iters 200"
    paged = [f"{test} {'' if node.adapter == 'rxe' else '--odp'}" for node in lab.nodes]
    before = lab[1].counters()["page_faults"]
    _, client = lab.pair(paged[0], f"{paged[1]} {lab[1].ipv4}")
    assert perftest_result(client)["#iterations"] == 200 and lab[1].counters()["page_faults"] > before


@pytest.mark.lab(*ONE_CPU)
def test_ucx(lab):
    # Debian's build expects to be started by mpirun unless its input is a terminal.
    test = ("UCX_REG_NONBLOCK_MEM_TYPES=host UCX_MODULES=ib UCX_TLS=rc_verbs,ud_verbs:aux "
            "ucx_perftest -t tag_bw -s 262144 -n 20 -w 2 -f -B </dev/ptmx")
    before = lab[1].counters()["page_faults"]
    lab.pair(test, port=13337)
    assert lab[1].counters()["page_faults"] > before
