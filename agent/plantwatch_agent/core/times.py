"""Time as messages and files give it."""

from datetime import UTC, datetime
from functools import lru_cache


def iso(seconds: float) -> str:
    """ISO 8601 in UTC, with milliseconds only where there are any."""
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    if milliseconds % 1000:
        return f"{_minute(minutes)}{milliseconds / 1000:06.3f}Z"
    return f"{_minute(minutes)}{milliseconds // 1000:02}Z"


@lru_cache(maxsize=16)
def _minute(minutes: int) -> str:
    """Every row is stamped, and most share their minute with the one before."""
    return datetime.fromtimestamp(60 * minutes, UTC).isoformat()[:17]
