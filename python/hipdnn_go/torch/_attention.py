"""One operator of our own for every form of scaled_dot_product_attention, and one for its gradients.

PyTorch has a pair for each of its kernels, and each pair keeps statistics and dropout's state in its own way.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._prims_common import compute_elementwise_output_logical_to_physical_perm
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing, make_fx

from ._partition import partition
from ._region import Options

TYPES = (torch.float16, torch.bfloat16, torch.float32)
SEEDS = 1 << 32
OPERANDS = "Tensor query, Tensor key, Tensor value, Tensor? bias, Tensor? seed"
ATTRIBUTES = "float dropout_p, bool is_causal, float scale"

library = torch.library.Library("hipdnn", "DEF")
library.define(f"attention({OPERANDS}, {ATTRIBUTES}, int[] order) -> (Tensor, Tensor)")
library.define(
    f"attention_backward({OPERANDS}, {ATTRIBUTES}, Tensor output, Tensor stats, Tensor grad_output, bool wants_bias)"
    " -> (Tensor, Tensor, Tensor, Tensor?)"
)
attention, attention_backward = torch.ops.hipdnn.attention.default, torch.ops.hipdnn.attention_backward.default


def scaled_dot_product_attention(
    original: Callable[..., Tensor],
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    def in_pytorch(*tensors: Tensor | None) -> Tensor:
        return original(*tensors, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa)

    if not fits(query, key, value) or not 0 <= dropout_p < 1:
        return in_pytorch(query, key, value, attn_mask)
    # The program was traced with the layout that PyTorch's own kernel gives, and its views may need that.
    with disable_proxy_modes_tracing():
        example = in_pytorch(*(stand_in(t) for t in (query, key, value, attn_mask)))
    order = compute_elementwise_output_logical_to_physical_perm(example)[0]
    bias = attn_mask
    if bias is not None and bias.dtype == torch.bool:
        bias = torch.where(bias, query.new_zeros(()), -math.inf)
    seed = torch.randint(SEEDS, (1,), device=query.device) if dropout_p else None
    scale = int(query.shape[-1]) ** -0.5 if scale is None else float(scale)
    return attention(query, key, value, bias, seed, float(dropout_p), is_causal, scale, order)[0]


def fits(query: Tensor, *others: Tensor) -> bool:
    """Taking the number and the size of heads as ints makes PyTorch specialise on them, as we need."""
    if query.dtype not in TYPES or query.device.type not in ("cpu", "cuda"):
        return False
    if any(t.is_nested or t.dim() != 4 or t.numel() == 0 for t in (query, *others)):
        return False
    heads, _ = int(query.shape[1]), [int(t.shape[3]) for t in (query, *others)]
    return all(t.shape[0] == query.shape[0] and heads % int(t.shape[1]) == 0 for t in others)


def stand_in(t: Tensor | None) -> Tensor | None:
    if t is None:
        return None
    return torch.empty_strided(t.shape, t.stride(), dtype=t.dtype, device=t.device, requires_grad=t.requires_grad)


@torch.library.register_fake(attention, lib=library)
def results(query: Tensor, _key: Tensor, value: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    rows, order = query.shape[:3], rest[-1]
    output = torch.empty_permuted((*rows, value.shape[3]), order, dtype=query.dtype, device=query.device)
    return output, query.new_empty((*rows, 1), dtype=torch.float32)


@torch.library.register_fake(attention_backward, lib=library)
def gradients(query: Tensor, key: Tensor, value: Tensor, bias: Any, *rest: Any) -> tuple[Tensor | None, ...]:
    wants_bias = rest[-1]
    return *(torch.empty_like(t) for t in (query, key, value)), bias.new_empty(bias.shape) if wants_bias else None


def save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs[:5], *output)
    ctx.attributes = inputs[5:8]
    ctx.mark_non_differentiable(output[1])


def backward(ctx: Any, grad_output: Tensor, _grad_stats: Tensor) -> tuple[Tensor | None, ...]:
    *operands, output, stats = ctx.saved_tensors
    wants_bias = ctx.needs_input_grad[3]
    return *attention_backward(*operands, *ctx.attributes, output, stats, grad_output, wants_bias), *[None] * 5


torch.library.register_autograd(attention, backward, setup_context=save, lib=library)


def run_alone(op: Any, *args: Any) -> Any:
    """Serves a node that is in no region, as in the branches of torch.cond, or in a region that has fallen back."""
    tensors = {i: a for i, a in enumerate(args) if isinstance(a, Tensor)}
    described = tuple(
        Operand(tuple(a.shape), a.stride(), a.dtype, a.device)
        if i in tensors
        else tuple(a)
        if isinstance(a, list)
        else a
        for i, a in enumerate(args)
    )
    return compiled_alone(op, described)(*tensors.values())


class Operand(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device


@functools.lru_cache
def compiled_alone(op: Any, args: tuple[Any, ...]) -> Callable[..., Any]:
    def call(*tensors: Tensor) -> Any:
        given = iter(tensors)
        return op(*(next(given) if isinstance(a, Operand) else a for a in args))

    operands = [a for a in args if isinstance(a, Operand)]
    examples = [torch.empty_strided(a.shape, a.strides, dtype=a.dtype, device=a.device) for a in operands]
    return partition(make_fx(call, tracing_mode="fake")(*examples), Options(), may_fall_back=False)


for operator in (attention, attention_backward):
    library.impl(operator, functools.partial(run_alone, operator), "CompositeExplicitAutograd")
