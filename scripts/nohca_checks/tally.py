# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Counts results."""

from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree


@dataclass
class Tally:
    passed: int = 0
    failures: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    def record(self, name: str, passed: bool) -> None:
        if passed:
            self.passed += 1
        else:
            self.failures.append(name)

    def add(self, other: "Tally") -> None:
        self.passed += other.passed
        self.failures += other.failures
        self.skipped += other.skipped

    def conclude(self, name: str, succeeded: bool) -> "Tally":
        """A runner that fails without a failed test, or that runs no test, is a failure of its own."""
        if not self.failures and not (succeeded and self.passed):
            self.failures.append(name if not succeeded else f"{name} ran no test")
        return self

    def __str__(self) -> str:
        lines = [f"skipped: {name}" for name in self.skipped] + [f"FAILED: {name}" for name in self.failures]
        return "\n".join([*lines, f"{self.passed} passed, {len(self.failures)} failed"])


def from_junit(report: Path) -> Tally:
    tally = Tally()
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
        name, outcomes = case.get("name", ""), {child.tag for child in case}
        if outcomes & {"failure", "error"}:
            tally.failures.append(name)
        elif "skipped" in outcomes or case.get("status") == "disabled":
            tally.skipped.append(name)
        else:
            tally.passed += 1
    return tally
