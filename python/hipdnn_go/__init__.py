"""Compiles hipDNN's operation graphs and ONNX models, and calls them on PyTorch or NumPy tensors with no copy."""

from ._compile import compile, engines
from ._graph import Graph, Tensor
from ._library import Error
from ._program import Program

__all__ = ["Error", "Graph", "Program", "Tensor", "compile", "engines"]
