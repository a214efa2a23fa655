# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""QEMU's command line for one guest."""

import math
import os
import re
import subprocess
from pathlib import Path

from . import sandbox
from .initramfs import Share
from .kernels import Kernel
from .options import MIB, Options
from .report import LabError
from .topology import Topology

FIRST_WITH_VFIO_USER = (10, 1)
FUNCTIONS = 8  # of a PCI device
# Emulated `rep movsb` is ten times slower than a plain copy loop, and a fifth paging level costs on every TLB miss.
EMULATED_CPU = "max,-erms,-fsrm,-la57"
KERNEL_ARGUMENTS = [
    "console=ttyS0", "loglevel=5", "printk.devkmsg=on", "panic=-1", "oops=panic", "kunit.enable=1",
    # Quick to boot and to emulate.
    "mitigations=off", "nokaslr", "cryptomgr.notests",
    # A busy host can take a guest's CPU away for seconds; that is not the guest's fault.
    "tsc=reliable", "no_timer_check", "watchdog_thresh=30", "rcupdate.rcu_cpu_stall_timeout=120",
]


def program(options: Options) -> str:
    return str(options.qemu or "qemu-system-x86_64")


def check(options: Options) -> None:
    if options.accel == "kvm" and not kvm_works():
        raise LabError("KVM needs /dev/kvm and a CPU with vmx or svm; use --accel tcg")
    if options.qemu and "pci" in options.adapters:
        banner = subprocess.run([options.qemu, "--version"], capture_output=True, text=True, timeout=60).stdout
        version = re.search(r"version (\d+)\.(\d+)", banner)
        if not version:
            raise LabError(f"{options.qemu} does not run as QEMU in the lab's root; leave out --qemu")
        if (int(version[1]), int(version[2])) < FIRST_WITH_VFIO_USER:
            raise LabError(f"QEMU {version[1]}.{version[2]} has no vfio-user: use 10.1 or later, or leave out --qemu")


def kvm_works() -> bool:
    """Some virtual machines have /dev/kvm without the CPU support that makes it usable."""
    flags = Path("/proc/cpuinfo").read_text()
    return os.access("/dev/kvm", os.R_OK | os.W_OK) and re.search(r"\b(vmx|svm)\b", flags) is not None


def accelerator(options: Options) -> str:
    return options.accel or ("kvm" if kvm_works() else "tcg")


def _host_tsc_khz() -> int:
    """An emulated TSC is the host's. A guest that calibrates it on a busy host can be out by a factor of fifty."""
    bogomips = re.findall(r"^bogomips\s*: ([\d.]+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)[0]
    return round(float(bogomips) * 500)


def clock_arguments(options: Options) -> list[str]:
    return [f"tsc_early_khz={_host_tsc_khz()}"] if accelerator(options) == "tcg" else []


def board(options: Options, numa_nodes: int | None = None) -> list[str]:
    accel = accelerator(options)
    return [
        program(options), "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot",
        "-machine", "q35,sata=off,smbus=off,i8042=off,smm=off",
        "-accel", accel, "-cpu", "host" if accel == "kvm" else EMULATED_CPU, *_cpus_and_memory(options, numa_nodes),
    ]


def _cpus_and_memory(options: Options, nodes: int | None) -> list[str]:
    def memory(name: str, size: int) -> list[str]:
        # The adapter maps guest RAM through its descriptor.
        return ["-object", f"memory-backend-memfd,id={name},share=on,size={size}M"]

    if nodes is None:
        return ["-smp", str(options.cpus), "-machine", "memory-backend=ram", *memory("ram", options.memory // MIB)]
    # Linux warns of a socket whose CPUs are on different nodes.
    each = options.memory // MIB // nodes
    arguments = ["-smp", f"{options.cpus},sockets={options.cpus}", "-m", f"{each * nodes}M"]
    for node in range(nodes):
        cpus = f"{node * options.cpus // nodes}-{(node + 1) * options.cpus // nodes - 1}"
        arguments += [*memory(f"ram{node}", each), "-numa", f"node,nodeid={node},cpus={cpus},memdev=ram{node}"]
    return arguments


def machine(options: Options, topology: Topology, kernel: Kernel, initramfs: Path, index: int) -> list[str]:
    append = [*KERNEL_ARGUMENTS, f"LAB_INDEX={index}", f"LAB_ADAPTER={options.adapters[index - 1]}"]
    append += clock_arguments(options)
    append += ["intel_iommu=on"] if options.iommu else []
    command = board(options, topology.numa_nodes if topology.has_numa() else None)
    command += ["-kernel", str(kernel.image), "-initrd", str(initramfs), "-append", " ".join(append + options.append)]
    if options.iommu:
        command += ["-device", "intel-iommu,caching-mode=on,intremap=off"]
    return command


def console(log: Path, monitor: Path) -> list[str]:
    return [
        "-chardev", f"file,id=console,path={_escape(log)},append=on", "-serial", "chardev:console",
        "-qmp", f"unix:{_escape(monitor)},server=on,wait=off",
    ]


def links_to_host(ports: list[int], exports: dict[Share, Path | None]) -> list[str]:
    """The root, the shares with their virtiofsd's socket, and ports, which are connected sockets, numbered from 1.

    Neither 9p nor virtiofs survives the reset of its device. A suspend leaves out that reset for an Express device
    with No_Soft_Reset, so these sit behind root ports.
    """
    count = 2 + len(exports)
    arguments = []
    for number in range(math.ceil(count / FUNCTIONS)):
        address = f"bus=pcie.0,addr={0x1c - number // FUNCTIONS:#x}.{number % FUNCTIONS},multifunction=on"
        arguments += ["-device", f"pcie-root-port,id=links{number},chassis={100 + number},hotplug=off,{address}"]
    places = (
        f",bus=links{number // FUNCTIONS},addr=0.{number % FUNCTIONS},multifunction=on,x-pcie-pm-no-soft-reset=on"
        for number in range(count)
    )
    arguments += export("root", sandbox.PRISTINE_ROOT, next(places))
    for share, server in exports.items():
        if server:
            arguments += ["-chardev", f"socket,id={share.tag},path={_escape(server)}"]
            arguments += ["-device", f"vhost-user-fs-pci,chardev={share.tag},tag={share.tag}{next(places)}"]
        else:
            arguments += export(share.tag, share.path, next(places))
    arguments += ["-device", f"virtio-serial-pci,max_ports={len(ports) + 1}{next(places)}"]
    for number, descriptor in enumerate(ports, 1):
        arguments += ["-chardev", f"socket,id=port{number},fd={descriptor}"]
        arguments += ["-device", f"virtserialport,chardev=port{number},nr={number}"]
    return arguments


def disk(image: Path, number: int = 0) -> list[str]:
    return ["-drive", f"if=none,id=disk{number},format=raw,file.driver=file,file.filename={_escape(image)}",
            "-device", f"virtio-blk-pci,drive=disk{number},bus=pcie.0"]


def export(tag: str, path: Path, place: str = "") -> list[str]:
    """Read-only, over 9p."""
    return [
        "-fsdev", f"local,id={tag},path={_escape(path)},security_model=none,multidevs=remap,readonly=on",
        "-device", f"virtio-9p-pci,fsdev={tag},mount_tag={tag}{place}",
    ]


def _escape(path: Path) -> str:
    return str(path).replace(",", ",,")
