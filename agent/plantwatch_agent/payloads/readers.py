"""What each payload format provides."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from plantwatch_agent.payloads.source import Scalar


class Reading(NamedTuple):
    """One named value in a message."""

    name: str
    value: float  # finite or BAD
    time: float | None  # the payload's own time in epoch seconds; None for arrival time


class Reader:
    """Finds the readings in one format's messages, under the names that the source gives them."""

    def __init__(self, filters: Sequence[str], problems: Counter[str]) -> None:
        self.filters = tuple(filters)
        self.problems = problems

    def read(self, topic: str, payload: bytes) -> list[Reading]:
        raise NotImplementedError

    # Only a format with sessions has use for the rest.

    def reset(self) -> None:
        pass

    def requests(self, now: float) -> list[tuple[str, bytes]]:
        return []

    def note(self) -> str | None:
        return None


def spelling(value: Scalar) -> str:
    """One spelling for values that a config means to be equal, such as 192, 192.0 and "192"."""
    if isinstance(value, bool):
        return "true" if value else "false"
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)
