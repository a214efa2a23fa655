# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The lab's host side: becomes root, makes the Debian root, and continues inside it."""

import os
import platform
import shutil
import sys
import time
from pathlib import Path

from . import bootstrap, cache, kept, sandbox
from .options import KERNELS, Options, parse
from .report import LabError, say

PASSED_THROUGH_SUDO = ("NOHCA_MIRROR", "http_proxy", "https_proxy", "no_proxy")


def main(arguments: list[str]) -> int:
    try:
        options = parse(arguments)
        if platform.machine() != "x86_64":
            raise LabError(f"the lab needs an x86-64 host, and this is {platform.machine()}")
        if os.geteuid() != 0:
            _restart_as_root(arguments)
        if options.action == "up":
            return kept.up(options, lambda: _work(options))
        return {"attach": kept.attach, "down": kept.down}.get(options.action, _work)(options)
    except (LabError, OSError) as error:
        say(str(error))
        return 1
    except KeyboardInterrupt:
        return 130


def _restart_as_root(arguments: list[str]) -> None:
    if not shutil.which("sudo"):
        raise LabError("the lab needs root, and there is no sudo")
    cache.CACHE_HOME.mkdir(parents=True, exist_ok=True)
    settings = [f"{name}={os.environ[name]}" for name in PASSED_THROUGH_SUDO if name in os.environ]
    program = [sys.executable, "-B", str(cache.CHECKOUT / "scripts" / "lab")]
    os.execvp("sudo", ["sudo", "env", f"XDG_CACHE_HOME={cache.CACHE_HOME}", *settings, *program, *arguments])


def _work(options: Options) -> int:
    started = time.time()
    try:
        return _enter(options)
    finally:
        _return_files(options, started)


def _enter(options: Options) -> int:
    # What root builds here, every user of a guest must be able to read.
    os.umask(0o022)
    if options.artifacts:
        options.artifacts.mkdir(parents=True, exist_ok=True)
    visible = _named_directories(options)
    if hidden := sandbox.SYSTEM_DIRECTORIES.intersection(visible):
        raise LabError(f"cannot use {hidden.pop()}: the lab's root has its own; choose a directory below it")
    cwd = options.share or Path.cwd()
    if cwd not in sandbox.SYSTEM_DIRECTORIES:
        visible.append(cwd)
    command = options.command
    if options.action != "exec":
        start = "import sys; sys.path[0] = sys.argv[1]; from nohca_lab import actions; actions.main(sys.argv[2])"
        command = ["python3", "-c", start, str(cache.PACKAGE.parent), options.serialise()]
    return sandbox.run(bootstrap.layers(options.packages), command, visible, cwd)


def _named_directories(options: Options) -> list[Path]:
    files = [options.capture, *options.disks, options.qemu]
    named = [cache.CHECKOUT, cache.CACHE, options.share, options.artifacts]
    named += [file.parent for file in files if isinstance(file, Path)]
    named += [kept.HOMES] if kept.HOMES.exists() else []
    if options.kernel not in KERNELS:
        # A tree built with O= points to its sources.
        source = Path(options.kernel, "source")
        named += [Path(options.kernel), source.resolve() if source.is_dir() else None]
    return [path for path in named if path]


def _return_files(options: Options, since: float) -> None:
    """Gives what root wrote in this run to the user who called sudo."""
    if "SUDO_UID" not in os.environ:
        return
    owner = int(os.environ["SUDO_UID"]), int(os.environ["SUDO_GID"])
    for top in filter(None, {cache.CHECKOUT, options.share, options.artifacts, options.capture}):
        for path in (top, *top.rglob("*")):
            status = path.lstat() if os.path.lexists(path) else None
            if status and status.st_uid == 0 and status.st_ctime >= since and not path.is_relative_to(cache.CACHE):
                os.lchown(path, *owner)
