# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Stock programs between two guests, on every kernel."""

import re

import pytest
from harness import perftest_result
from verbs_check import DEBUG_PCI, LATEST_MIXED, OLDEST_WITH_RXE, ONE_CPU

MODES = pytest.mark.parametrize("mode", ["", "--events"], ids=["polling", "events"])


@pytest.mark.quick
def test_device_is_an_active_roce_port(lab):
    for command in lab.run("ibv_devinfo"):
        assert command.stdout.count("hca_id:") == 1
        assert re.search(r"state:\s+PORT_ACTIVE", command.stdout)
        assert re.search(r"active_mtu:\s+4096", command.stdout)
        assert re.search(r"link_layer:\s+Ethernet", command.stdout)
        assert command.stderr == ""


def test_provider_loads_for_any_user_without_a_variable(lab):
    listing = lab[1].run("setpriv --reuid nobody --regid nogroup --clear-groups env -i /usr/bin/ibv_devinfo")
    assert "PORT_ACTIVE" in listing.stdout


@pytest.mark.quick
@pytest.mark.parametrize("family", ["ipv4", "ipv6"])
def test_full_size_frames_reach_the_other_guest(lab, family):
    payload = 9000 - {"ipv4": 28, "ipv6": 48}[family]
    ping = lab[1].run(f"ping -c 3 -i 0.2 -w 60 -M do -s {payload} {getattr(lab[2], family)}")
    assert ", 3 received" in ping.stdout


@pytest.mark.quick
@pytest.mark.lab(*ONE_CPU)
@MODES
def test_pingpong_data_is_intact(lab, mode):
    gid = lab[1].gid_index(lab[1].ipv4)
    for side in lab.pair(f"ibv_rc_pingpong --chk --gid-idx {gid} --size 65536 --iters 20 {mode}"):
        assert "20 iters in" in side.stdout
        assert "invalid data" not in side.stdout


@pytest.mark.lab(DEBUG_PCI, LATEST_MIXED, OLDEST_WITH_RXE,
                 full=["--kernel debug --adapter soft", "--kernel 6.1", "--kernel latest"])
@MODES
def test_pingpong_data_is_intact_on_other_kernels(lab, mode):
    test_pingpong_data_is_intact(lab, mode)


@pytest.mark.parametrize("program", ["ib_write_bw", "ib_read_bw", "ib_send_bw", "ib_read_lat"])
@pytest.mark.parametrize("size", [64, 65536])
def test_perftest(lab, program, size):
    _, client = lab.pair(f"{program} -F --size {size} --iters 200")
    assert perftest_result(client)["#iterations"] == 200


@pytest.mark.lab("", full=[DEBUG_PCI])
def test_module_reloads_after_traffic(lab):
    for _ in range(2):
        lab.pair("ib_write_bw -F --iters 50")
        lab.run("rmmod nohca; test -z \"$(ls /sys/class/infiniband)\"; lab-setup-adapter")
    _, client = lab.pair("ib_read_bw -F --size 4096 --iters 50")
    assert perftest_result(client)["#iterations"] == 50
