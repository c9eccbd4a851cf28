"""Time as messages and files give it."""

from datetime import UTC, datetime


def iso(seconds: float) -> str:
    """ISO 8601 in UTC, with milliseconds only where there are any."""
    text = datetime.fromtimestamp(round(seconds * 1000) / 1000, UTC).isoformat()
    return text[:19] + "Z" if text[19] == "+" else text[:23] + "Z"
