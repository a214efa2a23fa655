# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Runs a command in the lab's root, in mount and process namespaces of its own.

The kernel ends every process and mount of the namespaces with their first process,
so nothing outlives a lab however it ends.
"""

import ctypes
import json
import os
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

from . import cache
from .report import LabError, say

# The root as it is in the cache, without this command's changes: what guests boot from.
PRISTINE_ROOT = Path("/run/lab/root")
SEARCH_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
SYSTEM_DIRECTORIES = {Path(name) for name in ("/", "/dev", "/etc", "/proc", "/run", "/sys", "/usr", "/var")}
SYSTEM_DIRECTORIES |= {Path("/usr", name) for name in ("bin", "include", "lib", "local", "sbin", "share")}

CLONE_NEWNS, CLONE_NEWPID = 0x20000, 0x20000000
MS_RDONLY, MS_BIND, MS_MOVE, MS_REC, MS_PRIVATE = 0x1, 0x1000, 0x2000, 0x4000, 0x40000
PR_SET_PDEATHSIG = 1
SI_KERNEL = 0x80
RELAYED = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}

_libc = ctypes.CDLL(None, use_errno=True)


def is_inside() -> bool:
    return PRISTINE_ROOT.exists()


def run(
    layers: Sequence[Path],
    command: Sequence[str],
    visible: Sequence[Path] = (),
    cwd: Path = Path("/"),
    keep_changes_in: Path | None = None,
    environment: dict[str, str] | None = None,
) -> int:
    """Returns the command's exit status. Host directories in `visible` keep their paths."""

    def execute() -> int:
        signal.pthread_sigmask(signal.SIG_SETMASK, set())
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        try:
            os.execvpe(command[0], list(command), _environment() | (environment or {}))
        except OSError as error:
            say(f"cannot run {command[0]}: {error.strerror}")
            return 127

    def first_process() -> int:
        _libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        _enter_root(layers, visible, keep_changes_in)
        os.chdir(cwd)
        return _supervise(execute)

    def namespace_owner() -> int:
        _libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        _check(_libc.unshare(CLONE_NEWNS | CLONE_NEWPID), "make namespaces (a container must be privileged)")
        return _supervise(first_process)

    return _supervise(namespace_owner)


def command(
    layers: Sequence[Path], inner: Sequence[str], visible: Sequence[Path] = (), keep_changes_in: Path | None = None
) -> list[str]:
    """A command line that does what `run` does, for a caller that wants the output."""
    start = "import sys; sys.path[0] = sys.argv[1]; from nohca_lab import sandbox; sys.exit(sandbox.main(sys.argv[2:]))"
    places = json.dumps([list(layers), list(visible), keep_changes_in], default=str)
    return [sys.executable, "-B", "-c", start, str(cache.PACKAGE.parent), places, *inner]


def main(arguments: list[str]) -> int:
    layers, visible, changes = json.loads(arguments[0])
    return run([*map(Path, layers)], arguments[1:], [*map(Path, visible)], keep_changes_in=changes and Path(changes))


def _supervise(work: Callable[[], int]) -> int:
    """Runs work in a child, passes signals on to it, and reaps orphans until it ends."""
    awaited = RELAYED | {signal.SIGCHLD}
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    child = os.fork()
    if child == 0:
        try:
            os._exit(work())
        except LabError as error:
            say(str(error))
        except BaseException:
            traceback.print_exc()
        os._exit(1)
    try:
        while True:
            info = signal.sigwaitinfo(awaited)
            # The terminal's signals have already reached the whole process group.
            if info.si_signo in RELAYED and info.si_code != SI_KERNEL:
                os.kill(child, info.si_signo)
            while (ended := os.waitpid(-1, os.WNOHANG))[0] != 0:
                if ended[0] == child:
                    code = os.waitstatus_to_exitcode(ended[1])
                    return code if code >= 0 else 128 - code
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def _enter_root(layers: Sequence[Path], visible: Sequence[Path], keep_changes_in: Path | None) -> None:
    _mount("none", Path("/"), flags=MS_REC | MS_PRIVATE)
    scratch = cache.CACHE / "mnt"
    _mount("tmpfs", scratch, "tmpfs")
    root = scratch / "root"

    # Relative names keep the commas and colons of a user's cache path out of the mount options.
    os.chdir(cache.CACHE)
    lower = "lowerdir=" + ":".join(str(layer.relative_to(cache.CACHE)) for layer in layers)
    lower += ",userxattr" if cache.ROOTLESS else ""
    changes = (keep_changes_in or scratch).relative_to(cache.CACHE)
    for name in ("upper", "work"):
        (changes / name).mkdir(0o755, exist_ok=True)
    _mount("overlay", root, "overlay", options=f"{lower},upperdir={changes}/upper,workdir={changes}/work")

    def inside(path: Path) -> Path:
        return root / path.relative_to("/")

    if len(layers) == 1:
        _mount(layers[0], inside(PRISTINE_ROOT), flags=MS_BIND)
    else:
        _mount("overlay", inside(PRISTINE_ROOT), "overlay", MS_RDONLY, lower)
    _mount("proc", root / "proc", "proc")
    for path in sorted({Path("/dev"), Path("/sys"), Path("/tmp"), *visible}):
        _mount(path, inside(path), flags=MS_BIND | MS_REC)
    # The host knows its network: its names, and the certificates of its proxies.
    for path in map(Path, ("/etc/resolv.conf", "/etc/hosts", "/etc/ssl/certs/ca-certificates.crt")):
        if path.exists():
            inside(path).write_bytes(path.read_bytes())

    os.chdir(root)
    _mount(".", Path("/"), flags=MS_MOVE)
    os.chroot(".")


def _environment() -> dict[str, str]:
    host_only = ["PYTHONHOME", "PYTHONPATH", "LD_LIBRARY_PATH", "PKG_CONFIG_PATH", "TMPDIR", "LC_ALL", "LANGUAGE"]
    # Only the outermost lab gives files back to the caller of sudo.
    host_only.append("SUDO_UID")
    return {name: value for name, value in os.environ.items() if name not in host_only} | {
        "PATH": SEARCH_PATH,
        "LANG": "C.UTF-8",
        "XDG_CACHE_HOME": str(cache.CACHE_HOME),
        "CCACHE_DIR": str(cache.CACHE / "ccache"),
        # Checkouts at different paths then share their hits.
        "CCACHE_BASEDIR": str(cache.CHECKOUT),
        "CCACHE_NOHASHDIR": "1",
    }


def _mount(source: str | Path, target: Path, kind: str = "", flags: int = 0, options: str = "") -> None:
    target.mkdir(parents=True, exist_ok=True)
    result = _libc.mount(bytes(Path(source)), bytes(target), kind.encode(), ctypes.c_ulong(flags), options.encode())
    _check(result, f"mount {source} on {target}")


def _check(result: int, action: str) -> None:
    if result != 0:
        raise LabError(f"cannot {action}: {os.strerror(ctypes.get_errno())}")
