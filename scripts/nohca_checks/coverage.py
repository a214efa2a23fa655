# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Counts the lines of the firmware and the driver core that the host tests run."""

import json
import os
import subprocess
from collections import defaultdict
from pathlib import Path

from nohca_lab import builds
from nohca_lab.cache import BUILD, CHECKOUT
from nohca_lab.report import run_logged

from . import fuzz

PARTS = ["firmware/", "drivers/infiniband/hw/nohca/core/"]
GOAL_PERCENT = 90
OBJECTS = builds.USER / "tests" / "coverage"
MISSED = BUILD / "coverage.txt"
RUNS = [
    ["sim-tests", "--gtest_filter=-Crowd*"],
    ["sim-verbs"],
    ["wire-tests"],
    ["nohca-sim", "1", "200"],
    *(["fuzz-replay", target] for target in fuzz.TARGETS),
]

Lines = dict[str, dict[int, bool]]  # by file and number: whether it ran


def measure() -> Lines:
    builds.user_space(["counted"])
    for counts in OBJECTS.rglob("*.gcda"):
        counts.unlink()
    for program, *arguments in RUNS:
        command = [str(builds.USER / "bin" / f"{program}-counted"), *arguments]
        run_logged(f"running {' '.join([program, *arguments])}", command, BUILD / "coverage.log")

    lines: Lines = defaultdict(lambda: defaultdict(bool))
    for notes in OBJECTS.rglob("*.gcno"):
        report = subprocess.run(["gcov", "--json-format", "--stdout", notes], capture_output=True, check=True)
        for file in json.loads(report.stdout)["files"]:
            name = os.path.relpath(Path(builds.USER, file["file"]), CHECKOUT)
            for line in file["lines"] if name.startswith(tuple(PARTS)) else []:
                lines[name][line["line_number"]] |= line["count"] > 0
    return lines


def meets_goal(lines: Lines) -> bool:
    missed = [f"{name}:{number}" for name in sorted(lines) for number, ran in sorted(lines[name].items()) if not ran]
    MISSED.write_text("".join(f"{place}\n" for place in missed))
    percents = []
    for part in PARTS:
        ran = [ran for name in lines if name.startswith(part) for ran in lines[name].values()]
        percents.append(100 * sum(ran) / len(ran))
        print(f"{part:36} {sum(ran):5} of {len(ran):5} lines, {percents[-1]:.1f}%")
    print(f"The goal is {GOAL_PERCENT}% of each. {MISSED} lists the lines that did not run.")
    return min(percents) >= GOAL_PERCENT
