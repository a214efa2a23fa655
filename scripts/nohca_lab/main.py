# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The lab's host side: becomes root, makes the Debian root, and continues inside it."""

import argparse
import os
import sys
from pathlib import Path

from . import bootstrap, cache, sandbox
from .report import LabError, say


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="lab")
    parser.add_argument("action", choices=["exec"])
    parser.add_argument("--package", action="append", default=[])
    parser.add_argument("--share", type=Path)
    parser.add_argument("command", nargs="+")
    options = parser.parse_args(arguments)
    if os.geteuid() != 0:
        os.execvp("sudo", ["sudo", "env", f"XDG_CACHE_HOME={cache.CACHE_HOME}", sys.executable, *sys.argv])
    cwd = (options.share or Path.cwd()).resolve()
    visible = [path for path in (cache.CHECKOUT, cache.CACHE, cwd) if path not in sandbox.SYSTEM_DIRECTORIES]
    try:
        return sandbox.run(bootstrap.layers(options.package), options.command, visible, cwd)
    except LabError as error:
        say(str(error))
        return 1
