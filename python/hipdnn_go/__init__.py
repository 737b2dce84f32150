"""Compiles hipDNN's operation graphs, and calls them on PyTorch or NumPy tensors with no copy."""

from ._graph import Graph, Tensor
from ._library import Error
from ._program import Program, compile, engines

__all__ = ["Error", "Graph", "Program", "Tensor", "compile", "engines"]
