#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Measures nohca beside its baselines; prints a table and writes build/bench.json and bench.svg."""

import argparse
import json
import os
import re
import statistics
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

import plot
from figures import InGuests, OnHost, Row, Samples
from harness import Lab
from nohca_lab import qemu
from nohca_lab.cache import BUILD
from nohca_lab.options import Options
from nohca_lab.report import LabError
from rows import FIGURES, ROWS

EMULATION_NOTE = "The guests are emulated, which slows rxe but not the PCI adapter: its fair baseline is memcpy."


@dataclass(frozen=True)
class Result:
    row: Row
    value: float
    baseline: float | None
    ratio: float | None
    met: bool | None
    samples: Samples
    baseline_samples: Samples


def measure(names: set[str]) -> dict[str, Samples]:
    values = {}
    boots: dict[str, dict[str, InGuests]] = {}
    for name, figure in (FIGURES | plot.FIGURES).items():
        if name in names and isinstance(figure, OnHost):
            print(f"measuring {name}", file=sys.stderr)
            values[name] = figure.measure()
        elif name in names and isinstance(figure, InGuests):
            boots.setdefault(figure.options, {})[name] = figure
    for options, figures in boots.items():
        with Lab(options) as lab:
            for name, figure in figures.items():
                print(f"measuring {name}", file=sys.stderr)
                values[name] = figure.measure(lab)
            lab.cluster.check_kernel_logs(scan_for_leaks=False)
    return values


def judge(row: Row, values: dict[str, Samples]) -> Result:
    samples, baseline_samples = values[row.figure], values[row.baseline] if row.baseline else []
    value, baseline = statistics.median(samples), statistics.median(baseline_samples) if row.baseline else None
    ratio = None if baseline is None else value / baseline
    judged = value if ratio is None else ratio
    met = judged >= row.at_least if row.at_least else judged <= row.at_most if row.at_most else None
    return Result(row, value, baseline, ratio, met, samples, baseline_samples)


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def with_spread(samples: Samples, unit: str) -> str:
    """The median, and half the range as a part of it."""
    median = statistics.median(samples)
    spread = f" ±{(max(samples) - min(samples)) / 2 / median:.0%}" if len(samples) > 1 and median else ""
    return f"{number(median)} {unit}{spread}"


def cells(result: Result) -> list[str]:
    row = result.row
    target = f">= {row.at_least:g}" if row.at_least else f"<= {row.at_most:g}" if row.at_most else ""
    baseline = "" if result.baseline is None else f"{with_spread(result.baseline_samples, row.unit)} ({row.baseline})"
    ratio = "" if result.ratio is None else number(result.ratio)
    verdict = {True: "met", False: "MISSED", None: ""}[result.met]
    return [row.title, with_spread(result.samples, row.unit), baseline, ratio, target, verdict]


def print_table(results: list[Result]) -> None:
    table = [["", "nohca", "baseline", "ratio", "target", ""], *map(cells, results)]
    widths = [max(map(len, column)) for column in zip(*table)]
    for line in table:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths)).rstrip())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="only the rows whose title contains this, or `plot`")
    only = parser.parse_args().only
    rows = [row for row in ROWS if only in row.title]
    plots = only in ("", "plot")
    if not rows and not plots:
        parser.error(f"no row's title contains {only!r}")
    host = {
        "cpu": re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0],
        "cores": os.cpu_count(),
        "accelerator": qemu.accelerator(Options()),
        "load_before": round(os.getloadavg()[0], 2),
    }
    names = {name for row in rows for name in (row.figure, row.baseline) if name}
    values = measure(names | {"memcpy", *plot.FIGURES} if plots else names)
    results = [judge(row, values) for row in rows]
    (BUILD / "bench.json").write_text(json.dumps({"host": host, "results": list(map(asdict, results))}, indent=2))
    print_table(results)
    if plots:
        plot.draw(values, BUILD / "bench.svg")
    print(", ".join(f"{name.replace('_', ' ')}: {value}" for name, value in host.items()))
    if host["accelerator"] == "tcg":
        print(EMULATION_NOTE)


if __name__ == "__main__":
    try:
        main()
    except LabError as error:
        sys.exit(f"bench: {error}")
