# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""rdma-core's own vendor-neutral tests, unchanged. Only those that the manual lists may skip."""

import gzip
import json
import re
import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path

import pytest

INSTALLED = Path("/usr/share/doc/rdma-core/tests")
VENDORS = ("test_mlx5", "test_efa", "test_cuda")
CHECKOUT = Path(__file__).resolve().parents[2]
UNPACKED = CHECKOUT / "build" / "pyverbs"
RUNNER = Path(__file__).with_name("pyverbs_runner.py")
FEWEST_PASSES = {"pci": 131, "soft": 120}

pytestmark = pytest.mark.lab("--guests 1", full=["--guests 1 --adapter soft"])


def unpack():
    """Debian ships the larger files gzipped. The guest sees the checkout, so they go there."""
    (UNPACKED / "tests").mkdir(parents=True, exist_ok=True)
    for source in INSTALLED.glob("*.py*"):
        if not source.name.startswith(VENDORS):
            text = gzip.decompress(source.read_bytes()) if source.suffix == ".gz" else source.read_bytes()
            target = UNPACKED / "tests" / source.name.removesuffix(".gz")
            if not target.exists() or target.read_bytes() != text:
                target.write_bytes(text)
    return subprocess.check_output([sys.executable, RUNNER, UNPACKED, "--list"], text=True).split()


NAMES = unpack()
MANUAL = (CHECKOUT / "Documentation" / "verbs.md").read_text()
ROWS = MANUAL.partition("## rdma-core's tests")[2].splitlines()


def is_listed(name, adapter):
    rows = [row for row in ROWS if adapter == "soft" or "kernel board" not in row]
    return any(fnmatch(name, pattern) for pattern in re.findall(r"`(test_\w+\.[\w.*]+)`", "".join(rows)))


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
