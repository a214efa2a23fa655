# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The lab's command line."""

import argparse
import base64
import os
import pickle
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .cache import INSTALLED
from .report import LabError

PROGRAM = "nohca-lab" if INSTALLED else "lab"
ADAPTERS = ("pci", "soft", "rxe", "siw")
NOHCA_ADAPTERS = ("pci", "soft")
DEBIAN_KERNELS = ("6.1", "6.12", "latest")
KERNELS = (*DEBIAN_KERNELS, "debug")
ORDERS = ("attach", "kill", "restart", "pause", "resume")  # to a lab that is running
INHERITED = "NOHCA_LAB_ENV_"  # before the name of a variable that has come through sudo
MAX_GUESTS = 254  # the addresses of 192.0.2.0/24
MAX_PORTS = 16
MAX_CPUS = 255
MIB = 1 << 20
MIN_MEMORY = 256 * MIB


@dataclass
class Options:
    action: str = "run"
    command: list[str] = field(default_factory=list)
    adapters: list[str] = field(default_factory=lambda: ["pci", "pci"])  # one for each guest
    ports: int = 1  # of each guest
    port_texts: list[str] = field(default_factory=list)  # what is stated of the first ones
    one_subnet: bool = False
    kernel: str = "6.12"  # a name, or an absolute path
    cpus: int = 1
    memory: int = 2048 * MIB
    timeout: float = 900
    accel: str | None = None
    shares: list[Path] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    inherited: list[str] = field(default_factory=list)  # those of its names that were given without a value
    packages: list[str] = field(default_factory=list)
    small_root: bool = False
    separate: bool = False
    hot_plug: bool = False
    capture: Path | None = None
    append: list[str] = field(default_factory=list)
    disks: list[int | Path] = field(default_factory=list)  # the size of a blank disk, or an image
    iommu: bool = False
    artifacts: Path | None = None
    qemu: Path | None = None
    user_space: bool = False
    faults: list[tuple[int | None, list[str]]] = field(default_factory=list)  # a guest or all, and the words
    scenario: Path | None = None
    name: str = "default"  # of a lab that is kept up
    guest: int = 1  # that an order is about
    attach_timeout: float | None = None

    def working_directory(self) -> Path:
        return self.shares[0] if self.shares else Path.cwd()

    def blank_disks(self) -> list[int]:
        return [disk for disk in self.disks if isinstance(disk, int)]

    def nohca_guests(self) -> list[int]:
        return [index for index, adapter in enumerate(self.adapters, 1) if adapter in NOHCA_ADAPTERS]

    def serialise(self) -> str:
        """For the part of the lab that runs inside the root, where relative paths mean something else."""
        return base64.b64encode(pickle.dumps(self)).decode()

    @staticmethod
    def deserialise(text: str) -> "Options":
        options: Options = pickle.loads(base64.b64decode(text))
        return options


