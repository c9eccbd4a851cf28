"""Kernels, on the array API so that the same code scores with NumPy and traces to ONNX."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from plantwatch_agent.model.arrays import Array

KernelName: TypeAlias = Literal["rbf", "polynomial", "linear"]


def squared_lengths(x: Array) -> Array:
    """(rows, columns) -> (rows,)"""
    return x.__array_namespace__().vecdot(x, x)


@dataclass(frozen=True)
class Kernel:
    """rbf: exp(−|x − y|² / width); polynomial: (1 + x·y / width)^degree; linear: x·y / width."""

    name: KernelName
    width: float = 1.0  # in units of squared distance
    degree: int = 2

    def __call__(self, x: Array, y: Array) -> Array:
        """(n, columns), (m, columns) -> (n, m), in the inputs' precision."""
        products = x @ y.mT
        if self.name != "rbf":
            return self._of_products(products)
        distances = squared_lengths(x)[:, None] + squared_lengths(y) - 2 * products
        return x.__array_namespace__().exp(distances * (-1 / self.width))

    def diagonal(self, x: Array) -> Array:
        """k(x, x) for each row: (n, columns) -> (n,)"""
        if self.name == "rbf":
            return x.__array_namespace__().ones_like(x[:, 0])
        return self._of_products(squared_lengths(x))

    def _of_products(self, products: Array) -> Array:
        scaled = products * (1 / self.width)
        return scaled if self.name == "linear" else (1 + scaled) ** self.degree
