"""The times that payloads carry."""

from datetime import UTC, datetime, tzinfo

from plantwatch_agent.payloads.parsing import BadMessage, excerpt
from plantwatch_agent.payloads.values import to_number

# In the year 5138. As milliseconds the same number is in 1973, so a count's size tells its unit.
_LATEST = 100_000_000_000


def parse_time(value: object, zone: tzinfo | None = None, near: float = 0.0) -> float:
    """Epoch seconds from ISO 8601 text, or from epoch seconds, ms, µs or ns.

    Text without an offset is in `zone`, or else UTC. In the hour that a clock change repeats, the
    instant closer to `near` is meant.
    """
    if isinstance(value, str) and not _is_count(value):
        seconds = _from_iso(value, zone or UTC, near)
    else:
        seconds = _from_count(value)
    if 0 <= seconds < _LATEST:
        return seconds
    raise BadMessage("bad time", f"{excerpt(value)} is not an ISO 8601 or epoch time since 1970")


def _is_count(text: str) -> bool:
    return "-" not in text and "T" not in text


def _from_iso(text: str, zone: tzinfo, near: float) -> float:
    try:
        moment = datetime.fromisoformat(text)
        if moment.tzinfo:
            return moment.timestamp()
        first = datetime.combine(moment, moment.time(), zone)
        if zone is UTC:
            return first.timestamp()
        early, late = first.timestamp(), first.replace(fold=1).timestamp()
    except (ValueError, OverflowError):
        return -1.0
    return late if abs(late - near) < abs(early - near) else early


def _from_count(value: object) -> float:
    if isinstance(value, bool):
        return -1.0
    count = value if isinstance(value, int | float) else to_number(value)
    for per_second in (1, 1_000, 1_000_000, 1_000_000_000):
        if 0 <= count < _LATEST * per_second:
            return count / per_second
    return -1.0