def parse(arguments: list[str]) -> Options:
    values = vars(_parser().parse_args(arguments))
    if values["action"] in ("run", "shell", "up"):
        adapters = values.get("adapters", ["pci"])
        guests = values.pop("guests", 2 if len(adapters) == 1 else len(adapters))
        if len(adapters) not in (1, guests):
            raise LabError(f"--adapter names {len(adapters)} adapters for {guests} guests; name one, or one each")
        values["adapters"] = adapters * (guests // len(adapters))
        values.setdefault("ports", max(len(values.get("port_texts", [])), 1))
    settings = values.pop("settings", []) + ([("NOHCA_CHECK", "1")] if values.pop("check", False) else [])
    values["environment"] = {name: _value_of(name) if value is None else value for name, value in settings}
    values["inherited"] = [name for name, value in settings if value is None]
    options = Options(**values)
    if options.small_root and options.kernel in KERNELS and options.kernel != Options.kernel:
        raise LabError(f"--small-root has only Linux {Options.kernel}; leave it out for --kernel {options.kernel}")
    if not len(options.port_texts) <= options.ports <= MAX_PORTS:
        raise LabError(f"there are more --port options than --ports, which can be up to {MAX_PORTS}")
    if options.one_subnet and options.ports * len(options.adapters) > MAX_GUESTS:
        raise LabError(f"--one-subnet has addresses for {MAX_GUESTS} ports of all guests together")
    for guest, _ in options.faults:
        if not options.nohca_guests() or guest not in (None, *options.nohca_guests()):
            raise LabError(f"--fault needs {f'a guest {guest}' if guest else 'a guest'} whose adapter is pci or soft")
    return options


def _value_of(name: str) -> str:
    if (value := os.environ.get(INHERITED + name, os.environ.get(name))) is None:
        raise LabError(f"--env {name}: that variable is not set; give it a value, as in --env {name}=1")
    return value


class _Once(argparse.Action):
    """argparse would let the last of two values win without a word."""

    def __call__(self, parser: argparse.ArgumentParser, given: argparse.Namespace, value: Any, _: Any = None) -> None:
        if self.option_strings and getattr(given, self.dest, value) != value:
            raise argparse.ArgumentError(self, "is given twice, with different values")
        setattr(given, self.dest, value)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=PROGRAM, description="QEMU guests with RDMA between them.")
    actions = parser.add_subparsers(dest="action", required=True)

    def action(name: str, text: str) -> argparse.ArgumentParser:
        added = actions.add_parser(name, help=text, description=text, argument_default=argparse.SUPPRESS)
        added.register("action", None, _Once)
        return added

    run = action("run", "run a command as root in every guest")
    shell = action("shell", "open a shell in every guest; Ctrl-] moves to the next")
    up = action("up", "boot guests, and keep them running in the background")
    attach = action("attach", "open a shell, or run a command, in a guest of that lab; Ctrl-] hangs up")
    powers = [
        action("kill", "cut a guest's power"),
        action("restart", "cut a guest's power, boot it, and wait until it is ready"),
        action("pause", "stop a guest's CPUs"),
        action("resume", "let a paused guest go on"),
    ]
    down = action("down", "end that lab")
    execute = action("exec", "run a command on the host, in the guests' root")
    build = action("build", "build the modules for a kernel, under build/modules")
    for each in (run, shell, up, execute, build):
        each.add_argument("--package", dest="packages", action="append", type=_package, metavar="NAME",
                          help="an extra Debian package; repeatable")
        each.add_argument("--small-root", action="store_true",
                          help="only what builds nohca, boots Linux 6.12 and runs perftest: quicker to set up")
    for each in (up, attach, *powers, down):
        each.add_argument("--name", type=_name, help="tells labs apart that are up at the same time")
    for each in (attach, *powers):
        each.add_argument("guest", type=lambda text: _count(text, MAX_GUESTS), metavar="N", help="from 1")
    attach.add_argument("command", nargs="*", default=[], metavar="COMMAND", help="put -- before it")
    for each in (run, shell, up, build):
        each.add_argument("--kernel", type=_kernel, metavar="|".join((*KERNELS, "PATH")),
                          help="one of the lab's kernels (default 6.12), or a built tree")
    for each in (run, shell, up, execute):
        each.add_argument("--share", dest="shares", action="append", type=_directory, metavar="DIR",
                          help="writable, at the same path; repeatable. The first is the working directory")
    for each in (run, shell, up, attach, execute):
        each.add_argument("--env", dest="settings", action="append", type=_setting, metavar="NAME[=VALUE]",
                          help="a variable for the command, by default with the value that it has here; repeatable")
    for each in (run, shell, up, attach):
        each.add_argument("--check", action="store_true", help="report misuse of verbs, as NOHCA_CHECK=1 does")
    for each in (run, shell, up):
        _add_guest_options(each)
    run.add_argument("--timeout", type=_seconds, metavar="SECONDS", help="for the command (default 900)")
    attach.add_argument("--timeout", dest="attach_timeout", type=_seconds, metavar="SECONDS", help="for the command")
    build.add_argument("--user-space", action="store_true", help="build all of user space instead, under build/user")
    for each in (run, execute):
        each.add_argument("command", nargs="+", metavar="COMMAND", help="put -- before it")
    return parser


