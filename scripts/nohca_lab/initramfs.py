# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The initramfs of one run: the init script, and every file that guests have beyond the root."""

import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from . import builds, cache, module_tree, sandbox
from .kernels import Kernel
from .options import Options
from .topology import Topology

GUEST_FILES = cache.PACKAGE / "in_guest"
PROVIDERS = Path("/etc/libibverbs.d")
LIBRARIES = "usr/lib/x86_64-linux-gnu"


@dataclass(frozen=True)
class Share:
    """A host directory that guests mount at the same path."""

    tag: str
    path: Path
    writable: bool
    # Over virtiofs, and never cached. Over 9p, a file that is open anywhere in the guest hides its replacement.
    live: bool


def shares(options: Options, kernel: Kernel) -> list[Share]:
    """Parents come before their children."""
    readable = {cache.CHECKOUT, cache.BUILD} if cache.INSTALLED else {cache.CHECKOUT}
    if kernel.tree:
        readable |= {kernel.tree, (kernel.tree / "source").resolve()}
    paths = {path for path in readable if path.is_dir() and not any(map(path.is_relative_to, options.shares))}
    # People edit and build while a shell is open.
    edited = options.action in ("shell", "up")
    return [
        Share(f"share{number}", path, path in options.shares, path in options.shares or edited)
        for number, path in enumerate(sorted(paths | set(options.shares)))
    ]


def build(options: Options, topology: Topology, kernel: Kernel, modules: list[Path], work: Path) -> Path:
    stage, image = work / "initramfs", work / "initramfs.cpio"
    upper = stage / "upper"
    for name in ("bin", "proc", "root", "lower", "work", "providers", "upper/etc"):
        (stage / name).mkdir(parents=True)
    _copy(Path("/usr/bin/busybox"), stage / "bin/busybox")
    (stage / "bin/sh").symlink_to("busybox")
    _copy(GUEST_FILES / "init", stage / "init")
    _copy(GUEST_FILES / "agent.py", upper / "usr/local/libexec/lab-agent")
    for tool in [*GUEST_FILES.glob("lab-*"), GUEST_FILES / "reboot"]:
        _copy(tool, upper / "usr/local/bin" / tool.name)
    for name in ("lab", "nohca-lab"):
        (upper / "usr/local/bin" / name).symlink_to(cache.CHECKOUT / "scripts/lab")

    prepared = module_tree.prepare(kernel, modules)
    shutil.copytree(prepared / "boot", stage / "modules")
    module_tree.install(prepared, kernel, modules, upper)
    for name in ("rxe.driver", "siw.driver"):
        _copy(PROVIDERS / name, stage / "providers" / name)
    if any(module.stem == "nohca" for module in modules):
        _copy(builds.PROVIDER, upper / LIBRARIES / builds.PROVIDER.name)
        (upper / LIBRARIES / "libnohca.so").symlink_to(builds.PROVIDER.name)
        (upper / LIBRARIES / "libibverbs").mkdir()
        (upper / LIBRARIES / "libibverbs/libnohca-rdmav34.so").symlink_to(f"../{builds.PROVIDER.name}")
        # A copy, since not every user of a guest can reach the checkout.
        subprocess.run(["strip", "-o", upper / "usr/local/bin/nohca", builds.SERVER], check=True)
        if not options.small_root:
            _add_run_libraries(upper)
        (stage / "providers/nohca.driver").write_text("driver nohca\n")

    (stage / "shares").write_text("".join(map(_mount_line, shares(options, kernel))))
    (upper / "etc/lab-environment").write_bytes(os.fsencode("\0".join(_environment(options))))
    (upper / "etc/lab-ports").write_text("".join(f"{line}\n" for line in topology.table()))
    hosts = ["127.0.0.1 localhost", "::1 localhost", *topology.hosts()]
    (upper / "etc/hosts").write_text("".join(f"{line}\n" for line in hosts))
    (upper / "etc/resolv.conf").touch()

    with image.open("wb") as output:
        subprocess.run("find . -print0 | cpio -0 -o -H newc --quiet", shell=True, cwd=stage, stdout=output, check=True)
    shutil.rmtree(stage)
    return image


def _add_run_libraries(upper: Path) -> None:
    """Where `nohca run` looks for them."""
    folder = upper / "usr/local/lib"
    folder.mkdir(exist_ok=True)
    subprocess.run(["strip", "-o", folder / builds.PRELOAD.name, builds.PRELOAD], check=True)
    (folder / "libnohca-rdmav34.so").symlink_to(Path("/", LIBRARIES, builds.PROVIDER.name))


def _mount_line(share: Share) -> str:
    words = ["live_share", "rw" if share.writable else "ro"] if share.live else ["cached_share"]
    return shlex.join([*words, share.tag, str(share.path)]) + "\n"


def _environment(options: Options) -> list[str]:
    cwd = options.working_directory() if options.shares or Path.cwd().is_relative_to(cache.CHECKOUT) else cache.CHECKOUT
    return [
        f"LAB_GUESTS={len(options.adapters)}",
        f"LAB_PORTS={options.ports}",
        f"PATH={sandbox.SEARCH_PATH}:{builds.USER / 'bin'}",
        f"PWD={cwd}",
        "TERM=dumb",
        "HOME=/root",
        "USER=root",
        "LANG=C.UTF-8",
    ]


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
    target.chmod(0o755)
