"""systemd's notify protocol: one datagram for each piece of news."""

import os
import socket
from collections.abc import Sequence
from contextlib import suppress


def notify(news: str) -> None:
    """Tell systemd, if it started us. Its absence or failure is no reason to stop."""
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
        link.setblocking(False)
        abstract = "\0" + address[1:]
        link.sendto(news.encode(errors="replace"), abstract if address[0] == "@" else address)


def describe(online: bool, problems: Sequence[str]) -> None:
    """Set the line that `systemctl status` shows."""
    line = "; ".join(["online" if online else "offline", *problems])
    notify(f"STATUS={' '.join(line.split()):.500}")  # a line break would begin other news
