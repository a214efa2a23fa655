# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The lab's host side: becomes root, makes the Debian root, and continues inside it."""

import os
import platform
import time
from pathlib import Path

from . import bootstrap, builds, cache, kept, privilege, sandbox
from .options import KERNELS, ORDERS, Options, parse
from .report import LabError, say


def main(arguments: list[str]) -> int:
    try:
        options = parse(arguments)
        if options.action in ORDERS and kept.Home(options.name).is_around_this_guest():
            return kept.order(options)
        if platform.machine() != "x86_64":
            raise LabError(f"the lab needs an x86-64 host, and this is {platform.machine()}")
        privilege.become_root(cache.CHECKOUT / "scripts" / "lab", arguments, options.inherited)
        if options.action == "up":
            return kept.up(options, lambda: _work(options))
        if options.action in ORDERS:
            return kept.order(options)
        return kept.down(options) if options.action == "down" else _work(options)
    except (LabError, OSError) as error:
        say(str(error))
        return 1
    except KeyboardInterrupt:
        return 130


def _work(options: Options) -> int:
    started = time.time()
    try:
        return _enter(options)
    finally:
        written = {cache.CHECKOUT, *options.shares, options.artifacts, options.capture}
        privilege.give_back([path for path in written if path], started)


def _enter(options: Options) -> int:
    # What root builds here, every user of a guest must be able to read.
    os.umask(0o022)
    if options.artifacts:
        options.artifacts.mkdir(parents=True, exist_ok=True)
    visible = _named_directories(options)
    if hidden := sandbox.SYSTEM_DIRECTORIES.intersection(visible):
        raise LabError(f"cannot use {hidden.pop()}: the lab's root has its own; choose a directory below it")
    cwd = options.working_directory()
    if cwd not in sandbox.SYSTEM_DIRECTORIES:
        visible.append(cwd)
    command = options.command
    if options.action != "exec":
        start = "import sys; sys.path[0] = sys.argv[1]; from nohca_lab import actions; actions.main(sys.argv[2])"
        command = ["python3", "-B", "-c", start, str(cache.PACKAGE.parent), options.serialise()]
    layers = bootstrap.layers(options.packages, options.small_root)
    path = {"PATH": f"{sandbox.SEARCH_PATH}:{builds.SERVER.parent}"}
    environment = path | options.environment if options.action == "exec" else {}
    return sandbox.run(layers, command, visible, cwd, environment=environment)


def _named_directories(options: Options) -> list[Path]:
    files = [options.capture, *options.disks, options.qemu, options.scenario]
    named = [cache.CHECKOUT, cache.CACHE, *options.shares, options.artifacts]
    named += [file.parent for file in files if isinstance(file, Path)]
    named += [kept.HOMES] if kept.HOMES.exists() else []
    if options.kernel not in KERNELS:
        # A tree built with O= points to its sources.
        source = Path(options.kernel, "source")
        named += [Path(options.kernel), source.resolve() if source.is_dir() else None]
    return [path for path in named if path]
