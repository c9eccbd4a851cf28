"""Finds operating modes: groups of rows with almost nothing between them."""

import numpy as np

from plantwatch_agent.model.arrays import Bools, Floats, Ints

MOST_MODES = 8  # more groups than this are settings of a continuous knob, and are modelled as one
LEAST_ROWS = 12
CONTRAST = 10  # times as many rows on each side of a gap as within it
LEAST_LEVELS = 15  # distinct values beside a gap, or it is only a sensor's coarse steps
MOST_ROWS = 8000
MOST_SENSORS = 256


def find_modes(values: Floats, resolution: Floats) -> Ints:
    """A mode number for each of `values` (rows, sensors), by splitting at every gap."""
    labels = np.zeros(len(values), np.int64)
    waiting, count = [np.arange(len(values))], 1
    while waiting:
        rows = waiting.pop()
        split = _best_split(values[rows[:: 1 + len(rows) // MOST_ROWS]], resolution)
        if split is None:
            continue
        if count == MOST_MODES:
            return np.zeros_like(labels)
        direction, threshold = split
        beyond = values[rows] @ direction > threshold
        labels[rows[beyond]] = count
        waiting += [rows[~beyond], rows[beyond]]
        count += 1
    # Numbered in order of appearance, which does not depend on the columns' order.
    _, firsts = np.unique(labels, return_index=True)
    return np.argsort(np.argsort(firsts))[labels]


def _best_split(values: Floats, resolution: Floats) -> tuple[Floats, float] | None:
    """Direction (sensors,) and threshold of the clearest gap along a sensor or a leading axis."""
    if len(values) < 2 * LEAST_ROWS + LEAST_LEVELS:
        return None
    mean, scale = values.mean(axis=0), values.std(axis=0)
    weights = np.divide(1, scale, out=np.zeros_like(scale), where=scale > resolution / 100)
    standard = (values - mean) * weights
    directions = leading_axes(standard, 3)
    if len(values) > 30 * len(scale):  # with fewer rows, sharpening would invent gaps
        directions = np.hstack([directions, _sharpened(standard, directions)])
    if len(scale) <= MOST_SENSORS:
        directions = np.hstack([directions, np.eye(len(scale))])
    steps = (np.abs(directions) * (resolution * weights)[:, None]).max(axis=0)
    best, found = 0.0, None
    for direction, series, step in zip(directions.T, directions.T @ standard.T, steps, strict=True):
        clarity, threshold = _clearest_gap(series, step)
        if clarity > best and not _flickers(standard, series > threshold):
            best, found = clarity, (direction * weights, threshold + mean @ (direction * weights))
    return found


def _flickers(standard: Floats, side: Bools) -> bool:
    """Whether the sides are only two readings between which one sensor keeps jumping."""
    share = side.mean()
    # Each sensor's share of variance that lies between the sides.
    between = (side @ standard / len(side)) ** 2 / (share * (1 - share))
    stay = min(share, 1 - share) * len(side) / np.count_nonzero(np.diff(side))
    return bool(
        np.count_nonzero(between > min(0.2, 2 * share, 2 - 2 * share)) < 2 and stay < LEAST_ROWS / 2
    )


def leading_axes(standard: Floats, count: int) -> Floats:
    """(sensors, count) principal axes of centred rows (rows, sensors)."""
    if len(standard) < standard.shape[1]:
        return np.linalg.svd(standard, full_matrices=False).Vh[:count].T
    return np.linalg.eigh(standard.T @ standard).eigenvectors[:, -count:]


def _sharpened(standard: Floats, directions: Floats) -> Floats:
    """Each direction, turned to best separate the two groups that it seems to divide."""
    inverse = np.linalg.inv(standard.T @ standard / len(standard) + 1e-4 * np.eye(len(directions)))
    threshold = np.zeros(directions.shape[1])
    for _ in range(5):
        above = standard @ directions > threshold
        directions = inverse @ (standard.T @ above)
        directions /= np.linalg.norm(directions, axis=0) + 1e-12
        sums, counts = (standard @ directions * above).sum(axis=0), above.sum(axis=0)
        threshold = (sums / (counts + 1) - sums / (len(above) - counts + 1)) / 2
    return directions


def _clearest_gap(series: Floats, step: float) -> tuple[float, float]:
    """The size and middle of the widest true gap in the values; size 0 if there is none."""
    ordered, count, best = np.sort(series), len(series), (0.0, 0.0)
    # A reading held for several rows is one piece of evidence. A value at rest, such as 0, is not.
    held = np.diff(series) == 0
    held = held[(series[1:] > ordered[0]) & (series[1:] < ordered[-1])]
    hold = (len(held) + 1) / (len(held) + 1 - held.sum())
    least_width = max(2.5 * step, 0.25 * ordered.std(), 1e-9)
    # Rows in passage from one mode to another may lie in a gap.
    for inside in {0, count // 1000, count // 200, count // 50}:
        widths = ordered[inside + 1 :] - ordered[: -inside - 1]
        below = np.flatnonzero(widths > least_width)
        above, widths = below + inside + 1, widths[below]
        first = np.searchsorted(ordered, ordered[below] - widths)
        last = np.searchsorted(ordered, ordered[above] + widths, side="right")
        beside = np.minimum(below + 1 - first, last - above)
        clear = np.flatnonzero(
            beside >= max(hold * LEAST_ROWS, CONTRAST * (inside + 1), count // 500)
        )
        for gap in clear[np.argsort(-widths[clear])[:1]]:
            levels = np.count_nonzero(np.diff(ordered[first[gap] : last[gap]]) > 1e-9)
            size = widths[gap] * np.sqrt(beside[gap] / count)
            if levels >= LEAST_LEVELS + inside and size > best[0]:
                best = size, (ordered[below[gap]] + ordered[above[gap]]) / 2
    return best
