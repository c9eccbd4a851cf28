"""For commands that work on the state folder whether or not an agent runs."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from plantwatch_agent.adapters.control import AgentNotRunning, ask


def nudge(state_dir: Path, action: Literal["flush", "refresh"]) -> None:
    """Have a running agent write out its history, or look for a new model, now."""
    with suppress(AgentNotRunning):
        ask(state_dir, {"action": action})
