# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""pytest, with the fixture that nohca's wheel brings. Each process that a test starts is on the test's own fabric."""

import subprocess
import time

import pytest
from pytest_nohca import Fabric


def ping() -> None:
    with subprocess.Popen(["rping", "-s", "-C", "50"]) as server:
        while b"LISTEN" not in subprocess.check_output(["rdma", "resource", "show", "cm_id"]):
            assert server.poll() is None
            time.sleep(0.01)
        subprocess.run(["rping", "-c", "-a", "127.0.0.1", "-C", "50", "-V"], check=True)
    assert server.returncode == 0


def test_ping(nohca: Fabric) -> None:
    ping()


@pytest.mark.nohca(faults=["loss 5%"])
def test_ping_over_a_bad_wire(nohca: Fabric) -> None:
    nohca.fault("duplicate 5%")
    ping()
    assert "struck 0" not in nohca.command("fault list")
