# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What a guest needs under /lib/modules, so that modprobe knows nohca's modules beside the kernel's."""

import shutil
import subprocess
from pathlib import Path

from . import cache
from .kernels import Kernel

# They reach a root over 9p.
BOOT_MODULES = ["virtio_pci", "virtio_console", "9pnet_virtio", "9p", "overlay"]
# Every boot loads some of these. The host unpacks them once, instead of each emulated CPU each time.
COMMON_MODULES = ["rdma_ucm", "rdma_rxe", "virtio_net", "crc32_generic"]
UNPACKED = "updates/unpacked"
OWN = "extra"


def prepare(kernel: Kernel, own: list[Path]) -> Path:
    """A cached directory with `boot`, the modules to insert in order, and `lib/modules`."""
    interfaces = [_output(["modinfo", "-F", field, module]) for module in own for field in ("name", "depends", "alias")]
    inputs = [Path(__file__).read_text(), *kernel.identity, *interfaces]
    return cache.entry("modules", inputs, lambda base: _index(kernel, own, base))


def install(prepared: Path, kernel: Kernel, own: list[Path], root: Path) -> None:
    directory = root / "usr/lib/modules" / kernel.release
    shutil.copytree(prepared / "lib/modules" / kernel.release, directory, symlinks=True)
    for module in own:
        subprocess.run(["strip", "--strip-debug", "-o", directory / OWN / module.name, module], check=True)


def unpack_modules(release: str, root: Path, names: list[str], target: Path) -> None:
    """With those that they need, named so that they sort in loading order."""
    target.mkdir()
    for position, module in enumerate(_with_dependencies(release, root, names)):
        _unpack(module, target / f"{position:02}-{module.name}")


def _index(kernel: Kernel, own: list[Path], base: Path) -> None:
    directory = base / "lib/modules" / kernel.release
    for name in (OWN, UNPACKED):
        (directory / name).mkdir(parents=True)
    origin = kernel.tree or Path("/usr/lib/modules", kernel.release)
    for name in ("modules.order", "modules.builtin", "modules.builtin.modinfo"):
        shutil.copy(origin / name, directory)
    for module in own:
        (directory / OWN / module.name).symlink_to(module)
    if kernel.tree:
        (directory / "build").symlink_to(kernel.tree)
        for module in kernel.tree_modules():
            link = directory / "kernel" / module.relative_to(kernel.tree)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(module)
    else:
        (directory / "kernel").symlink_to(origin / "kernel")
        for module in _with_dependencies(kernel.release, Path("/"), COMMON_MODULES):
            _unpack(module, directory / UNPACKED / module.name)
    subprocess.run(["depmod", "-b", base, kernel.release], check=True)

    unpack_modules(kernel.release, base, BOOT_MODULES, base / "boot")
    # The root has the kernel's own modules, and nohca's are copied afresh for each run.
    for link in [*(directory / OWN).iterdir(), *([] if kernel.tree else [directory / "kernel"])]:
        link.unlink()
    for name in ("modules.alias", "modules.symbols", "modules.order"):
        (directory / name).unlink()


def _with_dependencies(release: str, base: Path, names: list[str]) -> list[Path]:
    """In loading order, without those that are built in or that this kernel does not have."""
    query: list[str | Path] = ["modprobe", "-C/dev/null", "-d", base, "-S", release, "--show-depends", "-qa", *names]
    lines = subprocess.run(query, capture_output=True, text=True).stdout.splitlines()
    files = [Path(line.removeprefix("insmod ").strip()) for line in lines if line.startswith("insmod ")]
    return list(dict.fromkeys(files))


def _unpack(module: Path, target: Path) -> None:
    with target.with_name(target.name.removesuffix(".xz")).open("wb") as output:
        subprocess.run(["xz", "--decompress", "--stdout", "--force", module], stdout=output, check=True)


def _output(command: list[str | Path]) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout
