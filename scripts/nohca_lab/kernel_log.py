# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Reads a guest's console, and finds the reports that fail a run."""

import re
from pathlib import Path

REPORT = re.compile(
    r"""^(?:\[[^]]*\])*\ ?(?:
        WARNING: | BUG: | Oops | UBSAN: | Kernel\ panic | kernel\ BUG | general\ protection\ fault
      | -+\[\ cut\ here\ \]
      | watchdog:\ BUG: | rcu:\ INFO: | INFO:\ (?:task\ .*\ blocked|trying\ to\ register|rcu)
      | unreferenced\ object | kmemleak:\ (?:\d+\ new\ suspected|Kernel\ memory\ leak\ detector\ disabled)
      | unregister_netdevice:\ waiting | DMAR:\ \[DMA | irq\ \d+:\ nobody\ cared
    )""",
    re.MULTILINE | re.VERBOSE,
)
LINES_BEFORE, LINES_AFTER = 5, 80


class KernelLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._judged = 0  # characters

    def text(self) -> str:
        return self.path.read_text(errors="replace")

    def new_report(self) -> str | None:
        """The first report since the last call, with the lines around it."""
        text = self.text()
        start, self._judged = self._judged, text.rfind("\n") + 1
        match = REPORT.search(text, start, self._judged)
        if not match:
            return None
        before, after = text[start:match.start()].splitlines(), text[match.start():].splitlines()
        return "\n".join(before[-LINES_BEFORE:] + after[:LINES_AFTER])
