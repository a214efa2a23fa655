# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""verbs-check on all three boards in an emulated arm64 guest, with the programs of the archive."""

import json
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import hosting
import parts
import pytest
from nohca_lab import module_tree
from nohca_lab.cache import CHECKOUT
from nohca_lab.kernel_log import KernelLog
from verbs_check import declared

BOOT_SECONDS = 3000
CHECKS = {"pci": declared(), "soft": declared(), "run": declared("CHECK")}


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    """The unpacked archive, with verbs-check in its bin."""
    work = tmp_path_factory.mktemp("arm64")
    subprocess.run([CHECKOUT / "scripts/dist", "--output", work, "aarch64"], check=True)
    with tarfile.open(next(work.glob("*.tar.gz"))) as archive:
        archive.extractall(work, filter="data")
    (tree,) = work.glob("nohca-*-aarch64")
    compiler = ["ccache", "aarch64-linux-gnu-g++", "-std=gnu++23", "-Og", f"-I{CHECKOUT}", f"-I{CHECKOUT}/include",
                f"-idirafter{parts.userland()}/usr/include"]
    for name, folder in {"checks": "tests/verbs", "support": "tests/verbs/support"}.items():
        files = sorted(CHECKOUT.glob(f"{folder}/*.cpp"))
        (work / f"{name}.cpp").write_text("".join(f'#include "{file}"\n' for file in files))
        subprocess.run([*compiler, "-c", f"{name}.cpp"], cwd=work, check=True)
    libraries = parts.userland() / "usr/lib/aarch64-linux-gnu"
    subprocess.run([*compiler, "-o", tree / "bin/verbs-check", "checks.o", "support.o", f"-L{tree}/lib/nohca",
                    "-lnohca", libraries / "libibverbs.so", libraries / "librdmacm.so",
                    f"-Wl,-rpath-link={libraries}", "-Wl,-rpath=$ORIGIN/../lib/nohca"], cwd=work, check=True)
    return tree


def initramfs(programs, kernel, modules_root, work):
    stage = shutil.copytree(parts.userland(), work / "stage", symlinks=True)
    shutil.copytree(programs, stage / "opt/nohca")
    shutil.copy(Path(__file__).with_name("init"), stage)
    needed = ["ib_uverbs", "rdma_ucm", "udp_tunnel", "ip6_udp_tunnel", "dummy"]
    module_tree.unpack_modules(kernel.release, modules_root, needed, stage / "modules")
    for module in parts.modules(kernel):
        subprocess.run(["aarch64-linux-gnu-strip", "--strip-debug", "-o", stage / module.name, module], check=True)
    for board, names in CHECKS.items():
        (stage / f"checks-{board}").write_text("\n".join(names))
    subprocess.run("find . | cpio -o -H newc --quiet >../initramfs", shell=True, cwd=stage, check=True)
    return work / "initramfs"


@pytest.fixture(scope="session", params=["4K", "64K"])
def console(request, programs, tmp_path_factory):
    work = tmp_path_factory.mktemp(request.param)
    kernel, modules_root = parts.kernel(request.param)
    device = {"driver": "vfio-user-pci", "socket": {"type": "unix", "path": f"{work}/adapter"}}
    command = [
        "qemu-system-aarch64", "-nodefaults", "-display", "none", "-no-reboot", "-cpu", "neoverse-n1",
        "-smp", "2", "-m", "2G",
        "-machine", "virt,gic-version=3,memory-backend=ram", "-object", "memory-backend-memfd,id=ram,share=on,size=2G",
        "-kernel", kernel.image, "-initrd", initramfs(programs, kernel, modules_root, work),
        "-append", "console=ttyAMA0 loglevel=5 panic=-1 mitigations=off cryptomgr.notests default_hugepagesz=2M",
        "-serial", f"file:{work}/console", "-device", json.dumps(device),
    ]
    with hosting.serving(f"nohca serve {work}/adapter"):
        subprocess.run(command, check=True, timeout=BOOT_SECONDS)
    log = KernelLog(work / "console")
    assert f"page size {int(request.param[:-1]) * 1024}." in log.text(), log.text()
    return log


@pytest.mark.parametrize("board", CHECKS)
def test_every_check_passes(console, board):
    text = console.text()
    failures = re.findall(rf"^FAILED {board} .*?^END", text, re.MULTILINE | re.DOTALL)
    assert not failures, "\n".join(failures)
    assert re.findall(rf"^passed {board} (\w+)", text, re.MULTILINE) == [*CHECKS[board], "rping"], text[-3000:]


def test_the_kernel_reports_nothing(console):
    assert console.new_report() is None and "unloaded." in console.text()
