# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Fixtures of `make test-dist`."""

import subprocess
import tempfile
from pathlib import Path

import pytest
from nohca_lab.cache import CHECKOUT


@pytest.fixture(scope="session")
def dist():
    """A directory with the archive and the wheel, and with the archive unpacked in `tree`."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        directory = Path(name)
        directory.chmod(0o755)
        subprocess.run([CHECKOUT / "scripts/dist", "--output", directory, "x86-64"], check=True)
        subprocess.run("mkdir tree; tar -xf *.tar.gz -C tree --strip-components=1", shell=True, cwd=name, check=True)
        yield directory
