# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Runs nohca_kunit.ko on the debug kernel, and reads its KTAP."""

import re
import subprocess

from nohca_lab.cache import CHECKOUT

from .tally import Tally

# The log has the one KTAP document; debugfs has a separate one for each suite.
IN_GUEST = "dmesg --clear; modprobe nohca_kunit; dmesg --notime; rmmod nohca_kunit"
RESULT = re.compile(r"^( *)(ok|not ok) \d+ (.*)$", re.MULTILINE)


def run() -> Tally:
    lab = [str(CHECKOUT / "scripts/lab"), "run", "--kernel", "debug", "--guests", "1", "--cpus", "2"]
    guest = subprocess.run([*lab, "--", "sh", "-ec", IN_GUEST], stdout=subprocess.PIPE, text=True, errors="replace")
    print(guest.stdout, end="", flush=True)
    return read_ktap(guest.stdout).conclude("KUnit", guest.returncode == 0)


def read_ktap(text: str) -> Tally:
    """A result that follows more deeply indented ones sums them up, so it counts only if it alone failed."""
    tally, previous_depth = Tally(), -1
    for indent, verdict, name in RESULT.findall(text):
        if len(indent) < previous_depth:
            if verdict != "ok" and not tally.failures:
                tally.failures.append(name)
        elif "# SKIP" in name:
            tally.skipped.append(name)
        else:
            tally.record(name, verdict == "ok")
        previous_depth = len(indent)
    return tally
