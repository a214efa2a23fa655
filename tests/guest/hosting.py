# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The `nohca` program on the host, and the commands that the manual shows for it."""

import functools
import os
import re
import subprocess
import time
from contextlib import contextmanager

from nohca_lab import builds
from nohca_lab.cache import CHECKOUT

PATIENCE = 120


@functools.cache
def environment():
    builds.user_space(["nohca"])
    return os.environ | {"PATH": f"{builds.SERVER.parent}:{os.environ['PATH']}"}


def shown(page, text):
    """The one block of that page that has the text."""
    blocks = re.findall(r"^```\w*\n(.*?)^```$", (CHECKOUT / "Documentation" / page).read_text(), re.M | re.S)
    (block,) = [block for block in blocks if text in block]
    return block


def run(script, status=0, cwd=None):
    """Returns what it printed, on either stream."""
    done = subprocess.run(["sh", "-ec", script], cwd=cwd, env=environment(), timeout=PATIENCE, text=True,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == status, f"`{script}` gave {done.returncode}:\n{done.stdout}"
    return done.stdout


@contextmanager
def running(command, cwd=None):
    line = "exec " + command.strip().removesuffix("&")
    with subprocess.Popen(["sh", "-c", line], cwd=cwd, env=environment(), text=True,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def serving(command, cwd=None):
    """Gives each adapter's MAC address, by its socket."""
    with running(command, cwd) as server:
        line = server.stdout.readline()
        assert line.startswith("ready"), f"`{command}` did not start"
        yield dict(word.split("=") for word in line.split()[1:])


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
