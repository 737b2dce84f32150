"""Decides which operators reach our graphs whole, and which PyTorch spells in others first."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._decomp import _core_aten_decompositions_post_autograd, get_decompositions
from torch._prims_common import suggest_memory_format

from .. import _library as lib
from ._attention import scaled_dot_product_attention
from ._source import operator_name

aten = torch.ops.aten
COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd

# PyTorch counts these among its core operators, but has decompositions for them into ones that we know. Whole, detach,
# transpose and _log_softmax would also make the partitioner save results that it could compute again.
ALSO_DECOMPOSED = """_adaptive_avg_pool2d _log_softmax detach dist elu grid_sampler_2d hardtanh leaky_relu
    linalg_vector_norm narrow_copy native_group_norm new_empty_strided permute_copy transpose unbind_copy
    upsample_bicubic2d view_copy""".split()


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    known = set(lib.survey_aten({})["operators"])
    table = _core_aten_decompositions_post_autograd() | get_decompositions([getattr(aten, n) for n in ALSO_DECOMPOSED])
    return {op: rule for op, rule in table.items() if operator_name(op) not in known}


def batch_norm(original: Callable[..., Any], *args: Any) -> torch.Tensor:
    """On a GPU, PyTorch would choose the operators of MIOpen or cuDNN."""
    *arguments, _uses_vendor = args
    return original(*arguments, False)


def adaptive_avg_pool2d(original: Callable[..., Any], x: torch.Tensor, output_size: list[int]) -> torch.Tensor:
    """For a global pool with channels last, PyTorch would set the strides by as_strided, which ends a region."""
    is_global = all(isinstance(n, int) and n == 1 for n in output_size)
    if is_global and x.dim() == 4 and x.is_floating_point() and suggest_memory_format(x) == torch.channels_last:
        return x.permute(0, 2, 3, 1).mean((1, 2), keepdim=True).permute(0, 3, 1, 2)
    return original(x, output_size)


@contextlib.contextmanager
def keeping_operators_whole() -> Iterator[None]:
    """Steers the composite operators that choose among kernels or layouts, before autograd sees their choice.

    These rules count only while PyTorch traces, and it traces one graph at a time.
    """
    rules: dict[Any, Callable[..., Any]] = {
        aten.scaled_dot_product_attention.default: scaled_dot_product_attention,
        aten.batch_norm.default: batch_norm,
        aten.adaptive_avg_pool2d.default: adaptive_avg_pool2d,
    }
    saved = {op: dict(op.py_kernels) for op in rules}
    try:
        for op, rule in rules.items():
            original = op.py_kernels.get(COMPOSITE) or functools.partial(op._op_dk, COMPOSITE)
            op.py_kernels[COMPOSITE] = functools.partial(rule, original)
            op._dispatch_cache.clear()
        yield
    finally:
        for op, kernels in saved.items():
            op.py_kernels.clear()
            op.py_kernels.update(kernels)
            op._dispatch_cache.clear()
