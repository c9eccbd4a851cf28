"""What `init` and `check` print."""

from collections.abc import Iterable, Sequence
from itertools import islice


def some(names: Iterable[str], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    rest = iter(names)
    shown = ", ".join(islice(rest, most))
    return f"{shown} and {more:,} more" if (more := sum(1 for _ in rest)) else shown


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = [header, *rows]
    widths = [min(max(map(len, column)), 50) for column in zip(*table, strict=True)]
    for row in table:
        print("  " + "  ".join(map(str.ljust, row, widths)).rstrip())


class Findings:
    """Prints each finding as it is made, and counts the failures."""

    def __init__(self) -> None:
        self.failures = 0
        self.first = ""  # failure

    def ok(self, text: str) -> None:
        print(f"ok    {text}", flush=True)

    def warn(self, text: str) -> None:
        print(f"note  {text}", flush=True)

    def fail(self, text: str) -> None:
        self.failures += 1
        self.first = self.first or text
        print(f"FAIL  {text}", flush=True)
