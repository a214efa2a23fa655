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

WARNING_BLOCK = re.compile(r"-+\[ cut here \](?:(?!\[ cut here \]).)*?\[ end trace ", re.DOTALL)


def _without_shared_pages(text: str) -> str:
    """DMA debugging takes two mappings of one cache line for a fault, though x86 is coherent.

    Verbs lets regions share a page, and nvme-rdma maps small neighbouring buffers. nohca's own mappings still count.
    """
    def judge(block: re.Match[str]) -> str:
        lines = block.group()
        foreign = "ib_umem_get" in lines or "[nohca]" not in lines
        return "" if foreign and re.search("DMA-API: .*overlapping mappings", lines) else lines

    return WARNING_BLOCK.sub(judge, text)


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
        text = _without_shared_pages(text[start:self._judged])
        match = REPORT.search(text)
        if not match:
            return None
        before, after = text[:match.start()].splitlines(), text[match.start():].splitlines()
        return "\n".join(before[-LINES_BEFORE:] + after[:LINES_AFTER])
