"""Signals as flags, with a socket that wakes the loop when one comes."""

import signal
import socket
from contextlib import suppress


class Signals:
    def __init__(self) -> None:
        self.stop = False
        self.reload = False
        self.socket, self._sender = socket.socketpair()
        self._sender.setblocking(False)
        signal.set_wakeup_fd(self._sender.fileno(), warn_on_full_buffer=False)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._handle)

    def wake(self) -> None:
        with suppress(OSError):
            self._sender.send(b"\0")

    def clear(self) -> None:
        """Call when the socket is readable."""
        self.socket.recv(4096)

    def _handle(self, number: int, _: object) -> None:
        self.reload |= number == signal.SIGHUP
        self.stop |= number != signal.SIGHUP
