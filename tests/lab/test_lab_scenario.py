# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A scenario in the lab, and the report that the artifacts keep of it."""

import subprocess

import pytest
from nohca_lab.cache import CHECKOUT

PLAN = """
at 0 rail 1 of guest 1 goes down for 4s
at 0 rail 0 of guest 2 rate 1Gbit --direction out
at 8s guest 2 crashes for 1s
"""
COMMAND = """
    [ $LAB_INDEX = 1 ] || exec sleep 1000
    has() { grep -q $2 /sys/class/infiniband/nohca$1/ports/1/state; }
    until has 1 DOWN; do sleep 0.1; done
    has 0 ACTIVE
    until has 1 ACTIVE; do sleep 0.1; done
    while ping -c 1 -W 2 guest2 >/dev/null; do sleep 0.2; done
    until ping -c 1 -W 1 guest2-rail1 >/dev/null; do :; done
    lab attach 2 -- sh -c 'ib_write_bw -D 4 -x 1 & until ib_write_bw -D 4 -x 1 guest2; do sleep 1; done' </dev/null
"""


def lab(tmp_path, plan, *arguments):
    (tmp_path / "plan").write_text(plan)
    command = [CHECKOUT / "scripts/lab", "run", "--ports", "2", "--scenario", tmp_path / "plan", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=1800)


@pytest.mark.full
@pytest.mark.parametrize("adapters", ["pci,soft", "soft,pci"])
def test_a_rail_goes_down_and_a_guest_crashes_and_returns(adapters, tmp_path):
    result = lab(tmp_path, PLAN, "--adapter", adapters, "--artifacts", tmp_path / "kept", "--", "sh", "-ec", COMMAND)
    assert result.returncode == 0 and "has failed" not in result.stderr, result.stderr
    page = (tmp_path / "kept/report.html").read_text()
    assert "rail 1 of guest 1: end of link-down" in page and "guest 2 crashes" in page
    sections = {part.partition("</h2>")[0]: part for part in page.split("<section><h2>")[1:]}
    assert list(sections) == [f"guest {guest}, nohca{rail}" for guest in (1, 2) for rail in (0, 1)]
    assert "ib_write_bw (pid" in sections["guest 2, nohca0"]


@pytest.mark.parametrize("plan, arguments, complaint", [
    ("\nat 1s rail 2 goes down", [], "plan:2: there is no rail 2"),
    ("at 1s guest 3 crashes", [], "plan:1: there is no guest 3"),
    ("at 1s guest 2 loss 1%", ["--adapter", "pci,rxe"], "plan:1: that fault needs a guest whose adapter is pci"),
    ("at one", [], "plan:1: at: 'one' is not a time"),
    ("", ["--port", "numa=1"], "--cpus 2"),
    ("", ["--port", "speed=7G"], "--port: verbs cannot state 7G"),
])
def test_a_mistake_is_named_before_any_guest_boots(plan, arguments, complaint, tmp_path):
    result = lab(tmp_path, plan, *arguments, "--", "true")
    assert result.returncode == 1 and complaint in result.stderr
