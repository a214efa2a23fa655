# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The jobs of `make check`, `make test` and `make test-full`."""

import json
import os
import re
import shlex
from pathlib import Path

from nohca_lab import builds
from nohca_lab.cache import BUILD, CHECKOUT
from nohca_lab.options import KERNELS, Options

from . import kunit, lint
from .jobs import Job, Runner, file_name
from .results import Result, read_junit

OUTPUT = BUILD / "test"
PLAN = OUTPUT / "plan.json"
LAB = "scripts/lab"
USER_SPACE = "user space"
CTEST_TIMEOUT_SECONDS = 900

# The markers that select each tier's pytest cases.
TIERS = {"quick": "quick and not full", "default": "not full", "full": ""}
DIRECTORIES = ["tests/adapter", "tests/lab", "tests/process", "tests/guest"]
# What only the full tier runs. Each has a packages.txt, with what it needs in the root.
ON_OTHER_MACHINES = ["tests/install", "tests/dist", "tests/arm64", "tests/libvirt"]
# For the tests that are marked `tools`.
TOOLS = ["chromium", "hwloc-nox", "infiniband-diags", "libgloo-dev", "prometheus-node-exporter"]


def run(runner: Runner, tier: str) -> None:
    directories = [*(ON_OTHER_MACHINES if tier == "full" else []), *DIRECTORIES]
    collect = ["pytest", "--collect-only", "-qq", "-m", TIERS[tier], f"--plan={PLAN}", *directories]
    runner.run([collection := Job("the list of tests", _in_lab(collect))])

    # What takes longest goes first: on a cold cache that is the debug kernel, which yields to all else.
    kernels = [Options.kernel] if tier == "quick" else sorted(KERNELS, key=lambda name: name != "debug")
    modules = [Job(_modules(name), [LAB, "build", "--kernel", name]) for name in kernels]
    jobs = [modules[0], Job(USER_SPACE, [LAB, "build", "--user-space"]), *modules[1:]]
    if collection.passed:
        groups = sorted(json.loads(PLAN.read_text()), key=lambda group: "debug" not in group["kernels"])
        jobs += [_pytest(**group) for group in groups]
    if tier != "quick":
        jobs.append(Job("KUnit", _in_lab(["scripts/kunit"]), [USER_SPACE, _modules("debug")], _ktap))
    jobs.append(_ctest(tier))
    linters = {"quick": [name for name in lint.LINTERS if name not in lint.SLOW], "full": list(lint.LINTERS)}
    runner.run(jobs + [Job(name, _in_lab(["scripts/lint", name])) for name in linters.get(tier, [])])


def _in_lab(command: list[str], packages: list[str] | None = None) -> list[str]:
    """Each job gets namespaces of its own, so it sees no other job's processes, and leaves none behind."""
    return [LAB, "exec", *(f"--package={name}" for name in packages or []), "--", *command]


def _modules(kernel: str) -> str:
    return "the debug kernel and its modules" if kernel == "debug" else f"modules for {kernel}"


def _ktap(log: Path) -> list[Result]:
    return kunit.read_ktap(log.read_text(errors="replace"))


def _ctest(tier: str) -> Job:
    def repeat(name: str) -> str:
        literal = re.sub(r"[][.*+?^$()|\\]", r"\\\g<0>", name)
        return shlex.join(_in_lab([*ctest, "-R", f"^{literal}$"]))

    ctest = ["ctest", "--test-dir", str(builds.USER.relative_to(CHECKOUT)), "--output-on-failure"]
    report = OUTPUT / "host-tests.xml"
    options = [f"-j{os.cpu_count()}", "--timeout", str(CTEST_TIMEOUT_SECONDS), "--output-junit", str(report)]
    options += {"quick": ["--label-exclude", "slow|full"], "default": ["--label-exclude", "full"], "full": []}[tier]
    return Job("host tests", _in_lab(ctest + options), [USER_SPACE], lambda _: read_junit(report, repeat))


def _pytest(name: str, tests: list[str], kernels: list[str], needs_tools: bool) -> Job:
    """One group of tests/conftest.py."""
    top = next((top for top in ON_OTHER_MACHINES if tests[0].startswith(top)), None)
    packages = TOOLS if needs_tools else (CHECKOUT / top / "packages.txt").read_text().split() if top else None
    listing, report = (OUTPUT / f"{file_name(name)}.{suffix}" for suffix in ("tests", "xml"))
    listing.write_text("".join(f"{test}\n" for test in tests))

    def command(*arguments: str) -> list[str]:
        return _in_lab(["pytest", *arguments], packages)

    return Job(name, command("--verbose", f"--junit-xml={report}", f"@{listing}"),
               [USER_SPACE, *map(_modules, kernels)],
               lambda _: read_junit(report, lambda test: shlex.join(command(test))))
