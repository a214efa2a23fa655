# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""rdma-core's own vendor-neutral tests, unchanged. Only those that the manual lists may skip."""

import json

import pytest
from pyverbs_suite import NAMES, RUNNER, UNPACKED, is_listed

FEWEST_PASSES = {"pci": 171, "soft": 160}

pytestmark = pytest.mark.lab(full=["--guests 1", "--guests 1 --adapter soft"])


@pytest.fixture(scope="session")
def runs():
    return {}


@pytest.fixture
def verdicts(request, lab, runs):
    """Python takes seconds to start in a guest, so one process runs all the selected tests."""
    if lab.arguments not in runs:
        ours = [item for item in request.session.items if item.path == request.path]
        selected = {item.callspec.params.get("name") for item in ours}
        names = [name for name in NAMES if name in selected or None in selected]
        runs[lab.arguments] = {}
        output = lab[1].run(
            f"echo 8 >/proc/sys/vm/nr_hugepages; trap 'echo 0 >/proc/sys/vm/nr_hugepages' EXIT\n"
            f"python3 '{RUNNER}' '{UNPACKED}' {' '.join(names)}",
            timeout=1500,
        )
        runs[lab.arguments] = {name: rest for name, *rest in map(json.loads, output.stdout.splitlines())}
    return runs[lab.arguments]


def test_enough_pass(lab, verdicts):
    assert sum(outcome == "passed" for outcome, _ in verdicts.values()) >= FEWEST_PASSES[lab[1].adapter]


@pytest.mark.parametrize("name", NAMES)
def test_pyverbs(lab, verdicts, name):
    outcome, detail = verdicts[name]
    expected = "skipped" if is_listed(name, lab[1].adapter) else "passed"
    assert outcome == expected, detail or "the manual says that it skips"
    if outcome == "skipped":
        pytest.skip(detail)
