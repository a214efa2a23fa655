# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Fixtures of `make test-install`."""

import functools
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from machine import Machine
from manual import shown
from nohca_lab.cache import BUILD, CACHE, CHECKOUT


@pytest.fixture
def handover():
    """A directory that a machine's user can read."""
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        Path(directory).chmod(0o755)
        yield Path(directory)


@functools.cache
def build_packages(suite):
    """This fails at any error or warning of lintian."""
    subprocess.run(f"{shown('Packages')[0].strip()} RELEASES={suite}", shell=True, cwd=CHECKOUT, check=True)
    return BUILD / "deb" / suite


@pytest.fixture
def packages(handover):
    return lambda suite: shutil.copytree(build_packages(suite), handover / suite)


@pytest.fixture
def new_machine():
    with ExitStack() as stack:
        def make(suite):
            directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="machine-", dir=CACHE))
            machine = Machine(suite, Path(directory))
            machine.set_up()
            return machine

        yield make
