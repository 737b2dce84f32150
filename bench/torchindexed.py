"""The operations of torchgraph.py that scale blocks, route rows or only move elements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

Fields = dict[str, Any]


def spread(scale: Tensor, axis: int, size: int, length: int) -> Tensor:
    return scale.repeat_interleave(size, axis).narrow(axis, 0, length)


def dequantize(f: Fields) -> Fields:
    x, scale = f["x"], torch.exp2(-f["scale"]) if f.get("is_negative_scale") else f["scale"]
    for axis, size in enumerate(f["block_size"], -len(f["block_size"])):
        scale = spread(scale, axis, size, x.shape[axis])
    return {"y": x * scale}


def quantize(f: Fields) -> Fields:
    x, axis, size, kind = f["x"], f.get("axis", -1), f["block_size"], f["y_type"]
    largest = (torch.finfo if kind.is_floating_point else torch.iinfo)(kind).max
    scale = torch.cat([block.abs().amax(axis, keepdim=True) for block in x.split(size, axis)], axis) / largest
    if f["scale_type"].itemsize == 1:
        codes = torch.arange(256, device=x.device).to(torch.uint8).view(f["scale_type"]).to(x.dtype)
        codes = codes[codes.isfinite()].sort().values
        scale = codes[torch.searchsorted(codes, scale.contiguous())]
    y = x / spread(scale, axis, size, x.shape[axis])
    return {"y": (y if kind.is_floating_point else y.round()).to(kind).to(x.dtype), "scale": scale}


def groups(f: Fields, rows: Tensor) -> list[Tensor]:
    return list(rows.tensor_split(f["first_token_offset"].flatten().long().tolist()[1:]))


def grouped_matmul(f: Fields) -> Fields:
    rows, weight, mode = f["token"][0], f["weight"], f.get("mode", "none")
    if mode == "gather":
        rows = rows[f["token_index"].flatten().long()]
    y = torch.cat([part @ weight[g % len(weight)] for g, part in enumerate(groups(f, rows))])
    if mode == "scatter":
        y = torch.zeros_like(y).index_copy(0, (f["token_index"] * f["top_k"] + f["token_ks"]).flatten().long(), y)
    return {"output": y}


def grouped_matmul_backward(f: Fields) -> Fields:
    weight = f["token"].new_zeros(f["dweight_dims"]).requires_grad_()
    y = grouped_matmul(f | {"weight": weight})["output"]
    return {"dweight": torch.autograd.grad(y, weight, f["doutput"][0])[0]}


def route(f: Fields) -> None:
    """Fills a grouped product's offsets and indices with valid values."""
    offsets, rows = f["first_token_offset"], f["token_index" if "token_index" in f else "token"].shape[1]
    offsets.view(-1).copy_(torch.randint(rows, [offsets.numel()]).sort().values)[0] = 0
    if f.get("mode") == "gather":
        f["token_index"].random_(f["token"].shape[1])
    elif f.get("mode") == "scatter":
        places = torch.randperm(rows).view(1, -1, 1)
        f["token_index"].copy_(places // f["top_k"])
        f["token_ks"].copy_(places % f["top_k"])


def pad(f: Fields) -> Fields:
    sizes = [n for pair in zip(f["pre_padding"][::-1], f["post_padding"][::-1]) for n in pair]
    return {"y": F.pad(f["x"], sizes, value=f.get("value", 0))}


def take(f: Fields, indices: Tensor) -> Fields:
    return {"y": f["x"][(slice(None),) * f["axis"] + (indices.long(),)]}


OPERATIONS: dict[str, Callable[[Fields], Fields]] = {
    "BlockScaleDequantize": dequantize,
    "BlockScaleQuantize": quantize,
    "MoeGroupedMatmul": grouped_matmul,
    "MoeGroupedMatmulBwd": grouped_matmul_backward,
    "ext.Reshape": lambda f: {"y": f["x"]},
    "ext.Transpose": lambda f: {"y": f["x"].permute(f["axes"])},
    "ext.Slice": lambda f: take(f, torch.arange(f["start"], f["end"], f.get("step") or 1)),
    "ext.Pad": pad,
    "ext.Concat": lambda f: {"y": torch.cat([f["a"], f["b"]], f["axis"])},
    "ext.Gather": lambda f: take(f, f["indices"]),
}
