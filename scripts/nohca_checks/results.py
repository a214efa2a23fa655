# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What became of each test, and the summary and JUnit XML that report it."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

Outcome = Literal["passed", "failed", "skipped"]

# A test names the parts of its time that are not its own, such as a boot, by JUnit properties with this prefix.
OVERHEAD = "seconds of "
NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f]")


@dataclass
class Result:
    name: str
    outcome: Outcome
    seconds: float = 0
    detail: str = ""  # why it failed or was skipped
    repeat: str = ""  # a command that runs it alone
    overheads: dict[str, float] = field(default_factory=dict)


def verdict(passed: bool) -> Outcome:
    return "passed" if passed else "failed"


def count(results: Iterable[Result], outcome: Outcome) -> int:
    return sum(result.outcome == outcome for result in results)


def conclude(results: list[Result], runner: str, succeeded: bool) -> list[Result]:
    """A runner that fails without a failed test, or that runs no test, is a failure of its own."""
    if count(results, "failed") or (succeeded and count(results, "passed")):
        return results
    return [*results, Result(f"{runner} ran no test" if succeeded else runner, "failed")]


def summary(results: list[Result]) -> str:
    lines = []
    for result in results:
        if result.outcome == "failed":
            lines += [f"FAILED: {result.name}", *([f"    {result.repeat}"] if result.repeat else [])]
    if skipped := count(results, "skipped"):
        lines.append(f"{skipped} skipped, which count as neither")
    return "\n".join([*lines, f"{count(results, 'passed')} passed, {count(results, 'failed')} failed"])


def read_junit(report: Path, repeat: Callable[[str], str]) -> list[Result]:
    """Takes ctest's and pytest's. `repeat` turns a test's name into its command."""
    results = []
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
        name = "::".join(filter(None, [case.get("file"), case.get("name")]))
        result = Result(name, "passed", float(case.get("time", 0)), repeat=repeat(name))
        if problems := case.findall("failure") + case.findall("error"):
            result.outcome = "failed"
            result.detail = "\n".join(filter(None, [each.text for each in problems + case.findall("system-out")]))
        elif (skipped := case.find("skipped")) is not None or case.get("status") == "disabled":
            result.outcome = "skipped"
            result.detail = "" if skipped is None else skipped.get("message", "")
        for part in case.iter("property"):
            if (key := part.get("name", "")).startswith(OVERHEAD):
                result.overheads[key.removeprefix(OVERHEAD)] = float(part.get("value", 0))
        results.append(result)
    return results


def write_junit(report: Path, suites: dict[str, list[Result]]) -> None:
    top = ElementTree.Element("testsuites")
    for name, results in suites.items():
        suite = ElementTree.SubElement(
            top, "testsuite", name=name, tests=str(len(results)), failures=str(count(results, "failed")),
            skipped=str(count(results, "skipped")), time=f"{sum(result.seconds for result in results):.3f}")
        for result in results:
            case = ElementTree.SubElement(suite, "testcase", classname=name, name=result.name,
                                          time=f"{result.seconds:.3f}")
            detail = NOT_IN_XML.sub("?", result.detail)
            if result.outcome == "failed":
                ElementTree.SubElement(case, "failure", message=f"to repeat: {result.repeat}").text = detail
            elif result.outcome == "skipped":
                ElementTree.SubElement(case, "skipped", message=detail)
    ElementTree.indent(top)
    ElementTree.ElementTree(top).write(report, encoding="utf-8", xml_declaration=True)
