# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""`lab up`, `lab attach` and `lab down` on the host: a lab that is kept running in the background.

Its processes hold a lock in its directory for as long as any of them lives.
"""

import fcntl
import json
import os
import select
import shutil
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import IO

from .cache import CACHE, ROOTLESS
from .options import PROGRAM, Options
from .report import LabError, say
from .screen import ESCAPE_KEY, raw_input, write

HOMES = Path(os.environ.get("XDG_RUNTIME_DIR") or CACHE if ROOTLESS else "/run", "nohca-lab")
POLL_SECONDS = 0.1


class Home:
    """The directory of one kept lab."""

    def __init__(self, name: str) -> None:
        self.directory = HOMES / name
        self.socket = self.directory / "socket"
        self.log = self.directory / "log"
        self.status = self.directory / "status"
        self._option = "" if name == Options.name else f" --name {name}"

    def command(self, action: str) -> str:
        return f"{PROGRAM} {action}{self._option}"

    def lock(self) -> IO[bytes]:
        return (self.directory / "lock").open("ab")

    def connect(self, request: dict[str, object]) -> socket.socket | None:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(str(self.socket))
        except (FileNotFoundError, ConnectionRefusedError):
            connection.close()
            return None
        connection.sendall(json.dumps(request).encode() + b"\n")
        return connection


def up(options: Options, run: Callable[[], int]) -> int:
    """Returns once `run`, in a process of its own, has the guests ready."""
    home = Home(options.name)
    HOMES.mkdir(0o700, parents=True, exist_ok=True)
    home.directory.mkdir(exist_ok=True)
    with home.lock() as lock:
        if not _take(lock):
            raise LabError(f"a lab is up already: end it with `{home.command('down')}`, or choose another --name")
        home.socket.unlink(missing_ok=True)
        home.status.write_text("1")
        home.log.write_bytes(b"")
        if (child := os.fork()) == 0:
            _run_in_background(home, run)

    try:
        ready = _show_progress(home, child)
    except KeyboardInterrupt:
        os.kill(child, signal.SIGTERM)
        os.waitpid(child, 0)
        shutil.rmtree(home.directory)
        raise
    if not ready:
        shutil.rmtree(home.directory)
        return 1
    home.log.write_bytes(b"")
    say(f"up; `{home.command('attach')} N` opens a shell in guest N, and `{home.command('down')}` ends the lab")
    for control in sorted(home.directory.glob("*.control")):
        say(f"nohca serve has the control socket {control}")
    return 0


def _take(lock: IO[bytes]) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _run_in_background(home: Home, run: Callable[[], int]) -> None:
    try:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        log = os.open(home.log, os.O_WRONLY | os.O_APPEND)
        os.dup2(log, 1)
        os.dup2(log, 2)
        home.status.write_text(str(run()))
    except (LabError, OSError) as error:
        say(str(error))
    finally:
        os._exit(0)


def _show_progress(home: Home, child: int) -> bool:
    with home.log.open(errors="replace") as log:
        while True:
            ready, ended = home.socket.exists(), os.waitpid(child, os.WNOHANG)[0] != 0
            print(log.read(), end="", file=sys.stderr, flush=True)
            if ready or ended:
                return not ended
            time.sleep(POLL_SECONDS)


def down(options: Options) -> int:
    """Returns once every process of the lab has ended, with the lab's verdict."""
    home = Home(options.name)
    if not home.directory.exists():
        say("no lab is up")
        return 0
    with home.lock() as lock:
        while not _take(lock):
            # One that is still booting cannot be told yet.
            with suppress(ConnectionError):
                if connection := home.connect({"down": True}):
                    connection.close()
            time.sleep(POLL_SECONDS)
        report, status = home.log.read_text(errors="replace"), int(home.status.read_text())
        shutil.rmtree(home.directory)
    print(report, end="", file=sys.stderr)
    return status


def attach(options: Options) -> int:
    home = Home(options.name)
    terminal = sys.stdin.isatty() or not options.command
    columns, rows = shutil.get_terminal_size()
    request = {"guest": options.guest, "command": options.command, "terminal": terminal}
    connection = home.connect(request | {"rows": rows, "columns": columns, "term": os.environ.get("TERM", "dumb")})
    if not connection:
        if home.directory.exists():
            raise LabError(f"the lab is still booting, or has failed; `{home.command('down')}` ends it and tells why")
        raise LabError(f"no lab is up; start one with `{home.command('up')}`")
    with connection, raw_input() if terminal else nullcontext():
        return _relay(connection, terminal, options.command)


def _relay(connection: socket.socket, terminal: bool, command: list[str]) -> int:
    """Keys go out as they are. What comes back is the line `KIND LENGTH`, then LENGTH bytes."""
    watched = [connection.fileno(), *([sys.stdin.fileno()] if terminal else [])]
    with connection.makefile("rb", buffering=0) as stream:
        while True:
            if connection.fileno() not in select.select(watched, [], [])[0]:
                if ESCAPE_KEY in (keys := os.read(sys.stdin.fileno(), 1024)):
                    return 0
                if not keys:
                    watched.pop()
                with suppress(ConnectionError):
                    connection.sendall(keys or (b"\x04" if command else b"exit\n"))
                continue
            if not (header := stream.readline()):
                raise LabError("the lab has ended")
            kind, length = header.split()
            data = connection.recv(int(length), socket.MSG_WAITALL)
            if kind == b"exit":
                return int(data)
            write(data, sys.stdout if kind == b"stdout" else sys.stderr)