def _add_guest_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--guests", type=lambda text: _count(text, MAX_GUESTS), metavar="N", help="default 2")
    add("--cpus", type=lambda text: _count(text, MAX_CPUS), metavar="N", help="for each guest (default 1)")
    add("--memory", type=_memory, metavar="SIZE", help="for each guest (default 2G)")
    add("--adapter", dest="adapters", type=_adapters, metavar="|".join(ADAPTERS),
        help="one for all guests (default pci), or a comma list with one each")
    add("--ports", type=lambda text: _count(text, MAX_PORTS), metavar="N",
        help="adapters in each guest, each on a subnet of its own (default 1)")
    add("--port", dest="port_texts", action="append", metavar="'KEY=VALUE,...'",
        help="the nth states the nth adapter's name, numa, pci, speed, width, or enforce")
    add("--one-subnet", action="store_true", help="put all adapters on one subnet")
    add("--accel", type=str.lower, choices=("kvm", "tcg"), help="default: kvm where it works")
    add("--separate", action="store_true", help="a process for each PCI adapter, so that packets flow between them")
    add("--hot-plug", action="store_true", help="PCI adapters that QEMU can unplug; each has one interrupt vector")
    add("--capture", type=_output_file, metavar="FILE", help="write the frames between guests as pcap")
    add("--fault", dest="faults", action="append", type=_fault, metavar="'[N:]FAULT'",
        help="what `nohca fault set` takes, such as 'loss 5%%', for all guests or for guest N; repeatable")
    add("--scenario", type=_file, metavar="FILE", help="commit this file's faults and crashes over time")
    add("--append", action="append", metavar="TEXT", help="add to the kernel's command line")
    add("--disk", dest="disks", action="append", type=_disk, metavar="SIZE|FILE",
        help="a blank disk for every guest, or a raw image for guest 1; repeatable")
    add("--iommu", action="store_true", help="put the PCI adapter behind an IOMMU")
    add("--artifacts", type=_path, metavar="DIR", help="keep logs, output, counters, records, stacks and cores here")
    add("--qemu", type=_file, metavar="PROGRAM", help="your own build of QEMU")


def _count(text: str, most: int) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= most:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to {most}")
    return int(text)


def _seconds(text: str) -> float:
    if not re.fullmatch(r"\d+(\.\d+)?s?", text) or (seconds := float(text.removesuffix("s"))) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")
    return seconds


def _size(text: str) -> int | None:
    """Bytes, in whole MiB. A bare number counts MiB, as it does for QEMU, and bytes from 2^20 on."""
    if text.isdecimal() and int(text) >= MIB:
        return int(text) // MIB * MIB
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmgt])(?:i?b)?)?", text.lower())
    return int(float(match[1]) * 1024 ** "kmgt".index(match[2] or "m") / 1024) * MIB if match else None


def _memory(text: str) -> int:
    size = _size(text)
    if size is None or size < MIN_MEMORY:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size of {MIN_MEMORY // MIB}M or more, such as 2G")
    return size


def _disk(text: str) -> int | Path:
    if size := _size(text):
        if _path(text).is_file():
            raise argparse.ArgumentTypeError(f"{text!r} is both a size and a file; write the file as ./{text}")
        return size
    if not _path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text!r} is neither a size of 1M or more nor a file")
    return _path(text)


def _adapters(text: str) -> list[str]:
    names = [name.strip() for name in text.lower().split(",")]
    for name in names:
        if name not in ADAPTERS:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(ADAPTERS)}")
    if len(names) > MAX_GUESTS:
        raise argparse.ArgumentTypeError(f"there can be at most {MAX_GUESTS} guests")
    return names


def _kernel(text: str) -> str:
    if text.lower() in KERNELS:
        return text.lower()
    if not _path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is neither a directory nor one of {', '.join(KERNELS)}")
    return str(_path(text))


def _fault(text: str) -> tuple[int | None, list[str]]:
    guest = re.match(r"(\d+):", text)
    if not (words := shlex.split(text[guest.end() if guest else 0:])):
        raise argparse.ArgumentTypeError(f"{text!r} names no fault; see nohca fault --help")
    return _count(guest[1], MAX_GUESTS) if guest else None, words


def _setting(text: str) -> tuple[str, str | None]:
    name, has_value, value = text.partition("=")
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise argparse.ArgumentTypeError(f"{name!r} is not the name of a variable")
    return name, value if has_value else None


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,39}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a name of up to 40 letters, digits, dots and dashes")
    return text


def _package(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9+.-]+([/=:][\w+.:~-]+)?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not the name of a Debian package")
    return text


def _path(text: str) -> Path:
    return Path(text).expanduser().resolve()


def _directory(text: str) -> Path:
    if not _path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is not a directory")
    return _path(text)


def _file(text: str) -> Path:
    if not _path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text!r} is not a file")
    return _path(text)


def _output_file(text: str) -> Path:
    _directory(str(_path(text).parent))
    if _path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is a directory")
    return _path(text)
