"""Exports a small decoder with its past keys and values, and generates text from it with ONNX Runtime.

Writes OUT/decoder.onnx, and OUT/decoder.tokens as safetensors: a prompt, the likeliest tokens after it, and the logits
that chose each.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
from models import build

PROMPT = [[5, 17, 42, 3, 99, 8, 61]]


class WithPast(torch.nn.Module):
    """Takes each layer's past keys and values, and returns them with those of the new tokens."""

    def __init__(self, inner: Any) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor, past: list[torch.Tensor]) -> Any:
        from transformers import DynamicCache

        cache = DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        out = self.inner(input_ids=input_ids, attention_mask=attention_mask, past_key_values=cache, use_cache=True)
        return out.logits, *(t for layer in cache.layers for t in (layer.keys, layer.values))


def export(path: Path) -> list[tuple[int, ...]]:
    """Returns the dims of each part of an empty past."""
    inner: Any = build("llama", small=True)[0].inner
    heads, width, count = inner.config.num_key_value_heads, inner.config.head_dim, 2 * inner.config.num_hidden_layers
    past = [torch.randn(2, heads, 5, width) for _ in range(count)]
    torch.onnx.export(
        WithPast(inner).eval(),
        (torch.zeros(2, 3, dtype=torch.long), torch.ones(2, 8, dtype=torch.long), past),
        path,
        input_names=["input_ids", "attention_mask", *(f"past{i}" for i in range(count))],
        output_names=["logits", *(f"present{i}" for i in range(count))],
        dynamic_shapes=[{0: "batch", 1: "seq"}, {0: "batch", 1: "past + seq"}, [{0: "batch", 2: "past"}] * count],
        dynamo=True,
        verbose=False,
    )
    return [(1, heads, 0, width)] * count


def main() -> None:
    import onnxruntime
    from safetensors.numpy import save_file

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--tokens", type=int, default=100)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    past = [np.zeros(dims, np.float32) for dims in export(args.out / "decoder.onnx")]
    session = onnxruntime.InferenceSession(args.out / "decoder.onnx")
    new, chosen = np.array(PROMPT), []
    for _ in range(args.tokens):
        mask = np.ones((1, past[0].shape[2] + new.shape[1]), np.int64)
        given = {"input_ids": new, "attention_mask": mask} | {f"past{i}": t for i, t in enumerate(past)}
        logits, *past = session.run(None, given)
        chosen.append(logits[0, -1])
        new = np.array([[chosen[-1].argmax()]])
    scores = np.stack(chosen)
    save_file({"prompt": np.array(PROMPT), "tokens": scores.argmax(1), "logits": scores}, args.out / "decoder.tokens")


if __name__ == "__main__":
    main()
