# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Debian's source of Linux 6.12, which the debug kernel, siw and checkpatch come from."""

from pathlib import Path

from . import cache
from .report import run_logged

DOWNLOAD = """
    apt-get update -qq
    apt-get download -qq linux-source-6.12
    dpkg-deb --fsys-tarfile linux-source-6.12_*.deb | tar -xO ./usr/src/linux-source-6.12.tar.xz >linux.tar.xz
    rm linux-source-6.12_*.deb
"""


def archive() -> Path:
    """Its files lie in one top directory."""

    def download(path: Path) -> None:
        run_logged("downloading Linux", ["sh", "-ec", DOWNLOAD], cache.CACHE / "linux-source.log", path)

    return cache.entry("linux-source", [DOWNLOAD], download) / "linux.tar.xz"
