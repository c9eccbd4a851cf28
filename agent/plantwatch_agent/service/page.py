"""Keeps the HTTP server as the config has it. With no port, none of its code is loaded."""

import errno
import logging
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from plantwatch_agent.config.keys import Http
from plantwatch_agent.errors import UserError
from plantwatch_agent.service.views import Views

if TYPE_CHECKING:
    from plantwatch_agent.web.site import Site

log = logging.getLogger(__name__)

# At boot the network may come up after the agent, and systemd does not restart a wrong config.
_NOT_YET = (errno.EADDRNOTAVAIL, socket.EAI_AGAIN, socket.EAI_NONAME)


class Page:
    def __init__(self, http: Http, views: Views, wake: Callable[[], None]) -> None:
        self._views, self._wake = views, wake
        self._http = Http()
        self._site: Site | None = None
        self.problem: str | None = None
        try:
            self._serve(http)
        except UserError as error:
            if getattr(error.__cause__, "errno", None) not in _NOT_YET:
                raise
            self._http, self.problem = http, str(error)
            log.warning("Monitoring goes on, and the page is tried again: %s", error)

    def retry(self) -> None:
        """Serve at an address that the machine did not have when the agent started."""
        if self.problem:
            with suppress(UserError):
                self._open(self._http)

    @contextmanager
    def moving_to(self, http: Http) -> Iterator[None]:
        """Serve at a new address, and go back if that or the rest of the reload is refused."""
        before = self._http
        try:
            self._serve(http)
            yield
        except UserError:
            with suppress(UserError):  # the first refusal is the one to tell
                self._serve(before)
            raise

    def answer(self) -> None:
        if self._site:
            self._site.answer()

    def close(self) -> None:
        if self._site:
            self._site.close()
        self._site, self._http, self.problem = None, Http(), None

    def _serve(self, http: Http) -> None:
        if http == self._http:
            return
        self.close()  # first, since the new address may overlap the old
        if http.port:
            self._open(http)
        self._http = http

    def _open(self, http: Http) -> None:
        from plantwatch_agent.web.site import Site

        self._site, self.problem = Site(http, self._views, self._wake), None
        log.info("The page is at %s", http.url)
