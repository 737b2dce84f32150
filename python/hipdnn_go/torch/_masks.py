"""Finds the attention masks that are causal by construction, so that the kernels can skip what they hide.

Libraries such as transformers compute that mask from `arange`, and hand it over as a tensor.
"""

from __future__ import annotations

import math
import operator
from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import GraphModule, Node
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing
from torch.fx.node import map_arg

from ._attention import attention, attention_backward

BIAS, IS_CAUSAL = 3, 6  # among the arguments of both operators
MOST_ELEMENTS = 1 << 28


def replace_causal_masks(module: GraphModule) -> GraphModule:
    """The graph must be functional, as AOTAutograd's are."""
    verdicts: dict[Node, bool] = {}
    for node in module.graph.nodes:
        if node.target not in (attention, attention_backward) or not isinstance(bias := node.args[BIAS], Node):
            continue
        if bias not in verdicts:
            verdicts[bias] = is_causal(constant_value(module, bias))
        scores = [operand.meta["val"].shape[2] for operand in node.args[:2]]
        if verdicts[bias] and all(isinstance(n, int) for n in scores) and list(bias.meta["val"].shape[-2:]) == scores:
            node.update_arg(BIAS, None)
            node.update_arg(IS_CAUSAL, True)
    if any(verdicts.values()):
        module.graph.eliminate_dead_code()
        module.recompile()
    return module


def constant_value(module: GraphModule, result: Node) -> torch.Tensor | None:
    """Gives None if the node depends on an input, on a size or on chance."""
    needed, pending = {result}, [result]
    while pending:
        node = pending.pop()
        if not is_foldable(node):
            return None
        pending += set(node.all_input_nodes) - needed
        needed |= set(node.all_input_nodes)
    values: dict[Node, Any] = {}
    with unset_fake_temporarily(), disable_proxy_modes_tracing(), torch.no_grad():
        for node in filter(needed.__contains__, module.graph.nodes):
            if node.op == "get_attr":
                values[node] = getattr(module, node.target)
            else:
                values[node] = node.target(*map_arg(node.args, values.get), **map_arg(node.kwargs, values.get))
    return values[result]


def is_foldable(node: Node) -> bool:
    """AOTAutograd has made inputs of a model's parameters and buffers, so what is left as an attribute is a literal."""
    value = node.meta.get("val")
    if isinstance(value, torch.Tensor) and not (isinstance(value.numel(), int) and value.numel() <= MOST_ELEMENTS):
        return False
    if isinstance(node.target, torch._ops.OpOverload):
        is_random = torch.Tag.nondeterministic_seeded in node.target.tags
        return node.target.namespace in ("aten", "prims") and not is_random and not node.target._schema.is_mutable
    return node.op == "get_attr" or node.target is operator.getitem


def is_causal(bias: torch.Tensor | None) -> bool:
    """The least finite value hides a score as well as -inf does, since every row has one that is not hidden."""
    if bias is None or bias.dim() < 2:
        return False
    with unset_fake_temporarily(), disable_proxy_modes_tracing():
        seen = torch.ones(bias.shape[-2:], dtype=torch.bool, device=bias.device).tril()
        hidden = (bias == -math.inf) | (bias == torch.finfo(bias.dtype).min) & (bias.dtype != torch.float16)
        return bool(torch.where(seen, bias == 0, hidden).all())
