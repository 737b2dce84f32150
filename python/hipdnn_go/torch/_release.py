"""Lets a backward pass give back activations before it ends.

A region holds all its inputs until it returns, with its workspace and the gradients on top. If a backward graph is cut
in two, the second region takes its memory from the activations that the first has used up.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node

from ._source import hint, is_item

LEAST_SAVED_BYTES = 256 << 20  # below which a second region is not worth its call
# The first region uses up a share of the activations between these.
LEAST_SHARE, MOST_SHARE = 1 / 6, 1 / 3


def bytes_of(node: Node) -> int:
    value = node.meta.get("val")
    if not isinstance(value, torch.Tensor) or any(
        isinstance(n, torch.SymInt) and not n.node.has_hint() for n in value.shape
    ):
        return 0
    return math.prod(map(hint, value.shape)) * value.dtype.itemsize


def find_cut(nodes: Sequence[Node], reads: Callable[[Node], Iterable[Node]]) -> Node | None:
    """Returns the node that starts the second region: one before which few bytes wait for a later node."""
    last_reader = {read: node for node in nodes for read in reads(node)}
    saved = {n for n in last_reader if n.op == "placeholder" and not n.name.startswith(("primals", "tangents"))}
    total = sum(map(bytes_of, saved))
    if total < LEAST_SAVED_BYTES:
        return None
    computed, used_up, waiting = set(nodes), 0, 0
    candidates: dict[Node, int] = {}
    for node in nodes:
        if not is_item(node) and LEAST_SHARE <= used_up / total <= MOST_SHARE:
            candidates[node] = waiting
        finished = {read for read in reads(node) if last_reader[read] is node}
        used_up += sum(map(bytes_of, finished & saved))
        waiting += bytes_of(node) * (node in last_reader) - sum(map(bytes_of, finished & computed))
    return min(candidates, key=candidates.__getitem__, default=None)


def consuming_inputs(module: GraphModule) -> Callable[[list[Any]], Any]:
    """Makes a graph take its inputs out of a list, as AOTAutograd allows, so that each is freed after its last use."""
    graph = module.graph
    placeholders = list(graph.find_nodes(op="placeholder"))
    with graph.inserting_before(next(iter(graph.nodes))):
        inputs = graph.placeholder("inputs")
        for position, node in enumerate(placeholders):
            node.replace_all_uses_with(graph.call_method("__getitem__", (inputs, position)))
        graph.call_method("clear", (inputs,))
    for node in placeholders:
        graph.erase_node(node)
    module.recompile()

    def call(inputs: list[Any]) -> Any:
        return module.forward(inputs)

    call._boxed_call = True  # type: ignore[attr-defined]
    return call
