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
CHECKOUT = PACKAGE.parents[1]  # or the copy of the sources that is installed with the lab
INSTALLED = not (CHECKOUT / "Makefile").exists()
CACHE_HOME = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve()
CACHE = CACHE_HOME / "nohca"
ROOTLESS = Path("/proc/self/uid_map").read_text().split() != ["0", "0", "4294967295"]


def _named_after(kind: str, inputs: list[str]) -> Path:
    key = hashlib.sha256("\0".join(inputs).encode()).hexdigest()[:12]
    return CACHE / f"{kind}-{key}"


def _installed_build() -> Path:
    """One for each version of the sources: a package's files can be older than what was built from the last."""
    files = sorted(path for path in CHECKOUT.rglob("*") if path.is_file())
    return _named_after("build", [f"{file} {hashlib.sha256(file.read_bytes()).hexdigest()}" for file in files])


BUILD = _installed_build() if INSTALLED else CHECKOUT / "build"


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


def entry(kind: str, inputs: list[str], build: Callable[[Path], None], resumes: bool = False) -> Path:
    """Returns the directory built from these inputs. It appears whole or not at all.

    A `build` that `resumes` gets the directory as its last, interrupted call left it.
    """
    path = _named_after(kind, inputs)
    if not path.exists():
        with locked(path):
            if not path.exists():
                partial = path.with_suffix(".partial")
                if partial.exists() and not resumes:
                    shutil.rmtree(partial)
                partial.mkdir(exist_ok=True)
                build(partial)
                partial.rename(path)
    return path
