# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The fixture `nohca`: RDMA devices of its own for each process that a test starts. See Documentation/ci.md."""

from __future__ import annotations

import functools
import json
import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path

import pytest


@functools.cache
def _program() -> str:
    (script,) = [file for file in metadata.files("nohca") or [] if file.parts[-2:] == ("bin", "nohca")]
    return os.path.normpath(script.locate())


class Fabric:
    """It lasts until `close`. `environment` has the variables that put a process on it."""

    def __init__(self, devices: int = 1, faults: Sequence[str] = (), check: bool = True) -> None:
        # Not in pytest's directory, since the path of a socket has to be short.
        self._directory = tempfile.TemporaryDirectory(prefix="nohca-test-", dir="/tmp")
        self._findings = Path(self._directory.name, "findings")
        self._path = str(Path(self._directory.name, "fabric"))
        options = ["--fabric", self._path, "--devices", str(devices), *["--check"] * check]
        options += [f"--fault={fault}" for fault in ([faults] if isinstance(faults, str) else faults)]
        holder = [_program(), "run", *options, "--", "sh", "-c", "env -0; exec cat >/dev/null 2>&1"]
        self._holder = subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        assert self._holder.stdout
        inside = dict(os.fsdecode(line).split("=", 1) for line in self._holder.stdout.read().split(b"\0") if line)
        if not inside:
            pytest.fail(self.close().strip(), pytrace=False)
        self.environment = {name: value for name, value in inside.items() if os.environ.get(name) != value}
        self.environment["NOHCA_CHECK_JSON"] = str(self._findings)

    def command(self, line: str) -> str:
        """Runs a command of the `nohca` program on this fabric, such as "why", and returns its output."""
        done = subprocess.run([_program(), *shlex.split(line)], env=os.environ | self.environment,
                              capture_output=True, text=True)
        if done.returncode != 0:
            pytest.fail(done.stderr.strip() or done.stdout, pytrace=False)
        return done.stdout

    def fault(self, fault: str) -> None:
        """Sets a fault, such as "loss 5%"."""
        self.command(f"fault set {fault}")

    def take_findings(self) -> list[dict[str, object]]:
        """What the checker has found since the last call. Findings that a test has not taken fail it."""
        if not self._findings.exists():
            return []
        records = [json.loads(line) for line in self._findings.read_text().splitlines()]
        self._findings.write_text("")
        return [record for record in records if record["type"] == "finding"]

    def close(self) -> str:
        """Returns the complaint of a `nohca run` that failed."""
        _, errors = self._holder.communicate()
        self._directory.cleanup()
        return errors.decode(errors="replace")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "nohca(devices=1, faults=[], check=True): options of the fixture `nohca`")


@pytest.fixture
def nohca(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> Iterator[Fabric]:
    marker = request.node.get_closest_marker("nohca")
    fabric = Fabric(*marker.args, **marker.kwargs) if marker else Fabric()
    try:
        for name, value in fabric.environment.items():
            monkeypatch.setenv(name, value)
        yield fabric
        _fail_for_findings(fabric)
    finally:
        fabric.close()


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """After a test that has passed so far. Findings that come later are errors of its teardown."""
    if isinstance(fabric := getattr(item, "funcargs", {}).get("nohca"), Fabric):
        _fail_for_findings(fabric)


def _fail_for_findings(fabric: Fabric) -> None:
    if lines := [f"{each['program']}: {each['rule']}: {each['text']}" for each in fabric.take_findings()]:
        pytest.fail("\n".join(["nohca's checker found:", *lines]), pytrace=False)
