# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Runs nohca_kunit.ko on the debug kernel, and reads its KTAP."""

import re
import subprocess

from nohca_lab.cache import CHECKOUT

from .results import Result, conclude, count, verdict

# The log has the one KTAP document; debugfs has a separate one for each suite.
IN_GUEST = "dmesg --clear; modprobe nohca_kunit; dmesg --notime; rmmod nohca_kunit"
RESULT = re.compile(r"^( *)(ok|not ok) \d+ (.*)$", re.MULTILINE)


def run() -> list[Result]:
    lab = [str(CHECKOUT / "scripts/lab"), "run", "--kernel", "debug", "--guests", "1", "--cpus", "2"]
    guest = subprocess.run([*lab, "--", "sh", "-ec", IN_GUEST], stdout=subprocess.PIPE, text=True, errors="replace")
    print(guest.stdout, end="", flush=True)
    return conclude(read_ktap(guest.stdout), "KUnit", guest.returncode == 0)


def read_ktap(text: str) -> list[Result]:
    """A result that follows more deeply indented ones sums them up, so it counts only if it alone failed."""
    results: list[Result] = []
    previous_depth = -1
    for indent, word, name in RESULT.findall(text):
        if len(indent) >= previous_depth:
            results.append(Result(name, "skipped" if "# SKIP" in name else verdict(word == "ok")))
        elif word != "ok" and not count(results, "failed"):
            results.append(Result(name, "failed"))
        previous_depth = len(indent)
    return results
