# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The kernel's own checkers, for the C of the modules."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from nohca_lab import cache, kernels, linux_source
from nohca_lab.cache import CHECKOUT
from nohca_lab.options import Options

# C and C++ share the list of KUnit cases as macros that expand to declarations, which checkpatch misreads.
IGNORED_IN_KUNIT = "COMPLEX_MACRO,MACRO_ARG_UNUSED,SPACING,TRAILING_SEMICOLON"


def sparse_passes(files: list[str]) -> bool:
    """Kbuild runs sparse with each file's flags. It works in a copy, and compiles nothing."""
    with tempfile.TemporaryDirectory() as copy:
        for name in ("drivers", "include", "kunit", "scripts"):
            shutil.copytree(CHECKOUT / name, Path(copy, name), ignore=shutil.ignore_patterns("*.o", ".*.cmd"))
        shutil.copy(CHECKOUT / "Kbuild", copy)
        objects = [name.removesuffix(".c") + ".o" for name in files if not name.endswith("/probes.c")]
        command = ["env", "-u", "MAKEFLAGS", "make", "--silent", "--keep-going", f"-j{os.cpu_count()}"]
        command += ["-C", str(kernels.find(Options.kernel).headers), f"M={copy}", "CONFIG_NOHCA_KUNIT=m"]
        command += ["C=2", "CF=-Wsparse-error", "rule_cc_o_c="]
        return subprocess.run([*command, *objects], stdin=subprocess.DEVNULL).returncode == 0


def _unpack_scripts(path: Path) -> None:
    unpack = ["tar", "-xf", str(linux_source.archive()), "--strip-components=2", "linux-source-6.12/scripts"]
    subprocess.run(unpack, cwd=path, check=True)


def checkpatch_passes(files: list[str]) -> bool:
    scripts = cache.entry("linux-scripts", [], _unpack_scripts)
    command = [str(scripts / "checkpatch.pl"), "--no-tree", "--quiet", "--terse", "--show-types"]
    command += ["--no-summary", "--file"]
    kunit = [name for name in files if name.startswith("kunit/")]
    runs = [[name for name in files if name not in kunit], ["--ignore", IGNORED_IN_KUNIT, *kunit]]
    return not any([subprocess.call([*command, *run], cwd=CHECKOUT, stdin=subprocess.DEVNULL) for run in runs])
