"""What the server answers, and how it gets the agent's state without sharing any.

The server's thread never touches the plant. It leaves a question and wakes the agent's loop, which
answers between two blocks of rows. An answer serves everyone for a moment, so the loop's work does
not grow with the number of viewers, and is none while there are none.
"""

import asyncio
import ipaddress
import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from http import HTTPStatus
from typing import Any, Protocol
from urllib.parse import parse_qs, urlsplit

import msgspec

from plantwatch_agent.config.keys import Http
from plantwatch_agent.web import files, metrics
from plantwatch_agent.web.server import Reply, Server, listen, refusal

log = logging.getLogger(__name__)

FRESH_SECONDS = 0.5
STUCK_SECONDS = 3.0
MOST_ANSWERS = 32  # kept, or waiting for the loop


class Views(Protocol):
    """The agent's state as plain data. These are called from its loop."""

    def status(self) -> dict[str, Any]: ...

    def plant(self) -> dict[str, Any]: ...

    def asset(self, name: str) -> dict[str, Any] | None: ...


class Site:
    def __init__(self, http: Http, views: Views, wake: Callable[[], None]) -> None:
        """Raises UserError if the address cannot be had."""
        self._views, self._wake = views, wake
        self._files = {
            "/": Reply(files.read("page.html").encode(), "text/html"),
            "/page.css": Reply(files.read(*files.STYLES).encode(), "text/css"),
            "/page.js": Reply(files.script("page.js").encode(), "text/javascript"),
        }
        self._questions: dict[tuple[str, str], Future[Reply]] = {}  # the loop takes them out
        self._answers: dict[tuple[str, str], tuple[float, asyncio.Future[Reply]]] = {}
        listener = listen(http.host, http.port or 0)
        local = ipaddress.ip_address(listener.getsockname()[0]).is_loopback
        names = {name.lower() for name in ("localhost", http.host, *http.names)}
        self._names = names if local or http.names else None
        self._server = Server(listener, self._handle)

    def answer(self) -> None:
        """Call this from the agent's loop each time round."""
        for _ in range(len(self._questions)):
            question, future = self._questions.popitem()
            try:
                future.set_result(self._reply(*question))
            except Exception:  # the page is not worth the monitoring
                log.exception("Could not answer %s", question[0])
                why = "An internal error; the agent's log has the details."
                future.set_result(refusal(HTTPStatus.INTERNAL_SERVER_ERROR, why))

    def close(self) -> None:
        self._server.close()

    def _reply(self, path: str, name: str) -> Reply:
        if path == "/health":
            status = self._views.status()
            if status["online"]:
                return Reply(b"ok\n")
            why = "; ".join(["Not subscribed at the broker", *status["problems"]])
            return refusal(HTTPStatus.SERVICE_UNAVAILABLE, why)
        if path == "/metrics":
            return Reply(metrics.exposition(self._views.plant()).encode(), metrics.TYPE)
        view = self._views.plant() if path == "/plant.json" else self._views.asset(name)
        if view is None:
            return refusal(HTTPStatus.NOT_FOUND, "There is no such asset.")
        return Reply(msgspec.json.encode(view), "application/json")

    async def _handle(self, host: str, target: str) -> Reply:
        if not self._is_ours(urlsplit(f"//{host}").hostname):
            why = "The page is not served under this name. Add it to `names` under [http]."
            return refusal(HTTPStatus.FORBIDDEN, why)
        url = urlsplit(target)
        if url.path in ("/health", "/metrics", "/plant.json"):
            return await self._ask((url.path, ""))
        if url.path == "/asset.json":
            return await self._ask((url.path, parse_qs(url.query).get("name", [""])[0]))
        return self._files.get(url.path) or refusal(HTTPStatus.NOT_FOUND, "There is no such page.")

    def _is_ours(self, name: str | None) -> bool:
        """Any web site can point its own name at 127.0.0.1 and have a browser read this page."""
        if self._names is None or name is None or name in self._names:
            return True
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return False
        return True

    async def _ask(self, question: tuple[str, str]) -> Reply:
        now = time.monotonic()
        self._answers = {
            key: (asked, answer)
            for key, (asked, answer) in self._answers.items()
            if now - asked < (FRESH_SECONDS if answer.done() else math.inf)
        }
        if question not in self._answers:
            if len(self._answers) >= MOST_ANSWERS and question[0] == "/asset.json":
                return refusal(HTTPStatus.TOO_MANY_REQUESTS, "Too many assets at once; ask again.")
            future = self._questions[question] = Future()
            self._answers[question] = now, asyncio.wrap_future(future)
            self._wake()
        _, answer = self._answers[question]
        await asyncio.wait([answer], timeout=STUCK_SECONDS)
        if answer.done():
            return answer.result()
        why = f"The agent's loop has not come round for {STUCK_SECONDS:g} seconds."
        return refusal(HTTPStatus.SERVICE_UNAVAILABLE, why)
