# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The test runner: its jobs, its counts and its reports."""

import json
import subprocess
from pathlib import Path

import pytest
from nohca_checks import kunit, results, suite, times
from nohca_checks.jobs import Job, Runner
from nohca_lab.cache import CHECKOUT

pytestmark = pytest.mark.quick


def outcomes(found):
    return {result.name: result.outcome for result in found}


def shell(name, script, *needs, **keywords):
    return Job(name, ["sh", "-ec", script], list(needs), **keywords)


def test_jobs_run_side_by_side_and_after_those_that_they_need(tmp_path):
    pipe, note = tmp_path / "pipe", tmp_path / "note"
    subprocess.run(["mkfifo", pipe], check=True)
    jobs = [
        shell("last", f"grep met {note}", "reader"),
        # Neither of these ends unless the other runs.
        shell("reader", f"timeout 60 cat {pipe} >{note}"),
        shell("writer", f"timeout 60 sh -c 'echo met >{pipe}'"),
    ]
    Runner(tmp_path, 2).run(jobs)
    assert [job.passed for job in jobs] == [True] * 3


def test_a_failure_stops_only_what_needs_it_and_names_its_command(tmp_path, capsys):
    jobs = [shell("build", "echo no compiler; exit 1"), shell("test", "true", "build"), shell("other", "true")]
    Runner(tmp_path, 1).run(jobs)
    assert "no compiler" in capsys.readouterr().out
    assert results.summary([job.results[0] for job in jobs]).splitlines() == [
        "FAILED: build", "    sh -ec 'echo no compiler; exit 1'", "FAILED: test", "    sh -ec true",
        "1 passed, 2 failed"]


@pytest.mark.parametrize("script, expected", [
    ("echo 1..0", {"KUnit ran no test": "failed"}),
    ("echo ok 1 a; exit 1", {"a": "passed", "KUnit": "failed"}),
    ("echo 'ok 1 a # SKIP'", {"a # SKIP": "skipped", "KUnit ran no test": "failed"}),
])
def test_silence_and_crashes_are_failures(tmp_path, script, expected):
    job = shell("KUnit", script, read=lambda log: kunit.read_ktap(log.read_text()))
    Runner(tmp_path, 1).run([job])
    assert outcomes(job.results) == expected


def test_ktap_counts_cases_and_not_their_sums():
    counted = kunit.read_ktap(
        "KTAP version 1\n1..2\n    ok 1 a\n        ok 1 b0\n        not ok 2 b1\n    not ok 2 b\nnot ok 1 first\n"
        "    ok 1 c # SKIP no reason\n    ok 2 d\nok 2 second\n"
    )
    assert outcomes(counted) == {
        "a": "passed", "b0": "passed", "b1": "failed", "c # SKIP no reason": "skipped", "d": "passed"}


def test_reports_keep_outcomes_times_and_commands(tmp_path):
    (report := tmp_path / "report.xml").write_text("""<testsuite>
        <testcase file="f.py" name="a" time="9"><properties><property name="seconds of boot" value="7"/></properties>
        </testcase><testcase name="b"><skipped/></testcase><testcase name="c" time="3"><error>why</error></testcase>
    </testsuite>""")
    found = results.read_junit(report, lambda name: f"run {name}")
    assert results.summary(found) == "FAILED: c\n    run c\n1 skipped, which count as neither\n1 passed, 1 failed"
    slowest = times.of_tests([Job("job", [], read=list, results=found)])
    assert [line.split(None, 2)[::2] for line in slowest[:3]] == [
        ["7.0", "boot, for job"], ["3.0", "c"], ["2.0", "f.py::a"]]

    found[2].detail += " \x1b[31m<red>"
    results.write_junit(report, {"job": found})
    again = results.read_junit(report, str)
    assert outcomes(again) == outcomes(found) and again[2].detail == "why ?[31m<red>"
    assert results.read_junit(Path("/no/such"), str) == []


def test_the_plan_gives_each_test_to_one_job_and_each_boot_its_kernel(tmp_path):
    def plan(tier):
        subprocess.run(["pytest", "--collect-only", "-m", suite.TIERS[tier], f"--plan={tmp_path}/plan",
                        "tests/guest/test_first_light.py"], cwd=CHECKOUT, check=True)
        return {group["name"]: group for group in json.loads((tmp_path / "plan").read_text())}

    quick, default, full = map(plan, suite.TIERS)
    assert set(quick) == {"guests default", "guests adapter,soft"} and set(quick) < set(default) < set(full)
    assert full["guests kernel,debug,adapter,soft"]["kernels"] == ["debug"]
    tests = [test for group in full.values() for test in group["tests"]]
    assert len(tests) == len(set(tests)) > 20
