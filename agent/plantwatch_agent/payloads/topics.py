"""Topics that carry a sensor's name."""

import re
from collections.abc import Collection

PLACEHOLDER = "{sensor}"

_ESCAPES = {"+": "%2B", "#": "%23"}  # MQTT forbids these in a published topic
_MAX_BYTES = 65_535


def check_topic(topic: str) -> None:
    """Raise ValueError unless this is an MQTT filter, with at most one placeholder."""
    levels = topic.split("/")
    if any(len(level) > 1 and ("+" in level or "#" in level) for level in levels):
        raise ValueError("the wildcards + and # must each fill a whole level, as in plant/+/flow")
    if "#" in levels[:-1]:
        raise ValueError("the wildcard # must be the last level")
    if re.search(r"\{\w*\}", topic.replace(PLACEHOLDER, "", 1)):
        raise ValueError(f"the only placeholder is {PLACEHOLDER}, and it may stand once")
    if re.search(r"[\x00-\x1f\x7f]", topic) or len(topic.encode()) > _MAX_BYTES:
        raise ValueError("a topic has no control characters, and at most 65,535 bytes")
    if topic != topic.strip():
        raise ValueError("starts or ends with a space, which the broker would take literally")


def topic_for(template: str, field: str) -> str:
    """The topic on which `field` is published."""
    return template.replace(PLACEHOLDER, field.translate(str.maketrans(_ESCAPES)))


def unescape(name: str) -> str:
    for sign, escape in _ESCAPES.items():
        name = name.replace(escape, sign)
    return name


def filter_for(template: str, fields: Collection[str]) -> str:
    """The narrowest single subscription that covers the template, whatever the sensor's name."""
    levels = template.split("/")
    at = next((i for i, level in enumerate(levels) if PLACEHOLDER in level), None)
    if at is None:
        return template
    if at == len(levels) - 1 or any("/" in field for field in fields):
        return "/".join([*levels[:at], "#"])
    return "/".join([*levels[:at], "+", *levels[at + 1 :]])


class TopicNames:
    """Reads the name that stands in a topic where the template has its placeholder."""

    def __init__(self, template: str) -> None:
        pattern = re.escape(template).replace(r"\+", "[^/]*").replace(r"/\#", "(?:/.*)?")
        name = "(.+?)" if template.endswith("#") else "(.+)"
        self._match = re.compile(pattern.replace(re.escape(PLACEHOLDER), name)).fullmatch

    def name_in(self, topic: str) -> str | None:
        return unescape(match[1]) if (match := self._match(topic)) else None
