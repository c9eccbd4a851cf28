"""What sources say before it is aligned into rows.

A reading is a finite value or `BAD`. The two ways of having no value differ: after `ABSENT` a slow
sensor's last value may still stand, while after `BAD` it is unknown until the sensor reports again.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

ABSENT = math.nan  # the source said nothing about this sensor
BAD = math.inf  # the source spoke, but gave no usable value: bad quality, a status word, null


class Sample(NamedTuple):
    """The readings that one message gives for one instant."""

    time: float | None  # the payload's own time in epoch seconds; None for arrival time
    columns: Sequence[int]  # positions among the asset's sensors: ascending, none twice, not empty
    values: Sequence[float]  # one for each column: finite or BAD
