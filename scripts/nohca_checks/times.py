# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Where the time of a run went."""

from .jobs import Job


def of_jobs(jobs: list[Job]) -> list[str]:
    ordered = sorted(jobs, key=lambda job: -job.seconds)
    return [f"{job.seconds:7.1f} s {job.cpu_seconds:7.1f} s of CPU  {job.name}" for job in ordered]


def of_tests(jobs: list[Job]) -> list[str]:
    """Slowest first. A boot or a leak scan stands apart from the test that waited for it."""
    rows = []
    for job in jobs:
        for result in job.results if job.read else []:
            rows.append((result.seconds - sum(result.overheads.values()), result.name))
            rows += [(seconds, f"{part}, for {job.name}") for part, seconds in result.overheads.items()]
    return [f"{seconds:7.1f} s  {name}" for seconds, name in sorted(rows, reverse=True)]
