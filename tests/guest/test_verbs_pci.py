# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What holds for the PCI adapter alone: its doorbells, its interrupts, and its need for shared RAM."""

import re
import shlex

import pytest
import verbs_check
from nohca_lab import options
from nohca_lab.cluster import Cluster
from nohca_lab.report import LabError
from verbs_check import declared

EVENTS = 200


def interrupts(node):
    """The count of each of the adapter's lines in /proc/interrupts, by the rest of that line."""
    lines = re.findall(r"^ *(\d+):([\d ]+) (\D.*nohca.*)$", node.run("cat /proc/interrupts").stdout, re.MULTILINE)
    return {f"{number} {rest}": sum(map(int, counts.split())) for number, counts, rest in lines}


def busiest_interrupt(node, vector):
    before = interrupts(node)
    verbs_check.run(node, "events_on_vector", vector=vector, events=EVENTS)
    grown = {line: count - before[line] for line, count in interrupts(node).items()}
    line = max(grown, key=grown.get)
    assert grown[line] >= EVENTS / 2, grown
    return line


@pytest.mark.parametrize("name", declared("PCI_CHECK"))
def test_check(lab, name):
    verbs_check.run(lab[1], name)


@pytest.mark.lab("--guests 1 --cpus 2")
def test_cqs_spread_over_interrupts_by_comp_vector(lab):
    assert verbs_check.run(lab[1], "events_on_vector").startswith("2 vectors")
    first, second = (busiest_interrupt(lab[1], vector) for vector in (0, 1))
    assert first != second and "MSI" in first and "MSI" in second


@pytest.mark.lab(full=["--guests 1 --cpus 2 --append pci=nomsi"])
def test_all_works_with_intx_alone(lab):
    node = lab[1]
    assert len(interrupts(node)) == 1 and "IO-APIC" in busiest_interrupt(node, 0)
    for name in declared(files="events"):
        verbs_check.run(node, name)
    lab.pair("rping -s -C 10 -V", f"rping -c -C 10 -V -a {node.ipv4}", port=None, client_index=1)


def test_guest_whose_ram_is_not_shared_gets_one_line(tmp_path):
    qemu = tmp_path / "qemu"
    qemu.write_text('#!/bin/bash\nexec qemu-system-x86_64 "${@/share=on/share=off}"\n')
    qemu.chmod(0o755)
    arguments = f"run --guests 1 --qemu {qemu} --artifacts {tmp_path} true"
    with pytest.raises(LabError), Cluster(options.parse(shlex.split(arguments))):
        pass
    (line,) = [line for line in (tmp_path / "serve.log").read_text().splitlines() if "RAM" in line]
    assert "not shared" in line and "memory-backend-memfd" in line and "share=on" in line
