"""Whether a reading's sender vouches for it."""

from collections.abc import Callable
from typing import Any

from plantwatch_agent.payloads.paths import MISSING, Scopes, nearest
from plantwatch_agent.payloads.readers import spelling
from plantwatch_agent.payloads.source import Scalar, Source

# A status speaks of a reading only beside a value or an OPC UA data set. Elsewhere, it may be a
# sensor like any other.
STATUS_KEYS = frozenset(["Status", "StatusCode", "quality", "Quality"])
SUBJECT_KEYS = frozenset(["value", "Value", "Payload"])

_UNCERTAIN = 1 << 30  # OPC UA's codes from here up are uncertain or bad


def quality_test(source: Source) -> Callable[[Scopes], bool]:
    """The source's `quality_field` decides. A reading without it is good unless plainly bad."""
    path, good = source.quality_field, frozenset(map(spelling, source.good_quality))

    def is_good(scopes: Scopes) -> bool:
        if path and (code := nearest(scopes, path)) is not MISSING:
            return isinstance(code, Scalar) and spelling(code) in good
        return not any(map(_is_marked_bad, scopes))

    return is_good


def is_plainly_bad(code: object) -> bool:
    """Whether a quality is bad in every maker's terms. 0, for one, is not."""
    if isinstance(code, dict):
        code = code.get("Code")
    if isinstance(code, str):
        return code.lower().startswith(("bad", "uncertain"))
    return isinstance(code, int) and code >= _UNCERTAIN


def _is_marked_bad(node: Any) -> bool:
    if type(node) is not dict or node.keys().isdisjoint(STATUS_KEYS):
        return False
    has_subject = not node.keys().isdisjoint(SUBJECT_KEYS)
    return has_subject and any(is_plainly_bad(node.get(key)) for key in STATUS_KEYS)
