"""Attention for torchgraph.py. PyTorch's own kernel does the work, and the options that it lacks become its mask."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention.bias import causal_lower_right

Fields = dict[str, Any]
MASKS = "attn_mask seq_len_q alibi_mask left_bound right_bound causal_mask_bottom_right block_mask".split()


def given(f: Fields, names: list[str]) -> set[str]:
    return {name for name in names if f.get(name, False) is not False}


def unpaged(f: Fields, role: str) -> Tensor:
    if f"page_table_{role}" not in f:
        return f[role]
    return f[role][f[f"page_table_{role}"].flatten(1).long()].transpose(1, 2).flatten(2, 3)


def mask(f: Fields, keys: int) -> Tensor:
    """What is added to the scores."""
    q = f["q"]
    (batch, heads, queries, _), device = q.shape, q.device
    i, j = torch.arange(queries, device=device)[:, None], torch.arange(keys, device=device)
    live_q, live_k = [
        f[r].view(-1, 1, 1, 1) if r in f else n for r, n in (("seq_len_q", queries), ("seq_len_kv", keys))
    ]
    lower = f.get("diagonal_alignment") == "BOTTOM_RIGHT" or f.get("causal_mask_bottom_right")
    past = j - i - (live_k - live_q if lower else 0)
    right = 0 if f.get("causal_mask") or f.get("causal_mask_bottom_right") else f.get("right_bound", keys)
    seen = (i < live_q) & (j < live_k) & (past <= right) & (past > -f.get("left_bound", queries + keys))
    if "block_mask" in f:
        seen = seen & (f["block_mask"].long()[..., i // 128, j // 1024] >> (j // 128 % 8) & 1).bool()
    added = f.get("attn_mask", q.new_zeros([]))
    if f.get("alibi_mask"):
        n = 1 << (heads.bit_length() - 1)
        powers = torch.cat([torch.arange(1, n + 1), torch.arange(heads - n) + 0.5]).to(q)
        added = added + (2 ** (-8 * powers / n)).view(-1, 1, 1) * (j - i)
    return torch.where(seen, added, -torch.inf).expand(batch, heads, queries, keys)


def scale_of(f: Fields) -> float:
    return float(f.get("attn_scale_value", 1))


def scores(f: Fields, k: Tensor) -> Tensor:
    q = f["q"]
    return q @ k.repeat_interleave(q.size(1) // k.size(1), 1).mT * scale_of(f) + mask(f, k.size(2))


def sdpa(f: Fields) -> Fields:
    q, k, v, masks = f["q"], unpaged(f, "k"), unpaged(f, "v"), given(f, MASKS)
    options: Fields = {"scale": scale_of(f), "enable_gqa": q.size(1) != k.size(1)}
    out = {"stats": scores(f, k).logsumexp(-1)} if "stats_dims" in f else {}
    if "dropout_mask" in f:
        return out | {"o": (scores(f, k).softmax(-1) * f["dropout_mask"] * f["dropout_scale"]) @ v}
    if "sink_token" in f:  # one more key, of zeros, whose score comes from the mask
        sink = f["sink_token"].expand(*q.shape[:3], 1)
        options["attn_mask"] = torch.cat([mask(f, k.size(2)), sink], -1)
        k, v = F.pad(k, [0, 0, 0, 1]), F.pad(v, [0, 0, 0, 1])
    elif masks == {"causal_mask_bottom_right"}:
        options["attn_mask"] = causal_lower_right(q.size(2), k.size(2))
    elif masks - {"attn_mask"} or masks and f.get("causal_mask"):
        options["attn_mask"] = mask(f, k.size(2))
    else:
        options |= {"attn_mask": f.get("attn_mask"), "is_causal": bool(f.get("causal_mask"))}
    return out | {"o": F.scaled_dot_product_attention(q, k, v, **options)}


def sdpa_backward(f: Fields) -> Fields:
    roles = {"dq": "q", "dk": "k", "dv": "v"} | ({"dbias": "attn_mask"} if "dbias_dims" in f else {})
    leaves = {role: f[role].detach().requires_grad_() for role in roles.values()}
    return dict(zip(roles, torch.autograd.grad(sdpa(f | leaves)["o"], list(leaves.values()), f["do"])))


def prepare(f: Fields) -> None:
    """Makes lengths, pages and masks valid, and a gradient's saved results true."""
    for role, low, high in [
        ("seq_len_q", 0, f["q"].size(2)),
        ("seq_len_kv", 1, f["k"].size(2)),
        ("block_mask", 0, 256),
    ]:
        if role in f:
            f[role].random_(low, high)
    for role in "kv":
        if f"page_table_{role}" in f:
            f[f"page_table_{role}"].random_(f[role].size(0))
    if "do" in f:
        wide = {role: f[role].to(torch.promote_types(f[role].dtype, torch.float32)) for role in "qkv"}
        saved = sdpa(f | wide | {"stats_dims": []})
        f["stats"].copy_(saved["stats"].view_as(f["stats"]))
        f["o"].copy_(saved["o"])
