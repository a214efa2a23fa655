# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Makes Debian roots: the one that builds, QEMU and the guests all run in, and bare ones."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

from . import cache, sandbox
from .report import LabError, run_logged, say

PROVISION = cache.PACKAGE / "root" / "provision.sh"
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
APT_PROLOGUE = """
    export DEBIAN_FRONTEND=noninteractive INITRD=No
    printf '#!/bin/sh\\nexit 101\\n' >/usr/sbin/policy-rc.d
    chmod +x /usr/sbin/policy-rc.d
    apt-get update -qq
"""


def layers(packages: list[str]) -> list[Path]:
    """The directories that make up the root, topmost first."""
    base = cache.entry("root", [PROVISION.read_text()], _provision)
    return with_packages(base, packages) if packages else [base]


def bare(suite: str) -> Path:
    """A release of Debian with little but apt."""

    def build(path: Path) -> None:
        say(f"making a bare root of Debian {suite} (once)")
        _bootstrap(suite, path, ["--dpkgopt=force-unsafe-io"])

    return cache.entry(suite, [], build)


def with_packages(base: Path, packages: list[str]) -> list[Path]:
    names = sorted(set(packages))
    return [cache.entry("packages", [base.name, *names], lambda path: _install(base, names, path)) / "upper", base]


def has_mmdebstrap() -> bool:
    return shutil.which("mmdebstrap") is not None and KEYRING.exists()


def _mirror() -> list[str]:
    """The mirror as mmdebstrap's argument; none leaves the choice to mmdebstrap."""
    if chosen := os.environ.get("NOHCA_MIRROR"):
        return [chosen]
    if not shutil.which("apt-get"):
        return []
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    known = subprocess.run(query, capture_output=True, text=True).stdout.split()
    # A mirror list is a file of the host, which the new root could not read.
    return [uri for uri in known if uri.startswith(("http:", "https:"))][:1]


def _install_mmdebstrap() -> None:
    if has_mmdebstrap():
        return
    if shutil.which("apt-get"):
        script = "apt-get update; apt-get install -y --no-install-recommends mmdebstrap debian-archive-keyring"
    elif shutil.which("dnf"):
        script = "dnf install -y mmdebstrap debian-keyring"
    else:
        raise LabError("install mmdebstrap and Debian's archive keyring, then try again")
    say("installing mmdebstrap")
    run_logged("installing mmdebstrap", ["sh", "-c", script], cache.CACHE / "mmdebstrap.log")


def _provision(path: Path) -> None:
    say(f"making a Debian root under {cache.CACHE} (once: a few minutes, 4 GB)")
    _bootstrap("trixie", path, [f'--customize-hook=chroot "$1" sh -c "$(cat {shlex.quote(str(PROVISION))})"'])


def _bootstrap(suite: str, path: Path, options: list[str]) -> None:
    _install_mmdebstrap()
    command = [
        # Mounts of an interrupted mmdebstrap must not outlive it: the next try deletes this tree.
        "unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc",
        "mmdebstrap", "--mode=root", "--variant=apt", "--verbose", "--skip=cleanup/apt/lists",
        "--include=ca-certificates", '--aptopt=Acquire::Retries "3"', *options, suite, str(path), *_mirror(),
    ]
    run_logged("making the root", command, cache.CACHE / "root.log")


def _install(base: Path, packages: list[str], path: Path) -> None:
    say(f"adding {', '.join(packages)} to the root (once)")
    script = APT_PROLOGUE + 'apt-get install -y -qq --no-install-recommends -- "$@" >/dev/null; apt-get clean'
    if sandbox.run([base], ["sh", "-ec", script, "sh", *packages], keep_changes_in=path) != 0:
        raise LabError(f"could not install {', '.join(packages)}")
