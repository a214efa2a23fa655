# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The stages of `make test`, cheapest first. A failed stage does not stop the later ones."""

import os
import subprocess
import time
from collections.abc import Callable
from functools import partial

from nohca_lab import builds, kernels
from nohca_lab.cache import BUILD, CHECKOUT
from nohca_lab.options import KERNELS, Options
from nohca_lab.report import LabError

from . import kunit, lint
from .tally import Tally, from_junit

CTEST_TIMEOUT_SECONDS = 900


def run(quick: bool) -> Tally:
    linters = [name for name in lint.LINTERS if not (quick and name in lint.SLOW)]
    stages: dict[str, Callable[[], Tally]] = {"lint": partial(lint.run, linters), "host tests": partial(_ctest, quick)}
    for name in [Options.kernel] if quick else KERNELS:
        stages[f"modules for {name}"] = partial(_modules, name)
    if not quick:
        stages["KUnit"] = kunit.run
    stages["lab and guest tests"] = partial(_pytest, quick)

    total = Tally()
    for name, stage in stages.items():
        print(f"== {name}", flush=True)
        started = time.monotonic()
        try:
            total.add(stage())
        except (LabError, OSError) as error:
            print(error)
            total.record(name, passed=False)
        print(f"== {name} took {time.monotonic() - started:.0f} s", flush=True)
    return total


def _modules(kernel: str) -> Tally:
    tally = Tally()
    tally.record(f"modules for {kernel}", bool(builds.modules(kernels.find(kernel))))
    return tally


def _ctest(quick: bool) -> Tally:
    builds.user_space(["all"])
    command = ["ctest", "--test-dir", str(builds.USER), "--output-on-failure", f"-j{os.cpu_count()}"]
    command += ["--timeout", str(CTEST_TIMEOUT_SECONDS), *(["--label-exclude", "slow"] if quick else [])]
    return _with_junit_report(command, "--output-junit")


def _pytest(quick: bool) -> Tally:
    command = ["pytest", "--verbose", "--durations=10", *(["-m", "quick"] if quick else [])]
    return _with_junit_report(command, "--junit-xml")


def _with_junit_report(command: list[str], option: str) -> Tally:
    report = BUILD / f"{command[0]}.xml"
    report.unlink(missing_ok=True)
    status = subprocess.run([*command, option, report], cwd=CHECKOUT).returncode
    return from_junit(report).conclude(command[0], status == 0)
