# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The kernels that guests can boot: Debian's, the debug kernel, and a user's built tree."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from . import debug_kernel
from .options import DEBIAN_KERNELS
from .report import LabError

DEBIAN_RELEASES = Path("/usr/local/share/nohca-lab/kernels")
REQUIRED = debug_kernel.CONFIGS / "lab.config"


@dataclass(frozen=True)
class Kernel:
    name: str  # of its directory under build/modules
    release: str
    image: Path
    headers: Path  # kbuild's KDIR
    tree: Path | None  # where its modules are, when they are not installed in the root

    @property
    def identity(self) -> list[str]:
        """Changes whenever the kernel is built again."""
        files = [self.image, self.headers / "Module.symvers", *self.tree_modules()]
        return [self.release, *(f"{file} {file.stat().st_mtime_ns}" for file in files)]

    def tree_modules(self) -> list[Path]:
        if not self.tree:
            return []
        return [(self.tree / name).with_suffix(".ko") for name in (self.tree / "modules.order").read_text().split()]


def find(choice: str) -> Kernel:
    if choice in DEBIAN_KERNELS:
        release = (DEBIAN_RELEASES / choice).read_text().strip()
        return Kernel(choice, release, Path(f"/boot/vmlinuz-{release}"), Path("/lib/modules", release, "build"), None)
    if choice == "debug":
        return _from_tree(choice, debug_kernel.tree())
    return _from_tree(f"tree-{hashlib.sha256(choice.encode()).hexdigest()[:8]}", Path(choice))


def missing_options(config: Path) -> list[str]:
    enabled = set(re.findall(r"^(CONFIG_\w+)=[ym]$", config.read_text(), re.MULTILINE))
    required = [setting.split("=")[0] for setting in debug_kernel.settings(REQUIRED)]
    return [option for option in required if option not in enabled]


def _from_tree(name: str, tree: Path) -> Kernel:
    if not (tree / ".config").exists():
        raise LabError(f"{tree} has no .config; give --kernel the directory that Linux was built in")
    if missing := missing_options(tree / ".config"):
        raise LabError(
            f"the kernel in {tree} lacks {', '.join(missing)}; "
            f"run `scripts/kconfig/merge_config.sh .config {REQUIRED}` there, and build it again"
        )
    kernel_image = tree / "arch/x86/boot/bzImage"
    for file in (kernel_image, tree / "Module.symvers", tree / "modules.order"):
        if not file.exists():
            raise LabError(f"{file} is missing; run `make bzImage modules` in {tree}")
    release = (tree / "include/config/kernel.release").read_text().strip()
    return Kernel(name, release, kernel_image, tree, tree)
