# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Where things are, and cache entries named after what they are built from."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .report import say

PACKAGE = Path(__file__).resolve().parent
CHECKOUT = PACKAGE.parents[1]
BUILD = CHECKOUT / "build"
CACHE_HOME = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve()
CACHE = CACHE_HOME / "nohca"


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps other labs, of this checkout or another, away from a path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"waiting for another lab that is building {path}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def entry(kind: str, inputs: list[str], build: Callable[[Path], None]) -> Path:
    """Returns the directory built from these inputs. It appears whole or not at all."""
    key = hashlib.sha256("\0".join(inputs).encode()).hexdigest()[:12]
    path = CACHE / f"{kind}-{key}"
    if not path.exists():
        with locked(path):
            if not path.exists():
                partial = path.with_suffix(".partial")
                if partial.exists():
                    shutil.rmtree(partial)
                partial.mkdir()
                build(partial)
                partial.rename(path)
    return path
