# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Makes Debian roots: the one that builds, QEMU and the guests all run in, and bare ones."""

import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from . import cache, sandbox
from .report import LabError, run_logged, say

RECIPES = cache.PACKAGE / "root"
# Debian's public release keys, from its debian-archive-keyring. The host's may be too old, as Ubuntu 22.04's is.
KEYS = RECIPES / "keys"
DEFAULT_MIRROR = "http://deb.debian.org/debian"
START_NO_SERVICES = """
    printf '#!/bin/sh\\nexit 101\\n' >/usr/sbin/policy-rc.d
    chmod +x /usr/sbin/policy-rc.d
"""


def layers(packages: list[str], small: bool = False) -> list[Path]:
    """The directories that make up the root, topmost first."""
    root = [cache.entry("root", [_recipe("base")], _provision)]
    if not small:
        root = with_layer(root, "tools", "the other kernels and the tools", [_recipe("tools")])
    return with_packages(root, packages) if packages else root


def bare(suite: str) -> list[Path]:
    """A release of Debian with little but apt."""

    def build(path: Path) -> None:
        say(f"making a bare root of Debian {suite} (once)")
        _bootstrap(suite, path, [])

    return [cache.entry(suite, [], build)]


def with_packages(below: list[Path], packages: list[str]) -> list[Path]:
    names = sorted(set(packages))
    script = (RECIPES / "apt.sh").read_text() + 'apt-get update -q; install_packages -- "$@"; apt-get clean'
    return with_layer(below, "packages", ", ".join(names), [script, "sh", *names])


def has_mmdebstrap() -> bool:
    return shutil.which("mmdebstrap") is not None


def _mirror() -> str:
    if chosen := os.environ.get("NOHCA_MIRROR"):
        return chosen
    if not shutil.which("apt-get"):
        return DEFAULT_MIRROR
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    known = subprocess.run(query, capture_output=True, text=True).stdout.split()
    # A mirror list is a file of the host, which the new root could not read.
    return next((uri for uri in known if uri.startswith(("http:", "https:"))), DEFAULT_MIRROR)


def _install_mmdebstrap() -> None:
    if has_mmdebstrap():
        return
    if shutil.which("apt-get"):
        script = "apt-get update; apt-get install -y --no-install-recommends mmdebstrap"
    elif shutil.which("dnf"):
        script = "dnf install -y mmdebstrap"
    else:
        raise LabError("install mmdebstrap, then try again")
    say("installing mmdebstrap")
    run_logged("installing mmdebstrap", ["sh", "-c", script], cache.CACHE / "mmdebstrap.log")


def _recipe(name: str) -> str:
    return "".join((RECIPES / f"{part}.sh").read_text() for part in ("apt", name))


def _provision(path: Path) -> None:
    say(f"making a Debian root under {cache.CACHE} (once: about a minute)")
    _bootstrap("trixie", path, [f'--customize-hook=chroot "$1" sh -c {shlex.quote(_recipe("base"))}'])


def _bootstrap(suite: str, path: Path, options: list[str]) -> None:
    _install_mmdebstrap()
    # apt reads the keys as a user of its own, who may be unable to reach the checkout.
    with tempfile.TemporaryDirectory(dir="/tmp") as keys:
        os.chmod(keys, 0o755)
        for key in KEYS.iterdir():
            shutil.copyfile(key, Path(keys, key.name))
        command = [
            # Mounts of an interrupted mmdebstrap must not outlive it: the next try deletes this tree.
            "unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc",
            "mmdebstrap", "--mode=root", "--variant=apt", "--verbose", "--skip=cleanup/apt/lists", f"--keyring={keys}",
            "--include=ca-certificates", '--aptopt=Acquire::Retries "3"', "--dpkgopt=force-unsafe-io",
            *options, suite, str(path), f"deb {_mirror()} {suite} main",
        ]
        run_logged("making the root", command, cache.CACHE / "root.log")


def with_layer(below: list[Path], kind: str, contents: str, script: list[str]) -> list[Path]:
    """Runs a shell script, which its arguments may follow, and keeps what it changes as a new layer."""

    def build(path: Path) -> None:
        say(f"adding {contents} to the root (once)")
        command = ["sh", "-ec", START_NO_SERVICES + script[0], *script[1:]]
        enter = sandbox.command(below, command, keep_changes_in=path)
        run_logged(f"adding {contents}", enter, path.with_suffix(".log"))

    inputs = [*(str(layer.relative_to(cache.CACHE)) for layer in below), *script]
    return [cache.entry(kind, inputs, build) / "upper", *below]
