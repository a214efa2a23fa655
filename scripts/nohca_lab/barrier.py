# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The host's side of lab-barrier."""

import socket
import threading
from contextlib import suppress


class Barrier:
    def __init__(self, guests: int) -> None:
        self._guests = guests
        self._lock = threading.Lock()
        self._waiting: set[socket.socket] = set()
        self._broken: str | None = None

    def serve(self, port: socket.socket) -> None:
        threading.Thread(target=self._listen, args=(port,), daemon=True).start()

    def abandon(self, reason: str) -> None:
        """Fails every wait from now on, since a guest will never arrive."""
        with self._lock:
            self._broken = self._broken or reason
            self._release_if_decided()

    def _listen(self, port: socket.socket) -> None:
        with suppress(OSError):
            while port.recv(1):
                with self._lock:
                    self._waiting.add(port)
                    self._release_if_decided()

    def _release_if_decided(self) -> None:
        if self._broken or len(self._waiting) == self._guests:
            for port in self._waiting:
                with suppress(OSError):
                    port.sendall(f"{self._broken or 'go'}\n".encode())
            self._waiting.clear()
