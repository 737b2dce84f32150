"""Keeps count of the nodes that we have compiled, and of those that run in PyTorch."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple


class Fallback(NamedTuple):
    """Some nodes that run in PyTorch for one reason."""

    operator: str
    reason: str
    nodes: int


class Report(NamedTuple):
    """Prints as a table."""

    compiled: int
    fallbacks: list[Fallback]

    def __str__(self) -> str:
        total = self.compiled + sum(f.nodes for f in self.fallbacks)
        lines = [f"{f.nodes:6} × {f.operator}: {f.reason}" for f in self.fallbacks]
        return "\n".join([f"{self.compiled} of {total} nodes are compiled.", *lines])


_lock = threading.Lock()
_compiled = 0
_fallbacks: Counter[tuple[str, str]] = Counter()


def record(compiled: int, fallbacks: Iterable[tuple[str, str]]) -> None:
    """Takes the operator and the reason of each node that falls back."""
    global _compiled
    with _lock:
        _compiled = max(_compiled + compiled, 0)
        _fallbacks.update(fallbacks)


def report(reset: bool = False) -> Report:
    """Covers every graph of the process, or those since the last reset. A backward graph counts once it has run."""
    global _compiled
    with _lock:
        result = Report(_compiled, [Fallback(*key, nodes) for key, nodes in _fallbacks.most_common()])
        if reset:
            _compiled = 0
            _fallbacks.clear()
    return result
