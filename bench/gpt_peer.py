"""Trains the model of examples/train in PyTorch, in float, and prints the loss of each step as JSON.

    gpt_peer.py CHECKPOINT TEXT STARTS RATE

The checkpoint gives the first weights. STARTS is a JSON file that lists, for each step, where its windows of the text begin.
"""

import json
import sys
from pathlib import Path

import safetensors.torch
import torch
import torch.nn.functional as F

HEAD_SIZE, WARM_UP_STEPS, WEIGHT_DECAY = 32, 20, 0.01
STATE = (".mean", ".square", ".master", "steps")


def logits(weights: dict[str, torch.Tensor], tokens: torch.Tensor, head_size: int = HEAD_SIZE) -> torch.Tensor:
    def norm(name: str, x: torch.Tensor) -> torch.Tensor:
        return F.layer_norm(x, x.shape[-1:], weights[name + ".scale"], weights[name + ".bias"])

    def linear(name: str, x: torch.Tensor) -> torch.Tensor:
        return x @ weights[name + ".weight"] + weights[name + ".bias"]

    x = weights["embedding"][tokens] + weights["positions"]
    for layer in range(sum(name.endswith("qkv.weight") for name in weights)):
        block = f"block{layer}."
        heads = linear(block + "qkv", norm(block + "norm1", x)).unflatten(2, (-1, head_size)).transpose(1, 2)
        q, k, v = heads.chunk(3, 1)
        x = x + linear(
            block + "out", F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
        )
        x = x + linear(block + "down", F.gelu(linear(block + "up", norm(block + "norm2", x))))
    return norm("norm", x) @ weights["embedding"].T


def main() -> None:
    checkpoint, text_path, starts_path, rate = sys.argv[1:]
    stored = safetensors.torch.load_file(checkpoint)
    weights = {name: w.float().requires_grad_() for name, w in stored.items() if not name.endswith(STATE)}
    text, context = torch.tensor(list(Path(text_path).read_bytes())), len(weights["positions"])
    optimizer = torch.optim.AdamW(weights.values(), weight_decay=WEIGHT_DECAY)
    losses = []
    for step, starts in enumerate(json.loads(Path(starts_path).read_text())):
        windows = text[torch.tensor(starts)[:, None] + torch.arange(context + 1)]
        loss = F.cross_entropy(logits(weights, windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten())
        optimizer.param_groups[0]["lr"] = float(rate) * min((step + 1) / WARM_UP_STEPS, 1)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    print(json.dumps(losses))


if __name__ == "__main__":
    main()
