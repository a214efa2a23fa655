# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Fixtures of `make test-install`."""

import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from machine import Machine
from manual import shown
from nohca_lab.cache import BUILD, CACHE, CHECKOUT, locked


@pytest.fixture
def handover():
    """A directory that a machine's user can read."""
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        Path(directory).chmod(0o755)
        yield Path(directory)


@pytest.fixture
def packages(handover):
    def build(suite):
        """This fails at any error or warning of lintian."""
        # RDMA_CORE is for the test of the newest rdma-core. A package needs its own release's.
        command = f"unset RDMA_CORE; {shown('Packages')[0].strip()} RELEASES={suite}"
        # A job beside this one may build into the same directory.
        with locked(BUILD / f"deb-{suite}"):
            subprocess.run(command, shell=True, cwd=CHECKOUT, check=True)
            return shutil.copytree(BUILD / "deb" / suite, handover / suite)

    return build


@pytest.fixture
def new_machine():
    with ExitStack() as stack:
        def make(suite):
            directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="machine-", dir=CACHE))
            machine = Machine(suite, Path(directory))
            machine.set_up()
            return machine

        yield make
