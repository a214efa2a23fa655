# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Bandwidth and latency by message size, between two guests, drawn by gnuplot."""

import statistics
import subprocess
from pathlib import Path

from figures import KIB, MIB, InGuests, Samples
from in_guests import bandwidth, read_latency
from rows import NOHCA, RXE, SOFT

SIZES = [64, 512, 4 * KIB, 32 * KIB, 256 * KIB, MIB]
DRIVERS = {"nohca, PCI": NOHCA, "nohca, kernel board": SOFT, "rxe": RXE}
PANELS = {"Write bandwidth": "Gb/s", "Read latency": "µs"}
BLOCKS = ("bandwidth", "latency")  # gnuplot's names for the panels' data

FIGURES = {
    f"{panel}, {driver}, {size}": InGuests(options, measure)
    for driver, options in DRIVERS.items() for size in SIZES
    for panel, measure in zip(PANELS, (bandwidth("write", size, times=1),
                                       read_latency(size, max(20, min(1000, 4 * MIB // size)), times=1)))
}


def points(values: dict[str, Samples], panel: str, driver: str) -> str:
    return "".join(f"{size} {values[f'{panel}, {driver}, {size}'][0]}\n" for size in SIZES)


def draw(values: dict[str, Samples], picture: Path) -> None:
    memcpy = statistics.median(values["memcpy"])
    ticks = ", ".join(f'"{size if size < KIB else f"{size // KIB}K"}" {size}' for size in SIZES)
    script = [
        'set terminal svg size 900,380 font "sans-serif,13" background "white"; set encoding utf8',
        *(f"${block}_{curve} << END\n{points(values, panel, driver)}END"
          for block, panel in zip(BLOCKS, PANELS) for curve, driver in enumerate(DRIVERS)),
        "set multiplot layout 1,2; set logscale xy; set grid; set key below; set xlabel 'Bytes'",
        f"set xrange [{SIZES[0]}:{SIZES[-1]}]; set xtics ({ticks}); unset mxtics; unset mytics",
    ]
    for block, (panel, unit), bound in zip(BLOCKS, PANELS.items(), (f"{memcpy}", f"x * 8e-3 / {memcpy}")):
        curves = [f"${block}_{curve} with linespoints linewidth 2 pointtype 7 pointsize 0.5 title '{driver}'"
                  for curve, driver in enumerate(DRIVERS)]
        curves.append(f"{bound} dashtype 2 linecolor 'gray30' title 'host memcpy'")
        script += [f"set title '{panel}'; set ylabel '{unit}'", f"plot {', '.join(curves)}"]
    picture.write_bytes(subprocess.check_output(["gnuplot"], input="\n".join([*script, "unset multiplot"]).encode()))
