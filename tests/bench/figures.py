# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The two kinds of figure, and the row that judges one."""

from collections.abc import Callable
from dataclasses import dataclass

from harness import Lab

REPEATS = 5
KIB, MIB = 1 << 10, 1 << 20

Samples = list[float]


@dataclass(frozen=True)
class OnHost:
    measure: Callable[[], Samples]


@dataclass(frozen=True)
class InGuests:
    options: str  # of `lab run`; figures with the same options share a boot
    measure: Callable[[Lab], Samples]


@dataclass(frozen=True)
class Row:
    """A figure beside its baseline. The target is for their ratio, or for the figure if it has no baseline."""

    title: str
    unit: str
    figure: str
    baseline: str | None = None
    at_least: float | None = None
    at_most: float | None = None


def repeated(once: Callable[[], float], times: int = REPEATS) -> Samples:
    return [once() for _ in range(times)]
