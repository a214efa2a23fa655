# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Builds packages of nohca from a copy of the sources, as root of a clean Debian."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import cache, privilege
from .report import LabError, say

_COPY = """
    mkdir -p /build/nohca
    cd /build/nohca
    tar -C "$1" -c --exclude=./build --exclude=./.git . | tar -x --no-same-owner
    shift
"""


def in_copy_of_sources(script: str, *arguments: str) -> list[str]:
    """A command for a root that sees the checkout. The copy always has one path, since that ends up in messages."""
    return ["sh", "-ec", _COPY + script, "sh", str(cache.CHECKOUT), *arguments]


@contextmanager
def as_root(program: str, arguments: list[str], output: Path) -> Iterator[None]:
    """Starts the program again unless it is root. It ends at an error, and what it wrote to `output` is the user's."""
    started = time.time()
    try:
        output.mkdir(parents=True, exist_ok=True)
        privilege.become_root(Path(program).resolve(), arguments)
        os.umask(0o022)
        yield
    except (LabError, OSError) as error:
        say(str(error))
        sys.exit(1)
    finally:
        if os.geteuid() == 0:
            privilege.give_back([output], started)
