# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Becomes root: in a user namespace where that works, and otherwise by sudo."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from . import bootstrap, cache
from .options import INHERITED
from .report import LabError

PASSED_THROUGH_SUDO = ("NOHCA_MIRROR", "RDMA_CORE", "http_proxy", "https_proxy", "no_proxy")
# Debian's packages give files to many users, so the namespace needs the user's subordinate ids too.
USER_NAMESPACE = ["unshare", "--map-auto", "--map-root-user"]


def become_root(script: Path, arguments: list[str], variables: Sequence[str] = ()) -> None:
    """Returns in a process that is root. Any other starts the script again, and keeps these variables."""
    if os.geteuid() == 0:
        return
    cache.CACHE_HOME.mkdir(parents=True, exist_ok=True)
    program = [sys.executable, "-B", str(script), *arguments]
    if not (obstacle := _obstacle_to_user_namespace()):
        # Whoever reached this user by sudo has no claim to the files.
        os.environ.pop("SUDO_UID", None)
        os.execvp("unshare", [*USER_NAMESPACE, *program])
    if not shutil.which("sudo"):
        raise LabError(f"this needs sudo or a user namespace; there is no sudo, and {obstacle}")
    settings = [f"{name}={os.environ[name]}" for name in PASSED_THROUGH_SUDO if name in os.environ]
    # sudo would drop them, or give them values of its own.
    settings += [f"{INHERITED}{name}={os.environ[name]}" for name in variables]
    os.execvp("sudo", ["sudo", "env", f"XDG_CACHE_HOME={cache.CACHE_HOME}", *settings, *program])


def give_back(tops: list[Path], since: float) -> None:
    """Gives what root has written there to the user who called sudo."""
    if "SUDO_UID" not in os.environ:
        return
    owner = int(os.environ["SUDO_UID"]), int(os.environ["SUDO_GID"])
    for top in tops:
        for path in (top, *top.rglob("*")):
            status = path.lstat() if os.path.lexists(path) else None
            if status and status.st_uid == 0 and status.st_ctime >= since and not path.is_relative_to(cache.CACHE):
                os.lchown(path, *owner)


def _obstacle_to_user_namespace() -> str | None:
    if cache.CACHE.exists() and cache.CACHE.stat().st_uid != os.geteuid():
        return f"{cache.CACHE} belongs to another user"
    if not bootstrap.has_mmdebstrap():
        return "mmdebstrap is not installed"
    if not shutil.which("newuidmap"):
        return "newuidmap is not installed (Debian's package is uidmap)"
    trial = subprocess.run([*USER_NAMESPACE, "--mount", "--pid", "--fork", "--mount-proc", "true"],
                           capture_output=True, text=True)
    return f"a user namespace fails: {trial.stderr.strip()}" if trial.returncode else None
