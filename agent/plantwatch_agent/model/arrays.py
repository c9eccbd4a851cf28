"""Names for array types."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Floats32: TypeAlias = NDArray[np.float32]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]

# A NumPy array when scoring, an ndonnx array when the same code is traced into the ONNX graph.
# Code that takes one keeps to the array API, through `x.__array_namespace__()`.
Array: TypeAlias = Any
