# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Builds nohca, incrementally: the modules for one kernel, and the user-space programs."""

import os
import re
import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from .cache import BUILD, CHECKOUT, locked
from .kernels import Kernel
from .report import LabError, run_logged, say

USER = BUILD / "user"
SERVER = USER / "bin" / "nohca"
PROVIDER = USER / "lib" / "libnohca.so.1"
PRELOAD = USER / "lib" / "libnohca-run.so"

MODULE_SOURCES = ("drivers", "firmware", "include", "kunit", "scripts")
# What an in-place `make` leaves among the sources, and the Python packages.
NOT_SOURCES = re.compile(r"\.(o|ko|mod|mod\.c|cmd|d|order|symvers)$|^scripts/nohca_|__pycache__")
WARNING = re.compile(r"^.*\bwarning:.*$", re.MULTILINE | re.IGNORECASE)


def user_space(targets: list[str]) -> None:
    with locked(USER):
        if not (USER / "build.ninja").exists():
            say("configuring the user-space build")
            launchers = [f"-DCMAKE_{language}_COMPILER_LAUNCHER=ccache" for language in ("C", "CXX")]
            configure = ["cmake", "-S", str(CHECKOUT), "-B", str(USER), "-G", "Ninja", *launchers]
            run_logged("configuring", [*configure, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"], BUILD / "user.log")
        run_logged(f"building {' and '.join(targets)}", ["ninja", "-C", USER, *targets], BUILD / "user.log")


def modules(kernel: Kernel, variables: Sequence[str] = ()) -> list[Path]:
    """Builds in a copy of the sources, so that each kernel keeps its own objects. `variables` are for make."""
    directory = BUILD / "modules" / kernel.name
    stamp, log = directory / ".built-for", directory.parent / f"{kernel.name}.log"
    if re.search(r"[\s:]", f"{directory}{kernel.headers}"):
        raise LabError(f"kbuild cannot work in a path with a space or a colon: {directory}, {kernel.headers}")
    with locked(directory):
        identity = "\n".join(kernel.identity)
        if stamp.exists() and stamp.read_text() != identity:
            shutil.rmtree(directory)
        _copy_sources(directory, stamp)
        if not stamp.exists():
            say(f"building the modules for Linux {kernel.release}")
            _make(kernel, variables, directory, log)
            stamp.write_text(identity)
        # Up to Linux 6.12 the list has absolute paths, and up to 6.1 it names .ko files.
        names = (directory / "modules.order").read_text().split()
        return [(directory / Path(name).name).with_suffix(".ko") for name in names]


def _make(kernel: Kernel, variables: Sequence[str], directory: Path, log: Path) -> None:
    # Under a name that is the same for every checkout, so that they share the compiler cache.
    alias = Path("/run/lab", f"modules-{kernel.name}")
    alias.unlink(missing_ok=True)
    alias.symlink_to(directory)
    command = [f"PATH=/usr/lib/ccache:{os.environ['PATH']}", "make", "-C", str(kernel.headers), f"M={alias}"]
    command += [f"-j{os.cpu_count()}", *variables, "modules"]
    if kernel.name == "debug":
        command.append("CONFIG_NOHCA_KUNIT=m")
    started = time.time()
    try:
        # An enclosing make's flags could silence this one, or override its variables.
        run_logged("building the modules", ["env", "-u", "MAKEFLAGS", *command], log)
    finally:
        if warned := WARNING.search(log.read_text(errors="replace")):
            # An object that stayed would hide its warning from the next build.
            for built in directory.rglob("*.o"):
                if built.stat().st_mtime >= started:
                    built.unlink()
    if warned:
        raise LabError(f"the modules for Linux {kernel.release} built with warnings:\n{log.read_text()}")


def _copy_sources(directory: Path, stamp: Path) -> None:
    """Touches only the files whose content differs. The stamp goes first, in case the lab is interrupted."""
    found = [CHECKOUT / "Kbuild", *(path for top in MODULE_SOURCES for path in (CHECKOUT / top).rglob("*"))]
    names = {str(path.relative_to(CHECKOUT)) for path in found if path.is_file()}
    names = {name for name in names if not NOT_SOURCES.search(name)}
    manifest = directory / ".sources"
    gone = set(manifest.read_text().splitlines()) - names if manifest.exists() else set()
    for name in gone:
        stamp.unlink(missing_ok=True)
        (directory / name).unlink(missing_ok=True)
    for name in names:
        source, copy = CHECKOUT / name, directory / name
        if not copy.exists() or _content(copy) != _content(source):
            stamp.unlink(missing_ok=True)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, copy)
    manifest.write_text("\n".join(sorted(names)))


def _content(file: Path) -> tuple[bytes, int]:
    return file.read_bytes(), file.stat().st_mode
