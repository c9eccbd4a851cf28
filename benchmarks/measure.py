"""Timing and printing, shared by the benchmarks."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence


def median_seconds(*jobs: Callable[[], object], repeats: int = 5) -> list[float]:
    """Each job's median wall time. They take turns, so that a busy moment slows all alike."""
    seconds: list[list[float]] = [[] for _ in jobs]
    for _ in range(repeats):
        for job, taken in zip(jobs, seconds, strict=True):
            start = time.perf_counter()
            job()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in seconds]


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, as the docs show it."""
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
